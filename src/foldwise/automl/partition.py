"""Splitting off the test rows before anything is learnt, and cutting the training rows into folds."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.model_selection import PredefinedSplit

from foldwise.arrays import Rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.holdout import SplitConstraints, hold_out
from foldwise.data.dataset.labelled_data import LabelledData, load_test_xy
from foldwise.data.dataset.task import TaskGuess, make_target_coding, resolve_task
from foldwise.data.formats.options import ReadOptions
from foldwise.data.table.column_summary import describe_columns
from foldwise.errors import InputError
from foldwise.metrics.logit_summary import needs_summary, too_many_probabilities
from foldwise.metrics.metric import Metric
from foldwise.notes import Interface, Note, Severity
from foldwise.resampling.folds import check_folds, plan_folds, rows_of_unseen_classes, unseen_class_notes
from foldwise.resampling.plan import CVPlan
from foldwise.resampling.splits import Split, resolve_size, split_constraints, with_duplicates_grouped
from foldwise.wording import join_names, join_quoted

# A table under both of these limits gets no test set, which would tell less than it costs.
_MIN_ROWS = 100
_MIN_TEST_ROWS = 20
_SMALL_TABLE_REPEATS = 3
_MIN_TEST_GROUPS = 4


@dataclass(frozen=True, eq=False)
class TrainTestSplit:
    all_rows: LabelledData
    """The user's table, without any separate `test_data`."""
    train: LabelledData
    """The rows that models are fitted to and chosen on."""
    dataset: Dataset
    """`train` with its target encoded, ready for fitting."""
    test: LabelledData | None
    has_separate_test: bool
    """Whether `test` came as `test_data`, and so is not a part of `all_rows`."""
    task: str | None
    """The user's `task` argument."""
    task_guess: TaskGuess
    columns: list[dict[str, Any]]
    """For `Result.columns`."""
    cv: Any
    """The user's `cv`, with any row indices renumbered to count the rows of `train`."""
    cv_repeats: int
    notes: list[Note]

    def full_dataset(self) -> Dataset:
        """The training and test rows together, with the columns and classes inferred again."""
        data = self.all_rows
        if self.test is not None and self.has_separate_test:
            data = data.concat(self.test)
        return data.dataset(make_target_coding(data.target, self.task_guess, self.task), data.schema())


def split_train_test(
    data: LabelledData,
    *,
    task: str | None,
    cv: Any,
    test_size: float,
    test_data: Any,
    read: ReadOptions | None,
    seed: int,
) -> TrainTestSplit:
    """Split off the test rows. To save memory this frees the input columns of `data`, which must not be used again."""
    guess = resolve_task(data.target, task)
    rows = _split_rows(data, guess.is_classification, cv, test_size if test_data is None else 0, seed)
    schema = data.schema(rows.train)
    columns = describe_columns(data.inputs if data.table is None else data.table, schema)
    separate_test = None
    if test_data is not None:
        separate_test = load_test_xy(test_data, data, schema, read)
        _check_test_data(data, separate_test)
        if len(rows.test):
            rows.notes.append(UnusedTestRows(len(rows.test)))
    data = data.compact(schema, np.concatenate([rows.train, rows.test]))

    train = data.take(rows.train)
    dataset = train.dataset(make_target_coding(train.target, guess, task), schema)
    if needs_summary(dataset.coding, len(dataset)):
        hint = "In Python, fit an MLPClassifier, and compare settings with Search or cross_validate."
        raise too_many_probabilities("Comparing and blending models", dataset.coding, hint)

    test = data.take(rows.test) if separate_test is None and len(rows.test) else separate_test
    if test is not None:
        schema.features(test.inputs)  # A bad value in the test rows should raise before the training, not after it.
    return TrainTestSplit(
        all_rows=data,
        train=train,
        dataset=dataset,
        test=test,
        has_separate_test=test_data is not None,
        task=task,
        task_guess=guess,
        columns=columns,
        cv=rows.cv,
        cv_repeats=rows.cv_repeats,
        notes=rows.notes,
    )


def make_cv_plan(split: TrainTestSplit, metric: Metric, seed: int) -> tuple[CVPlan, list[Note]]:
    """The folds and the metric by which every candidate is scored."""
    dataset, folds, notes = plan_folds(split.cv, split.dataset, seed, split.cv_repeats, has_loo_shortcut=True)
    # No model can predict a class that it never saw, so its loss on such rows says nothing about its quality.
    unseen = rows_of_unseen_classes(dataset, folds)
    notes += unseen_class_notes(dataset, unseen, are_scored=False)
    return CVPlan(dataset, folds, metric, seed, excluded_rows=unseen), notes


class _RowSplit(NamedTuple):
    train: Rows
    test: Rows
    cv: Any
    cv_repeats: int
    notes: list[Note]


def _split_rows(data: LabelledData, is_classification: bool, cv: Any, test_size: float, seed: int) -> _RowSplit:
    n_rows = len(data)
    classes = data.target if is_classification else None
    constraints = split_constraints(n_rows, classes, data.roles.get("groups"), data.roles.get("order_by"))
    if isinstance(cv, Split):
        return _from_users_split(data, cv, constraints)

    n_test = resolve_size("test_size", test_size, n_rows)
    repeats = 1
    notes: list[Note] = []
    if 0 < n_test < _MIN_TEST_ROWS and n_rows < _MIN_ROWS:
        n_test = 0
        repeats = _SMALL_TABLE_REPEATS
        notes.append(NoTestSet(n_rows, is_repeated=isinstance(cv, int) and constraints.times is None))
    if n_test and constraints.has_independent_rows:
        # This schema has seen the test rows, so it serves only to find the duplicates.
        constraints = with_duplicates_grouped(constraints, data.inputs, data.target, data.schema())
    train, test = hold_out(np.arange(n_rows), n_test, constraints, seed)

    if n_unused := n_rows - len(train) - len(test):
        notes.append(PurgedRows(n_unused, n_rows))
    if constraints.groups is not None and 0 < (n_groups := len(np.unique(constraints.groups[test]))) < _MIN_TEST_GROUPS:
        notes.append(FewTestGroups(n_groups))
    index_pairs = cv.split() if isinstance(cv, PredefinedSplit) else cv
    if isinstance(index_pairs, Iterable) and not isinstance(index_pairs, str):
        cv = _renumber_folds(index_pairs, data, train)
    return _RowSplit(train, test, cv, repeats, notes)


def _from_users_split(data: LabelledData, split: Split, constraints: SplitConstraints) -> _RowSplit:
    train = np.flatnonzero(np.isin(data.positions, np.concatenate([split.train, split.validation])))
    test = np.flatnonzero(np.isin(data.positions, split.test))
    if len(test):
        check_folds([(train, test)], len(data), constraints)
    (fold,) = _renumber_folds([(split.train, split.validation)], data, train)
    return _RowSplit(train, test, Split(*fold, test[:0]), 1, [])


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


def _check_test_data(train: LabelledData, test: LabelledData) -> None:
    """The user's own test rows must respect `groups` and `order_by`, as any other split does."""
    if (names := test.role_columns.get("groups")) and train.table is not None and test.table is not None:
        names = [names] if isinstance(names, str) else names
        train_groups = train.table.frame.select(names)[train.positions].unique(maintain_order=True)
        test_groups = test.table.frame.select(names)[test.positions].unique()
        groups = pl.concat([train_groups, test_groups], how="vertical_relaxed")
        shared = groups.filter(groups.is_duplicated())
        if len(shared):
            example = join_names(map(repr, shared.row(0)))
            raise InputError(
                f"test_data shares groups with the training rows, such as {example} in {join_quoted(names)}."
            )
    if "order_by" in test.roles and not test.roles["order_by"].min() > train.roles["order_by"].max():
        raise InputError("test_data has rows that are not later than every training row, which order_by forbids.")


@dataclass(frozen=True)
class NoTestSet(Note):
    n_rows: int
    is_repeated: bool

    def text(self, interface: Interface) -> str:
        method = "repeated cross-validation" if self.is_repeated else "cross-validation"
        return f"{self.n_rows} rows are too few to spare a test set, so the model is scored by {method} alone."


@dataclass(frozen=True)
class UnusedTestRows(Note):
    severity = Severity.WARNING

    count: int

    def text(self, interface: Interface) -> str:
        return (
            f"The {self.count:,} test rows of the split were not used, since test_data takes their place. "
            "To train on them, make the split with test_size=0."
        )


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
