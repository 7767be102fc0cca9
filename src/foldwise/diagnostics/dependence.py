"""Partial dependence: a model's mean prediction as one input varies, with the others left as they are."""

from dataclasses import dataclass

import numpy as np

from foldwise.arguments import check_choice
from foldwise.arrays import Array, Floats, Rows
from foldwise.data.table.column import Column
from foldwise.data.table.features import FIRST_LEVEL, MISSING, UNSEEN
from foldwise.diagnostics.perturbation import Perturbation, PerturbedPredictor, columns_by_name, prediction_budget
from foldwise.diagnostics.record import Diagnostics
from foldwise.diagnostics.scored_rows import output_names

_GRID_POINTS = 15
# The grid leaves out the extremes, where a model has little data to go on.
_GRID_QUANTILES = np.linspace(0.02, 0.98, _GRID_POINTS)
_MAX_LEVELS = 10
_MAX_CURVES = 6
# Partial dependence is a mean over this many rows, using an eighth of the prediction budget.
_MIN_ROWS = 10
_MAX_ROWS = 300
_BUDGET_DIVISOR = 8
_SECONDS_PER_DAY = 86_400


@dataclass(frozen=True, eq=False)
class PartialDependence:
    column: Column
    grid: Array
    """The values that the column was set to: numbers, dates or labels."""
    curves: dict[int, Floats]
    """The mean prediction at each of them, by the index of the class or the target."""
    output_names: list[str]
    """The name of every class or target, by that index."""


def partial_dependence(diagnostics: Diagnostics, name: str) -> PartialDependence:
    """The mean prediction over a sample of rows, when all are given the same value in the column `name`."""
    dataset = diagnostics.background
    coding = diagnostics.scored_rows.coding
    inputs = {column.name: column for column in dataset.schema.inputs}
    check_choice("input column", name, inputs)
    column = inputs[name]
    values = columns_by_name(dataset.schema, dataset.features)[name]
    # The grid is made of values that occur, so that they can be copied in whatever form the model reads.
    grid_rows = _rows_of_common_levels(values) if column.kind == "category" else _rows_at_quantiles(values)
    if len(grid_rows) == 0:
        return PartialDependence(column, grid_rows, {}, [])
    means = _mean_predictions(diagnostics, column, grid_rows)
    shown = [diagnostics.scored_rows.positive_class] if coding.is_binary else _most_varying_outputs(means)
    curves = {index: means[:, index] for index in shown}
    return PartialDependence(column, _decode_values(column, values[grid_rows]), curves, output_names(coding))


def _mean_predictions(diagnostics: Diagnostics, column: Column, grid_rows: Rows) -> Floats:
    """Grid points × classes or targets."""
    dataset = diagnostics.background
    coding = diagnostics.scored_rows.coding
    budget = prediction_budget(diagnostics) // _BUDGET_DIVISOR
    n_rows = min(len(dataset), _MAX_ROWS, max(_MIN_ROWS, budget // len(grid_rows)))
    perturbations = [Perturbation([column], np.full(n_rows, row)) for row in grid_rows]
    outputs = PerturbedPredictor(diagnostics.model, dataset, diagnostics.needs).outputs(n_rows, perturbations)
    predictions = coding.probabilities(outputs) if coding.is_classification else coding.loss.inverse_link(outputs)
    return np.asarray(np.average(predictions, axis=1, weights=dataset.weights[:n_rows]))


def _most_varying_outputs(means: Floats) -> list[int]:
    by_range = np.argsort(-np.ptp(means, axis=0), kind="stable")
    return sorted(by_range[:_MAX_CURVES].tolist())


def _rows_at_quantiles(numbers: Floats) -> Rows:
    """Rows with distinct, rising values that span the column."""
    n_present = np.count_nonzero(~np.isnan(numbers))
    rows = np.argsort(numbers)[:n_present]
    if len(np.unique(numbers[rows])) > _GRID_POINTS:
        at_quantiles = rows[np.rint(_GRID_QUANTILES * (n_present - 1)).astype(np.intp)]
        # A nearly constant column varies only at its extremes.
        rows = at_quantiles if np.ptp(numbers[at_quantiles]) else rows[[0, -1]]
    _, first_occurrences = np.unique(numbers[rows], return_index=True)
    return np.asarray(rows[first_occurrences])


def _rows_of_common_levels(codes: Array) -> Rows:
    """One row for each of the most frequent levels, in the levels' order."""
    _, first_rows, counts = np.unique(codes, return_index=True, return_counts=True)
    most_frequent = np.argsort(-counts, kind="stable")[:_MAX_LEVELS]
    return first_rows[np.sort(most_frequent)]


def _decode_values(column: Column, values: Array) -> Array:
    """Category codes as their labels, and days since 1970 as ISO dates."""
    if column.kind == "category":
        labels = {MISSING: "(missing)", UNSEEN: "(new)", **dict(enumerate(column.levels, FIRST_LEVEL))}
        return np.array([labels[code] for code in values.tolist()])
    if column.kind == "date":
        seconds = np.rint(values * _SECONDS_PER_DAY).astype(np.int64)
        return np.asarray(seconds.astype("datetime64[s]"), str)
    return values
