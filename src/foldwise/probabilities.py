"""Validation of numeric arrays and probabilities, shared by `losses` and `info`."""

from contextlib import suppress
from typing import Any

import numpy as np

from foldwise.arrays import Array
from foldwise.errors import InputError

RANGE_TOLERANCE = 1e-6
"""How far past 0 or 1 float32 rounding may take a probability. Such a value counts as 0 or 1."""


def sum_tolerance(n_outcomes: int) -> float:
    """How far from 1 a distribution may sum: the error of rounding each entry to three decimals, up to 0.01."""
    return min(0.0005 * n_outcomes, 0.01) + RANGE_TOLERANCE


def as_numeric_array(name: str, data: Any, hint: str = "") -> Array:
    """`data` as an array of real numbers, keeping its dtype and avoiding a copy where possible."""
    if type(data) is not np.ndarray and np.ma.is_masked(data):
        raise InputError(f"{name} has masked entries, which have no value. Leave them out first.")
    try:
        array = np.asarray(data)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{name} must be a rectangular array of numbers: {error}") from None
    if array.dtype.kind in "fiub":
        return array
    # Object arrays may hold numbers, and void ones an extension type such as bfloat16. Text must not be parsed.
    if array.dtype.kind in "OV" and not any(isinstance(item, str | bytes) for item in array.flat):
        with suppress(ValueError, TypeError):
            return array.astype(np.float64)
    examples = array.ravel()[:3].tolist()
    raise InputError(f"{name} must hold real numbers and no missing values, not {examples}. {hint}".strip())


def is_probability(values: Array) -> Array:
    """Whether each value is in [0, 1], within `RANGE_TOLERANCE`. False for NaN."""
    return (values >= -RANGE_TOLERANCE) & (values <= 1 + RANGE_TOLERANCE)


def format_entry(name: str, index: Any) -> str:
    """The Python expression for one entry or row of an argument, for error messages.

    >>> format_entry("y_pred", (3, 0)), format_entry("p", ())
    ('y_pred[3, 0]', 'p')
    """
    return f"{name}[{', '.join(map(str, index))}]" if len(index) else name
