"""Training against validation scores: by epoch, by a hyperparameter and by the number of rows."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from foldwise.arrays import Array
from foldwise.report.figures.theme import (
    INK,
    ROLE_COLOURS,
    Spec,
    axis,
    category_axis,
    escape_label,
    figure,
    subplot_axes,
    subplot_layout,
    vertical_line,
)
from foldwise.report.figures.traces import band, line, points

# An axis is logarithmic if its largest value is more than this many times its smallest.
_LOG_RATIO_FOR_PARAMETERS = 100
_LOG_RATIO_FOR_SCORES = 8
# Up to this ratio, a logarithmic axis has ticks at 1, 2 and 5 in each decade, and beyond it only at powers of ten.
_MAX_RATIO_FOR_MINOR_TICKS = 1000
_ROLE_OF_COLUMN = {"train": "training", "validation": "validation", "test": "test"}


def history(values_by_epoch: Mapping[str, Sequence[float]], kept_epoch: int) -> Spec:
    """Subplots of loss and accuracy, from a network's `history_`, with the epoch that it kept marked."""
    measures = [name for name in ("loss", "accuracy") if name in values_by_epoch]
    traces = []
    for subplot, measure in enumerate(measures):
        for role, key in (("training", measure), ("validation", f"val_{measure}")):
            values = values_by_epoch.get(key)
            if values:
                trace = line(np.arange(1, len(values) + 1), values, role, ROLE_COLOURS[role], width=1.5)
                traces.append(trace | subplot_axes(subplot) | {"legendgroup": role, "showlegend": subplot == 0})
    kept_lines = [vertical_line(kept_epoch, subplot) for subplot in range(len(measures))]
    kept_lines[0] |= {"name": f"kept epoch, {kept_epoch}", "showlegend": True}
    axes = [(axis("Epoch"), axis(measure.capitalize())) for measure in measures]
    title = f"{' and '.join(measures).capitalize()} by epoch"
    return figure(title, traces, shapes=kept_lines, **subplot_layout(axes, n_columns=len(measures)))


def scores_against(
    table: pl.DataFrame,
    parameter: str,
    metric_label: str,
    chosen_row: int | None = None,
    fixed_params: Mapping[str, object] | None = None,
) -> Spec:
    """The table's `train`, `validation` and any `test` scores against its column `parameter`.

    A band shows the validation score ± its `se`. `fixed_params` are named in the title.
    """
    x, x_axis = _parameter_axis(table[parameter])
    order = np.argsort(x)
    scores = {role: table[column].to_numpy() for column, role in _ROLE_OF_COLUMN.items() if column in table.columns}
    y_scale = _axis_scale(np.concatenate(list(scores.values())), _LOG_RATIO_FOR_SCORES)
    traces = [_score_line(x[order], values[order], role) for role, values in scores.items()]

    validation = scores["validation"]
    standard_error = table["se"].to_numpy()
    low = validation - standard_error
    high = validation + standard_error
    if y_scale["type"] == "log":
        low = np.maximum(low, validation / 10)
    with_error = order[np.isfinite(standard_error[order])]
    if len(with_error):
        traces.append(band(x[with_error], low[with_error], high[with_error], None, ROLE_COLOURS["validation"]))

    if chosen_row is not None:
        name = escape_label(f"chosen: {table[parameter].to_list()[chosen_row]}")
        ring = {"symbol": "circle-open", "size": 16, "line": {"width": 2}}
        traces.append(points(x[[chosen_row]], validation[[chosen_row]], name, INK, ring))

    fixed = "".join(f", at {name} = {value}" for name, value in (fixed_params or {}).items())
    title = escape_label(f"Scores against {parameter}{fixed}", 90)
    return figure(title, traces, xaxis=x_axis, yaxis=axis(escape_label(metric_label)) | y_scale)


def _score_line(x: Array, scores: Array, role: str) -> Spec:
    if role == "test":
        return line(x, scores, "test (not for choosing)", ROLE_COLOURS[role], dash="dot", mode="lines+markers")
    return line(x, scores, role, ROLE_COLOURS[role], mode="lines+markers")


def _parameter_axis(values: pl.Series) -> tuple[Array, Spec]:
    """Each value's x position, and the axis. Numbers lie at their values, and anything else at even steps."""
    title = axis(escape_label(values.name))
    if not values.dtype.is_numeric() or values.has_nulls():
        return np.arange(len(values)), category_axis(values.to_list()) | title
    numbers = values.to_numpy()
    if numbers.min() == 0 and _axis_scale(numbers[numbers > 0], _LOG_RATIO_FOR_PARAMETERS)["type"] == "log":
        # Penalties from 0 to thousands suit neither a linear nor a logarithmic axis.
        distinct, ranks = np.unique(numbers, return_inverse=True)
        return ranks, category_axis([f"{value:g}" for value in distinct]) | title
    return numbers, title | _axis_scale(numbers, _LOG_RATIO_FOR_PARAMETERS)


def _axis_scale(values: Array, log_ratio: float) -> Spec:
    finite = values[np.isfinite(values)]
    is_logarithmic = len(finite) > 0 and 0 < log_ratio * finite.min() < finite.max()
    if not is_logarithmic:
        return {"type": "linear"}
    if finite.max() < _MAX_RATIO_FOR_MINOR_TICKS * finite.min():
        return {"type": "log", "dtick": "D2", "tickformat": ",~g"}
    return {"type": "log", "exponentformat": "power"}
