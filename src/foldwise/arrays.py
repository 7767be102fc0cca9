"""Names for the kinds of array that pass between rooms, and quick ways to pass their rows."""

from typing import Any

import numpy as np

# Not `NDArray`, which from NumPy 2.5 is an alias that the model file's check of types cannot see through.
Array = np.ndarray[tuple[Any, ...], np.dtype[Any]]
Floats = np.ndarray[tuple[Any, ...], np.dtype[np.floating[Any]]]
Rows = np.ndarray[tuple[Any, ...], np.dtype[np.intp]]
"""Row numbers into a dataset. Folds are these, never copies of the data."""


def read_only(array: Array) -> Array:
    """A C-ordered view for a kernel, which would be compiled twice for input that is only sometimes writable."""
    view = np.ascontiguousarray(array).view()
    view.setflags(write=False)
    return view


def as_slice(rows: Rows) -> Rows | slice:
    """A run of consecutive rows as a slice, which reads them without a copy."""
    is_run = len(rows) and rows[-1] - rows[0] == len(rows) - 1 and (rows[1:] > rows[:-1]).all()
    return slice(rows[0], rows[-1] + 1) if is_run else rows


def rows_of(matrix: Array, rows: Rows | slice) -> Array:
    """`matrix[rows]`, which NumPy's indexing takes several times as long over."""
    return matrix[rows] if isinstance(rows, slice) else matrix.take(rows, axis=0)


def distinct_values(values: Array) -> tuple[Array, Rows]:
    """The sorted, distinct values, and each value's place among them. Small whole numbers need no sorting."""
    if not (values.size and values.dtype.kind in "iub" and values.min() >= 0 and values.max() <= 4 * values.size):
        return np.unique(values, return_inverse=True)
    numbers = values.astype(np.intp, copy=False)
    is_used = np.zeros(numbers.max() + 1, bool)
    is_used[numbers] = True
    distinct = np.flatnonzero(is_used)
    if len(distinct) == len(is_used):
        return distinct.astype(values.dtype), numbers
    places = np.empty(len(is_used), np.intp)
    places[distinct] = np.arange(len(distinct))
    return distinct.astype(values.dtype), places[numbers]
