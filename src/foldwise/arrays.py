"""Names for the kinds of array that pass between rooms, and two ways to pass them without a copy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Rows = NDArray[np.intp]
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
