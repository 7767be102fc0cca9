"""One column of the user's, from pandas, Arrow or a list, as a Polars series or as numbered labels."""

from datetime import datetime
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import polars as pl
from narwhals.dependencies import is_pandas_series

from foldwise.arrays import Array

# Up to this many cells of text are quicker to go through than to number.
_FEW_CELLS = 1000
_MAY_BE_NAN = (float, np.floating, datetime, np.datetime64, np.timedelta64)
_PLAIN_NUMBERS = frozenset(
    {pl.Float64, pl.Float32, *(getattr(pl, f"{kind}{8 << size}") for kind in ("Int", "UInt") for size in range(4))}
)


def is_plain_number(dtype: pl.DataType) -> bool:
    return type(dtype) in _PLAIN_NUMBERS


def is_numpy_number(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "iuf"


def as_series(given: Any) -> pl.Series:
    """Column by column, because Polars' own conversion from pandas needs PyArrow."""
    if isinstance(given, pl.Series):
        return given
    if is_pandas_series(given) and is_numpy_number(given.dtype):
        return pl.Series(str(given.name), given.to_numpy(), nan_to_null=given.dtype.kind == "f")
    if is_pandas_series(given) and (numbered := _numbered_by_pandas(given)):
        return pl.Series(str(given.name), [*numbered[0], None], pl.String).gather(numbered[1])
    return from_narwhals(nw.from_native(given, series_only=True))


def from_narwhals(column: Any) -> pl.Series:
    if isinstance(native := column.to_native(), pl.Series):
        return native
    name = str(column.name)
    if column.dtype.is_numeric() or column.dtype.is_temporal():
        values = column.to_numpy()
        if values.dtype.kind in "iuf" or (values.dtype.kind in "mM" and column.dtype == nw.Date):
            return pl.Series(name, values, nan_to_null=values.dtype.kind == "f")
    missing = column.is_null().to_list()
    return from_objects(name, [None if gone else cell for cell, gone in zip(column.to_list(), missing, strict=True)])


def _numbered_by_pandas(column: Any) -> tuple[list[str], Array] | None:
    """If it holds only text: its distinct labels, and each row's place among them, or −1 where it is missing."""
    if column.dtype.kind != "O":
        return None
    try:
        places, distinct = column.array.factorize()
    except (TypeError, NotImplementedError):  # It holds lists or other things that have no hash.
        return None
    labels = distinct.tolist()
    return (labels, places) if set(map(type, labels)) == {str} else None


def numbered_labels(values: Any) -> tuple[Array, Array] | None:
    """For a long series of text with no gaps: its sorted labels and each row's place among them.

    This makes no Python string for each row.
    """
    if isinstance(values, pl.Series) and len(values) > _FEW_CELLS and not values.has_nulls():
        if values.dtype not in (pl.String, pl.Categorical, pl.Enum):
            return None
        labels = sorted(values.unique().to_list())
        return np.array(labels, object), values.cast(pl.Enum(labels)).to_physical().to_numpy()
    if is_pandas_series(values) and (numbered := _numbered_by_pandas(values)) and numbered[1].min() >= 0:
        distinct, ranks = np.unique(np.array(numbered[0], object), return_inverse=True)
        return distinct, ranks[numbered[1]]
    return None


def is_missing(cell: Any) -> bool:
    """None, or a NaN or NaT of any type, or pandas' NA, which cannot be compared."""
    return cell is None or type(cell).__name__ == "NAType" or (isinstance(cell, _MAY_BE_NAN) and bool(cell != cell))


def from_objects(name: str, cells: list[Any]) -> pl.Series:
    """Left to itself, Polars would make null of whatever differs in type from the first cell."""
    cells = [cell if type(cell) is str or not is_missing(cell) else None for cell in cells]
    kinds = set(map(type, cells)) - {type(None)}
    if int in kinds and any(type(cell) is int and cell.bit_length() > 126 for cell in cells):
        kinds.add(str)  # Polars would make null of a number that it has no type for.
    if len(kinds) > 1 and all(issubclass(kind, Real) for kind in kinds):
        return pl.Series(name, [None if cell is None else float(cell) for cell in cells], pl.Float64)
    is_period = any(kind.__name__ in ("Interval", "Period") for kind in kinds)  # pandas' labels for ranges.
    if len(kinds) > 1 or is_period:
        return pl.Series(name, [None if cell is None else str(cell) for cell in cells], pl.String)
    return pl.Series(name, cells, strict=False)
