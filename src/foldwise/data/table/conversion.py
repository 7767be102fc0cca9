"""Converting rows in any container to `Features`.

`convert_table` is the general route: it makes a Polars frame, matches its columns to the schema and parses them as in
training. Two fast paths come before it, for a single record and for a table of nothing but numbers. They return
`None` for whatever they cannot handle, so only the general route rejects a table.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from foldwise.arrays import Array, Floats
from foldwise.data.formats.options import ReadOptions
from foldwise.data.formats.raw_table import RawTable
from foldwise.data.parsing.conform import conform_columns
from foldwise.data.parsing.labels import as_text, label_indices
from foldwise.data.parsing.values import is_nested
from foldwise.data.table.column import Column
from foldwise.data.table.features import FIRST_LEVEL, MISSING, UNSEEN, Features, days_since_1970
from foldwise.data.table.frames import as_column, as_table, has_names, is_frame, is_sparse, numeric_columns
from foldwise.data.table.limits import require_memory
from foldwise.data.table.series import is_numpy_compatible
from foldwise.data.table.sparse import as_finite_csr, to_dense
from foldwise.errors import InputError, RowError
from foldwise.threads import even_slices

if TYPE_CHECKING:
    from foldwise.data.table.schema import Schema

_DEFAULT_OPTIONS = ReadOptions()
_TRANSPOSE_BLOCK_CELLS = 2**16
_MIN_TRANSPOSE_BLOCK_ROWS = 1024
_CHECK_BLOCK_CELLS = 2**18


def to_features(schema: "Schema", data: Any, owner: str) -> Features:
    """Convert a frame, an array, a list, records or a sparse matrix. Error messages call the model `owner`."""
    if schema.width == 1:
        data = as_column(data)
    if schema.sparse_width:
        return _sparse_features(schema, data, owner)
    arrays = schema.record_reader.read(data) if schema.named else None
    numbers, codes = arrays or _read_table(schema, data, owner)
    return Features(numbers, codes, _check_finite(numbers, schema.numbers))


def _sparse_features(schema: "Schema", data: Any, owner: str) -> Features:
    matrix = as_finite_csr(data)
    _require_width(schema, matrix, owner)
    no_columns = (matrix.shape[0], 0)
    return Features(np.empty(no_columns), np.empty(no_columns, np.int32), True, matrix)


def _read_table(schema: "Schema", data: Any, owner: str) -> tuple[Floats, Array]:
    # A frame stays as it is for now, since converting one from pandas costs far more than copying its numbers.
    table = data if is_frame(data) else as_table(to_dense(data) if is_sparse(data) else data)
    numbers = _select_numbers(schema, table) if schema.is_numeric else None
    if numbers is not None:
        return numbers, np.empty((len(numbers), 0), np.int32)
    by_name = schema.named and has_names(data)
    return convert_table(schema, as_table(table), by_name, owner)


def _select_numbers(schema: "Schema", table: Any) -> Floats | None:
    """The fast path: pick the inputs from a float array by position, or from an all-numeric frame by name."""
    if isinstance(table, np.ndarray):
        if table.shape[1] != schema.width:
            return None
        uses_all = len(schema.inputs) == schema.width
        return np.ascontiguousarray(table if uses_all else table[:, schema.input_positions])
    numeric = numeric_columns(table) if schema.named and not schema.has_dates else None
    if numeric is None:
        return None
    names, columns = numeric
    wanted = [column.name for column in schema.numbers]
    if names != wanted:
        position_of = {name: position for position, name in enumerate(names)}
        if not position_of.keys() >= set(wanted):
            return None
        columns = [columns[position_of[name]] for name in wanted]
    return _stack_columns(columns, len(table), np.float64)


def convert_table(schema: "Schema", table: pl.DataFrame | Floats, by_name: bool, owner: str) -> tuple[Floats, Array]:
    """The general route. Returns the numbers and the category codes."""
    if not by_name:
        _require_width(schema, table, owner)
    frame = schema.named_frame(table, by_name)
    require_feature_memory(len(frame), len(schema.inputs))
    columns = (*schema.numbers, *schema.categories)
    arrays = {column.name: _typed_values(frame.get_column(column.name), column) for column in columns}
    unparsed = [column for column in columns if arrays[column.name] is None]
    if unparsed:
        parsed = conform_columns(RawTable.in_memory(frame), unparsed, _DEFAULT_OPTIONS)
        for column, series in zip(unparsed, parsed, strict=True):
            is_category = column.kind == "category"
            arrays[column.name] = (
                _codes(series, label_indices(series, column.levels)) if is_category else _floats(series)
            )
    numbers = _stack_columns([arrays[column.name] for column in schema.numbers], len(frame), np.float64)
    codes = _stack_columns([arrays[column.name] for column in schema.categories], len(frame), np.int32)
    return numbers, codes


def _typed_values(series: pl.Series, column: Column) -> Array | None:
    """The array of a column that already holds plain numbers or exact levels, or `None` if it needs parsing."""
    if column.kind == "category" and not is_nested(series):
        level_indices = label_indices(as_text(series), column.levels)
        all_known = level_indices.null_count() == series.null_count()
        return _codes(series, level_indices) if all_known else None
    if column.kind == "number" and is_numpy_compatible(series.dtype) and not column.format.missing:
        return _floats(series)
    return None


def _floats(series: pl.Series) -> Array:
    if series.dtype.is_temporal():
        series = days_since_1970(series.cast(pl.Datetime("us")).cast(pl.Int64))
    return (series if series.dtype.is_float() else series.cast(pl.Float64)).to_numpy()


def _codes(labels: pl.Series, level_indices: pl.Series) -> Array:
    """`level_indices` has each cell's index among the levels, and null for a missing value or an unseen level."""
    if not level_indices.has_nulls():
        return level_indices.to_numpy().astype(np.int32) + FIRST_LEVEL
    indices = level_indices.cast(pl.Float64).to_numpy()
    codes = np.where(np.isnan(indices), UNSEEN, indices + FIRST_LEVEL).astype(np.int32)
    return np.where(labels.is_null().to_numpy(), MISSING, codes) if labels.has_nulls() else codes


def _stack_columns(columns: Any, n_rows: int, dtype: type) -> Array:
    """`np.column_stack` of a list or of an array's rows, in C order. It transposes in blocks that fit the cache."""
    is_array = isinstance(columns, np.ndarray)
    if is_array and columns.dtype == dtype and columns.T.flags.c_contiguous:
        return np.asarray(columns.T)
    require_feature_memory(n_rows, len(columns))
    matrix: Array = np.empty((n_rows, len(columns)), dtype)
    if matrix.size == 0:
        return matrix
    step = max(_MIN_TRANSPOSE_BLOCK_ROWS, _TRANSPOSE_BLOCK_CELLS // len(columns))
    for start in range(0, n_rows, step):
        rows = slice(start, start + step)
        block = columns[:, rows] if is_array else np.array([column[rows] for column in columns], dtype)
        matrix[rows] = block.T
    return matrix


def require_feature_memory(n_rows: int, n_columns: int) -> None:
    require_memory(8 * n_rows * n_columns, "Holding these rows as numbers")


def _require_width(schema: "Schema", table: Any, owner: str) -> None:
    if table.shape[1] != schema.width:
        raise InputError(f"X has {table.shape[1]} features, but {owner} is expecting {schema.width} features as input.")


def _check_finite(numbers: Floats, columns: Sequence[Column]) -> bool:
    """Raise on an infinite value. Returns True if there is no NaN either."""
    is_complete = True
    for rows in even_slices(len(numbers), 1 + _CHECK_BLOCK_CELLS // max(1, numbers.shape[1])):
        if np.isfinite(numbers[rows]).all():
            continue
        is_infinite = np.isinf(numbers[rows])
        if is_infinite.any():
            row, column = np.argwhere(is_infinite)[0]
            raise RowError(
                f'Column "{columns[column].name}" holds an infinite value in row ',
                rows.start + row + 1,
                ". Replace it with a number, or leave it empty.",
            )
        is_complete = False
    return is_complete
