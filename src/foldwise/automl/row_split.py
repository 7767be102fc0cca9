"""Choosing the test rows, and renumbering the user's folds to count the rows that are left."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import PredefinedSplit

from foldwise.arrays import Array, Rows
from foldwise.data.dataset.holdout import SplitConstraints, hold_out
from foldwise.data.dataset.labelled_data import LabelledData
from foldwise.errors import InputError
from foldwise.notes import Interface, Note, Severity
from foldwise.resampling.folds import MIN_TIMES, check_folds
from foldwise.resampling.splits import Split, resolve_size, split_constraints, with_duplicates_grouped

# A table under both of these limits gets no test set, which would tell less than it costs.
_MIN_ROWS = 100
_MIN_TEST_ROWS = 20
_SMALL_TABLE_REPEATS = 3
# Fewer groups than this spare a test set only if enough are left for the folds. From here on it has two at least,
# since one group says nothing of how groups differ.
_GROUPS_TO_SPARE = 8
_MIN_TEST_GROUPS = 4


class RowSplit(NamedTuple):
    train: Rows
    test: Rows
    cv_repeats: int
    notes: list[Note]


def split_rows(
    data: LabelledData, is_classification: bool, found_groups: Array | None, cv: Any, test_size: float, seed: int
) -> RowSplit:
    """`found_groups` are kept whole as the user's would be, except by a `Split` of the user's own."""
    n_rows = len(data)
    classes = data.target if is_classification else None
    constraints = split_constraints(n_rows, classes, data.roles.get("groups"), data.roles.get("order_by"))
    if isinstance(cv, Split):
        return _from_users_split(data, cv, constraints)
    if found_groups is not None:
        constraints = constraints._replace(groups=found_groups)

    n_test = resolve_size("test_size", test_size, n_rows)
    if 0 < n_test < _MIN_TEST_ROWS and n_rows < _MIN_ROWS:
        return _without_test_set(n_rows, n_rows, "rows", cv, constraints)
    if n_test == 0:
        return RowSplit(np.arange(n_rows), np.arange(0), 1, [])
    if constraints.has_independent_rows:
        # This schema has seen the test rows, so it serves only to find the duplicates.
        constraints = with_duplicates_grouped(constraints, data.inputs, data.target, data.schema())
    groups = constraints.groups
    min_groups = 2 if groups is not None and groups.max() + 1 >= _GROUPS_TO_SPARE and n_test > 1 else 1
    train, test = hold_out(np.arange(n_rows), n_test, constraints, seed, min_groups)
    if scarce := _too_few_for_folds(train, constraints, cv):
        return _without_test_set(n_rows, *scarce, cv, constraints)

    notes: list[Note] = []
    if n_unused := n_rows - len(train) - len(test):
        notes.append(PurgedRows(n_unused, n_rows))
    if groups is not None and (n_groups := _count(groups[test])) < _MIN_TEST_GROUPS:
        notes.append(FewTestGroups(n_groups))
    return RowSplit(train, test, 1, notes)


def _too_few_for_folds(train: Rows, constraints: SplitConstraints, cv: Any) -> tuple[int, str] | None:
    """The table's count of times or of groups, and their name, if a test set would leave too few of them."""
    if (times := constraints.times) is not None:
        is_short = isinstance(cv, Integral) and _count(times[train]) < MIN_TIMES
        return (_count(times), "different times") if is_short else None
    if (groups := constraints.groups) is None:
        return None
    needed = int(cv) if isinstance(cv, Integral) and _count(groups) < _GROUPS_TO_SPARE else 2
    return (_count(groups), "groups") if _count(groups[train]) < needed else None


def _count(indices: Array) -> int:
    """How many of them are distinct."""
    return int(np.count_nonzero(np.bincount(indices)))


def _without_test_set(n_rows: int, count: int, units: str, cv: Any, constraints: SplitConstraints) -> RowSplit:
    n_units = n_rows if constraints.groups is None else _count(constraints.groups)
    is_repeated = isinstance(cv, Integral) and constraints.times is None and int(cv) < n_units
    return RowSplit(np.arange(n_rows), np.arange(0), _SMALL_TABLE_REPEATS, [NoTestSet(count, is_repeated, units)])


def _from_users_split(data: LabelledData, split: Split, constraints: SplitConstraints) -> RowSplit:
    train = np.flatnonzero(np.isin(data.positions, np.concatenate([split.train, split.validation])))
    test = np.flatnonzero(np.isin(data.positions, split.test))
    if len(test):
        check_folds([(train, test)], len(data), constraints)
    return RowSplit(train, test, 1, [])


def renumber_cv(cv: Any, data: LabelledData, training_rows: Rows) -> Any:
    """The user's `cv`, with any row indices counting `training_rows` instead of the user's table."""
    if isinstance(cv, Split):
        (fold,) = _renumber_folds([(cv.train, cv.validation)], data, training_rows)
        return Split(*fold, training_rows[:0])
    index_pairs = cv.split() if isinstance(cv, PredefinedSplit) else cv
    if isinstance(index_pairs, Iterable) and not isinstance(index_pairs, str):
        return _renumber_folds(index_pairs, data, training_rows)
    return cv


def _renumber_folds(index_pairs: Iterable[Any], data: LabelledData, training_rows: Rows) -> list[tuple[Rows, Rows]]:
    """Convert folds that index the user's table to folds that index `training_rows`, dropping all other rows."""
    new_index = np.full(data.source_rows, -1)
    new_index[data.positions[training_rows]] = np.arange(len(training_rows))
    folds = []
    for fold in check_folds(index_pairs, data.source_rows, SplitConstraints()):
        train = new_index[fold.train]
        test = new_index[fold.test]
        if train.max() >= 0 and test.max() >= 0:
            folds.append((train[train >= 0], test[test >= 0]))
    if not folds:
        raise InputError("No fold of cv has rows on both sides once the test rows are put aside. Use test_size=0.")
    return folds


@dataclass(frozen=True)
class NoTestSet(Note):
    count: int
    is_repeated: bool
    units: str = "rows"

    def text(self, interface: Interface) -> str:
        method = "repeated cross-validation" if self.is_repeated else "cross-validation"
        return f"{self.count} {self.units} are too few to spare a test set, so the model is scored by {method} alone."


@dataclass(frozen=True)
class PurgedRows(Note):
    severity = Severity.WARNING

    count: int
    n_rows: int

    def text(self, interface: Interface) -> str:
        return (
            f"{self.count:,} of {self.n_rows:,} rows were not used, because their groups also have rows among the "
            "latest, which are the test set. To score later rows of the same groups, leave out "
            f"{interface.choose(python='groups', cli='--groups')}."
        )


@dataclass(frozen=True)
class FewTestGroups(Note):
    severity = Severity.WARNING

    count: int

    def text(self, interface: Interface) -> str:
        return (
            f"The test set holds only {self.count} of the groups, so its scores say little. With so few groups, "
            f"use {interface.option('test_size', 0)} and rely on the estimate."
        )
