"""How often the 95% intervals hold the true error of the returned model, in simulation.

Inputs are ten standard normal columns. The truth is linear in them, so a model's true error is the mean, over
many fresh inputs, of its expected loss at each.
"""

import argparse
from dataclasses import dataclass
from itertools import product

import numpy as np
from joblib import Parallel, delayed
from scipy.special import softmax

import foldwise as fw
from benchmarks.timing import print_header, print_row

COLUMNS, FRESH_ROWS = 10, 20_000
CLASSES = {"binary": 2, "multiclass": 4}
TASKS = ("binary", "multiclass", "regression", "heavy-tailed")
LOGNORMAL_MEAN, LOGNORMAL_SPREAD = np.exp(0.5), np.sqrt((np.e - 1) * np.e)


@dataclass(frozen=True)
class World:
    task: str
    slopes: np.ndarray
    random: np.random.Generator

    @classmethod
    def drawn(cls, task, seed):
        random = np.random.default_rng([seed, TASKS.index(task)])
        return cls(task, random.normal(size=(COLUMNS, CLASSES.get(task, 1))) / np.sqrt(COLUMNS), random)

    def sample(self, rows):
        X = self.random.normal(size=(rows, COLUMNS))
        signal = X @ self.slopes
        if self.task in CLASSES:
            return X, (signal + self.random.gumbel(size=signal.shape)).argmax(axis=1)
        noise = self.random.normal(size=rows)
        return X, signal[:, 0] + (
            noise if self.task == "regression" else (np.exp(noise) - LOGNORMAL_MEAN) / LOGNORMAL_SPREAD
        )

    def true_error(self, model, rows=FRESH_ROWS):
        X = self.random.normal(size=(rows, COLUMNS))
        if self.task not in CLASSES:
            return 1 + np.mean(np.square(model.predict(X) - (X @ self.slopes)[:, 0]))
        predicted = np.full((rows, CLASSES[self.task]), 1e-15)
        predicted[:, model.classes_] = np.maximum(model.predict_proba(X), 1e-15)
        return -np.mean(np.sum(softmax(X @ self.slopes, axis=1) * np.log(predicted), axis=1))


def search_trial(task, rows, candidates, seed):
    """A fifth of the rows are the test set. Returns the truth, the selection score, the estimate and the test."""
    world = World.drawn(task, seed)
    X, y = world.sample(rows)
    parts = fw.split(X, y, validation_size=0, random_state=seed)
    estimator, metric = (fw.SoftmaxClassifier(), "log_loss") if task in CLASSES else (fw.PolynomialRegressor(), "mse")
    penalties = np.logspace(-1, 3, candidates) if candidates > 1 else [1.0]
    search = fw.Search(estimator, {"alpha": penalties}, n_jobs=1, random_state=seed).fit(X[parts.train], y[parts.train])
    test = fw.evaluate(search, X[parts.test], y[parts.test])[metric]
    return world.true_error(search), search.best_score_, *search.estimate_, *test


def select_trial(task, rows, seed):
    world = World.drawn(task, seed)
    result = fw.select(*world.sample(rows), n_jobs=1, random_state=seed)
    is_noted = any("heavy-tailed" in note for note in result.notes)
    return world.true_error(result.model, FRESH_ROWS // 4), is_noted, *result.estimate, *result.test[result.metric]


def run(trial, count, *case):
    return np.array(Parallel(-1)(delayed(trial)(*case, seed) for seed in range(count)), float).T


def covers(truth, score):
    return f"{np.mean((score[1] <= truth) & (truth <= score[2])):.1%}"


def study_search(count):
    columns = ("`test` covers", "`estimate` covers", "Bias of the selection score", "Bias of `estimate`")
    print_header(f"Linear candidates, {count:,} data sets a case", "Task", "Rows", "Candidates", *columns)
    for case in product(TASKS, (100, 1000), (1, 100)):
        truth, selection, *scores = run(search_trial, count, *case)
        biases = (f"{np.mean(value - truth) / truth.mean():+.1%}" for value in (selection, scores[0]))
        print_row(*case, covers(truth, scores[3:]), covers(truth, scores[:3]), *biases)


def study_select(count):
    columns = ("`test` covers", "Truth above `estimate`'s interval", "Bias of `estimate`", "Noted as heavy-tailed")
    print_header(f"`select` at its defaults, {count:,} data sets a case", "Task", "Rows", *columns)
    for case in product(TASKS, (100, 1000)):
        truth, is_noted, *scores = run(select_trial, count, *case)
        bias = f"{np.mean(scores[0] - truth) / truth.mean():+.1%}"
        print_row(*case, covers(truth, scores[3:]), f"{np.mean(truth > scores[2]):.1%}", bias, f"{is_noted.mean():.0%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--search", type=int, default=1000, help="data sets a case for linear searches")
    parser.add_argument("--select", type=int, default=200, help="data sets a case for select")
    arguments = parser.parse_args()
    if arguments.search:
        study_search(arguments.search)
    if arguments.select:
        study_select(arguments.select)
