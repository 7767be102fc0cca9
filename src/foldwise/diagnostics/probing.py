"""Asking a model what it would say if some columns held other rows' values.

The work is bounded by counts and never by the clock, so a seed gives the same report every time.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from foldwise.arrays import Array, Floats, Rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.table.column import Column
from foldwise.data.table.features import Features
from foldwise.data.table.schema import Schema
from foldwise.diagnostics.record import Diagnostics
from foldwise.models.fitted import FittedModel, Response

Swap = tuple[Sequence[Column], Rows]
"""Some columns, and for each row the row whose values it gets in them."""

_BATCH_CELLS = 2_000_000
# Each member of a blend predicts every row, so past the fewest rows they share one allowance.
_FEWEST_PREDICTIONS, _MOST_MEMBER_PREDICTIONS = 12_000, 1_000_000


@dataclass(frozen=True, eq=False)
class Probe:
    fitted: FittedModel
    rows: Dataset
    needs: Response

    def outputs(self, count: int, swaps: Sequence[Swap]) -> Floats:
        """The outputs on the first `count` rows under each swap, as swaps × rows × outputs."""
        width = len(self.rows.schema.inputs) + self.rows.coding.outputs
        step = max(1, _BATCH_CELLS // (count * width))
        batches = [self._predict(count, swaps[start : start + step]) for start in range(0, len(swaps), step)]
        return np.concatenate(batches).reshape(len(swaps), count, -1)

    def _predict(self, count: int, swaps: Sequence[Swap]) -> Floats:
        rows, schema = self.rows, self.rows.schema
        if isinstance(self.fitted.inputs_of(rows), Features):
            numbers = _swapped(rows.features.numbers, schema.numbers, count, swaps)
            codes = _swapped(rows.features.codes, schema.categories, count, swaps)
            return self.fitted.outputs(Features(numbers, codes, rows.features.is_complete))
        if isinstance(rows.X, np.ndarray):
            return self.fitted.outputs(_swapped(rows.X, schema.columns, count, swaps), self.needs)
        names = rows.X.columns if schema.named else [column.name for column in schema.columns]
        own_rows = np.broadcast_to(rows.rows[:, np.newaxis], rows.X.shape)
        sources = _swapped(own_rows, [Column(name, "number") for name in names], count, swaps)
        frame = pl.DataFrame([series.gather(source) for series, source in zip(rows.X, sources.T, strict=True)])
        return self.fitted.outputs(frame, self.needs)

    def values(self, column: Column) -> Array:
        """A column's numbers or codes."""
        return self._values[column.name]

    @cached_property
    def _values(self) -> dict[str, Array]:
        return columns_by_name(self.rows.schema, self.rows.features)


def columns_by_name(schema: Schema, features: Features) -> dict[str, Array]:
    names = (column.name for column in (*schema.numbers, *schema.categories))
    return dict(zip(names, (*features.numbers.T, *features.codes.T), strict=True))


def _swapped(cells: Array, columns: Sequence[Column], count: int, swaps: Sequence[Swap]) -> Array:
    places = {column.name: place for place, column in enumerate(columns)}
    copies = np.tile(cells[:count], (len(swaps), 1, 1))
    for copy, (moved, donors) in zip(copies, swaps, strict=True):
        if here := [places[column.name] for column in moved if column.name in places]:
            copy[:, here] = cells[donors[:, np.newaxis], here]
    return copies.reshape(len(swaps) * count, len(columns))


def affordable_rows(diagnostics: Diagnostics) -> int:
    """How many predictions a measurement may make: a small share of what training cost, and fewer if they are wide."""
    width = len(diagnostics.background.schema.inputs) + 4 * diagnostics.background.coding.outputs
    members = diagnostics.model.n_members
    wanted = min(4 * diagnostics.n_training_rows, _MOST_MEMBER_PREDICTIONS // (members or 1))
    rows = min(max(_FEWEST_PREDICTIONS, wanted), 20_000_000 // width)
    # Another library's model may predict a row as slowly as it learns one.
    return rows // 8 if members is None else rows
