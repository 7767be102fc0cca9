"""A user's own metric: a function `(y_true, y_pred)` as in `sklearn.metrics`, or one of scikit-learn's scorers."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from math import isfinite, nan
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
from foldwise.metrics.scorers import Scorer, is_scorer, recover_probabilities
from foldwise.models.decision import Decision
from foldwise.models.fitted import Response
from foldwise.notes import Interface, Note

_CONFIDENT_LOGIT = 5.0


class MetricError(InputError):
    """The user's function raised on some rows."""


@dataclass(frozen=True)
class ResponseGuessed(Note):
    """A bare function does not say whether it wants labels or probabilities."""

    name: str
    got_probabilities: bool

    def text(self, interface: Interface) -> str:
        given, holds, other, method = (
            ("probabilities", 'holds "prob" or "score"', "labels", "predict")
            if self.got_probabilities
            else ("predicted labels", 'holds neither "prob" nor "score"', "probabilities", "predict_proba")
        )
        return (
            f'The metric "{self.name}" was given {given}, since the name of its second argument {holds}. For {other}, '
            f'pass make_scorer(function, response_method="{method}"), with greater_is_better=False if it is a loss.'
        )


@dataclass(frozen=True)
class BareFunction:
    """A function `(y_true, y_pred)`, with the interface of a `Scorer`."""

    function: Callable[..., float]
    needs: Response

    @classmethod
    def of(cls, function: Callable[..., float], coding: TargetCoding) -> "BareFunction":
        """scikit-learn's metrics ask for probabilities by their second argument, such as `y_proba` or `y_score`."""
        signature = inspect.signature(function)
        try:
            signature.bind("y_true", "y_pred")
        except TypeError:
            if "sample_weight" not in signature.parameters:
                raise InputError(
                    "metric takes a function (y_true, y_pred), or a scorer from make_scorer or get_scorer, "
                    f"not a function {signature}."
                ) from None
        if not coding.is_classification:
            return cls(function, "values")
        names = list(signature.parameters)
        takes_probabilities = len(names) > 1 and any(word in names[1] for word in ("prob", "score"))
        return cls(function, "probabilities" if takes_probabilities else "labels")

    @property
    def name(self) -> str:
        return str(getattr(self.function, "__name__", "metric")).strip("<>")

    @property
    def takes_weights(self) -> bool:
        return "sample_weight" in inspect.signature(self.function).parameters

    def __call__(
        self, y_true: Array, outputs: Floats, coding: TargetCoding, decision: Decision | None, **weights: Floats
    ) -> float:
        if self.needs != "probabilities":
            return float(self.function(y_true, decode_outputs(coding, outputs, decision), **weights))
        probabilities = recover_probabilities(coding, outputs)
        return float(self.function(y_true, probabilities[:, 1] if coding.is_binary else probabilities, **weights))


@dataclass(frozen=True)
class CustomLoss:
    """The user's metric as a `PooledLoss`. It needs all the rows in one batch.

    Where the function raises or is not finite, the loss is NaN, as it is for a built-in metric that is undefined.
    """

    identity: int
    """Losses of the same function are equal, so that the test rows can borrow the spread of the folds."""
    function: BareFunction | Scorer = field(compare=False)
    greater_is_better: bool = field(compare=False)
    unseen_labels: tuple[Any, ...] = field(compare=False)

    @classmethod
    def of(cls, metric: Callable[..., float], dataset: Dataset, estimator: Any = None) -> "CustomLoss":
        """Enough to score with. A bare function's direction, which only a choice needs, is left to `checked_on`."""
        if is_scorer(metric):
            return cls(id(metric), Scorer.of(metric, dataset.coding, estimator), True, dataset.unseen_labels)
        return cls(id(metric), BareFunction.of(metric, dataset.coding), False, dataset.unseen_labels)

    def checked_on(self, dataset: Dataset) -> "CustomLoss":
        """Try it before any training. Its direction comes from perfect predictions, shuffled and reversed ones."""
        outputs = _perfect_outputs(dataset.coding, dataset.targets)

        def value_in(order: Array) -> float:
            return self.value(Predictions.of_one_model(dataset, dataset.rows, outputs[order]), None)

        if isinstance(self.function, Scorer):
            value_in(dataset.rows)
            return self
        permutation = np.random.default_rng(0).permutation(len(dataset))
        gain = 2 * value_in(dataset.rows) - value_in(permutation) - value_in(dataset.rows[::-1])
        if not abs(gain) > 0:
            raise InputError(
                "The metric scores right and shuffled answers alike, so it cannot tell which model is better. "
                "make_scorer can say which way is better."
            )
        return replace(self, greater_is_better=gain > 0)

    @property
    def notes(self) -> list[Note]:
        function = self.function
        if isinstance(function, Scorer) or function.needs == "values":
            return []
        return [ResponseGuessed(function.name, function.needs == "probabilities")]

    def value(self, predictions: Predictions, decision: Decision | None) -> float:
        """What the function returns, or a `MetricError`."""
        function = self.function
        coding = predictions.coding
        if function.needs != "labels" and is_summary(coding, predictions.outputs):
            raise too_many_probabilities("This metric", coding)
        if self.unseen_labels:
            # Probabilities have no column for such a label, and even at weight 0 a function may count it as a class.
            is_unusable = (function.needs != "labels") | (predictions.weights == 0)
            predictions = predictions.take(~(is_unusable & is_unseen(coding, predictions.targets)))
        weights = {}
        if np.ptp(predictions.weights) > 0:
            if function.takes_weights:
                weights["sample_weight"] = predictions.weights
            elif np.ptp(predictions.weights[predictions.weights > 0]) == 0:
                predictions = predictions.take(predictions.weights > 0)
            else:
                raise InputError("The rows have different weights here, so the metric needs a sample_weight argument.")
        y_true = _decode_targets(coding, predictions.targets, self.unseen_labels)
        try:
            with np.errstate(all="ignore"):
                return function(y_true, predictions.outputs, coding, decision, **weights)
        except Exception as error:
            raise MetricError(f'The metric "{function.name}" raised {type(error).__name__}: {error}') from error

    def mean_loss(self, predictions: Predictions, decision: Decision | None) -> float:
        """The function's value, negated if greater is better."""
        try:
            value = self.value(predictions, decision)
        except MetricError:
            return nan
        if not isfinite(value):
            return nan
        return -value if self.greater_is_better else value

    def failure(self, predictions: Predictions, decision: Decision | None) -> str | None:
        """What the function raises on these rows, as a clause."""
        try:
            self.value(predictions, decision)
        except MetricError as error:
            return f"it raised {type(error.__cause__).__name__}: {error.__cause__}".removesuffix(".")
        return None

    def __call__(self, batches: Batches, decision: Decision | None) -> Accumulated:
        """Estimate each sampling unit's influence by the jackknife, which leaves out one unit at a time."""
        [predictions] = batches
        overall = self.mean_loss(predictions, decision)
        fractions = np.bincount(predictions.units, predictions.weights) / predictions.weights.sum()
        influences = np.zeros(len(fractions))
        if isfinite(overall) and np.count_nonzero(fractions) > 1:
            for unit in np.flatnonzero((fractions > 0) & (fractions < 1)):
                # This is NaN if the unit held the only rows of a class, which the metric cannot do without.
                without_unit = self.mean_loss(predictions.take(predictions.units != unit), decision)
                influences[unit] = np.nan_to_num(overall - without_unit) * (1 - fractions[unit]) / fractions[unit]
        unit_losses = overall + influences - influences @ fractions
        return Accumulated(lambda batch: unit_losses[batch.units])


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
