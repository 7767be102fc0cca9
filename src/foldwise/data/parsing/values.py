"""Columns whose source gave them a type, as a frame or a Parquet file does."""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl

from foldwise.data.parsing.missing import nullify_numeric_markers, set_null
from foldwise.errors import InputError

_TICKS_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}
_MAX_DAYS_FROM_EPOCH = 3_000_000
# Sets of classes, since comparing Polars' dtypes one by one takes longer than the rest of parsing a short column.
_TEXT_DTYPES = frozenset({pl.String, pl.Categorical, pl.Enum, pl.Null, pl.Time})
_DATE_DTYPES = frozenset({pl.Date, pl.Datetime})
_OPAQUE_DTYPES = frozenset({pl.Binary, pl.Object})


def is_text(series: pl.Series) -> bool:
    """Whether the column is read through its text. That includes times of day and columns of nulls."""
    return type(series.dtype) in _TEXT_DTYPES


def is_nested(series: pl.Series) -> bool:
    """Whether its cells are lists, structs, bytes or Python objects."""
    dtype = type(series.dtype)
    return dtype in _OPAQUE_DTYPES or dtype.is_nested()


def convert_typed_column(series: pl.Series, name: str, kind: str | None, user_markers: Sequence[str]) -> pl.Series:
    """A column that is not text, as numbers or dates. NaN and markers become null, and durations become seconds."""
    if series.null_count() == len(series):
        return series.cast(pl.Float64 if kind == "number" else pl.Date, strict=False)
    dtype = type(series.dtype)
    if (kind == "date") != (dtype in _DATE_DTYPES):
        actual = "numbers" if kind == "date" else "dates"
        raise InputError(f'Column "{name}" should hold {kind}s, but holds {actual}, such as {series.drop_nulls()[0]}.')
    if kind == "date":
        _require_dates_in_range(series, name)
    elif dtype is pl.Duration:
        series = series.dt.total_microseconds() / 1e6
    elif dtype is pl.Decimal or dtype is pl.Boolean:
        series = series.cast(pl.Float64)
    elif dtype.is_float() and math.isnan(series.sum()):
        series = set_null(series, series.is_nan())
    return nullify_numeric_markers(series, user_markers)


def ticks_per_day(dtype: pl.DataType) -> float:
    """A day in the integers that Polars stores for a date, a timestamp or a duration."""
    return 86_400.0 * _TICKS_PER_SECOND[dtype.time_unit] if isinstance(dtype, pl.Datetime | pl.Duration) else 1.0


def _require_dates_in_range(dates: pl.Series, name: str) -> None:
    ticks = dates.to_physical().cast(pl.Float64).to_numpy()
    if (np.abs(ticks) > _MAX_DAYS_FROM_EPOCH * ticks_per_day(dates.dtype)).any():
        raise InputError(f'Column "{name}" holds a date that is more than 8,000 years away.')
