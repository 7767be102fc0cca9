"""The public `fit` beside scikit-learn, PyTorch, JAX and Keras, warm, on the same networks."""

import sys
from functools import partial

from benchmarks.network_cases import CASES
from benchmarks.peers import with_jax, with_keras, with_sklearn, with_torch
from benchmarks.timing import Timed, best_time, print_header, print_row

PEERS = {"scikit-learn": with_sklearn, "PyTorch": with_torch, "JAX": with_jax, "Keras": with_keras}
# A peer that would take longer than this is timed on fewer epochs, and its time scaled up.
LONGEST_SECONDS = 6.0


def time_peer(peer, case, data):
    """The time of the peer's quickest variant. Its loss is `None` if it ran only some of the epochs."""
    trial = max(2, case.epochs // 25)
    trials = {
        train: best_time(partial(train, trial), repeats=2).seconds for train in peer.variants(case, data).values()
    }
    train = min(trials, key=trials.get)
    if (expected := trials[train] * case.epochs / trial) > LONGEST_SECONDS:
        return Timed(expected, None)
    return best_time(partial(train, case.epochs), repeats=3, budget=2.0, warm_up=peer is with_jax)


def describe(timed):
    return f"{timed.seconds:.3g} ({'scaled' if timed.result is None else format(timed.result, '.3f')})"


def main(names):
    print_header(
        "Seconds for a whole fit (final validation loss)", "Network", "foldwise", *PEERS, "Against the fastest"
    )
    for name in names:
        case = CASES[name]
        X, X_validation, y, y_validation = data = case.data()
        ours = best_time(partial(case.network().fit, X, y, validation_data=(X_validation, y_validation)))
        peers = [time_peer(peer, case, data) for peer in PEERS.values()]
        ratio = min(timed.seconds for timed in peers) / ours.seconds
        ours = ours._replace(result=ours.result.history_["val_loss"][-1])
        print_row(name, *map(describe, (ours, *peers)), f"{ratio:.1f}×")


if __name__ == "__main__":
    main(sys.argv[1:] or CASES)
