"""Figures of a `select` run: its leaderboard, and the winner's permutation importance and partial dependence."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from foldwise.arrays import Floats
from foldwise.automl.leaderboard import baseline_row
from foldwise.diagnostics.dependence import PartialDependence
from foldwise.diagnostics.importance import PermutationImportance
from foldwise.report.figures.theme import (
    ACCENT,
    INK,
    N_CLASS_COLOURS,
    ROLE_COLOURS,
    Spec,
    axis,
    category_y_axis,
    class_colour,
    class_marker,
    escape_label,
    figure,
    role_colour,
    with_opacity,
)
from foldwise.report.figures.traces import error_bars, line, points

_Z_95 = 1.96
_MAX_IMPORTANCE_BARS = 15
# A score is an outlier if it is this many times as far from the best as the baseline's interval reaches.
_OUTLIER_FACTOR = 3
_MARKER_BY_STATUS: dict[str, Spec] = {
    "chosen": {"symbol": "diamond", "size": 13, "line": {"color": INK, "width": 1.5}},
    "tied with it": {"size": 10},
    "behind": {"symbol": "circle-open", "size": 9, "line": {"width": 2}},
}


def leaderboard(rows: Sequence[Mapping[str, Any]], metric_label: str) -> Spec:
    """Each model's validation score ± 1.96 standard errors, from the rows of `Result.leaderboard`."""
    baseline = baseline_row(rows)
    rows = [row for row in rows if row["validation"] is not None]
    scores = np.array([row["validation"] for row in rows], np.float64)
    half_widths = _Z_95 * np.array([row["se"] for row in rows], np.float64)
    statuses = np.array([_status(row) for row in rows])
    colour = ROLE_COLOURS["validation"]
    traces = []
    for status, marker in _MARKER_BY_STATUS.items():
        ranks = np.flatnonzero(statuses == status)
        if len(ranks):
            bars = error_bars(half_widths[ranks], half_widths[ranks], colour)
            traces.append(points(scores[ranks], ranks, status, colour, marker | {"opacity": 1}, error_x=bars))
    baseline_rank = rows.index(baseline) if baseline in rows else 0
    x_axis = axis(escape_label(f"Validation {metric_label}")) | _range_without_outliers(
        scores, half_widths, baseline_rank
    )
    y_axis = category_y_axis([row["model"] for row in rows], showgrid=True)
    return figure("Leaderboard", traces, height=160 + 30 * len(rows), xaxis=x_axis, yaxis=y_axis)


def _status(row: Mapping[str, Any]) -> str:
    if row["chosen"]:
        return "chosen"
    return "tied with it" if row["tied"] else "behind"


def _range_without_outliers(scores: Floats, half_widths: Floats, baseline: int) -> Spec:
    """A model far worse than the baseline would squeeze the others into a dot, so it is left off the axis."""
    half_widths = np.nan_to_num(half_widths)
    gaps_to_best = abs(scores - scores[0])
    is_inlier = gaps_to_best <= _OUTLIER_FACTOR * (gaps_to_best[baseline] + half_widths[baseline])
    if is_inlier.all():
        return {}
    low = (scores - half_widths)[is_inlier].min()
    high = (scores + half_widths)[is_inlier].max()
    padding = 0.05 * (high - low)
    return {"range": [low - padding, high + padding]}


def importance_bars(importance: PermutationImportance, role: str | None) -> Spec:
    """The most important columns, with 95% intervals, in the colour of the rows that they were measured on."""
    top = importance.table.head(_MAX_IMPORTANCE_BARS)
    names = top["column"].to_list()
    half_widths = _Z_95 * top["se"].to_numpy()
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": top["importance"].to_numpy(),
        "y": np.arange(len(top)),
        "marker": {"color": with_opacity(role_colour(role), 0.75)},
        "error_x": error_bars(half_widths, half_widths, INK),
        "hovertext": [escape_label(name) for name in names],
        "hoverinfo": "x+text",
    }
    x_axis = axis(importance.unit, zeroline=True)
    y_axis = category_y_axis(names, 26)
    return figure("Which columns matter", [bars], height=150 + 26 * len(top), bargap=0.3, xaxis=x_axis, yaxis=y_axis)


def dependence_curves(
    dependence: PartialDependence, is_classification: bool, limits: tuple[float, float] | None = None
) -> Spec:
    """Lines against a numeric column, or dots beside a category's levels. The prediction axis covers `limits`."""
    traces = [_dependence_trace(dependence, output) for output in dependence.curves]
    prediction_axis = _prediction_axis(dependence, is_classification)
    if limits is not None and limits[0] != limits[1]:
        low, high = limits
        padding = 0.06 * (high - low)
        prediction_axis["range"] = [low - padding, high + padding]
    column = escape_label(dependence.column.name, 32)
    title = f"The prediction against {column}"
    if dependence.column.kind == "category":
        levels_axis = category_y_axis(dependence.grid.tolist(), 18, showgrid=True)
        return figure(title, traces, height=360, xaxis=prediction_axis, yaxis=levels_axis)
    return figure(title, traces, height=360, xaxis=axis(column), yaxis=prediction_axis)


def _dependence_trace(dependence: PartialDependence, output: int) -> Spec:
    means = dependence.curves[output]
    name = None
    colour = ACCENT
    marker = {}
    if len(dependence.curves) > 1:
        # A class keeps its colour from figure to figure, as long as there are enough colours for all.
        has_own_colour = len(dependence.output_names) <= N_CLASS_COLOURS
        style_index = output if has_own_colour else list(dependence.curves).index(output)
        name = escape_label(dependence.output_names[output], 20)
        colour = class_colour(style_index)
        marker = class_marker(style_index)
    if dependence.column.kind == "category":
        return points(means, np.arange(len(means)), name, colour, marker | {"size": 10})
    return line(dependence.grid, means, name, colour, mode="lines+markers", marker=marker | {"size": 5})


def _prediction_axis(dependence: PartialDependence, is_classification: bool) -> Spec:
    """A lone curve has no legend, so the axis names its class or target."""
    names = [dependence.output_names[output] for output in dependence.curves]
    name = escape_label(names[0], 24) if len(names) == 1 else None
    if is_classification:
        return axis(f"Probability of {name}" if name else "Probability", rangemode="tozero")
    return axis(f"Predicted {name}" if name else "Prediction")
