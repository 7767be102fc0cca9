"""A user's own metric: a function `(y_true, y_pred)`, as in `sklearn.metrics`."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from foldwise.arrays import Array, Floats
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.target import TargetCoding
from foldwise.errors import InputError
from foldwise.metrics.logit_summary import (
    decode_outputs,
    is_summary,
    needs_summary,
    perfect_summary,
    too_many_probabilities,
)
from foldwise.metrics.predictions import Accumulated, Batches, Predictions, class_indicators, is_unseen
from foldwise.models.decision import Decision

_CONFIDENT_LOGIT = 5.0


@dataclass(frozen=True)
class CustomLoss:
    """The function as a `PooledLoss`. It needs all the rows in one batch."""

    function: Callable[..., float]
    greater_is_better: bool = False
    unseen_labels: tuple[Any, ...] = ()

    @classmethod
    def of(cls, function: Callable[..., float], dataset: Dataset) -> "CustomLoss":
        """Infer the direction, by scoring perfect predictions and then the same ones shuffled and reversed."""
        if hasattr(function, "_score_func"):
            raise InputError("metric takes a function (y_true, y_pred), not a scorer. Pass the function itself.")
        loss = cls(function, unseen_labels=dataset.unseen_labels)
        outputs = _perfect_outputs(dataset.coding, dataset.targets)

        def value_in(order: Array) -> float:
            return loss.mean_loss(Predictions.of_one_model(dataset, dataset.rows, outputs[order]), None)

        permutation = np.random.default_rng(0).permutation(len(dataset))
        gain = 2 * value_in(dataset.rows) - value_in(permutation) - value_in(dataset.rows[::-1])
        if not abs(gain) > 0:
            raise InputError(
                "The metric scores right and shuffled answers alike, so it cannot tell which model is better."
            )
        return replace(loss, greater_is_better=gain > 0)

    @property
    def takes_probabilities(self) -> bool:
        """scikit-learn's metrics say so by the name of their second argument, such as `y_proba` or `y_score`."""
        names = list(inspect.signature(self.function).parameters)
        return len(names) > 1 and any(word in names[1] for word in ("prob", "score"))

    def mean_loss(self, predictions: Predictions, decision: Decision | None) -> float:
        """The function's value, negated if greater is better."""
        if self.unseen_labels:
            # Probabilities have no column for such a label, and even at weight 0 a function may count it as a class.
            is_unusable = self.takes_probabilities | (predictions.weights == 0)
            predictions = predictions.take(~(is_unusable & is_unseen(predictions.coding, predictions.targets)))
        y_true = _decode_targets(predictions.coding, predictions.targets, self.unseen_labels)
        y_pred = self._y_pred(predictions.coding, predictions.outputs, decision)
        if np.ptp(predictions.weights) == 0:
            value = self.function(y_true, y_pred)
        elif "sample_weight" in inspect.signature(self.function).parameters:
            value = self.function(y_true, y_pred, sample_weight=predictions.weights)
        else:
            raise InputError("The rows have different weights here, so the metric needs a sample_weight argument.")
        return -float(value) if self.greater_is_better else float(value)

    def __call__(self, batches: Batches, decision: Decision | None) -> Accumulated:
        """Estimate each sampling unit's influence by the jackknife, which leaves out one unit at a time."""
        [predictions] = batches
        overall = self.mean_loss(predictions, decision)
        fractions = np.bincount(predictions.units, predictions.weights) / predictions.weights.sum()
        influences = np.zeros(len(fractions))
        for unit in np.flatnonzero((fractions > 0) & (fractions < 1)):
            try:
                without_unit = self.mean_loss(predictions.take(predictions.units != unit), decision)
            except ValueError:  # The unit held the only rows of a class, which the metric cannot do without.
                continue
            influences[unit] = np.nan_to_num(overall - without_unit) * (1 - fractions[unit]) / fractions[unit]
        unit_losses = overall + influences - influences @ fractions
        return Accumulated(lambda batch: unit_losses[batch.units])

    def _y_pred(self, coding: TargetCoding, outputs: Floats, decision: Decision | None) -> Array:
        if not (coding.is_classification and self.takes_probabilities):
            return decode_outputs(coding, outputs, decision)
        if is_summary(coding, outputs):
            raise too_many_probabilities("This metric", coding)
        probabilities = coding.probabilities(outputs)
        return probabilities[:, 1] if coding.is_binary else probabilities


def _decode_targets(coding: TargetCoding, targets: Floats, unseen_labels: tuple[Any, ...]) -> Array:
    """The targets in the user's own labels and shape."""
    if not coding.is_classification:
        return targets if coding.columns else targets[:, 0]
    classes = coding.class_indices(targets)
    if classes is None:
        return targets.astype(np.int64)
    if not is_unseen(coding, targets).any():
        return coding.classes[classes]
    labels = [*coding.classes.tolist(), *unseen_labels]
    # NumPy would turn numbers into text beside a word, and they would no longer equal the predictions.
    return np.array(labels, object if any(isinstance(label, str) for label in labels) else None)[classes]


def _perfect_outputs(coding: TargetCoding, targets: Floats) -> Floats:
    if not coding.is_classification:
        return coding.loss.link(targets)
    if needs_summary(coding, len(targets)):
        return perfect_summary(targets % coding.n_outputs)
    return np.where(class_indicators(coding, targets), _CONFIDENT_LOGIT, -_CONFIDENT_LOGIT)
