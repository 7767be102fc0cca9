"""The pooled metrics that depend on how rows are ranked: ROC AUC and average precision.

Each is defined on a histogram: the weight of the negative and of the positive rows at each rank. Rows in memory get
their exact ranks. Streamed rows are binned between thresholds, which bounds the memory.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from statistics import fmean
from typing import NamedTuple

import numpy as np

from foldwise.arrays import Array, Floats
from foldwise.metrics.logit_summary import positive_probabilities
from foldwise.metrics.pooled import undefined
from foldwise.metrics.predictions import (
    Accumulated,
    Batches,
    Predictions,
    Proportions,
    actual_positives,
    class_indicators,
)
from foldwise.models.decision import Decision

# The classes share this many thresholds, but each gets at least the minimum.
_MAX_THRESHOLDS = 2**17
_MIN_THRESHOLDS_PER_CLASS = 256


class _Linearised(NamedTuple):
    value: float
    gradient: Floats
    """The derivative of the value in each weight of the histogram: the negatives' first, and then the positives'."""
    trials: float
    """The weight of the trials of a binomial proportion that would be as precise."""


_Statistic = Callable[[Array, Array], _Linearised | None]
"""Takes the weights of the negatives and of the positives at each rank, lowest first. `None` means undefined."""

_OneVsRest = Callable[[Predictions], tuple[Array, Floats]]
"""Gives whether each row is in each class, and its score for that class, as rows × classes."""


def roc_auc_loss(batches: Batches, decision: Decision | None) -> Accumulated:
    """One-vs-rest and macro-averaged. It is computed within each fold, since the folds' models differ in scale."""

    def one_vs_rest(batch: Predictions) -> tuple[Array, Floats]:
        if batch.coding.is_binary and decision is not None:
            # The output ranks the second class. An unseen label goes with whichever class is not the positive one.
            return (actual_positives(batch, decision) == decision.positive)[:, np.newaxis], batch.outputs
        scores = batch.coding.probabilities(batch.outputs) if batch.coding.is_multiclass else batch.outputs
        return class_indicators(batch.coding, batch.targets), scores

    return _rank_losses(batches, one_vs_rest, _roc_auc, by_fold=True)


def average_precision_loss(batches: Batches, decision: Decision | None) -> Accumulated:
    """Of the positive class."""
    assert decision is not None

    def one_vs_rest(batch: Predictions) -> tuple[Array, Floats]:
        if batch.outputs.shape[1] > 1:
            scores = positive_probabilities(batch.coding, batch.outputs, decision)
        else:  # Logits still tell rows apart where their probabilities have rounded to 1.
            scores = batch.outputs[:, 0] * (1 if decision.positive else -1)
        return actual_positives(batch, decision)[:, np.newaxis], scores[:, np.newaxis]

    return _rank_losses(batches, one_vs_rest, _average_precision, by_fold=False)


def _roc_auc(negatives: Floats, positives: Floats) -> _Linearised | None:
    """The Mann-Whitney statistic, with DeLong's placement values for its gradient. A tie counts as half."""
    total_negative = negatives.sum()
    total_positive = positives.sum()
    if not (total_negative > 0 and total_positive > 0):
        return None
    negatives_below = (np.cumsum(negatives) - negatives / 2) / total_negative
    positives_above = 1 - (np.cumsum(positives) - positives / 2) / total_positive
    area = (positives * negatives_below).sum() / total_positive
    gradient = [(positives_above - area) / total_negative, (negatives_below - area) / total_positive]
    # From Hanley and McNeil's variance, in Newcombe's form, which does not depend on which class is the rare one.
    dependence = ((1 - area) / (2 - area) + area / (1 + area)) * (total_negative + total_positive) / 2
    return _Linearised(area, np.concatenate(gradient), total_negative / dependence * total_positive)


def _average_precision(negatives: Floats, positives: Floats) -> _Linearised | None:
    """The mean, over the positive rows, of the precision among the rows that rank as high or higher."""
    total_positive = positives.sum()
    if not total_positive > 0:
        return None
    retrieved = _sum_at_or_above(negatives + positives)
    retrieved[retrieved == 0] = np.inf
    precisions = _sum_at_or_above(positives) / retrieved
    average = (positives * precisions).sum() / total_positive
    # A row changes the precision at every positive row that ranks no higher. Any row adds to those precisions'
    # denominators, and a positive row adds to their numerators too.
    via_denominators = -np.cumsum(positives * precisions / retrieved)
    via_numerators = np.cumsum(positives / retrieved)
    gradient = [via_denominators, via_denominators + via_numerators + precisions - average]
    return _Linearised(average, np.concatenate(gradient) / total_positive, total_positive)


def _sum_at_or_above(weights: Floats) -> Floats:
    return np.cumsum(weights[::-1])[::-1]


def _rank_losses(batches: Batches, one_vs_rest: _OneVsRest, statistic: _Statistic, by_fold: bool) -> Accumulated:
    """Linearise 1 − the mean of the statistic over the classes and folds for which it is defined."""
    match batches:
        case [predictions]:
            return _exact_losses(predictions, one_vs_rest, statistic, by_fold)
        case _:
            return _binned_losses(batches, one_vs_rest, statistic)


def _exact_losses(
    predictions: Predictions, one_vs_rest: _OneVsRest, statistic: _Statistic, by_fold: bool
) -> Accumulated:
    indicators, scores = one_vs_rest(predictions)
    terms = defaultdict(list)
    gradients = np.zeros(len(scores))
    for rows in _rows_of_each_fold(predictions.folds) if by_fold else [slice(None)]:
        weights = predictions.weights[rows]
        for column, is_in_class in enumerate(indicators[rows].T):
            if not is_in_class.any():
                continue
            distinct, ranks = np.unique(scores[rows, column], return_inverse=True)
            cells = ranks + len(distinct) * is_in_class
            negatives, positives = np.bincount(cells, weights, 2 * len(distinct)).reshape(2, -1)
            result = statistic(negatives, positives)
            if result is not None:
                terms[column].append((result.value, result.trials))
                gradients[rows] += result.gradient[cells]
    return _mean_of(terms, lambda _: gradients, predictions.weights.sum())


def _rows_of_each_fold(folds: Array) -> list[Array | slice]:
    order = np.argsort(folds, kind="stable")
    starts = np.flatnonzero(np.diff(folds[order])) + 1
    return list(np.split(order, starts))


def _binned_losses(batches: Batches, one_vs_rest: _OneVsRest, statistic: _Statistic) -> Accumulated:
    """For one model's rows. There is a bin at each threshold and one below it, and the rows of a bin count as tied."""
    thresholds = _choose_thresholds(batches, one_vs_rest)
    n_classes = len(thresholds)
    n_bins = 2 * max(map(len, thresholds))

    def histogram_cells(batch: Predictions) -> Array:
        """For each row and class, an index into the flattened classes × 2 × bins."""
        indicators, scores = one_vs_rest(batch)
        bins = np.empty(scores.shape, np.intp, order="F")
        for column, class_thresholds in enumerate(thresholds):
            above = np.searchsorted(class_thresholds, scores[:, column])
            bins[:, column] = 2 * above + (class_thresholds[above] == scores[:, column])
        return np.asarray(2 * n_bins * np.arange(n_classes) + n_bins * indicators + bins)

    histograms = np.zeros((n_classes, 2, n_bins))
    for batch in batches:
        np.add.at(histograms.ravel(), histogram_cells(batch).ravel(), batch.weights.repeat(n_classes))

    terms = {}
    gradients = np.zeros((n_classes, 2 * n_bins))
    for column, (negatives, positives) in enumerate(histograms):
        result = statistic(negatives, positives)
        if result is not None:
            terms[column] = [(result.value, result.trials)]
            gradients[column] = result.gradient
    return _mean_of(terms, lambda batch: gradients.take(histogram_cells(batch)).sum(axis=1), histograms[0].sum())


def _choose_thresholds(batches: Batches, one_vs_rest: _OneVsRest) -> list[Floats]:
    """For each class, the sorted scores of its own rows, and then infinity.

    While every such score is kept, binning changes neither metric. If they are too many, every k-th row's is kept.
    """
    class_sizes = np.asarray(sum(one_vs_rest(batch)[0].sum(axis=0) for batch in batches))
    max_per_class = max(_MIN_THRESHOLDS_PER_CLASS, _MAX_THRESHOLDS // len(class_sizes))
    strides = (class_sizes - 1).clip(0) // max_per_class + 1
    n_seen = np.zeros_like(class_sizes)
    kept: list[list[Floats]] = [[np.array([np.inf])] for _ in class_sizes]
    for indicators, scores in map(one_vs_rest, batches):
        for column in np.flatnonzero(indicators.any(axis=0)):
            class_scores = scores[indicators[:, column], column]
            start = -n_seen[column] % strides[column]
            kept[column].append(class_scores[start :: strides[column]].copy())
            n_seen[column] += len(class_scores)
    return [np.unique(np.concatenate(parts)) for parts in kept]


def _mean_of(
    terms: Mapping[int, list[tuple[float, float]]], gradients: Callable[[Predictions], Floats], total_weight: float
) -> Accumulated:
    """`terms` has each class's value and trials on each fold. `gradients` are of Σ values, in the rows' weights."""
    if not terms:
        return undefined()
    values = [value for folds in terms.values() for value, _ in folds]
    rates = np.array([1 - fmean(value for value, _ in folds) for folds in terms.values()])
    trials = np.array([len(folds) ** 2 / sum(1 / count for _, count in folds) for folds in terms.values()])
    return Accumulated(
        lambda batch: 1 - np.mean(values) - gradients(batch) * total_weight / len(values),
        Proportions(rates, trials / total_weight),
    )
