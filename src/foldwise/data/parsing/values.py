"""What training and later reading share about columns of numbers and dates."""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl

from foldwise.data.parsing.missing import blanked
from foldwise.errors import InputError

_TICKS_A_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}
_FURTHEST_DAY = 3_000_000
# Sets of classes, since comparing Polars' types one by one takes longer than the rest of a short column's reading.
_TEXTS = frozenset({pl.String, pl.Categorical, pl.Enum, pl.Null, pl.Time})
_DATES, _OPAQUE = frozenset({pl.Date, pl.Datetime}), frozenset({pl.Binary, pl.Object})


def is_text(series: pl.Series) -> bool:
    return type(series.dtype) in _TEXTS


def is_nested(series: pl.Series) -> bool:
    return (dtype := type(series.dtype)) in _OPAQUE or dtype.is_nested()


def typed_values(series: pl.Series, name: str, kind: str | None, own_marks: Sequence[str]) -> pl.Series:
    """A column that came with a type, as `kind`, with null for whatever is missing."""
    if series.null_count() == len(series):
        return series.cast(pl.Float64 if kind == "number" else pl.Date, strict=False)
    dtype = type(series.dtype)
    if (kind == "date") != (dtype in _DATES):
        held = "numbers" if kind == "date" else "dates"
        raise InputError(f'Column "{name}" should hold {kind}s, but holds {held}, such as {series.drop_nulls()[0]}.')
    if kind == "date":
        _require_calendar(series, name)
    elif dtype is pl.Duration:
        series = series.dt.total_microseconds() / 1e6
    elif dtype is pl.Decimal or dtype is pl.Boolean:
        series = series.cast(pl.Float64)
    elif dtype.is_float() and math.isnan(series.sum()):
        series = blanked(series, series.is_nan())
    return without_own_marks(series, own_marks)


def _require_calendar(dates: pl.Series, name: str) -> None:
    ticks_a_day = 86_400 * _TICKS_A_SECOND[dates.dtype.time_unit] if isinstance(dates.dtype, pl.Datetime) else 1
    if (np.abs(dates.to_physical().cast(pl.Float64).to_numpy()) > _FURTHEST_DAY * float(ticks_a_day)).any():
        raise InputError(f'Column "{name}" holds a date that is more than 8,000 years away.')


def without_own_marks(values: pl.Series, own_marks: Sequence[str]) -> pl.Series:
    """A mark such as -999 also stands for -999.0."""
    if not (own_marks and values.dtype.is_numeric()):
        return values
    numbers = pl.Series(own_marks).cast(pl.Float64, strict=False).drop_nulls()
    return blanked(values, pl.Series(np.isin(values.to_numpy(), numbers.to_numpy())))


def stray_error(name: str, kind: str, cited: str, trained: bool) -> InputError:
    if trained:
        return InputError(
            f'Column "{name}" held {kind}s in training, but here it holds {cited}. '
            f'Mend it, or use --{kind} "{name}" to count such cells as missing.'
        )
    return InputError(
        f'Column "{name}" holds {kind}s, but also {cited}. Mend it, or use --{kind} "{name}" to count such cells as '
        f'missing, --category "{name}" to read the column as labels, or --ignore "{name}".'
    )
