"""Simulated populations for the coverage study. Each gives a table, and the true scores of a model fitted to it."""

from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter
from scipy.special import softmax

COLUMNS = 10
FRESH_ROWS = 5000
LOGNORMAL_MEAN = np.exp(0.5)
LOGNORMAL_SPREAD = np.sqrt((np.e - 1) * np.e)
CLASSES = {"binary": 2, "multiclass": 4}
TASKS = ("binary", "multiclass", "regression", "heavy-tailed")


@dataclass(frozen=True)
class World:
    """Independent rows of standard normal columns, and a truth that is linear in them. Noise has a variance of 1."""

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

    def sample_groups(self, n_groups):
        """Log-normal sizes about 20 rows. Half the noise's variance and a quarter of the inputs' is a group's own."""
        sizes = np.ceil(20 * self.random.lognormal(0, 0.8, n_groups)).astype(int)
        groups = np.repeat(np.arange(n_groups), sizes)

        def clustered(columns, fraction):
            own = self.random.normal(size=(len(groups), columns))
            return (
                np.sqrt(fraction) * self.random.normal(size=(n_groups, columns))[groups] + np.sqrt(1 - fraction) * own
            )

        X = clustered(COLUMNS, 0.25)
        return X, (X @ self.slopes + clustered(1, 0.5))[:, 0], groups

    def sample_series(self, rows, correlation):
        """The noise is a stationary AR(1) series, and the inputs are ones with a correlation of 0.5."""

        def series(columns, correlation):
            shocks = self.random.normal(size=(rows, columns))
            shocks[1:] *= np.sqrt(1 - correlation**2)
            return lfilter([1], [1, -correlation], shocks, axis=0)

        X = series(COLUMNS, 0.5)
        return X, (X @ self.slopes + series(1, correlation))[:, 0], np.arange(rows)

    def true_scores(self, model, rows=FRESH_ROWS):
        """The mean, over fresh inputs, of the model's expected loss at each."""
        X = self.random.normal(size=(rows, COLUMNS))
        if self.task not in CLASSES:
            return {"mse": 1 + np.mean(np.square(model.predict(X) - (X @ self.slopes)[:, 0]))}
        predicted = np.full((rows, CLASSES[self.task]), 1e-15)
        predicted[:, model.classes_] = np.maximum(model.predict_proba(X), 1e-15)
        probabilities = softmax(X @ self.slopes, axis=1)
        return {
            "log_loss": -np.mean(np.sum(probabilities * np.log(predicted), axis=1)),
            "accuracy": probabilities[np.arange(rows), predicted.argmax(axis=1)].mean(),
        }


@dataclass(frozen=True)
class RareEvents:
    """Five standard normal columns, whose means differ for the events by 1.5 to 3 standard deviations in all."""

    shift: np.ndarray
    rows: int
    events: int
    random: np.random.Generator

    @classmethod
    def drawn(cls, rows, events, seed):
        random = np.random.default_rng([seed, rows, events])
        direction = random.normal(size=5)
        return cls(direction / np.linalg.norm(direction) * random.uniform(1.5, 3), rows, events, random)

    def sample(self):
        y = self.random.permutation(self.rows) < self.events
        return self._inputs(y), y.astype(int)

    def true_scores(self, model):
        negatives, positives = (
            model.predict_proba(self._inputs(np.full(FRESH_ROWS, is_event)))[:, 1] for is_event in (False, True)
        )
        negatives.sort()
        ranks = sum(np.searchsorted(negatives, positives, side) for side in ("left", "right")) / 2
        recall = np.mean(positives > 0.5)
        false_positive_rate = np.mean(negatives > 0.5)
        false_positives_per_event = false_positive_rate * (self.rows - self.events) / self.events
        return {
            "roc_auc": ranks.mean() / FRESH_ROWS,
            "f1": 2 * recall / (1 + recall + false_positives_per_event),
            "balanced_accuracy": (recall + 1 - false_positive_rate) / 2,
        }

    def _inputs(self, is_event):
        return self.random.normal(size=(len(is_event), len(self.shift))) + np.outer(is_event, self.shift)
