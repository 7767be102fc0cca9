"""Saying why a row has no loss: the rule that it breaks, the likely cause and the fix.

Kernels only mark such a row. These rules then look at that row alone, so good input never pays for them.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from foldwise.arrays import Array
from foldwise.errors import InputError
from foldwise.probabilities import entry, is_probability, sum_tolerance


@dataclass(frozen=True)
class Argument:
    """One row of an argument."""

    name: str
    index: tuple[Any, ...]
    whole: Array

    @property
    def row(self) -> Array:
        return np.asarray(self.whole[self.index], np.float64)

    def first(self, faulty: Any) -> str | None:
        """Names the first faulty entry and its value, if there is one."""
        for position in np.argwhere(faulty)[:1]:
            return f"{entry(self.name, (*self.index, *position))} is {self.row[tuple(position)]:.9g}"
        return None


class Rule(NamedTuple):
    name: str
    """The argument that it governs."""
    complaint: Callable[[Argument, int], str | None]
    """Given that argument's row and the number of classes, what is wrong with it, if anything."""


def explain(rules: Iterable[Rule], index: tuple[Any, ...], values: Array, truth: Array | None) -> InputError:
    classes = values.shape[-1] if values.ndim > len(index) else 2
    for name, complaint in rules:
        argument = Argument(name, index, truth if name == "y_true" and truth is not None else values)
        if found := argument.first(np.isnan(argument.row)):
            cause = "Leave out the rows with no label." if name == "y_true" else "The model may have diverged."
            return InputError(f"{found.removesuffix('nan')}NaN. {cause}")
        if message := complaint(argument, classes):
            return InputError(message)
    return InputError(f"{entry('Row', index)} is at the very edge of what is allowed. Rescale it, or use float64.")


def any_number(argument: Argument, classes: int) -> None:
    """Only NaN is refused."""


def finite(argument: Argument, classes: int) -> str | None:
    found = argument.first(np.isinf(argument.row))
    return found and f"{found}, so the error has no size. Leave that row out."


def class_logits(argument: Argument, classes: int) -> str | None:
    if found := argument.first(argument.row == np.inf):
        return f"{found}. A logit may be -inf but not +inf: the model may have diverged or overflowed."
    if (argument.row == -np.inf).all():
        return f"{entry(argument.name, argument.index)} is -inf throughout. A mask must leave at least one class."
    return None


def probability(argument: Argument, classes: int) -> str | None:
    found = argument.first(~is_probability(argument.row))
    return found and f"{found}, but a probability lies in [0, 1]. If these are logits, pass from_logits=True."


def _unit_sum(argument: Argument, classes: int, hint: str) -> str | None:
    # The margin covers a sum that the kernel, in its own precision, rounded to the other side.
    if abs((mass := argument.row.sum()) - 1) < 0.99 * sum_tolerance(classes):
        return None
    return f"{entry(argument.name, argument.index)} sums to {mass:.6g}, but a row of probabilities sums to 1. {hint}"


def distribution(argument: Argument, classes: int) -> str | None:
    hint = (
        "Classes go on the last axis. For logits pass from_logits=True, for a sigmoid per label use "
        "binary_crossentropy, and divide coarsely rounded rows by their sums."
    )
    return probability(argument, classes) or _unit_sum(argument, classes, hint)


def target_distribution(argument: Argument, classes: int) -> str | None:
    if found := argument.first(~is_probability(argument.row)):
        return f"{found}, but a target lies in [0, 1]. For class numbers use sparse_categorical_crossentropy."
    hint = "For several labels a row use binary_crossentropy, and for class numbers sparse_categorical_crossentropy."
    return _unit_sum(argument, classes, hint)


def binary_target(argument: Argument, classes: int) -> str | None:
    if not (found := argument.first(~is_probability(argument.row))):
        return None
    if argument.row < 0:
        return f"{found}, but a binary target lies in [0, 1]. Recode -1/+1 as y_true > 0, or pass ignore_label."
    return (
        f"{found}, but a binary target lies in [0, 1]. Recode two labels as y_true == positive_label, "
        "or for more classes use sparse_categorical_crossentropy."
    )


def class_number(argument: Argument, classes: int) -> str | None:
    label = argument.row
    if found := argument.first(label != np.floor(label)):
        return f"{found}, but a label is a whole number. For soft targets use categorical_crossentropy."
    if not (found := argument.first((label < 0) | (label >= classes))):
        return None
    if label == classes:
        hint = "If yours count from 1, subtract 1."
    else:
        hint = f"If it marks rows to skip, pass ignore_label={label:.0f}; otherwise number the classes from 0."
    return f"{found}, but with {classes} classes labels run from 0 to {classes - 1}. {hint}"
