"""Figures of a target against one numeric input, with curves fitted to it."""

from collections.abc import Callable, Sequence
from math import ceil
from typing import Any

import numpy as np

from foldwise.arrays import Floats
from foldwise.diagnostics.fitted_curve import FittedCurve, NumericColumns, PolynomialFit
from foldwise.diagnostics.scored_rows import sample_rows
from foldwise.report.figures.theme import (
    ACCENT,
    INK,
    MARKER_SYMBOLS,
    MUTED,
    ROLE_COLOURS,
    Spec,
    axis,
    column_axis,
    figure,
    subplot_axes,
    subplot_layout,
)
from foldwise.report.figures.traces import band, line, points, reference_line
from foldwise.resampling.splits import Split
from foldwise.wording import format_number

TrueCurve = Callable[[Floats], Any]
"""The function that generated a synthetic target."""

_TRUE_CURVE_POINTS = 200
_MAX_POINTS_PER_ROLE = 1000
_BAND_OPACITY = {"prediction": 0.1, "confidence": 0.25}


def split_scatter(x: NumericColumns, y: NumericColumns, split: Split, true_curve: TrueCurve | None) -> Spec:
    x_axis = column_axis(x.names, 0, default="x")
    y_axis = column_axis(y.names, 0, default="y")
    traces = _data_traces(x, y, split, true_curve)
    return figure("Training, validation and test rows", traces, xaxis=x_axis, yaxis=y_axis)


def _data_traces(x: NumericColumns, y: NumericColumns, split: Split, true_curve: TrueCurve | None) -> list[Spec]:
    """The true curve, if it is known, and then the points of each role."""
    traces = []
    if true_curve is not None:
        grid = x.grid(0, _TRUE_CURVE_POINTS)
        traces.append(reference_line(grid, np.ravel(true_curve(grid)), "true curve"))
    rows_by_role = {"training": split.train, "validation": split.validation, "test": split.test}
    for (role, rows), symbol in zip(rows_by_role.items(), MARKER_SYMBOLS, strict=False):
        if len(rows):
            drawn = np.asarray(rows)[sample_rows(len(rows), _MAX_POINTS_PER_ROLE)]
            traces.append(points(x.values[drawn, 0], y.values[drawn, 0], role, ROLE_COLOURS[role], {"symbol": symbol}))
    return traces


def polynomial_fits(
    x: NumericColumns,
    y: NumericColumns,
    split: Split,
    fits: Sequence[PolynomialFit],
    alpha: float,
    true_curve: TrueCurve | None,
) -> Spec:
    """A subplot for each fit, over the same points."""
    data_traces = _data_traces(x, y, split, true_curve)
    traces = []
    for subplot, fit in enumerate(fits):
        for trace in (*data_traces, line(fit.grid, fit.predictions, "fit", INK)):
            traces.append(trace | subplot_axes(subplot) | {"legendgroup": trace["name"], "showlegend": subplot == 0})
    n_columns = 2 if len(fits) == 4 else min(3, len(fits))
    layout = subplot_layout(_shared_axes(x, y, len(fits), n_columns), n_columns, [_fit_title(fit) for fit in fits])
    title = "Polynomial fits and their mean squared errors"
    if alpha:
        title += f", with alpha = {alpha:g}"
    height = 130 + 260 * ceil(len(fits) / n_columns)
    legend = {"yref": "container", "y": 1 - 40 / height, "yanchor": "top"}
    return figure(title, traces, height, margin={"t": 125}, legend=legend, **layout)


def _fit_title(fit: PolynomialFit) -> str:
    errors = ", ".join(f"{role} {format_number(mse, 2)}" for role, mse in fit.mse.items())
    return f"<b>Degree {fit.degree}</b><br>{errors}"


def _shared_axes(x: NumericColumns, y: NumericColumns, n_subplots: int, n_columns: int) -> list[tuple[Spec, Spec]]:
    """Each subplot's x and y axis. Only those along the bottom and the left have titles."""
    # The range follows the points alone, so that a wild fit cannot flatten them.
    y_range = {"range": y.limits(0, margin=0.15)}
    axes = []
    for subplot in range(n_subplots):
        x_title = column_axis(x.names, 0, default="x") if subplot >= n_subplots - n_columns else {}
        y_title = column_axis(y.names, 0, default="y") if subplot % n_columns == 0 else {}
        axes.append((x_title, y_range | y_title))
    return axes


def curve_with_residuals(curve: FittedCurve) -> Spec:
    """The curve with its points and any intervals, above a plot of the residuals."""
    x = curve.x.values[:, 0]
    traces = []
    for kind, interval in curve.intervals.items():
        name = f"{100 * curve.level:g}% {kind} band"
        traces.append(band(curve.grid, interval[:, 0], interval[:, 1], name, ACCENT, _BAND_OPACITY[kind]))
    traces += [
        points(x, curve.y.values[:, 0], "rows", MUTED),
        line(curve.grid, curve.predictions, "fit", ACCENT),
        points(x, curve.residuals, None, MUTED, yaxis="y2"),
        reference_line(curve.grid[[0, -1]], [0, 0], yaxis="y2"),
    ]
    return figure(
        "The fitted curve and its residuals",
        traces,
        height=540,
        xaxis=column_axis(curve.x.names, 0, default="x") | {"anchor": "y2"},
        yaxis=column_axis(curve.y.names, 0, default="y") | {"domain": [0.32, 1]},
        yaxis2=axis("Residual", domain=[0, 0.26]),
    )
