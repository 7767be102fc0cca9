"""Converting `order_by` to values that sort by time. Text sorts alphabetically, which would leak future rows."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import polars as pl
from narwhals.dependencies import is_into_series

from foldwise.arrays import Array
from foldwise.data.table.loading import load_table
from foldwise.errors import InputError


def as_times(given: Any, values: Array) -> Array:
    """`values` is `given` as an array. An ordered categorical keeps its order, and text is read as dates or numbers."""
    if getattr(given, "ordered", False):
        return np.where(given.codes < 0, np.nan, given.codes)
    if is_into_series(given):
        series = nw.from_native(given, series_only=True)
        if series.dtype == nw.Enum:
            rank_of = {label: rank for rank, label in enumerate(series.dtype.categories)}
            return np.array([rank_of.get(label, np.nan) for label in series.to_list()])
    has_text = values.dtype.kind in "OU" and any(isinstance(value, str) for value in values)
    return _parse_times(values) if has_text else values


def _parse_times(values: Array) -> Array:
    text = [value if isinstance(value, str) else None for value in values.tolist()]
    parsed = load_table(pl.DataFrame({"order_by": text})).frame.to_series()
    if not (parsed.dtype.is_numeric() or parsed.dtype.is_temporal()):
        raise InputError(
            f"order_by holds text such as {parsed.drop_nulls()[0]!r}, whose order in time cannot be known. "
            "Give it dates or numbers, or the values of an ordered categorical."
        )
    return parsed.to_numpy()
