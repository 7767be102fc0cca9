"""Telling from a target whether it holds classes or quantities."""

from typing import Any, NamedTuple

import numpy as np

from foldwise.arrays import Array, distinct_values
from foldwise.data.dataset.target import (
    TargetCoding,
    classification_coding,
    is_class_matrix,
    regression_coding,
    target_array,
)
from foldwise.data.table.series import numbered_labels
from foldwise.errors import InputError, unknown_name

_TASKS = ("classification", "binary", "multiclass", "multilabel", "regression")
_MOST_NUMBERED_CLASSES = 20


class TaskGuess(NamedTuple):
    is_classes: bool
    reason: str
    is_sure: bool = True


_OF_LABELS = TaskGuess(True, "it holds labels, not numbers")


def guess_task(y: Any) -> TaskGuess:
    if numbered_labels(y) is not None:
        return _OF_LABELS
    values = target_array(y)
    if values.size != len(values):
        if values.dtype.kind in "biuf" and is_class_matrix(values.astype(np.float64)):
            is_one_class = np.allclose(values.sum(axis=1), 1, atol=0.02)
            return TaskGuess(True, "each row sums to 1" if is_one_class else "its columns hold only 0 and 1")
        if any(isinstance(value, str) for value in values[0]):
            raise InputError("Several targets must be numbers, or 0 and 1. For labels in text, fit one at a time.")
        return TaskGuess(False, "its columns hold numbers")
    if values.dtype.kind in "mM":
        raise InputError("The target holds dates. Turn them into a number, such as the days since some start.")
    if values.dtype.kind not in "iuf":
        return _OF_LABELS
    if values.dtype.kind == "f":
        return _guess_from_numbers(*np.unique(values, return_counts=True))
    distinct, places = distinct_values(values.ravel())
    return _guess_from_numbers(distinct, np.bincount(places))


def _guess_from_numbers(values: Array, counts: Array) -> TaskGuess:
    if len(values) <= 2:
        return TaskGuess(True, "it has only two values")
    if (values != np.round(values)).any():
        return TaskGuess(False, "it holds numbers with fractions")
    described = f"it holds {len(values)} different whole numbers"
    if len(values) <= _MOST_NUMBERED_CLASSES:
        repeats = 2 * np.count_nonzero(counts > 1) > len(values)
        return TaskGuess(bool(repeats), f"{described}, most of them {'repeated' if repeats else 'once only'}")
    # Equally likely codes give counts that scatter as a Poisson's do. Allow for some real imbalance too.
    is_even = counts.mean() >= 3 and counts.var() <= 1.5 * counts.mean() + (0.2 * counts.mean()) ** 2
    if is_even and values[-1] - values[0] == len(values) - 1:
        return TaskGuess(True, f"{described}, consecutive and about equally frequent", is_sure=False)
    return TaskGuess(False, described)


def resolve_task(y: Any, task: str | None) -> TaskGuess:
    """The user's `task` if there is one, and otherwise a guess that leaves no doubt."""
    if task is not None:
        if task not in _TASKS:
            raise unknown_name("task", task, _TASKS)
        return TaskGuess(task != "regression", f'the task was given as "{task}"')
    if not (guess := guess_task(y)).is_sure:
        raise InputError(
            f"The target could be codes for classes or a quantity: {guess.reason}. "
            'Say which with task="classification" or task="regression" (--task on the command line).'
        )
    return guess


def code_target(y: Any, guess: TaskGuess, task: str | None) -> TargetCoding:
    coding = classification_coding(y) if guess.is_classes else regression_coding(y)
    if task in ("binary", "multilabel") and coding.task != task:
        raise InputError(f'The task was given as "{task}", but the target is {coding.task}.')
    return coding
