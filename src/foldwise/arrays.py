"""Type aliases for arrays, and fast paths for indexing their rows."""

from typing import Any

import numpy as np

# Not `NDArray`: from NumPy 2.5 that is a `type` alias, which the model file's type validation cannot resolve.
Array = np.ndarray[tuple[Any, ...], np.dtype[Any]]
Floats = np.ndarray[tuple[Any, ...], np.dtype[np.floating[Any]]]
Rows = np.ndarray[tuple[Any, ...], np.dtype[np.intp]]
"""Row indices into a dataset. Folds are stored as these, never as copies of the data."""


def read_only(array: Array) -> Array:
    """A read-only C-contiguous view. Numba would compile a kernel twice for input that is only sometimes writable."""
    view = np.ascontiguousarray(array).view()
    view.setflags(write=False)
    return view


def as_slice(rows: Rows) -> Rows | slice:
    """A slice if the indices are consecutive, so that indexing makes no copy. Otherwise the indices themselves."""
    is_consecutive = len(rows) and rows[-1] - rows[0] == len(rows) - 1 and (rows[1:] > rows[:-1]).all()
    return slice(rows[0], rows[-1] + 1) if is_consecutive else rows


def take_rows(matrix: Array, rows: Rows | slice) -> Array:
    """`matrix[rows]`, using `take`, which is several times faster than fancy indexing."""
    return matrix[rows] if isinstance(rows, slice) else matrix.take(rows, axis=0)


def unique_inverse(values: Array) -> tuple[Array, Rows]:
    """`np.unique(values, return_inverse=True)`, with a lookup table in place of a sort for small integers."""
    if not _are_small_integers(values):
        return np.unique(values, return_inverse=True)
    integers = values.astype(np.intp, copy=False)
    is_present = np.zeros(integers.max() + 1, bool)
    is_present[integers] = True
    unique = np.flatnonzero(is_present)
    if len(unique) == len(is_present):
        return unique.astype(values.dtype), integers
    index_of = np.empty(len(is_present), np.intp)
    index_of[unique] = np.arange(len(unique))
    return unique.astype(values.dtype), index_of[integers]


def _are_small_integers(values: Array) -> bool:
    """Whether the values can index a table that is at most a few times their size."""
    if values.size == 0 or values.dtype.kind not in "iub":
        return False
    return bool(values.min() >= 0 and values.max() <= 4 * values.size)
