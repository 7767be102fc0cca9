"""`Search` beside `GridSearchCV`, and the bootstrap's memory."""

import tracemalloc
import warnings
from functools import partial

import numpy as np
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import foldwise as fw
from benchmarks.timing import best_time, print_header, print_row

FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)
WIDTHS, RATES, EPOCHS, BATCH = [(16,), (32,), (64,), (32, 32)], [0.001, 0.003, 0.01], 50, 64


def grid_search(estimator, grid, n_jobs, train=False):
    return GridSearchCV(estimator, grid, cv=FOLDS, scoring="neg_log_loss", n_jobs=n_jobs, return_train_score=train)


def networks(X, y):
    network = fw.MLPClassifier(
        epochs=EPOCHS, batch_size=BATCH, optimizer=fw.Adam(), preprocess=None, init="glorot_uniform"
    )
    grid = {"hidden": WIDTHS, "optimizer__learning_rate": RATES}
    one, two = (best_time(partial(fw.Search(network, grid, n_jobs=n).fit, X, y), budget=10) for n in (1, 2))
    peer = MLPClassifier(max_iter=EPOCHS, n_iter_no_change=EPOCHS, batch_size=BATCH, alpha=0, random_state=0)
    search = grid_search(peer, {"hidden_layer_sizes": WIDTHS, "learning_rate_init": RATES}, -1)
    grid_search(LogisticRegression(), {"C": [1, 2]}, -1).fit(X, y)  # Start its worker processes.
    theirs = best_time(partial(search.fit, X, y), repeats=2, budget=10, warm_up=False)
    print_header(
        f"12 networks × 5 folds, {len(X):,} rows, {EPOCHS} epochs", "", "Seconds", "Best log loss", "Slower by"
    )
    for name, timed in (("foldwise, two threads", two), ("foldwise, one thread", one), ("`GridSearchCV`", theirs)):
        print_row(name, timed.seconds, abs(timed.result.best_score_), f"{timed.seconds / two.seconds:.2f}×")
    X, y = make_classification(10 * len(X), 20, n_informative=10, n_classes=3, random_state=0)
    one, two = (best_time(partial(fw.Search(network, grid, n_jobs=n).fit, X, y), budget=8) for n in (1, 2))
    print_row(
        f"foldwise on {len(X):,} rows, one thread against two", one.seconds, "", f"{one.seconds / two.seconds:.2f}×"
    )


def foreign(X, y):
    cases = {
        "scaled logistic regression": (
            make_pipeline(StandardScaler(), LogisticRegression()),
            {"logisticregression__C": np.logspace(-3, 3, 12)},
        ),
        "random forest": (RandomForestClassifier(20, random_state=0), {"max_depth": [2, 4, 6, 8]}),
        "nearest neighbours": (KNeighborsClassifier(), {"n_neighbors": [5, 10, 20, 40, 80, 160]}),
    }
    peers = "`GridSearchCV`, best `n_jobs`", "Ratio", "With `return_train_score`", "Ratio"
    print_header("Other libraries' estimators, in seconds", "Estimator", "foldwise", *peers)
    for name, (estimator, grid) in cases.items():
        ours, cells = best_time(partial(fw.Search(estimator, grid).fit, X, y), budget=1.5).seconds, []
        for train in (False, True):
            searches = (grid_search(estimator, grid, n_jobs, train) for n_jobs in (1, -1))
            theirs = min(best_time(partial(search.fit, X, y), budget=1.5).seconds for search in searches)
            cells += [theirs, f"{theirs / ours:.2f}×"]
        print_row(name, ours, *cells)


def bootstrap_memory():
    print_header(".632+ with 50 resamples of a straight-line fit to 5 columns", "Rows", "Peak MB", "Bytes a row")
    for rows in (100_000, 1_000_000):
        X = np.random.default_rng(0).normal(size=(rows, 6))
        X, y = X[:, :5].copy(), X.sum(axis=1)
        fw.bootstrap(fw.PolynomialRegressor(), X[:1000], y[:1000], n_resamples=2)
        tracemalloc.start()
        fw.bootstrap(fw.PolynomialRegressor(), X, y, n_resamples=50)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print_row(f"{rows:,}", f"{peak / 1e6:.0f}", f"{peak / rows:.0f}")


if __name__ == "__main__":
    data = make_classification(2000, 20, n_informative=10, n_classes=3, random_state=0)
    with warnings.catch_warnings(action="ignore"):
        networks(*data)
        foreign(*data)
    bootstrap_memory()
