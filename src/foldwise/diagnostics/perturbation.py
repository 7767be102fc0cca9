"""Predicting on rows in which some columns hold other rows' values.

Permutation importance and partial dependence are both built on this. Their work is bounded by a count of predictions
and never by the clock, so a seed gives the same report every time.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from foldwise.arrays import Array, Floats, Rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.table.column import Column
from foldwise.data.table.features import Features
from foldwise.data.table.schema import Schema
from foldwise.diagnostics.record import Diagnostics
from foldwise.models.fitted import FittedModel, Response

_BATCH_CELLS = 2_000_000

_PREDICTIONS_PER_TRAINING_ROW = 4
_MIN_PREDICTIONS = 12_000
# Each member of an ensemble predicts every row, so above the minimum they share this many.
_MAX_MEMBER_PREDICTIONS = 1_000_000
_MAX_CELLS = 20_000_000
_CELLS_PER_OUTPUT = 4
# A model of unknown cost, such as nearest neighbours, may predict a row as slowly as it learns one.
_UNKNOWN_COST_FACTOR = 8


class Perturbation(NamedTuple):
    """Row i takes its values in `columns` from row `source_rows[i]`."""

    columns: Sequence[Column]
    source_rows: Rows


@dataclass(frozen=True, eq=False)
class PerturbedPredictor:
    fitted: FittedModel
    dataset: Dataset
    response: Response

    def outputs(self, n_rows: int, perturbations: Sequence[Perturbation]) -> Floats:
        """The outputs for the first `n_rows` under each perturbation, as perturbations × rows × outputs."""
        width = len(self.dataset.schema.inputs) + self.dataset.coding.n_outputs
        batch_size = max(1, _BATCH_CELLS // (n_rows * width))
        batches = []
        for start in range(0, len(perturbations), batch_size):
            inputs = self._perturbed_inputs(n_rows, perturbations[start : start + batch_size])
            batches.append(self.fitted.outputs(inputs, self.response))
        return np.concatenate(batches).reshape(len(perturbations), n_rows, -1)

    def _perturbed_inputs(self, n_rows: int, perturbations: Sequence[Perturbation]) -> Any:
        """One copy of the rows for each perturbation, stacked, in the form that the model reads."""
        schema = self.dataset.schema
        inputs = self.fitted.inputs_of(self.dataset)
        if isinstance(inputs, Features):
            numbers = _perturb(inputs.numbers, _names(schema.numbers), n_rows, perturbations)
            codes = _perturb(inputs.codes, _names(schema.categories), n_rows, perturbations)
            return Features(numbers, codes, inputs.is_complete)
        if isinstance(inputs, np.ndarray):
            return _perturb(inputs, _names(schema.columns), n_rows, perturbations)
        # A frame's columns differ in type, so the row indices are perturbed, and each column gathers its own.
        names = inputs.columns if schema.named else _names(schema.columns)
        row_indices = np.broadcast_to(self.dataset.rows[:, np.newaxis], inputs.shape)
        source_rows = _perturb(row_indices, names, n_rows, perturbations)
        return pl.DataFrame([series.gather(rows) for series, rows in zip(inputs, source_rows.T, strict=True)])


def _perturb(matrix: Array, names: Sequence[str], n_rows: int, perturbations: Sequence[Perturbation]) -> Array:
    """Stack a perturbed copy of the first `n_rows` for each perturbation. `names` are the matrix's columns."""
    index_of = {name: index for index, name in enumerate(names)}
    stacked = np.tile(matrix[:n_rows], (len(perturbations), 1, 1))
    for perturbed, (columns, source_rows) in zip(stacked, perturbations, strict=True):
        indices = [index_of[column.name] for column in columns if column.name in index_of]
        if indices:
            perturbed[:, indices] = matrix[source_rows[:, np.newaxis], indices]
    return stacked.reshape(len(perturbations) * n_rows, len(names))


def _names(columns: Sequence[Column]) -> list[str]:
    return [column.name for column in columns]


def columns_by_name(schema: Schema, features: Features) -> dict[str, Array]:
    """Each input column's numbers, or its category codes."""
    names = _names([*schema.numbers, *schema.categories])
    return dict(zip(names, [*features.numbers.T, *features.codes.T], strict=True))


def prediction_budget(diagnostics: Diagnostics) -> int:
    """How many rows a measurement may predict: a small fraction of the cost of training, and fewer if they are wide."""
    dataset = diagnostics.background
    width = len(dataset.schema.inputs) + _CELLS_PER_OUTPUT * dataset.coding.n_outputs
    cost_per_row = diagnostics.model.n_members
    budget = _PREDICTIONS_PER_TRAINING_ROW * diagnostics.n_training_rows
    budget = min(budget, _MAX_MEMBER_PREDICTIONS // (cost_per_row or 1))
    budget = min(max(budget, _MIN_PREDICTIONS), _MAX_CELLS // width)
    return budget // _UNKNOWN_COST_FACTOR if cost_per_row is None else budget
