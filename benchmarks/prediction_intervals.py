"""How often 95% prediction intervals hold a fresh row's value, and how many ordinary rows are called unusual.

The worlds are those of the coverage study: a linear truth, with normal noise or lognormal noise, which is skewed.
"""

import argparse
from itertools import product

import numpy as np

import foldwise as fw
from benchmarks.coverage import run
from benchmarks.coverage_worlds import World
from benchmarks.timing import print_header, print_row

ROWS, FRESH_ROWS, LEVEL = 1000, 5000, 0.95
NOISES = {"normal": "regression", "skewed": "heavy-tailed"}


def selected(models):
    return lambda X, y, seed: fw.select(X, y, models=models, n_jobs=1, random_state=seed).model


def searched(X, y, seed):
    grid = {"alpha": np.logspace(-1, 3, 9)}
    return fw.Search(fw.PolynomialRegressor(2), grid, n_jobs=1, random_state=seed).fit(X, y).best_estimator_


def validated(X, y, seed):
    cut = len(X) * 4 // 5
    return fw.MLPRegressor(n_jobs=1, random_state=seed).fit(X[:cut], y[:cut], validation_data=(X[cut:], y[cut:]))


# Each way to fit, and its share of the data sets, since networks take longer.
WAYS = {
    "least squares alone (t)": (lambda X, y, seed: fw.PolynomialRegressor(n_jobs=1).fit(X, y), 1),
    "`Search` over ridge penalties": (searched, 1),
    "`select`, linear and polynomial": (selected(["linear", "polynomial"]), 0.5),
    "`select`, networks only": (selected("network"), 0.1),
    "`select` at its defaults": (selected(None), 0.1),
    "a network with 200 validation rows": (validated, 0.2),
}


def trial(way, task, seed):
    """The shares of fresh rows below and above their intervals, the mean width, and the share marked unusual."""
    world = World.drawn(task, seed)
    model = WAYS[way][0](*world.sample(ROWS), seed)
    X, y = world.sample(FRESH_ROWS)
    low, high = model.predict_interval(X, LEVEL).T
    return np.mean(y < low), np.mean(y > high), np.mean(high - low), model.unusual(X).is_not_null().mean()


def study(count):
    columns = ("Data sets", "Covers", "Middle 90% of data sets", "Below / above", "Width", "Marked unusual")
    print_header(f"{LEVEL:.0%} prediction intervals at {ROWS:,} rows", "Model", "Noise", *columns)
    for (way, (_, share)), (noise, task) in product(WAYS.items(), NOISES.items()):
        seeds = range(max(1, round(share * count)))
        below, above, widths, marked = np.array(run(trial, seeds, way, task)).T
        covered = 1 - below - above
        middle = "{:.1%} to {:.1%}".format(*np.quantile(covered, [0.05, 0.95]))
        sides = f"{below.mean():.1%} / {above.mean():.1%}"
        figures = (f"{covered.mean():.1%}", middle, sides, f"{widths.mean():.2f}", f"{marked.mean():.2%}")
        print_row(way, noise, len(covered), *figures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=300, help="data sets a case for the quickest models")
    study(parser.parse_args().count)
