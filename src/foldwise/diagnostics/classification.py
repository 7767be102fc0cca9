"""A classifier's confusion matrix, and its ROC, precision-recall, calibration and cost curves."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from foldwise.arrays import Array, Floats
from foldwise.automl import threshold
from foldwise.diagnostics.scored_rows import ScoredRows
from foldwise.errors import InputError
from foldwise.metrics.score_interval import wilson_interval
from foldwise.models.decision import Costs, DecisionOptions

_MAX_CLASSES = 40
_MAX_CURVE_POINTS = 300
_MIN_CALIBRATION_BINS = 3
_MAX_CALIBRATION_BINS = 10


class Curve(NamedTuple):
    x: Floats
    y: Floats


def most_frequent_classes(scored: ScoredRows) -> list[int]:
    """The indices of as many classes as a figure has room for, in ascending order."""
    by_frequency = np.argsort(-scored.label_indicators.sum(axis=0), kind="stable")
    return sorted(by_frequency[:_MAX_CLASSES].tolist())


def confusion_counts(scored: ScoredRows, classes: list[int]) -> Array:
    """Weighted counts, as actual × predicted. Any classes that are not listed share a last row and column."""
    n_classes = len(scored.coding.classes)
    size = min(len(classes) + 1, n_classes)
    position = np.full(n_classes, len(classes))
    position[classes] = np.arange(len(classes))
    actual = position[scored.coding.class_indices(scored.targets)]
    predicted = position[scored.predicted_labels]
    return np.bincount(actual * size + predicted, scored.weights, size * size).reshape(size, size)


def multilabel_confusion_counts(scored: ScoredRows, labels: list[int]) -> Floats:
    """Each label's weighted counts of true positives, false negatives, false positives and true negatives."""
    actual = scored.label_indicators[:, labels]
    predicted = scored.predicted_labels[:, labels]
    cells = (actual & predicted, actual & ~predicted, ~actual & predicted, ~actual & ~predicted)
    return np.column_stack([scored.weights @ cell for cell in cells])


def classes_with_curves(scored: ScoredRows) -> list[int]:
    """The positive class, or the most frequent ones. A one-vs-rest curve needs rows both in the class and out of it."""
    classes = [scored.positive_class] if scored.coding.is_binary else most_frequent_classes(scored)
    return [index for index in classes if 0 < scored.label_indicators[:, index].sum() < len(scored)]


def roc_curve(scored: ScoredRows, class_index: int) -> Curve:
    """The true positive rate against the false positive rate, for one class against the rest."""
    true_positives, false_positives = _counts_by_threshold(scored, class_index)
    false_positive_rate = np.append(0, false_positives / false_positives[-1])
    true_positive_rate = np.append(0, true_positives / true_positives[-1])
    return _downsample(false_positive_rate, true_positive_rate)


def precision_recall_curve(scored: ScoredRows, class_index: int) -> Curve:
    """Precision against recall, for one class against the rest."""
    true_positives, false_positives = _counts_by_threshold(scored, class_index)
    # Of the thresholds with the same recall, the highest has the best precision.
    best = np.flatnonzero(np.diff(true_positives, prepend=0))
    recall = true_positives[best] / true_positives[-1]
    precision = true_positives[best] / (true_positives[best] + false_positives[best])
    return _downsample(np.append(0, recall), np.append(precision[0], precision))


def _counts_by_threshold(scored: ScoredRows, class_index: int) -> tuple[Floats, Floats]:
    """The weighted true and false positives at each distinct probability, from the highest down.

    scikit-learn's `roc_curve` takes four times as long, which would more than double a long table's `plot.roc`.
    """
    probabilities = scored.probabilities[:, class_index]
    order = np.argsort(-probabilities)
    last_of_ties = np.flatnonzero(np.diff(probabilities[order], append=-1))
    is_positive = scored.label_indicators[:, class_index][order]
    weights = scored.weights[order]
    return np.cumsum(weights * is_positive)[last_of_ties], np.cumsum(weights * ~is_positive)[last_of_ties]


def _downsample(x: Floats, y: Floats) -> Curve:
    """Keep points evenly spaced by arc length. That preserves the corner, which a rare class turns in a few rows."""
    arc_length = np.cumsum(abs(np.diff(x, prepend=x[0])) + abs(np.diff(y, prepend=y[0])))
    kept = np.unique(np.searchsorted(arc_length, np.linspace(0, arc_length[-1], _MAX_CURVE_POINTS)))
    return Curve(x[kept], y[kept])


@dataclass(frozen=True, eq=False)
class CalibrationCurve:
    """A reliability diagram: each array has a value for each bin of predicted probability that is not empty."""

    mean_probability: Floats
    observed_frequency: Floats
    low: Floats
    high: Floats
    """The ends of the frequency's 95% Wilson interval, which stays wide where a few rows all agree."""


def calibration_curve(scored: ScoredRows) -> CalibrationCurve:
    """For the positive class or, if there are more than two, for all classes pooled. The bins are of equal width."""
    classes = [scored.positive_class] if scored.coding.is_binary else slice(None)
    probabilities = scored.probabilities[:, classes]
    weights = np.broadcast_to(scored.weights[:, np.newaxis], probabilities.shape).ravel()
    n_bins = int(np.clip(np.sqrt(len(scored)) / 2, _MIN_CALIBRATION_BINS, _MAX_CALIBRATION_BINS))
    bins = np.minimum(probabilities.ravel() * n_bins, n_bins - 1).astype(np.intp)
    bin_weights = np.bincount(bins, weights, n_bins)
    is_occupied = bin_weights > 0

    def bin_means(values: Array) -> Floats:
        return np.bincount(bins, weights * values.ravel(), n_bins)[is_occupied] / bin_weights[is_occupied]

    frequency = bin_means(scored.label_indicators[:, classes])
    effective_rows = bin_weights[is_occupied] / bin_means(weights)  # Kish's effective sample size, (Σw)² / Σw².
    low, high = wilson_interval(frequency, effective_rows)
    return CalibrationCurve(bin_means(probabilities), frequency, low, high)


class OperatingPoint(NamedTuple):
    threshold: float
    mean_cost: float


@dataclass(frozen=True, eq=False)
class CostCurve:
    positive_class: int
    costs: Costs
    thresholds: Floats
    mean_costs: Floats
    """The mean cost of a row at each threshold."""
    operating_point: OperatingPoint | None
    """The model's own, if it decides on this class by a threshold."""


def cost_curve(scored: ScoredRows, options: DecisionOptions) -> CostCurve:
    """`options` override the model's positive class and costs. Without any costs, every mistake costs 1."""
    scored.require_classification()
    decision = options.resolve(scored.coding, scored.decision)
    if decision is None:
        raise InputError("A cost curve needs one class of interest. Name it with positive=.")
    positive = decision.positive
    costs = decision.costs or Costs(1, 1)
    thresholds, mean_costs = threshold.cost_curve(
        scored.label_indicators[:, positive], scored.probabilities[:, positive], scored.weights, costs
    )
    kept = np.unique(np.searchsorted(thresholds, np.linspace(0, 1, _MAX_CURVE_POINTS)))
    return CostCurve(positive, costs, thresholds[kept], mean_costs[kept], _operating_point(scored, positive, costs))


def _operating_point(scored: ScoredRows, positive: int, costs: Costs) -> OperatingPoint | None:
    decision = scored.decision
    if decision is None or decision.positive != positive:
        return None
    if decision.threshold is None and not scored.coding.is_binary:
        return None
    row_costs = costs.of(scored.label_indicators[:, positive], scored.predicted_labels == positive)
    return OperatingPoint(decision.threshold or 0.5, float(np.average(row_costs, weights=scored.weights)))
