"""The error message for an invalid row: the rule that it breaks, the likely cause and the fix.

Kernels only mark such a row with NaN. These checks then run on that one row, so they cost valid input nothing.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from foldwise.arrays import Array
from foldwise.errors import InputError
from foldwise.probabilities import format_entry, is_probability, sum_tolerance


@dataclass(frozen=True)
class ArgumentRow:
    """The part of one argument that belongs to the invalid row."""

    name: str
    index: tuple[Any, ...]
    values: Array
    n_classes: int

    @property
    def location(self) -> str:
        return format_entry(self.name, self.index)

    def describe_first(self, is_invalid: Any) -> str | None:
        """Text such as "y_pred[3, 1] is 2.5" for the first invalid entry, or None if there is none."""
        positions = np.argwhere(is_invalid)
        if len(positions) == 0:
            return None
        position = tuple(positions[0])
        return f"{format_entry(self.name, (*self.index, *position))} is {self.values[position]:.9g}"


class ArgumentCheck(NamedTuple):
    name: str
    """The name of the argument."""
    find_error: Callable[[ArgumentRow], str | None] | None = None
    """Returns a message if the row is invalid. NaN is always invalid, and needs no function."""


def invalid_row_error(
    checks: Iterable[ArgumentCheck], index: tuple[Any, ...], values: Array, y_true: Array | None = None
) -> InputError:
    """The error from the first check that the row at `index` fails."""
    n_classes = values.shape[-1] if values.ndim > len(index) else 2
    for name, find_error in checks:
        argument = y_true if name == "y_true" and y_true is not None else values
        row = ArgumentRow(name, index, np.asarray(argument[index], np.float64), n_classes)
        message = _nan_error(row) or (find_error and find_error(row))
        if message:
            return InputError(message)
    location = format_entry("Row", index)
    return InputError(f"{location} is at the very edge of what is allowed. Rescale it, or use float64.")


def _nan_error(row: ArgumentRow) -> str | None:
    if entry := row.describe_first(np.isnan(row.values)):
        hint = "Leave out the rows with no label." if row.name == "y_true" else "The model may have diverged."
        return f"{entry.removesuffix('nan')}NaN. {hint}"
    return None


def infinity_error(row: ArgumentRow) -> str | None:
    if entry := row.describe_first(np.isinf(row.values)):
        return f"{entry}, so the error is undefined. Leave that row out."
    return None


def class_logits_error(row: ArgumentRow) -> str | None:
    if entry := row.describe_first(row.values == np.inf):
        return f"{entry}. A logit may be -inf but not +inf: the model may have diverged or overflowed."
    if (row.values == -np.inf).all():
        return f"{row.location} is -inf throughout. A mask must leave at least one class."
    return None


def probability_error(row: ArgumentRow) -> str | None:
    if entry := row.describe_first(~is_probability(row.values)):
        return f"{entry}, but a probability lies in [0, 1]. If these are logits, pass from_logits=True."
    return None


def _sum_error(row: ArgumentRow, hint: str) -> str | None:
    total = row.values.sum()
    # The margin catches a sum at the tolerance, which the kernel's own precision may have rounded past it.
    if abs(total - 1) < 0.99 * sum_tolerance(row.n_classes):
        return None
    return f"{row.location} sums to {total:.6g}, but a row of probabilities sums to 1. {hint}"


def predicted_distribution_error(row: ArgumentRow) -> str | None:
    hint = (
        "Classes go on the last axis. For logits pass from_logits=True, for a sigmoid per label use "
        "binary_crossentropy, and divide coarsely rounded rows by their sums."
    )
    return probability_error(row) or _sum_error(row, hint)


def target_distribution_error(row: ArgumentRow) -> str | None:
    if entry := row.describe_first(~is_probability(row.values)):
        return f"{entry}, but a target lies in [0, 1]. For class numbers use sparse_categorical_crossentropy."
    hint = "For several labels a row use binary_crossentropy, and for class numbers sparse_categorical_crossentropy."
    return _sum_error(row, hint)


def binary_target_error(row: ArgumentRow) -> str | None:
    entry = row.describe_first(~is_probability(row.values))
    if entry is None:
        return None
    if row.values < 0:
        hint = "Recode -1/+1 as y_true > 0, or pass ignore_label."
    else:
        hint = "Recode two labels as y_true == positive_label, or for more classes use sparse_categorical_crossentropy."
    return f"{entry}, but a binary target lies in [0, 1]. {hint}"


def class_label_error(row: ArgumentRow) -> str | None:
    label = row.values
    if entry := row.describe_first(label != np.floor(label)):
        return f"{entry}, but a label is a whole number. For soft targets use categorical_crossentropy."
    entry = row.describe_first((label < 0) | (label >= row.n_classes))
    if entry is None:
        return None
    if label == row.n_classes:
        hint = "If yours count from 1, subtract 1."
    else:
        hint = f"If it marks rows to skip, pass ignore_label={label:.0f}; otherwise number the classes from 0."
    return f"{entry}, but with {row.n_classes} classes labels run from 0 to {row.n_classes - 1}. {hint}"
