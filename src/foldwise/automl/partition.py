"""Splitting off the test rows before anything is learnt, and cutting the training rows into folds."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from foldwise.arrays import Rows
from foldwise.automl.row_split import renumber_cv, split_rows
from foldwise.automl.subjects import Subjects, find_subjects
from foldwise.data.dataset.counts import CountsSplit, as_table_of_counts, cut_into_pieces, is_table_of_counts
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.labelled_data import LabelledData
from foldwise.data.dataset.loading import load_test_xy
from foldwise.data.dataset.outliers import WildRows, find_wild_rows
from foldwise.data.dataset.task import TaskGuess, make_target_coding, resolve_task
from foldwise.data.formats.options import ReadOptions
from foldwise.data.table.column_summary import describe_columns
from foldwise.errors import InputError
from foldwise.metrics.definitions import metric_notes
from foldwise.metrics.logit_summary import needs_summary, too_many_probabilities
from foldwise.metrics.metric import Metric
from foldwise.notes import Interface, Note, Severity
from foldwise.resampling.folds import can_keep_groups, plan_folds, rows_of_unseen_classes, unseen_class_notes
from foldwise.resampling.plan import CVPlan
from foldwise.wording import join_names, join_quoted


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
    task_guess: TaskGuess
    columns: list[dict[str, Any]]
    """For `Result.columns`."""
    cv: Any
    """The user's `cv`, with any row indices renumbered to count the rows of `train`."""
    cv_repeats: int
    notes: list[Note]
    usable: LabelledData
    """What `train` and `test` were taken from: `all_rows`, or the pieces of a table of counts."""
    usable_rows: Rows | None
    """Those that a refit takes, in the order in which they are stored; or `None` for all of them as they are."""
    loose_subjects: Subjects | None
    """The training rows' subjects, if the user's own folds may not keep them together."""

    def full_dataset(self) -> Dataset:
        """The training and test rows together, with the columns and classes inferred again."""
        data = self.usable if self.usable_rows is None else self.usable.gather(self.usable_rows)
        if self.test is not None and self.has_separate_test:
            data = data.concat(self.test)
            schema = data.schema()
        else:  # A row number shows in the table's own order.
            schema = self.usable.schema(None if self.usable_rows is None else np.sort(self.usable_rows))
        return data.dataset(make_target_coding(data.target, self.task_guess), schema)


def split_train_test(
    data: LabelledData,
    *,
    task: str | None,
    cv: Any,
    test_size: float,
    test_data: Any,
    read: ReadOptions | None,
    seed: int,
    keep_outliers: bool = False,
) -> TrainTestSplit:
    """Split off the test rows. To save memory this frees the input columns of `data`, which must not be used again."""
    guess = resolve_task(data.target, task)
    notes: list[Note] = []
    counts = _counts_to_split(data, cv)
    subjects = None
    if counts is None:
        data, subjects = find_subjects(data)
    else:
        data = cut_into_pieces(counts)
        notes.append(CountsSplit(len(counts), int(data.roles["sample_weight"].sum()), len(data)))
    found_groups = None if subjects is None else subjects.groups
    rows = split_rows(data, guess.is_classification, found_groups, cv, test_size if test_data is None else 0, seed)
    notes += rows.notes
    schema = data.schema(rows.train)
    columns = describe_columns(data.inputs if data.table is None else data.table, schema)

    separate_test = None
    if test_data is not None:
        separate_test = load_test_xy(test_data, data, schema, read)
        _check_test_data(data, separate_test)
        schema.features(separate_test.inputs)  # A bad value there should raise before the training, not after it.
        if len(rows.test):
            notes.append(UnusedTestRows(len(rows.test)))
        if subjects is not None:
            separate_test = subjects.group_test_rows(separate_test)
        if counts is not None and is_table_of_counts(separate_test, schema):
            separate_test = cut_into_pieces(separate_test)

    # These go after the split, so that a slip in one row moves no other row into or out of the test set.
    wild = WildRows()
    if counts is None and not keep_outliers:
        wild = find_wild_rows(data, separate_test, schema, guess.is_classification)
    rows = rows._replace(train=_without(rows.train, wild.rows), test=_without(rows.test, wild.rows))
    if separate_test is not None:
        separate_test = separate_test.take(_without(np.arange(len(separate_test)), wild.test_rows))
    notes += wild.notes

    cv = renumber_cv(cv, data, rows.train)
    loose_subjects = None
    if subjects is not None:
        notes += subjects.test_notes(data, rows, separate_test)
        if can_keep_groups(cv, len(rows.train), has_loo_shortcut=True):
            data = replace(data, roles={**data.roles, "groups": subjects.groups})
            notes.append(subjects.note)
        else:
            loose_subjects = subjects.take(rows.train)

    used_rows = np.concatenate([rows.train, rows.test])
    stored_rows = np.concatenate([used_rows, np.delete(np.arange(len(data)), np.append(used_rows, wild.rows))])
    data = data.compact(schema, stored_rows)
    train = data.take(rows.train)
    dataset = train.dataset(make_target_coding(train.target, guess), schema)
    if needs_summary(dataset.coding, len(dataset)):
        hint = "In Python, fit an MLPClassifier, and compare settings with Search or cross_validate."
        raise too_many_probabilities("Comparing and blending models", dataset.coding, hint)

    test = separate_test
    if test is None and len(rows.test):
        test = data.take(rows.test)
        schema.features(test.inputs)  # A bad value in the test rows should raise before the training, not after it.
    return TrainTestSplit(
        all_rows=data if counts is None else counts,
        train=train,
        dataset=dataset,
        test=test,
        has_separate_test=test_data is not None,
        task_guess=guess,
        columns=columns,
        cv=cv,
        cv_repeats=rows.cv_repeats,
        notes=notes,
        usable=data,
        usable_rows=stored_rows if data.table is not None or len(wild.rows) else None,
        loose_subjects=loose_subjects,
    )


def _counts_to_split(data: LabelledData, cv: Any) -> LabelledData | None:
    """The user's own folds keep a row of counts whole. So does leave-one-out, if it would need a fit for many cases."""
    counts = as_table_of_counts(data)
    if counts is None or not can_keep_groups(cv, int(counts.roles["sample_weight"].sum()), has_loo_shortcut=True):
        return None
    return counts


def _without(rows: Rows, left_out: Rows) -> Rows:
    return rows[~np.isin(rows, left_out)] if len(left_out) else rows


def make_cv_plan(split: TrainTestSplit, metric: Metric, seed: int) -> tuple[CVPlan, list[Note]]:
    """The folds and the metric by which every candidate is scored."""
    dataset, folds, notes = plan_folds(split.cv, split.dataset, seed, split.cv_repeats, has_loo_shortcut=True)
    if split.loose_subjects is not None:
        dataset, note = split.loose_subjects.under_own_folds(dataset, folds)
        notes.append(note)
    # No model can predict a class that it never saw, so its loss on such rows says nothing about its quality.
    unseen = rows_of_unseen_classes(dataset, folds)
    notes += unseen_class_notes(dataset, unseen, are_scored=False)
    if split.test is None:  # Otherwise they come with the test scores.
        notes += metric_notes(metric)
    plan = CVPlan(dataset, folds, metric, seed, excluded_rows=unseen)
    if np.count_nonzero(plan.weights) < 2:
        raise InputError(
            "The folds hold out only one row that can be scored, and comparing models takes two. "
            "Rows of weight 0, or of a class that their fold never trains on, do not count."
        )
    if len(plan.units.weights) == 1:  # Nothing could be compared, and every interval would be unbounded.
        plan = replace(plan, rows_are_units=True)
        notes.append(OneUnitHeldOut("time" if dataset.groups is None else "group"))
    return plan, notes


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
class OneUnitHeldOut(Note):
    severity = Severity.WARNING

    unit: str

    def text(self, interface: Interface) -> str:
        return (
            f"The folds score only one {self.unit}, so the estimates and their intervals describe that {self.unit} "
            f"alone, with its rows taken as independent. Another {self.unit} may score very differently."
        )


@dataclass(frozen=True)
class UnusedTestRows(Note):
    severity = Severity.WARNING

    count: int

    def text(self, interface: Interface) -> str:
        return (
            f"The {self.count:,} test rows of the split were not used, since test_data takes their place. "
            "To train on them, make the split with test_size=0."
        )
