"""The public `fit` beside scikit-learn, PyTorch, JAX and Keras, warm, on the same networks.

`python -m benchmarks.networks named|drawn [avx2]`
"""

import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from importlib import import_module
from itertools import pairwise
from multiprocessing import get_context
from statistics import geometric_mean

from benchmarks.network_cases import CASES, drawn_cases
from benchmarks.peak import peak_gigaflops
from benchmarks.peers import layer_sizes
from benchmarks.timing import Timed, best_time, print_header, print_row

PEERS = {"scikit-learn": "sklearn", "PyTorch": "torch", "JAX": "jax", "Keras": "keras"}
# These compile at their first call, and use fewer cores only if their whole process is held to fewer.
ON_XLA = ("JAX", "Keras")
# The engine was tuned on the shapes of seed 1.
UNTUNED_SEED, DRAWN = 2027, 24
AVX2 = {
    "NUMBA_CPU_NAME": "x86-64-v3",
    "NUMBA_CPU_FEATURES": "+avx2,+fma",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}


def time_variants(peer, case, longest):
    """The time of the peer's quickest variant. Past `longest` seconds it is scaled from fewer epochs, with no loss."""
    variants = import_module(f"benchmarks.peers.with_{PEERS[peer]}").variants(case, case.data()).values()
    trial = max(1, case.epochs // 25)
    trials = {train: best_time(partial(train, trial), 2, 0.5, warm_up=peer in ON_XLA).seconds for train in variants}
    train = min(trials, key=trials.get)
    if (expected := trials[train] * case.epochs / trial) > longest:
        return Timed(expected, None)
    return best_time(partial(train, case.epochs), repeats=3, budget=longest / 4, warm_up=False)


@cache
def one_core():
    return ProcessPoolExecutor(1, get_context("spawn"), os.sched_setaffinity, (0, {min(os.sched_getaffinity(0))}))


def time_peer(peer, case, longest):
    times = [time_variants(peer, case, longest)]
    if peer in ON_XLA and hasattr(os, "sched_setaffinity"):
        times.append(one_core().submit(time_variants, peer, case, longest).result())
    return min(times, key=lambda timed: timed.seconds)


def time_ours(case):
    X, X_validation, y, y_validation = case.data()
    timed = best_time(partial(case.network().fit, X, y, validation_data=(X_validation, y_validation)), budget=1.5)
    return timed._replace(result=timed.result.history_["val_loss"][-1])


def describe(timed):
    return f"{timed.seconds:.3g} ({'scaled' if timed.result is None else format(timed.result, '.3f')})"


def gigaflops(case, seconds):
    """Only the products count. A training row makes each three times, but for the first layer's twice."""
    X, X_validation, y, _ = case.data()
    products = [inputs * units for inputs, units in pairwise(layer_sizes(case, X, y))]
    an_epoch = len(X) * (3 * sum(products) - products[0]) + len(X_validation) * sum(products)
    return 2 * an_epoch * case.epochs / seconds / 1e9


def named(suffix):
    peak, title = peak_gigaflops(), f"Five networks{suffix}: seconds for a whole fit (final validation loss)"
    print_header(title, "Network", "foldwise", *PEERS, "Against the fastest", f"Of the peak, {peak:.0f} GFLOP/s")
    for name, case in CASES.items():
        ours, peers = time_ours(case), [time_peer(peer, case, longest=5.0) for peer in PEERS]
        ratio = min(timed.seconds for timed in peers) / ours.seconds
        print_row(name, *map(describe, (ours, *peers)), f"{ratio:.1f}×", f"{gigaflops(case, ours.seconds) / peak:.0%}")


def drawn(suffix):
    print_header(f"Networks drawn at random{suffix}", "Layers and settings", "foldwise", "Fastest peer", "Ratio")
    ratios = []
    for name, case in drawn_cases(UNTUNED_SEED, DRAWN).items():
        ours, peers = time_ours(case), {peer: time_peer(peer, case, longest=1.5) for peer in PEERS if peer != "Keras"}
        fastest = min(peers, key=lambda peer: peers[peer].seconds)
        ratios.append(peers[fastest].seconds / ours.seconds)
        print_row(name, describe(ours), f"{fastest}, {describe(peers[fastest])}", f"{ratios[-1]:.1f}×")
    print_row("**Geometric mean**", "", "", f"**{geometric_mean(ratios):.1f}×**")


def main(part, processor=None):
    if processor == "avx2" and not AVX2.items() <= os.environ.items():
        # Each library reads its variable as it loads.
        subprocess.run([sys.executable, *sys.orig_argv[1:]], env=os.environ | AVX2, check=True)
    else:
        {"named": named, "drawn": drawn}[part](", all held to AVX2" if processor else "")


if __name__ == "__main__":
    main(*sys.argv[1:])
