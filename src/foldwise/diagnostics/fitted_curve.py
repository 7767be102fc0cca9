"""A regression model of one numeric input, evaluated on a grid so that it can be drawn as a curve."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from foldwise.arguments import check_fraction
from foldwise.arrays import Array, Floats
from foldwise.data.table.features import Features
from foldwise.diagnostics.record import Diagnostics
from foldwise.diagnostics.scored_rows import output_names, sample_rows
from foldwise.errors import InputError
from foldwise.models.linear.polynomial.regressor import PolynomialRegressor
from foldwise.resampling.splits import Split

_GRID_POINTS = 200
_POLYNOMIAL_GRID_POINTS = 300
_INTERVAL_METHODS = {"prediction": "predict_interval", "confidence": "mean_interval"}


@dataclass(frozen=True, eq=False)
class NumericColumns:
    """One or two columns that a figure has axes for, and over which a model can be evaluated on a grid."""

    values: Floats
    """Rows × columns."""
    names: tuple[str, ...]
    """Empty if the user gave none."""

    def limits(self, column: int, margin: float = 0.0) -> Floats:
        """A column's least and greatest values, each moved outwards by `margin` times its range."""
        low = np.nanmin(self.values[:, column])
        high = np.nanmax(self.values[:, column])
        padding = margin * (high - low or 1)
        return np.array([low - padding, high + padding])

    def grid(self, column: int, n_points: int, margin: float = 0.0) -> Floats:
        """Evenly spaced points between the `limits`."""
        low, high = self.limits(column, margin)
        return np.linspace(low, high, n_points)

    def as_model_input(self, values: Array) -> Any:
        """Other values of these columns, as a frame if the columns have names, and otherwise as a matrix."""
        matrix = values.reshape(len(values), -1)
        return pl.DataFrame(matrix, schema=list(self.names), orient="row") if self.names else matrix


@dataclass(frozen=True, eq=False)
class FittedCurve:
    """A regression model of one input, evaluated on a grid and on a sample of rows."""

    x: NumericColumns
    y: NumericColumns
    """Like `x`, only the sampled rows."""
    residuals: Floats
    grid: Floats
    predictions: Floats
    """One for each grid point."""
    intervals: dict[str, Floats]
    """Grid points × (low, high), under "prediction" and "confidence", for whichever the model can give."""
    level: float


def evaluate_curve(model: Any, x: NumericColumns, y: NumericColumns, level: float = 0.95) -> FittedCurve:
    """`model` is anything with `predict`. The grid spans all of `x`, and `level` is the intervals' coverage."""
    check_fraction("level", level)
    rows = sample_rows(len(x.values))
    sampled_x = NumericColumns(x.values[rows], x.names)
    sampled_y = NumericColumns(y.values[rows], y.names)
    residuals = sampled_y.values[:, 0] - np.ravel(model.predict(x.as_model_input(sampled_x.values)))
    grid = x.grid(0, _GRID_POINTS)
    grid_inputs = x.as_model_input(grid)
    intervals = {}
    for kind, method in _INTERVAL_METHODS.items():
        if hasattr(model, method):
            with suppress(InputError):  # A model may have the method, but lack what this interval needs.
                intervals[kind] = getattr(model, method)(grid_inputs, level)
    predictions = np.ravel(model.predict(grid_inputs))
    return FittedCurve(sampled_x, sampled_y, residuals, grid, predictions, intervals, level)


@dataclass(frozen=True, eq=False)
class PolynomialFit:
    degree: int
    grid: Floats
    predictions: Floats
    """One for each grid point."""
    mse: dict[str, float]
    """The mean squared error under "training" and, if there are such rows, "validation"."""


def fit_curve(x: NumericColumns, y: NumericColumns, split: Split, degree: int, alpha: float) -> PolynomialFit:
    """Fit a ridge polynomial to the split's training rows."""
    model = PolynomialRegressor(degree, alpha).fit(x.values[split.train], y.values[split.train])
    mse = {}
    for role, rows in (("training", split.train), ("validation", split.validation)):
        if len(rows):
            mse[role] = float(np.square(model.predict(x.values[rows]) - y.values[rows]).mean())
    grid = x.grid(0, _POLYNOMIAL_GRID_POINTS)
    return PolynomialFit(degree, grid, model.predict(grid[:, np.newaxis])[:, 0], mse)


def single_input_curve(diagnostics: Diagnostics) -> FittedCurve | None:
    """The fitted curve of a regression run with one numeric input and one target, or `None` for any other run."""
    dataset = diagnostics.background
    schema = dataset.schema
    coding = diagnostics.scored_rows.coding
    if coding.is_classification or coding.n_outputs > 1 or [column.kind for column in schema.inputs] != ["number"]:
        return None
    if not _can_predict_from_inputs_alone(diagnostics) or np.isnan(dataset.features.numbers).all():
        return None
    names = (schema.inputs[0].name,) if schema.named else ()
    x = NumericColumns(np.asarray(dataset.features.numbers, np.float64), names)
    y = NumericColumns(dataset.targets, tuple(output_names(coding)))
    return evaluate_curve(diagnostics.model, x, y)


def _can_predict_from_inputs_alone(diagnostics: Diagnostics) -> bool:
    """Whether the model takes a table without the ignored columns, for which a grid has no values."""
    schema = diagnostics.background.schema
    if len(schema.columns) == len(schema.inputs):
        return True
    # `Features` are picked from a table by name. A model that reads the raw table may expect all of it.
    return schema.named and isinstance(diagnostics.model.inputs_of(diagnostics.background), Features)
