"""Values of `order_by` in a form that sorts by time. Text sorts by the alphabet, and would train on the future."""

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
    if is_into_series(given) and (series := nw.from_native(given, series_only=True)).dtype == nw.Enum:
        places = {label: place for place, label in enumerate(series.dtype.categories)}
        return np.array([places.get(label, np.nan) for label in series.to_list()])
    if values.dtype.kind not in "OU" or not any(isinstance(value, str) for value in values):
        return values
    text = [value if isinstance(value, str) else None for value in values.tolist()]
    read = load_table(pl.DataFrame({"order_by": text})).frame.to_series()
    if not (read.dtype.is_numeric() or read.dtype.is_temporal()):
        raise InputError(
            f"order_by holds text such as {read.drop_nulls()[0]!r}, whose order in time cannot be known. "
            "Give it dates or numbers, or the values of an ordered categorical."
        )
    return read.to_numpy()
