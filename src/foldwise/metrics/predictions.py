"""What a metric is computed from: a model's outputs beside the targets, whole or in batches."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from foldwise.arrays import Array, Floats
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.target import TargetCoding
from foldwise.models.decision import Decision


@dataclass(frozen=True, eq=False)
class Predictions:
    """One model's outputs and the targets. Under repeated cross-validation a row appears once for each repeat."""

    coding: TargetCoding
    targets: Floats
    """A class index past the last class is a label that training never saw."""
    outputs: Floats
    """Rows × outputs on the scale of the loss's link, or a logit summary for each row."""
    weights: Floats
    folds: Array
    """The fold whose model predicted each row."""
    units: Array
    """Each row's sampling unit."""

    @classmethod
    def of_one_model(cls, dataset: Dataset, rows: Array, outputs: Floats) -> "Predictions":
        """With one fold and one sampling unit, which is enough for a metric's value but not for its interval."""
        zeros = np.zeros(len(rows), np.intp)
        return cls(dataset.coding, dataset.targets[rows], outputs, dataset.weights[rows], zeros, zeros)

    def take(self, rows: Array | slice) -> "Predictions":
        arrays = (self.targets, self.outputs, self.weights, self.folds, self.units)
        return Predictions(self.coding, *(array[rows] for array in arrays))

    def sum(self, values: Array) -> Any:
        """The weighted sum over rows, which lie along the first axis."""
        return np.einsum("r,r...->...", self.weights, values)

    def mean(self, values: Array) -> Any:
        """The weighted mean over rows."""
        return self.sum(values) / self.weights.sum()


Batches = Iterable[Predictions]
"""All the scored rows. It can be iterated any number of times. Rows in memory are a list of one batch."""

BatchLosses = Callable[[Predictions], Floats]
"""Gives a loss for each row of a batch."""


class Proportions(NamedTuple):
    """A mean loss as the average of some error rates, such as one for each class.

    A rare class's rate rests on few trials however many rows there are, which the metric's interval must show.
    """

    rates: Floats
    trials_per_row: Floats
    """Each rate is as precise as a binomial proportion of this many trials for each scored row."""


NO_PROPORTIONS = Proportions(np.empty(0), np.empty(0))


class Accumulated(NamedTuple):
    """What a metric knows once it has seen all the batches."""

    losses: BatchLosses
    proportions: Proportions = NO_PROPORTIONS
    """A pooled metric whose `interval` is "wilson" needs them, and without any it is undefined."""


def class_indicators(coding: TargetCoding, targets: Floats) -> Array:
    """Whether each row is in each class, as rows × outputs. A binary target has one column, for its second class."""
    if not coding.is_multiclass:
        return np.asarray(targets == 1)
    classes = np.asarray(coding.class_indices(targets))
    return np.asarray(classes[:, np.newaxis] == np.arange(coding.n_outputs))


def is_unseen(coding: TargetCoding, targets: Floats) -> Array:
    """Whether each row has a label that training never saw, and so is in none of the classes."""
    return targets[:, 0] >= len(coding.classes) if coding.has_class_indices else np.zeros(len(targets), bool)


def count_classes(coding: TargetCoding, classes: Array, weights: Floats | None = None) -> Array:
    """The number of rows in each class, or their weight, from their class indices. Unseen labels are left out."""
    n_classes = len(coding.classes)
    return np.bincount(classes, weights, n_classes)[:n_classes]


def is_positive(coding: TargetCoding, targets: Floats, decision: Decision) -> Array:
    """Whether each row is in the positive class."""
    return np.asarray(coding.class_indices(targets) == decision.positive)


def actual_positives(batch: Predictions, decision: Decision | None) -> Array:
    assert decision is not None
    return is_positive(batch.coding, batch.targets, decision)
