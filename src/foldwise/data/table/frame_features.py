"""A frame's columns as the two matrices that models read."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from foldwise.arrays import Array, Floats
from foldwise.data.formats.cells import Cells
from foldwise.data.formats.options import ReadOptions
from foldwise.data.parsing.conform import conform_columns
from foldwise.data.parsing.labels import as_text, positions
from foldwise.data.parsing.values import is_nested
from foldwise.data.table.column import Column
from foldwise.data.table.features import FIRST_LEVEL, MISSING, UNSEEN, days_since_1970
from foldwise.data.table.limits import require_memory
from foldwise.data.table.series import is_plain_number

_AS_TRAINED = ReadOptions()
_BLOCK_CELLS, _FEWEST_ROWS = 2**16, 1024


def frame_features(
    frame: pl.DataFrame, numbers: Sequence[Column], categories: Sequence[Column]
) -> tuple[Floats, Array]:
    """The numbers and the codes. Only a column that is not yet plain numbers or known levels is read cell by cell."""
    require_memory(8 * len(frame) * (len(numbers) + len(categories)), "Holding these rows as numbers")
    columns = (*numbers, *categories)
    arrays = {column.name: _as_it_stands(frame.get_column(column.name), column) for column in columns}
    if unread := [column for column in columns if arrays[column.name] is None]:
        for column, values in zip(unread, conform_columns(Cells.in_memory(frame), unread, _AS_TRAINED), strict=True):
            is_coded = column.kind == "category"
            arrays[column.name] = _codes(values, positions(values, column.levels)) if is_coded else _numbers(values)
    return (
        side_by_side([arrays[column.name] for column in numbers], len(frame), np.float64),
        side_by_side([arrays[column.name] for column in categories], len(frame), np.int32),
    )


def side_by_side(columns: Any, rows: int, dtype: type) -> Array:
    """A C-ordered matrix of these columns, which come as a list or as the rows of an array."""
    if isinstance(columns, np.ndarray) and columns.dtype == dtype and columns.T.flags.c_contiguous:
        return columns.T
    require_memory(8 * rows * len(columns), "Holding these rows as numbers")
    matrix: Array = np.empty((rows, len(columns)), dtype)
    step = max(_FEWEST_ROWS, _BLOCK_CELLS // max(1, len(columns)))
    for block in (slice(start, start + step) for start in range(0, rows if matrix.size else 0, step)):
        # A block is turned round while it is in the cache.
        is_array = isinstance(columns, np.ndarray)
        matrix[block] = (columns[:, block] if is_array else np.array([column[block] for column in columns], dtype)).T
    return matrix


def _as_it_stands(series: pl.Series, column: Column) -> Array | None:
    if column.kind == "category" and not is_nested(series):
        known = positions(as_text(series), column.levels)
        return _codes(series, known) if known.null_count() == series.null_count() else None
    is_ready = column.kind == "number" and is_plain_number(series.dtype) and not column.spelling.missing
    return _numbers(series) if is_ready else None


def _numbers(values: pl.Series) -> Array:
    if values.dtype.is_temporal():
        values = days_since_1970(values.cast(pl.Datetime("us")).cast(pl.Int64))
    return (values if values.dtype.is_float() else values.cast(pl.Float64)).to_numpy()


def _codes(labels: pl.Series, known: pl.Series) -> Array:
    """From each label's position among the levels, where it has one."""
    if not known.has_nulls():
        return known.to_numpy().astype(np.int32) + FIRST_LEVEL
    places = known.cast(pl.Float64).to_numpy()
    codes = np.where(np.isnan(places), UNSEEN, places + FIRST_LEVEL).astype(np.int32)
    return np.where(labels.is_null().to_numpy(), MISSING, codes) if labels.has_nulls() else codes
