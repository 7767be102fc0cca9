"""Curves fitted to one input."""

from collections.abc import Sequence
from contextlib import suppress
from math import ceil
from typing import Any

import numpy as np

from foldwise.arguments import check_number
from foldwise.arrays import Floats
from foldwise.errors import InputError
from foldwise.models.linear.polynomial.regressor import PolynomialRegressor
from foldwise.report.figures.plane import Curve, Quantities, x_and_y
from foldwise.report.figures.rows import points_by_role, truth_line
from foldwise.report.figures.theme import (
    ACCENT,
    INK,
    MUTED,
    Spec,
    axis,
    band,
    figure,
    guide,
    in_panel,
    line,
    panels,
    points,
    sample_rows,
)
from foldwise.report.wording import rounded
from foldwise.resampling.splits import Split


def polynomial_fits(
    x: Any,
    y: Any,
    degrees: Sequence[int] = (1, 2, 4, 8, 10, 15),
    *,
    split: Split | None = None,
    alpha: float = 0.0,
    true_curve: Curve | None = None,
) -> Spec:
    """A panel for each degree, with the fit, the points and the mean squared errors.

    With a `split`, the fit is to its training rows. Its test rows are left out, since this figure is for choosing.
    """
    if len(degrees) == 0:
        raise InputError("degrees is empty, so there is nothing to draw.")
    inputs, target = x_and_y(x, y)
    rows, steps = np.arange(len(inputs.values)), inputs.steps(0, 300)
    parts = Split(rows, rows[:0], rows[:0]) if split is None else Split(split.train, split.validation, rows[:0])
    backdrop = [*truth_line(inputs, true_curve), *points_by_role(inputs, target, parts)]
    given = {"training": parts.train} | ({"validation": parts.validation} if len(parts.validation) else {})
    sides = {role: (inputs.values[part], target.values[part]) for role, part in given.items()}
    traces, headings = [], []
    for panel, degree in enumerate(degrees):
        model = PolynomialRegressor(degree, alpha).fit(*sides["training"])
        scores = {role: np.square(model.predict(across) - up).mean() for role, (across, up) in sides.items()}
        errors = ", ".join(f"{role} {rounded(score, 2)}" for role, score in scores.items())
        headings.append(f"<b>Degree {degree}</b><br>{errors}")
        for trace in (*backdrop, line(steps, model.predict(steps[:, np.newaxis])[:, 0], "fit", INK)):
            traces.append(trace | in_panel(panel) | {"legendgroup": trace["name"], "showlegend": panel == 0})
    columns = 2 if len(degrees) == 4 else min(3, len(degrees))
    # A wild fit must not flatten the points, so the axis follows them alone.
    heights: Spec = {"range": target.steps(0, 2, 0.15)}
    axes = [
        (
            inputs.axis(0, "x") if panel >= len(degrees) - columns else {},
            heights | (target.axis(0, "y") if panel % columns == 0 else {}),
        )
        for panel in range(len(degrees))
    ]
    title = "Polynomial fits and their mean squared errors" + (f", with alpha = {alpha:g}" if alpha else "")
    height = 130 + 260 * ceil(len(degrees) / columns)
    legend = {"yref": "container", "y": 1 - 40 / height, "yanchor": "top"}
    return figure(title, traces, height, margin={"t": 125}, legend=legend, **panels(axes, columns, headings))


def fitted_curve(model: Any, x: Any, y: Any, level: float = 0.95) -> Spec:
    """A model of one input with its points, above its residuals.

    It has a prediction band if the model gives intervals, and a confidence band if they are exact.
    """
    inputs, target = x_and_y(x, y)
    model = getattr(model, "best_estimator_", model)
    steps, drawn = inputs.steps(0, 200), sample_rows(len(inputs.values))
    across, up = inputs.values[drawn, 0], target.values[drawn, 0]
    residuals = up - np.ravel(model.predict(inputs.like(across)))
    traces = [
        *_bands(model, inputs, steps, level),
        points(across, up, "rows", MUTED),
        line(steps, np.ravel(model.predict(inputs.like(steps))), "fit", ACCENT),
        points(across, residuals, None, MUTED, yaxis="y2"),
        guide(steps[[0, -1]], [0, 0], yaxis="y2"),
    ]
    axes = {
        "xaxis": inputs.axis(0, "x") | {"anchor": "y2"},
        "yaxis": target.axis(0, "y") | {"domain": [0.32, 1]},
        "yaxis2": axis("Residual", domain=[0, 0.26]),
    }
    return figure("The fitted curve and its residuals", traces, 540, **axes)


def _bands(model: Any, inputs: Quantities, steps: Floats, level: float) -> list[Spec]:
    check_number("level", level, below=1, may_be_zero=False)
    bands = []
    for name, method, opacity in (("prediction", "predict_interval", 0.1), ("confidence", "mean_interval", 0.25)):
        with suppress(InputError):  # Not every model can give every interval.
            if hasattr(model, method):
                low, high = getattr(model, method)(inputs.like(steps), level).T
                bands.append(band(steps, low, high, f"{100 * level:g}% {name} band", ACCENT, opacity))
    return bands
