"""Metrics that are not a mean over rows.

Each is turned into one by its influence function: a row's "loss" is the metric's shortfall from 1 plus the row's
first-order effect on it. The weighted mean of those is exact, and their spread is the metric's, so choosing,
paired differences and intervals treat every metric alike.
"""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from foldwise.arrays import Array, Floats
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.target import TargetCoding
from foldwise.errors import InputError
from foldwise.metrics.logit_summary import (
    decoded,
    is_summary,
    positive_chances,
    predicted_classes,
    steered,
    too_many_probabilities,
)
from foldwise.models.decision import Decision


@dataclass(frozen=True, eq=False)
class Predictions:
    """One model's outputs beside the truth. Under repeated folds a row comes once for each."""

    coding: TargetCoding
    targets: Floats
    outputs: Floats
    weights: Floats
    folds: Array
    units: Array

    @classmethod
    def of_one_model(cls, dataset: Dataset, rows: Array, outputs: Floats) -> "Predictions":
        """As one fold and one unit, which is enough for a mean."""
        same = np.zeros(len(rows), np.intp)
        return cls(dataset.coding, dataset.targets[rows], outputs, dataset.weights[rows], same, same)

    def take(self, rows: Array | slice) -> "Predictions":
        parts = (self.targets, self.outputs, self.weights, self.folds, self.units)
        return Predictions(self.coding, *(part[rows] for part in parts))

    def mean(self, values: Array) -> Any:
        return np.einsum("r,r...->...", self.weights, values) / self.weights.sum()


def actual_classes(answers: Predictions) -> Array:
    """Whether each row is in each class, as rows × outputs. Two labels are one column, for the second."""
    if not answers.coding.is_multiclass:
        return answers.targets > 0.5
    return np.equal.outer(answers.coding.class_indices(answers.targets), np.arange(answers.coding.outputs))  # type: ignore[arg-type]


def _mean_of_ratios(answers: Predictions, above: Array, below: Array) -> Floats:
    """The mean over columns of mean(above)/mean(below), for each row. Columns with nothing below are skipped."""
    sizes = answers.mean(below)
    above, below, sizes = above[:, sizes > 0], below[:, sizes > 0], sizes[sizes > 0]
    if len(sizes) == 0:
        return np.full(len(above), np.nan)
    ratios = answers.mean(above) / sizes
    values: Floats = (ratios + (above - ratios * below) / sizes).mean(axis=1)
    return values


def mean_over_classes(parts: Iterable[Predictions], counts_guesses: bool) -> Callable[[Predictions], Floats]:
    """`_mean_of_ratios` for one class a row, with no column for each class. The result takes any of the `parts`.

    A ratio is the share of mistakes among the rows that belong to a class, and perhaps those guessed to.
    """

    def classes_and_mistakes(answers: Predictions) -> tuple[list[Array], Array]:
        actual, guessed = (
            np.asarray(answers.coding.class_indices(answers.targets)),
            predicted_classes(answers.coding, answers.outputs),
        )
        return [actual, guessed] if counts_guesses else [actual], actual != guessed

    total, sums = 0.0, np.zeros((2, 1))
    for part in parts:
        (sides, wrong), total = classes_and_mistakes(part), total + part.weights.sum()
        for side in sides:
            sums = sums + [np.bincount(side, w, part.coding.outputs) for w in (part.weights, part.weights * wrong)]
    present, sizes = np.count_nonzero(sums[0]), np.where(sums[0] > 0, sums[0], np.inf)
    ratios = sums[1] / sizes

    def losses(answers: Predictions) -> Floats:
        sides, wrong = classes_and_mistakes(answers)
        return np.asarray((ratios.sum() + total * sum((wrong - ratios[s]) / sizes[s] for s in sides)) / present)

    return losses


def r2_shortfall(answers: Predictions) -> Floats:
    deviations = np.square(answers.targets - answers.mean(answers.targets))
    return _mean_of_ratios(answers, np.square(answers.outputs - answers.targets), deviations)


def balanced_error(answers: Predictions) -> Floats:
    if answers.coding.is_multiclass:
        return mean_over_classes([answers], counts_guesses=False)(answers)
    actual, predicted = actual_classes(answers), answers.outputs > 0
    actual, predicted = np.hstack([actual, ~actual]), np.hstack([predicted, ~predicted])
    return _mean_of_ratios(answers, actual & ~predicted, actual)


def f1_shortfall(answers: Predictions) -> Floats:
    if answers.coding.is_multiclass:
        return mean_over_classes([answers], counts_guesses=True)(answers)
    actual, predicted = actual_classes(answers), answers.outputs > 0
    return _mean_of_ratios(answers, actual ^ predicted, actual.astype(np.int8) + predicted)


def when_decided(decision: Decision, shortfall: Callable[[Predictions], Floats], answers: Predictions) -> Floats:
    return shortfall(replace(answers, outputs=steered(answers.coding, answers.outputs, decision)))


def is_positive(coding: TargetCoding, targets: Floats, decision: Decision) -> Array:
    return np.asarray(coding.class_indices(targets) == decision.positive)


def positives(decision: Decision, answers: Predictions) -> Array:
    return is_positive(answers.coding, answers.targets, decision)


def alarms(decision: Decision, answers: Predictions) -> Array:
    return np.asarray(predicted_classes(answers.coding, answers.outputs, decision) == decision.positive)


def precision_shortfall(decision: Decision, answers: Predictions) -> Floats:
    actual, called = positives(decision, answers)[:, np.newaxis], alarms(decision, answers)[:, np.newaxis]
    # A model that raises no alarm has no precision, but must still have a place among the others.
    return np.nan_to_num(_mean_of_ratios(answers, called & ~actual, called), nan=1)


def recall_shortfall(decision: Decision, answers: Predictions) -> Floats:
    actual, called = positives(decision, answers)[:, np.newaxis], alarms(decision, answers)[:, np.newaxis]
    return _mean_of_ratios(answers, actual & ~called, actual)


def positive_f1_shortfall(decision: Decision, answers: Predictions) -> Floats:
    actual, called = positives(decision, answers)[:, np.newaxis], alarms(decision, answers)[:, np.newaxis]
    return _mean_of_ratios(answers, actual ^ called, actual.astype(np.int8) + called)


def positive_scores(decision: Decision, answers: Predictions) -> Floats:
    """Logits still tell rows apart where their probabilities have rounded to 1."""
    outputs = answers.outputs
    if outputs.shape[1] > 1:
        return positive_chances(answers.coding, outputs, decision)
    return outputs[:, 0] * (1 if decision.positive else -1)


def class_scores(answers: Predictions) -> Floats:
    return answers.coding.probabilities(answers.outputs) if answers.coding.is_multiclass else answers.outputs


def average_precision_shortfall(decision: Decision, answers: Predictions) -> Floats:
    """The mean, over the positive rows, of the precision among the rows that rank as high or higher."""
    actual, weights, scores = positives(decision, answers), answers.weights, positive_scores(decision, answers)
    ranks = np.unique(-scores, return_inverse=True)[1]
    hits, reached = np.bincount(ranks, weights * actual), np.cumsum(np.bincount(ranks, weights))
    if not hits.any():
        return np.full(len(actual), np.nan)
    reached[reached == 0] = np.inf
    precisions = np.cumsum(hits) / reached
    mean = hits @ precisions / hits.sum()
    # A row moves the precision at every positive row that ranks no higher.
    gains, losses = (np.cumsum((hits * part / reached)[::-1])[::-1][ranks] for part in (1, precisions))
    effects = actual * (precisions[ranks] - mean + gains) - losses
    shortfalls: Floats = 1 - mean - effects * weights.sum() / hits.sum()
    return shortfalls


def auc_shortfall(answers: Predictions) -> Floats:
    """Each class against the rest, within each fold: models from different folds do not share a scale."""
    scores = class_scores(answers)
    actual, effects, areas = actual_classes(answers), np.zeros(len(scores)), []
    order = np.argsort(answers.folds, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(answers.folds[order])) + 1):
        weights = answers.weights[rows]
        for score, positive in zip(scores[rows].T, actual[rows].T, strict=True):
            positives, negatives = weights[positive].sum(), weights[~positive].sum()
            if positives > 0 and negatives > 0:
                ranks = np.unique(score, return_inverse=True)[1]
                beats = _weight_below(ranks, weights * ~positive) / negatives
                beaten = 1 - _weight_below(ranks, weights * positive) / positives
                areas.append(area := (weights * beats)[positive].sum() / positives)
                effects[rows] += np.where(positive, (beats - area) / positives, (beaten - area) / negatives)
    if not areas:
        return np.full(len(scores), np.nan)
    shortfalls: Floats = 1 - np.mean(areas) - effects * answers.weights.sum() / len(areas)
    return shortfalls


def _weight_below(ranks: Array, weights: Floats) -> Array:
    """For each row, the weight of the rows ranked lower, and half that of its ties."""
    tied = np.bincount(ranks, weights)
    return (np.cumsum(tied) - tied / 2)[ranks]


@dataclass(frozen=True)
class CustomMetric:
    """A function `(y_true, y_pred)`. Leaving out each unit in turn shows the unit's effect on it."""

    function: Callable[..., float]
    sign: int = 1
    decision: Decision | None = None

    @property
    def takes_probabilities(self) -> bool:
        """scikit-learn's metrics say so by the name of their second argument, such as `y_proba` or `y_score`."""
        names = list(inspect.signature(self.function).parameters)
        return len(names) > 1 and any(word in names[1] for word in ("prob", "score"))

    def value(self, answers: Predictions) -> float:
        coding, weights = answers.coding, answers.weights
        if not coding.is_classification:
            truth = coding.decode(answers.targets)
        else:
            numbers = coding.class_indices(answers.targets)
            truth = answers.targets.astype(np.int64) if numbers is None else coding.classes[numbers]
        given = self._predictions(coding, answers.outputs)
        if np.ptp(weights) == 0:
            return float(self.function(truth, given))
        if "sample_weight" not in inspect.signature(self.function).parameters:
            raise InputError("The rows have different weights here, so the metric needs a sample_weight argument.")
        return float(self.function(truth, given, sample_weight=weights))

    def _predictions(self, coding: TargetCoding, outputs: Floats) -> Array:
        if not coding.is_classification or not self.takes_probabilities:
            return decoded(coding, outputs, self.decision)
        if is_summary(coding, outputs):
            raise too_many_probabilities("This metric", coding)
        probabilities = coding.probabilities(outputs)
        return probabilities[:, 1] if coding.is_binary else probabilities

    def __call__(self, answers: Predictions) -> Floats:
        whole, shares = self.value(answers), np.bincount(answers.units, answers.weights) / answers.weights.sum()
        effects = np.zeros(len(shares))
        for unit in np.flatnonzero((shares > 0) & (shares < 1)):
            try:
                without = self.value(answers.take(answers.units != unit))
            except ValueError:  # The unit held the only rows of a class, and the metric cannot do without one.
                continue
            effects[unit] = np.nan_to_num(whole - without) * (1 - shares[unit]) / shares[unit]
        values: Floats = self.sign * (whole + effects - effects @ shares)[answers.units]
        return values
