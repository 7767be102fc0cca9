"""Inferring from the target whether the task is classification or regression."""

from typing import Any, NamedTuple

import numpy as np

from foldwise.arguments import check_choice
from foldwise.arrays import Array, unique_inverse
from foldwise.data.dataset.target import (
    TargetCoding,
    classification_coding,
    is_class_matrix,
    regression_coding,
    target_array,
)
from foldwise.data.table.series import factorize_text
from foldwise.errors import InputError

_TASKS = ("classification", "binary", "multiclass", "multilabel", "regression")
# Up to this many distinct integers are classes, if most of them repeat.
_MAX_INTEGER_CLASSES = 20


class TaskGuess(NamedTuple):
    is_classification: bool
    reason: str
    """A clause for the user, such as "it has only two values"."""
    is_certain: bool = True


_NON_NUMERIC = TaskGuess(True, "it holds labels, not numbers")


def guess_task(y: Any) -> TaskGuess:
    if factorize_text(y) is not None:
        return _NON_NUMERIC
    values = target_array(y)
    if values.size != len(values):
        return _guess_from_columns(values)
    if values.dtype.kind in "mM":
        raise InputError("The target holds dates. Turn them into a number, such as the days since some start.")
    if values.dtype.kind not in "iuf":
        return _NON_NUMERIC
    if values.dtype.kind == "f":
        return _guess_from_numbers(*np.unique(values, return_counts=True))
    distinct, codes = unique_inverse(values.ravel())
    return _guess_from_numbers(distinct, np.bincount(codes))


def _guess_from_columns(matrix: Array) -> TaskGuess:
    if matrix.dtype.kind in "biuf" and is_class_matrix(matrix.astype(np.float64)):
        sums_to_one = np.allclose(matrix.sum(axis=1), 1, atol=0.02)
        return TaskGuess(True, "each row sums to 1" if sums_to_one else "its columns hold only 0 and 1")
    if any(isinstance(value, str) for value in matrix[0]):
        raise InputError("Several targets must be numbers, or 0 and 1. For labels in text, fit one at a time.")
    return TaskGuess(False, "its columns hold numbers")


def _guess_from_numbers(values: Array, counts: Array) -> TaskGuess:
    """`values` are sorted and distinct, and `counts` are their frequencies."""
    if len(values) <= 2:
        return TaskGuess(True, "it has only two values")
    if (values != np.round(values)).any():
        return TaskGuess(False, "it holds numbers with fractions")
    reason = f"it holds {len(values)} different whole numbers"
    if len(values) <= _MAX_INTEGER_CLASSES:
        repeats = 2 * np.count_nonzero(counts > 1) > len(values)
        return TaskGuess(bool(repeats), f"{reason}, most of them {'repeated' if repeats else 'once only'}")
    # Equally likely classes have Poisson counts, whose variance is their mean. Allow for some real imbalance too.
    is_balanced = counts.mean() >= 3 and counts.var() <= 1.5 * counts.mean() + (0.2 * counts.mean()) ** 2
    if is_balanced and values[-1] - values[0] == len(values) - 1:
        return TaskGuess(True, f"{reason}, consecutive and about equally frequent", is_certain=False)
    return TaskGuess(False, reason)


def resolve_task(y: Any, task: str | None) -> TaskGuess:
    """The user's `task` if there is one, and otherwise a guess. Raises if the guess is not certain."""
    if task is not None:
        check_choice("task", task, _TASKS)
        # Two classes under "multiclass" are fitted as binary, which is the same model.
        if task in ("binary", "multilabel") and (found := classification_coding(y).task) != task:
            raise InputError(f'The task was given as "{task}", but the target is {found}. Use "classification".')
        return TaskGuess(task != "regression", f'the task was given as "{task}"')
    guess = guess_task(y)
    if not guess.is_certain:
        raise InputError(
            f"The target could be codes for classes or a quantity: {guess.reason}. "
            'Say which with task="classification" or task="regression" (--task on the command line).'
        )
    return guess


def make_target_coding(y: Any, guess: TaskGuess) -> TargetCoding:
    return classification_coding(y) if guess.is_classification else regression_coding(y)
