"""Figures of the rows themselves: by class, by fold, and with curves fitted to one input."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from plotly.graph_objects import Figure

from foldwise.arguments import seed_from
from foldwise.data.dataset.dataset import Dataset, check_target_length, count_rows
from foldwise.data.dataset.target import classification_coding, regression_coding
from foldwise.data.dataset.task import guess_task
from foldwise.data.table.frames import as_array, column_names
from foldwise.diagnostics.fitted_curve import NumericColumns, evaluate_curve, fit_curve
from foldwise.errors import InputError
from foldwise.models.unwrap import best_estimator
from foldwise.report.figures import curve_fits
from foldwise.report.figures.curve_fits import TrueCurve
from foldwise.report.figures.data import AXIS_MARGIN, DecisionRegions, class_scatter, fold_roles
from foldwise.resampling.folds import make_folds
from foldwise.resampling.splits import Split

_REGION_GRID_POINTS = 240


def classes(X: Any, y: Any, model: Any = None) -> Figure:
    """Points by class, for two inputs. With a fitted `model`, the regions in which it predicts each class."""
    require_same_rows(X, y)
    inputs = _numeric_columns(X, 2, "X")
    coding = classification_coding(y)
    class_indices = coding.class_indices(coding.encode(y))
    if class_indices is None:
        raise InputError("This figure needs one class a row, but y gives several labels. Pass one of its columns.")
    regions = None if model is None else _decision_regions(model, inputs)
    return Figure(class_scatter(inputs, class_indices, coding.classes, regions))


def _decision_regions(model: Any, inputs: NumericColumns) -> DecisionRegions:
    x = inputs.grid(0, _REGION_GRID_POINTS, AXIS_MARGIN)
    y = inputs.grid(1, _REGION_GRID_POINTS, AXIS_MARGIN)
    grid_points = np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)
    labels = model.predict(inputs.as_model_input(grid_points))
    return DecisionRegions(x, y, np.asarray(labels).reshape(len(y), len(x)))


def folds(
    X: Any, y: Any = None, cv: Any = 5, *, groups: Any = None, order_by: Any = None, random_state: Any = 0
) -> Figure:
    """Which rows train, validate and test, in each fold of `cv`. With classes as `y`, the folds are stratified."""
    is_stratified = y is not None and guess_task(y).is_classification
    if y is None:
        y = np.zeros(count_rows(X))
    coding = classification_coding(y) if is_stratified else regression_coding(y)
    dataset = Dataset.of(X, y, coding, groups=groups, order_by=order_by)
    test_rows = cv.test if isinstance(cv, Split) else None
    return Figure(fold_roles(make_folds(cv, dataset, seed_from(random_state)), len(dataset), test_rows))


def split(x: Any, y: Any, parts: Split, true_curve: TrueCurve | None = None) -> Figure:
    """The training, validation and test rows of one input, over the function `true_curve` if it is known."""
    inputs, target = _one_input_and_target(x, y)
    _require_split_within(parts, len(inputs.values))
    return Figure(curve_fits.split_scatter(inputs, target, parts, true_curve))


def polynomial_fits(
    x: Any,
    y: Any,
    degrees: Sequence[int] = (1, 2, 4, 8, 10, 15),
    *,
    split: Split | None = None,
    alpha: float = 0.0,
    true_curve: TrueCurve | None = None,
) -> Figure:
    """A subplot for each degree, with the fit, the points and the mean squared errors.

    With a `split`, the fit is to its training rows. Its test rows are left out, since this figure is for choosing.
    """
    if len(degrees) == 0:
        raise InputError("degrees is empty, so there is nothing to draw.")
    inputs, target = _one_input_and_target(x, y)
    n_rows = len(inputs.values)
    no_rows = np.arange(0)
    if split is None:
        parts = Split(np.arange(n_rows), validation=no_rows, test=no_rows)
    else:
        parts = Split(split.train, split.validation, test=no_rows)
    _require_split_within(parts, n_rows)
    fits = [fit_curve(inputs, target, parts, degree, alpha) for degree in degrees]
    return Figure(curve_fits.polynomial_fits(inputs, target, parts, fits, alpha, true_curve))


def fitted_curve(model: Any, x: Any, y: Any, level: float = 0.95) -> Figure:
    """A model of one input with its points, above its residuals.

    It has a prediction band if the model gives intervals, and a confidence band if they are exact.
    """
    inputs, target = _one_input_and_target(x, y)
    return Figure(curve_fits.curve_with_residuals(evaluate_curve(best_estimator(model), inputs, target, level)))


def require_same_rows(X: Any, y: Any) -> None:
    check_target_length(y, count_rows(X))


def _require_split_within(parts: Split, n_rows: int) -> None:
    for rows in (parts.train, parts.validation, parts.test):
        if len(rows) and np.max(rows) >= n_rows:
            raise InputError(f"The split counts up to row {np.max(rows)}, but x has {n_rows} rows.")


def _one_input_and_target(x: Any, y: Any) -> tuple[NumericColumns, NumericColumns]:
    require_same_rows(x, y)
    return _numeric_columns(x, 1, "x"), _numeric_columns(y, 1, "y")


def _numeric_columns(data: Any, n_columns: int, argument: str) -> NumericColumns:
    """Check and convert the user's `data`, which errors call `argument`."""
    matrix = as_array(data)
    if matrix.ndim == 1:
        matrix = matrix.reshape(-1, 1)
    if matrix.ndim != 2 or matrix.shape[1] != n_columns or matrix.dtype.kind not in "biuf":
        expected = "one column" if n_columns == 1 else f"{n_columns} columns"
        raise InputError(f"This figure needs {expected} of numbers as {argument}, not {matrix.dtype} {matrix.shape}.")
    values = np.asfortranarray(matrix, np.float64)  # A figure reads them column by column.
    if not np.isfinite(values).all(axis=1).any():
        raise InputError(f"No row of {argument} is complete, so there is nothing to draw.")
    return NumericColumns(values, column_names(data))
