"""How often the 95% intervals hold a model's true score, in simulation, and how wide they are."""

import argparse
from itertools import product

import numpy as np
from joblib import Parallel, delayed

import foldwise as fw
from benchmarks.coverage_worlds import CLASSES, TASKS, RareEvents, World
from benchmarks.timing import print_header, print_row
from foldwise.metrics.definitions import metric_label

ROUNDING = 1e-9
COLUMNS = ("`test` covers", "Its width", "`estimates` covers", "Its width")


def search_trial(task, rows, candidates, seed):
    """A fifth of the rows are the test set, which `evaluate` scores."""
    world = World.drawn(task, seed)
    X, y = world.sample(rows)
    parts = fw.split(X, y, validation_size=0, random_state=seed)
    estimator, metric = (fw.SoftmaxClassifier(), "log_loss") if task in CLASSES else (fw.PolynomialRegressor(), "mse")
    penalties = np.logspace(-1, 3, candidates) if candidates > 1 else [1.0]
    search = fw.Search(estimator, {"alpha": penalties}, n_jobs=1, random_state=seed).fit(X[parts.train], y[parts.train])
    test = fw.evaluate(search, X[parts.test], y[parts.test])[metric]
    truth = world.true_scores(search, rows=20_000)[metric]
    return (truth, *test), (truth, *search.estimate_), search.best_score_


def select_trial(world, X, y, seed, **roles):
    """By metric: `test` beside the truth for the tested model, and `estimates` beside that for the returned one."""
    result = fw.select(X, y, n_jobs=1, random_state=seed, **roles)
    tested = world.true_scores(result.diagnostics.model)
    returned = world.true_scores(result.model)

    def beside(truth, scores, metric):
        return (truth[metric], *(scores or {}).get(metric, [np.nan] * 3))

    return {name: (beside(tested, result.test, name), beside(returned, result.estimates, name)) for name in tested}


def independent_rows(task, rows, seed):
    world = World.drawn(task, seed)
    return select_trial(world, *world.sample(rows), seed)


def rare_events(events, seed):
    world = RareEvents.drawn(300, events, seed)
    return select_trial(world, *world.sample(), seed)


def unequal_groups(n_groups, seed):
    world = World.drawn("regression", seed)
    X, y, groups = world.sample_groups(n_groups)
    return select_trial(world, X, y, seed, groups=groups)


def serial_errors(rows, seed):
    world = World.drawn("regression", seed)
    X, y, times = world.sample_series(rows, 0.9)
    return select_trial(world, X, y, seed, order_by=times)


ORDINARY = {f"{task}, {rows:,} rows": (independent_rows, task, rows) for task, rows in product(TASKS[:3], (100, 1000))}
HARD = {
    **{f"{events} events in 300 rows": (rare_events, events) for events in (5, 12, 30)},
    **{f"log-normal noise, {rows:,} rows": (independent_rows, "heavy-tailed", rows) for rows in (100, 1000)},
    **{f"{count} unequal groups": (unequal_groups, count) for count in (8, 15, 30)},
    **{f"AR(0.9) noise, {rows:,} rows": (serial_errors, rows) for rows in (200, 1000)},
}


def run(trial, seeds, *case):
    return Parallel(-1)(delayed(trial)(*case, seed) for seed in seeds)


def coverage_and_width(trials):
    """Each trial is the truth and then a score. One that has no score counts as a miss."""
    truth, _, low, high = np.array(trials).T
    covered = (low - ROUNDING <= truth) & (truth <= high + ROUNDING)
    return f"{covered.mean():.1%}", f"{np.nanmedian(high - low):.2f}"


def bias(values, truth):
    return f"{np.mean(values - truth) / truth.mean():+.1%}"


def study_search(seeds):
    columns = ("`evaluate` covers", "Its width", "`estimate_` covers", "Its width", "Bias of `best_score_`")
    title = f"`Search` over penalties, {len(seeds):,} tables a case"
    print_header(title, "Task", "Rows", "Candidates", *columns, "Bias of `estimate_`")
    for case in product(TASKS, (100, 1000), (1, 100)):
        tests, estimates, selection = map(np.array, zip(*run(search_trial, seeds, *case), strict=True))
        biases = (bias(values, estimates[:, 0]) for values in (selection, estimates[:, 1]))
        print_row(*case, *coverage_and_width(tests), *coverage_and_width(estimates), *biases)


def study_select(title, cases, seeds):
    print_header(f"`select` at its defaults on {title}, {len(seeds):,} a case", "Case", "Metric", *COLUMNS)
    for name, (trial, *case) in cases.items():
        trials = run(trial, seeds, *case)
        for metric in trials[0]:
            tests, estimates = zip(*(each[metric] for each in trials), strict=True)
            print_row(name, metric_label(metric), *coverage_and_width(tests), *coverage_and_width(estimates))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--search", type=int, default=1000, help="tables a case for searches")
    parser.add_argument("--select", type=int, default=400, help="tables a case for select")
    parser.add_argument("--first-seed", type=int, default=0, help="use 1000000 and up when setting a constant")
    arguments = parser.parse_args()
    if arguments.select:
        seeds = range(arguments.first_seed, arguments.first_seed + arguments.select)
        study_select("ordinary tables", ORDINARY, seeds)
        study_select("hard tables", HARD, seeds)
    if arguments.search:
        study_search(range(arguments.first_seed, arguments.first_seed + arguments.search))
