"""How closely `select` keeps to `time_limit`, and what the time buys."""

from functools import partial

from sklearn.datasets import make_classification, make_friedman1

import foldwise as fw
from benchmarks.timing import once, print_header, print_row

CASES = {
    "4 classes, 3,000 × 30": (make_classification(3000, 30, n_informative=12, n_classes=4, random_state=0), (0.3, 0.6)),
    "regression, 100,000 × 20": (make_friedman1(100_000, 20, noise=1, random_state=0), (1, 2, 4)),
    "4 classes, 100,000 × 30": (
        make_classification(100_000, 30, n_informative=12, n_classes=4, random_state=0),
        (2, 5),
    ),
}

if __name__ == "__main__":
    print_header("`select` with a time limit", "Table", "Limit, s", "Taken, s", "Winner", "Test error")
    for name, ((X, y), limits) in CASES.items():
        fw.select(X[:300], y[:300])
        for limit in limits:
            seconds, result = once(partial(fw.select, X, y, time_limit=limit))
            print_row(name, limit, f"{seconds:.2f}", result.winner, result.test[result.metric].value)
