"""The one encoder: how any row is presented to a model."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from foldwise.arrays import Array, Floats, Rows, as_slice, read_only, rows_of
from foldwise.data.table.features import CALENDAR, FIRST_LEVEL, Features
from foldwise.data.table.schema import Schema
from foldwise.data.table.sparse import SparseRows
from foldwise.errors import InputError
from foldwise.kernels.encoding.design import Design
from foldwise.kernels.encoding.pairs import Slots, encode_rows
from foldwise.kernels.encoding.standardising import fill_gaps

MAX_LEVELS = 256
"""The cap on a category's levels wherever foldwise chooses the recipe."""

# Robust scaling bends values so that none lies further than this from the centre.
_SQUASH_LIMIT = 3.0
_BLOCK_CELLS = 2**18
_NO_DENSE, _NO_INDICES, _NO_VALUES = np.empty((0, 0), np.float32), np.empty(0, np.int32), np.empty(0, np.float32)


@dataclass(frozen=True)
class EncoderConfig:
    scaling: Literal["none", "standard", "robust", "peak"] = "none"
    """Sparse columns are never centred. "peak", which is for them alone, divides by the largest magnitude."""
    bins: int = 0
    """How many quantile bins of piecewise-linear features each number gets."""
    max_levels: int | None = None
    """The most levels of a category that get an input of their own. The rarest then share one."""
    calendar: bool = False
    """Whether each date also gives three categories: its month, its day of the week and its hour."""


@dataclass(frozen=True, eq=False)
class Encoder:
    """Numbers become dense inputs. Knots, marks of missing numbers and levels become sparse ones, in that order."""

    recipe: EncoderConfig
    centres: Floats
    """What a missing number is filled with, and what scaling subtracts."""
    scales: Floats
    knots: Floats
    knot_counts: Array
    missing_slots: Array
    level_slots: Array
    """The sparse input of each code of each category in turn, or −1 for a code that training never saw."""
    code_counts: Array
    dates: Array
    """The numbers whose calendar categories follow the table's own."""
    sparse_factors: Floats = field(default_factory=lambda: np.empty(0))
    """What each column of a sparse matrix is multiplied by. Those columns are then the only inputs."""

    @property
    def dense_width(self) -> int:
        return len(self.centres)

    @cached_property
    def sparse_width(self) -> int:
        highest = max(self.missing_slots.max(initial=-1), self.level_slots.max(initial=-1))
        return max(len(self.knots), int(highest) + 1, len(self.sparse_factors))

    def transform(self, features: Features, rows: Rows | slice = slice(None), dtype: Any = np.float32) -> Design:
        """The design of `rows`. Unscaled numbers have type `dtype`, and may share memory with `features`."""
        if features.sparse is not None:
            return self._pass_through(features.sparse, rows, dtype)
        numbers, is_scaled = rows_of(features.numbers, rows), self.recipe.scaling != "none"
        if is_scaled:
            dense = np.empty(numbers.shape, np.float32)
        elif features.is_complete:
            dense = _for_kernel(numbers, dtype)
        else:
            fill_gaps(read_only(numbers), self._slots.centres, dense := np.empty(numbers.shape, dtype))
        starts = np.zeros(len(numbers) + 1, np.int64)
        if not (is_scaled or self.sparse_width):
            return Design(dense, starts, _NO_INDICES, _NO_VALUES)
        room = len(numbers) * self._most_pairs
        indices, values = np.empty(room, np.int32), np.empty(room, np.float32)
        codes = _for_kernel(rows_of(features.with_calendar(self.dates), rows), np.int32)
        out = Design(dense if is_scaled else _NO_DENSE, starts, indices, values)
        below = np.empty(self.dense_width, np.int64)
        count = encode_rows(self._slots, _for_kernel(numbers, np.float64), codes, out, below)
        return Design(dense, starts, indices[:count], values[:count])

    def pairs(self, features: Features, rows: Rows, dtype: Any) -> Design:
        """The sparse inputs alone, for a model that reads the numbers where they lie."""
        if features.sparse is not None:
            return self._pass_through(features.sparse, as_slice(rows), dtype)
        room, step = len(rows) * self._most_pairs, max(1, _BLOCK_CELLS // max(1, self.dense_width))
        starts, indices, values = (
            np.zeros(len(rows) + 1, np.int64),
            np.empty(room, np.int32),
            np.empty(room, np.float32),
        )
        for first in range(0, len(rows) if room else 0, step):
            part, taken = self.transform(features, rows[first : first + step]), starts[first]
            starts[first : first + len(part.starts)] = taken + part.starts
            indices[taken:][: len(part.indices)], values[taken:][: len(part.values)] = part.indices, part.values
        return Design(np.empty((len(rows), 0), dtype), starts, indices[: starts[-1]], values[: starts[-1]])

    def _pass_through(self, matrix: SparseRows, rows: Rows | slice, dtype: Any) -> Design:
        """A sparse matrix's rows are pairs already."""
        if not (isinstance(rows, slice) and rows.indices(matrix.shape[0]) == (0, matrix.shape[0], 1)):
            matrix = matrix[rows]
        values = matrix.data if self.recipe.scaling == "none" else matrix.data * self.sparse_factors[matrix.indices]
        pairs = _for_kernel(matrix.indptr, np.int64), _for_kernel(matrix.indices, np.int32), _for_kernel(values, dtype)
        return Design(np.empty((matrix.shape[0], 0), dtype), *pairs)

    @cached_property
    def _most_pairs(self) -> int:
        return int(np.maximum(2 * (self.knot_counts > 0), self.missing_slots >= 0).sum()) + len(self.code_counts)

    def pairs_a_row(self, features: Features) -> float:
        return self._most_pairs if features.sparse is None else int(features.sparse.nnz) / len(features)

    def bytes_a_row(self, features: Features) -> int:
        """The memory that `transform` takes for a float32 design, beyond what it shares with `features`."""
        is_shared = self.recipe.scaling == "none" and features.is_complete and features.numbers.dtype == np.float32
        return (0 if is_shared else 4 * self.dense_width) + round(8 * self.pairs_a_row(features))

    @cached_property
    def _slots(self) -> Slots:
        return Slots(
            centres=self.centres.astype(np.float64),
            inverse_scales=1 / self.scales.astype(np.float64),
            bend=_SQUASH_LIMIT**-2 if self.recipe.scaling == "robust" else 0.0,
            knots=self.knots.astype(np.float64),
            knot_starts=np.cumsum([0, *self.knot_counts]),
            first_step=1 << max(0, int(self.knot_counts.max(initial=0)) - 1).bit_length() >> 1,
            missing=self.missing_slots.astype(np.int64),
            levels=self.level_slots.astype(np.int64),
            level_starts=np.cumsum([0, *self.code_counts]),
        )

    def check(self, schema: Schema) -> None:
        """Refuse arrays that would send a kernel out of bounds on rows of this schema."""
        per_number = (self.centres, self.scales, self.knot_counts, self.missing_slots)
        whole = (self.knot_counts, self.missing_slots, self.level_slots, self.code_counts, self.dates)
        if not (
            all(array.shape == (len(schema.numbers),) for array in per_number)
            and all(array.dtype == np.int64 for array in whole)
            and self.sparse_factors.shape == (schema.sparse_width,)
            and not (schema.sparse_width and schema.columns)
            and self.dates.tolist() == calendar_dates(self.recipe, schema).tolist()
            and self.code_counts.tolist() == count_codes(schema, self.dates).tolist()
            and self.level_slots.shape == (self.code_counts.sum(),)
            and all(0 <= count <= len(self.knots) for count in self.knot_counts)
            and self.knots.shape == (self.knot_counts.sum(),)
        ):
            raise InputError("The encoder does not match the columns.")


def _for_kernel(values: Array, dtype: Any) -> Array:
    """The one layout that the kernels are compiled for. A number too large for it becomes infinite."""
    if values.dtype == dtype and values.flags.carray:
        return values
    with np.errstate(over="ignore"):
        return np.array(values, dtype, order="C")


def calendar_dates(recipe: EncoderConfig, schema: Schema) -> Array:
    columns = schema.numbers if recipe.calendar else ()
    return np.array([index for index, column in enumerate(columns) if column.kind == "date"], np.int64)


def count_codes(schema: Schema, dates: Array) -> Array:
    levels = [len(column.levels) for column in schema.categories] + np.repeat(CALENDAR, len(dates)).tolist()
    return FIRST_LEVEL + np.array(levels, np.int64)
