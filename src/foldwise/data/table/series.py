"""Converting one column from pandas, Arrow or a list to a Polars series, and factorizing text."""

from datetime import datetime
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import polars as pl
from narwhals.dependencies import is_pandas_series

from foldwise.arrays import Array

# For a Polars series up to this long, making a Python string for each row is quicker than factorizing.
_MIN_ROWS_TO_FACTORIZE = 1000
_TYPES_WITH_NAN = (float, np.floating, datetime, np.datetime64, np.timedelta64)
_NUMPY_COMPATIBLE_DTYPES = frozenset(
    {pl.Float32, pl.Float64, pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64}
)
# Polars turns a longer integer into null.
_MAX_INTEGER_BITS = 126


def is_numpy_compatible(dtype: pl.DataType) -> bool:
    """True for the integer and float dtypes that NumPy has too."""
    return type(dtype) in _NUMPY_COMPATIBLE_DTYPES


def is_numpy_number(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "iuf"


def is_missing(cell: Any) -> bool:
    """True for None, NaN or NaT of any type, and pandas' NA, which cannot be compared."""
    if cell is None or type(cell).__name__ == "NAType":
        return True
    return isinstance(cell, _TYPES_WITH_NAN) and bool(cell != cell)


def missing_mask(values: Array) -> Array:
    """True where an array holds NaN, NaT or None."""
    mask: Array = values != values
    return mask | (values == None) if values.dtype.kind == "O" else mask  # noqa: E711


def as_series(column: Any) -> pl.Series:
    """Convert any library's series. `pl.from_pandas` is not used, because it needs PyArrow."""
    if isinstance(column, pl.Series):
        return column
    if is_pandas_series(column):
        if is_numpy_number(column.dtype):
            return pl.Series(str(column.name), column.to_numpy(), nan_to_null=column.dtype.kind == "f")
        if factorized := _factorize_pandas(column):
            labels, codes = factorized
            return pl.Series(str(column.name), [*labels, None], pl.String).gather(codes)
    return from_narwhals(nw.from_native(column, series_only=True))


def from_narwhals(column: Any) -> pl.Series:
    native = column.to_native()
    if isinstance(native, pl.Series):
        return native
    name = str(column.name)
    if column.dtype.is_numeric() or column.dtype.is_temporal():
        values = column.to_numpy()
        if values.dtype.kind in "iuf" or (values.dtype.kind in "mM" and column.dtype == nw.Date):
            return pl.Series(name, values, nan_to_null=values.dtype.kind == "f")
    cells = zip(column.to_list(), column.is_null().to_list(), strict=True)
    return from_objects(name, [None if is_null else cell for cell, is_null in cells])


def from_objects(name: str, cells: list[Any]) -> pl.Series:
    """Convert Python objects. Mixed numbers become floats, and any other mixture becomes text.

    Polars alone would turn every cell whose type differs from the first one's into null.
    """
    cells = [cell if type(cell) is str or not is_missing(cell) else None for cell in cells]
    types = set(map(type, cells)) - {type(None)}
    if int in types and any(type(cell) is int and cell.bit_length() > _MAX_INTEGER_BITS for cell in cells):
        types.add(str)
    if len(types) > 1 and all(issubclass(cell_type, Real) for cell_type in types):
        return pl.Series(name, [None if cell is None else float(cell) for cell in cells], pl.Float64)
    has_pandas_ranges = any(cell_type.__name__ in ("Interval", "Period") for cell_type in types)
    if len(types) > 1 or has_pandas_ranges:
        return pl.Series(name, [None if cell is None else str(cell) for cell in cells], pl.String)
    return pl.Series(name, cells, strict=False)


def factorize_text(values: Any) -> tuple[Array, Array] | None:
    """`np.unique(values, return_inverse=True)` without making a Python string for each row.

    Returns `None` unless `values` is a pandas series, or a long Polars series, of text with nothing missing.
    """
    if isinstance(values, pl.Series):
        is_suitable = len(values) > _MIN_ROWS_TO_FACTORIZE and not values.has_nulls()
        if not is_suitable or values.dtype not in (pl.String, pl.Categorical, pl.Enum):
            return None
        labels = sorted(values.unique().to_list())
        return np.array(labels, object), values.cast(pl.Enum(labels)).to_physical().to_numpy()
    factorized = _factorize_pandas(values) if is_pandas_series(values) else None
    if factorized is None:
        return None
    labels, codes = factorized
    if codes.min() < 0:
        return None
    sorted_labels, ranks = np.unique(np.array(labels, object), return_inverse=True)
    return sorted_labels, ranks[codes]


def _factorize_pandas(column: Any) -> tuple[list[str], Array] | None:
    """The distinct values and each row's index among them, with −1 for missing. `None` unless it is all text."""
    if column.dtype.kind != "O":
        return None
    try:
        codes, uniques = column.array.factorize()
    except (TypeError, NotImplementedError):  # It holds lists or other unhashable objects.
        return None
    labels = uniques.tolist()
    return (labels, codes) if set(map(type, labels)) == {str} else None
