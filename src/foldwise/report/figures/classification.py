"""Figures of a classifier's quality."""

from collections.abc import Callable, Sequence

import numpy as np

from foldwise.arrays import Floats
from foldwise.diagnostics.classification import (
    CostCurve,
    Curve,
    calibration_curve,
    classes_with_curves,
    confusion_counts,
    most_frequent_classes,
    multilabel_confusion_counts,
    precision_recall_curve,
    roc_curve,
)
from foldwise.diagnostics.scored_rows import ScoredRows, output_names
from foldwise.errors import InputError
from foldwise.report.figures.theme import (
    DEFAULT_HEIGHT,
    INK,
    N_CLASS_COLOURS,
    Spec,
    axis,
    category_axis,
    category_y_axis,
    class_colour,
    escape_label,
    figure,
    role_colour,
    with_opacity,
)
from foldwise.report.figures.traces import error_bars, line, points, reference_line

# In a larger confusion matrix the cells are too small for their counts, which then show on hovering.
_MAX_CLASSES_WITH_COUNTS = 12
_MULTILABEL_COLUMNS = ("found", "missed", "false alarm", "all clear")


def confusion_matrix(scored: ScoredRows) -> Spec:
    """Counts by actual and predicted class, each shaded by its fraction of the actual class."""
    scored.require_classification()
    classes = most_frequent_classes(scored)
    names = output_names(scored.coding)
    labels = [names[index] for index in classes]
    if scored.coding.is_multilabel:
        return _multilabel_confusion_matrix(scored, classes, labels)
    if len(classes) < len(names):
        labels.append("(the rest)")
    counts = confusion_counts(scored, classes)
    return _matrix_figure(scored, counts, _normalise_rows(counts), labels, labels, "Predicted", "Actual")


def _multilabel_confusion_matrix(scored: ScoredRows, indices: list[int], labels: list[str]) -> Spec:
    counts = multilabel_confusion_counts(scored, indices)
    # The first two columns divide up the rows that have the label, and the last two those that do not.
    fractions = _normalise_rows(counts.reshape(-1, 2)).reshape(counts.shape)
    spec = _matrix_figure(scored, counts, fractions, labels, _MULTILABEL_COLUMNS)
    wrapped = [column.replace(" ", "<br>") for column in _MULTILABEL_COLUMNS]
    spec["layout"]["xaxis"] |= {"ticktext": wrapped, "tickangle": 0}
    return spec


def _normalise_rows(counts: Floats) -> Floats:
    totals = counts.sum(axis=1, keepdims=True)
    return np.asarray(counts / np.where(totals > 0, totals, 1))


def _matrix_figure(
    scored: ScoredRows,
    counts: Floats,
    fractions: Floats,
    rows: Sequence[str],
    columns: Sequence[str],
    x_title: str = "",
    y_title: str = "",
) -> Spec:
    colour = role_colour(scored.role)
    # The accent colour is too dark to read the counts on at the roles' opacity.
    max_opacity = 0.7 if scored.role else 0.5
    column_labels = [escape_label(column, 24) for column in columns]
    heatmap = {
        "type": "heatmap",
        # The square root keeps a rare confusion visible beside a full diagonal.
        "z": np.sqrt(fractions),
        "text": [[_format_count(count) for count in row] for row in counts],
        "hovertext": [[f"{escape_label(row, 24)} → {column}" for column in column_labels] for row in rows],
        "hovertemplate": "%{hovertext}: %{text}<extra></extra>",
        "texttemplate": "%{text}" if len(columns) <= _MAX_CLASSES_WITH_COUNTS else "",
        "colorscale": [[0, with_opacity(colour, 0.04)], [1, with_opacity(colour, max_opacity)]],
        "textfont": {"color": INK, "size": 15 if len(columns) <= 4 else 11},
        "zmin": 0,
        "zmax": 1,
        "showscale": False,
        "xgap": 1,
        "ygap": 1,
    }
    ticks = {"ticks": "", "tickfont": {"size": 13 if len(rows) <= _MAX_CLASSES_WITH_COUNTS else 10}}
    x_axis = category_axis(columns, 16) | axis(x_title) | ticks
    y_axis = category_y_axis(rows, 16) | axis(y_title) | ticks
    height = max(DEFAULT_HEIGHT, 140 + 15 * len(rows))
    return figure("Confusion matrix", [heatmap], height, xaxis=x_axis, yaxis=y_axis)


def _format_count(count: float) -> str:
    """Weighted counts need not be whole."""
    return f"{count:,.0f}" if count >= 10 else f"{count:.2g}"


def roc(scored: ScoredRows) -> Spec:
    traces = [_diagonal(), *_one_vs_rest_lines(scored, roc_curve)]
    return figure("ROC curve", traces, xaxis=_unit_axis("False positive rate"), yaxis=_unit_axis("True positive rate"))


def precision_recall(scored: ScoredRows) -> Spec:
    traces = _one_vs_rest_lines(scored, precision_recall_curve)
    if scored.coding.is_binary:
        prevalence = np.average(scored.label_indicators[:, scored.positive_class], weights=scored.weights)
        traces.append(reference_line([0, 1], [prevalence, prevalence]))
    return figure("Precision and recall", traces, xaxis=_unit_axis("Recall"), yaxis=_unit_axis("Precision"))


def _one_vs_rest_lines(scored: ScoredRows, curve_of: Callable[[ScoredRows, int], Curve]) -> list[Spec]:
    """A line for the positive class, or for each class against the rest."""
    scored.require_probabilities()
    classes = classes_with_curves(scored)
    if not classes:
        raise InputError("These rows are all of one class, so there is no curve to draw.")
    names = output_names(scored.coding)
    traces = []
    for index in classes:
        curve = curve_of(scored, index)
        colour = class_colour(index) if len(classes) > 1 else role_colour(scored.role)
        trace = line(curve.x.round(4), curve.y.round(4), escape_label(names[index], 20), colour)
        if len(classes) > N_CLASS_COLOURS:
            trace["line"] = {"color": with_opacity(role_colour(scored.role), 0.5), "width": 1.2}
            trace["showlegend"] = False
        traces.append(trace)
    return traces


def calibration(scored: ScoredRows) -> Spec:
    """A reliability diagram, with 95% intervals."""
    curve = calibration_curve(scored)
    observed = curve.observed_frequency
    colour = role_colour(scored.role)
    bars = error_bars(observed - curve.low, curve.high - observed, with_opacity(colour, 0.5))
    traces = [_diagonal(), line(curve.mean_probability, observed, None, colour, mode="lines+markers", error_y=bars)]
    return figure(
        "Calibration", traces, xaxis=_unit_axis("Predicted probability"), yaxis=_unit_axis("Observed frequency")
    )


def cost_against_threshold(scored: ScoredRows, curve: CostCurve) -> Spec:
    """The mean cost of a row at each threshold, with the model's own threshold marked."""
    traces = [line(curve.thresholds, curve.mean_costs, None, role_colour(scored.role))]
    if curve.operating_point is not None:
        threshold, mean_cost = curve.operating_point
        traces.append(points([threshold], [mean_cost], f"in use: {threshold:.3g}", INK, {"size": 10}))
    label = escape_label(output_names(scored.coding)[curve.positive_class], 20)
    x_axis = _unit_axis(f"Threshold for {label}")
    costs = curve.costs
    y_axis = axis(f"Cost a row (miss {costs.miss:g}, false alarm {costs.false_alarm:g})", rangemode="tozero")
    return figure("Cost against threshold", traces, xaxis=x_axis, yaxis=y_axis)


def _unit_axis(title: str) -> Spec:
    """An axis from 0 to 1."""
    return axis(title, range=[-0.02, 1.02], dtick=0.2)


def _diagonal() -> Spec:
    return reference_line([0, 1], [0, 1])
