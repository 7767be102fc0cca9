"""Pooled metrics, which are not a mean over rows: the interface, and those that are ratios of sums.

A pooled metric is linearised by its influence function (the delta method). A row's "loss" is 1 − the metric, plus the
row's first-order effect on that. The weighted mean of these losses is exactly 1 − the metric, and their variance
estimates the metric's. So model selection, paired differences and intervals treat every metric as a mean.

A definition works in two steps, so that it serves rows in memory and files of any length alike. It first accumulates
its statistics over all the batches. What it returns then gives the losses of any one batch.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from foldwise.arrays import Array, Floats
from foldwise.metrics.logit_summary import predicted_classes
from foldwise.metrics.predictions import (
    Accumulated,
    Batches,
    Predictions,
    Proportions,
    actual_positives,
    class_indicators,
    count_classes,
)
from foldwise.models.decision import Decision, apply_threshold

PooledLoss = Callable[[Batches, Decision | None], Accumulated]

RatioTerms = Callable[[Predictions], tuple[Array, Array]]
"""Gives a batch's numerators and denominators, each as rows × columns."""


def r2_loss(batches: Batches, decision: Decision | None) -> Accumulated:
    """The residual sum of squares over the total sum of squares, averaged over the targets."""
    target_means = _target_means(batches)

    def terms(batch: Predictions) -> tuple[Array, Array]:
        errors = batch.coding.loss.inverse_link(batch.outputs) - batch.targets
        return np.square(errors), np.square(batch.targets - target_means)

    return mean_of_ratios(batches, terms)


def balanced_accuracy_loss(batches: Batches, decision: Decision | None) -> Accumulated:
    """FN / (TP + FN), averaged over the classes. Each label of a multi-label target is two classes."""

    def terms(batch: Predictions) -> tuple[Array, Array]:
        actual, predicted = _label_indicators(batch, decision)
        opposite = batch.targets == 0  # An unseen label is in neither class.
        return np.hstack([actual & ~predicted, opposite & predicted]), np.hstack([actual, opposite])

    if _is_multiclass(batches):
        by_class = _macro_error_rate(batches, decision, counts_predicted=False)
    else:
        by_class = mean_of_ratios(batches, terms)
    # With one class alone it would be that class's recall, which a constant guess makes perfect.
    return by_class if len(by_class.proportions.rates) > 1 else undefined()


def f1_loss(batches: Batches, decision: Decision | None) -> Accumulated:
    """(FP + FN) / (2·TP + FP + FN): of the positive class for a binary target, and otherwise macro-averaged."""

    def terms(batch: Predictions) -> tuple[Array, Array]:
        indicators = _label_indicators if decision is None else _positive_indicators
        actual, predicted = indicators(batch, decision)
        return actual ^ predicted, actual.astype(np.int8) + predicted

    if _is_multiclass(batches):
        losses, proportions = _macro_error_rate(batches, decision, counts_predicted=True)
    else:
        losses, proportions = mean_of_ratios(batches, terms)
    # F1 has the variance F(1 − F)(2 − F) / denominator.
    return Accumulated(losses, Proportions(proportions.rates, proportions.trials_per_row / (1 + proportions.rates)))


def precision_loss(batches: Batches, decision: Decision | None) -> Accumulated:
    """FP / (TP + FP)."""

    def terms(batch: Predictions) -> tuple[Array, Array]:
        actual, predicted = _positive_indicators(batch, decision)
        return predicted & ~actual, predicted

    # A model that predicts no positives has no precision, but must still be ranked among the other candidates.
    return mean_of_ratios(batches, terms, if_undefined=1.0)


def recall_loss(batches: Batches, decision: Decision | None) -> Accumulated:
    """FN / (TP + FN)."""

    def terms(batch: Predictions) -> tuple[Array, Array]:
        actual, predicted = _positive_indicators(batch, decision)
        return actual & ~predicted, actual

    return mean_of_ratios(batches, terms)


def mean_of_ratios(batches: Batches, terms: RatioTerms, if_undefined: float = np.nan) -> Accumulated:
    """Linearise the mean over columns of Σ numerators / Σ denominators. Columns whose denominator is 0 are skipped."""
    terms = lru_cache(maxsize=1)(terms)  # A single batch's terms are then computed only once.
    total_weight = 0.0
    numerator_sums = np.zeros(1)
    denominator_sums = np.zeros(1)
    for batch in batches:
        numerators, denominators = terms(batch)
        total_weight += batch.weights.sum()
        numerator_sums = numerator_sums + batch.sum(numerators)
        denominator_sums = denominator_sums + batch.sum(denominators)

    is_defined = denominator_sums > 0
    if not is_defined.any():
        return undefined(if_undefined)
    denominator_means = denominator_sums[is_defined] / total_weight
    ratios = numerator_sums[is_defined] / total_weight / denominator_means

    def losses(batch: Predictions) -> Floats:
        numerators, denominators = terms(batch)
        influences = (numerators[:, is_defined] - ratios * denominators[:, is_defined]) / denominator_means
        return np.asarray((ratios + influences).mean(axis=1))

    return Accumulated(losses, Proportions(ratios, denominator_means))


def undefined(loss: float = np.nan) -> Accumulated:
    """For rows that do not determine the metric. A finite `loss` still lets the model be ranked."""
    return Accumulated(lambda batch: np.full(len(batch.weights), loss))


def _macro_error_rate(batches: Batches, decision: Decision | None, counts_predicted: bool) -> Accumulated:
    """`mean_of_ratios` for a multiclass target, without a column for each class.

    A class's ratio is the error rate of its rows. With `counts_predicted`, a row counts towards its predicted class
    as well as its actual one, which makes the ratio 1 − F1. An unseen label has no ratio of its own.
    """

    @lru_cache(maxsize=1)
    def classes_and_errors(batch: Predictions) -> tuple[list[Array], Array]:
        actual = np.asarray(batch.coding.class_indices(batch.targets))
        predicted = predicted_classes(batch.coding, batch.outputs, decision)
        return [actual, predicted] if counts_predicted else [actual], actual != predicted

    total_weight = 0.0
    class_weights = np.zeros(1)
    error_weights = np.zeros(1)
    for batch in batches:
        counted_classes, is_wrong = classes_and_errors(batch)
        total_weight += batch.weights.sum()
        for classes in counted_classes:
            class_weights = class_weights + count_classes(batch.coding, classes, batch.weights)
            error_weights = error_weights + count_classes(batch.coding, classes, batch.weights * is_wrong)

    is_present = class_weights > 0
    class_weights[~is_present] = np.inf
    ratios = error_weights / class_weights

    def losses(batch: Predictions) -> Floats:
        counted_classes, is_wrong = classes_and_errors(batch)
        influences = np.zeros(len(is_wrong))
        for classes in counted_classes:
            rows = classes < len(ratios)
            influences[rows] += (is_wrong[rows] - ratios[classes[rows]]) / class_weights[classes[rows]]
        return np.asarray((ratios.sum() + total_weight * influences) / np.count_nonzero(is_present))

    return Accumulated(losses, Proportions(ratios[is_present], class_weights[is_present] / total_weight))


def _target_means(batches: Batches) -> Floats:
    """Each target's weighted mean. That of a constant target is exact, so that its variance is 0 and not rounding."""
    first_row = next(iter(batches)).targets[0]
    is_constant = np.ones(len(first_row), bool)
    total_weight = 0.0
    sums = np.zeros(len(first_row))
    for batch in batches:
        is_constant &= (batch.targets == first_row).all(axis=0)
        total_weight += batch.weights.sum()
        sums += batch.sum(batch.targets)
    return np.where(is_constant, first_row, sums / total_weight)


def _is_multiclass(batches: Batches) -> bool:
    return next(iter(batches)).coding.is_multiclass


def _label_indicators(batch: Predictions, decision: Decision | None) -> tuple[Array, Array]:
    """Whether each row has each label of a binary or multi-label target, and whether it is predicted to."""
    return class_indicators(batch.coding, batch.targets), apply_threshold(batch.coding, batch.outputs, decision) > 0


def _positive_indicators(batch: Predictions, decision: Decision | None) -> tuple[Array, Array]:
    """Whether each row is positive, and whether it is predicted to be, each as one column."""
    assert decision is not None
    predicted = predicted_classes(batch.coding, batch.outputs, decision) == decision.positive
    return actual_positives(batch, decision)[:, np.newaxis], predicted[:, np.newaxis]
