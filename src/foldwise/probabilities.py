"""What counts as numbers and as probabilities, for `losses` and `info` alike."""

from typing import Any

import numpy as np

from foldwise.arrays import Array
from foldwise.errors import InputError

RANGE_SLACK = 1e-6
"""How far float32 arithmetic may carry a probability past 0 or 1. Such a value counts as 0 or 1."""


def sum_tolerance(outcomes: int) -> float:
    """How far from 1 a distribution may sum: what rounding each share to three decimals can do, up to 0.01."""
    return min(0.0005 * outcomes, 0.01) + RANGE_SLACK


def as_numbers(name: str, data: Any, hint: str = "") -> Array:
    """`data` as an array of real numbers, in its own type and without a copy where that is possible."""
    if type(data) is not np.ndarray and np.ma.is_masked(data):
        raise InputError(f"{name} has masked entries, which have no value. Leave them out first.")
    try:
        array = np.asarray(data)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{name} must be a rectangular array of numbers: {error}") from None
    if array.dtype.kind in "fiub":
        return array
    if array.dtype.kind in "OV" and not any(isinstance(item, str | bytes) for item in array.flat):
        try:
            return array.astype(np.float64)
        except (ValueError, TypeError):
            pass
    raise InputError(
        f"{name} must hold real numbers and no missing values, not {array.ravel()[:3].tolist()}. {hint}".strip()
    )


def is_probability(values: Array) -> Array:
    """False for NaN too."""
    return (values >= -RANGE_SLACK) & (values <= 1 + RANGE_SLACK)


def entry(name: str, index: Any) -> str:
    """How Python would name one entry or row of an argument.

    >>> entry("y_pred", (3, 0)), entry("p", ())
    ('y_pred[3, 0]', 'p')
    """
    return f"{name}[{', '.join(map(str, index))}]" if len(index) else name
