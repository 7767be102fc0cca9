"""Taking a repeating identifier as `groups`, so that the scores describe subjects that the model has not seen.

It is a guess, so it never makes an error of the user's own folds or test rows. They stand, with a warning.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from foldwise.arrays import Array, Rows, unique_inverse
from foldwise.automl.row_split import RowSplit
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.duplicates import duplicate_groups
from foldwise.data.dataset.holdout import Fold
from foldwise.data.dataset.labelled_data import LabelledData
from foldwise.data.formats.options import name_type_option
from foldwise.data.parsing.labels import as_text
from foldwise.data.table.repeated_identifiers import (
    GroupedByIdentifier,
    find_repeated_identifiers,
    group_indices,
    join_identifiers,
)
from foldwise.notes import Interface, Note, Severity
from foldwise.resampling.folds import MIN_NOTED_LEAK, leaked_fraction
from foldwise.wording import quoted


@dataclass(frozen=True, eq=False)
class Subjects:
    groups: Array
    """A group index from 0 for each row."""
    note: GroupedByIdentifier

    def take(self, rows: Rows) -> "Subjects":
        return replace(self, groups=unique_inverse(self.groups[rows])[1])

    def under_own_folds(self, dataset: Dataset, folds: Sequence[Fold]) -> tuple[Dataset, Note]:
        """The dataset with the subjects as its groups, if the user's folds turn out to keep them whole."""
        leaked = leaked_fraction(self.groups, folds)
        if leaked >= MIN_NOTED_LEAK:
            return dataset, SubjectsLeak(self.note.columns[0], leaked, is_test=False)
        return (dataset if leaked else replace(dataset, groups=self.groups)), self.note

    def group_test_rows(self, test: LabelledData) -> LabelledData:
        """The user's separate test rows with groups of their own, if they have the column, for honest intervals."""
        labels = _labels(test, self.note.columns[0])
        return test if labels is None else replace(test, roles={**test.roles, "groups": group_indices(labels)})

    def test_notes(self, data: LabelledData, rows: RowSplit, separate_test: LabelledData | None) -> list[Note]:
        """A warning if the user's own test rows are of subjects that are trained on."""
        name = self.note.columns[0]
        leaked = 0.0
        if separate_test is not None and (tested := _labels(separate_test, name)) is not None:
            trained = _labels(data, name)
            assert trained is not None
            leaked = int(tested.is_in(trained.gather(rows.train).implode()).sum()) / len(tested)
        elif separate_test is None and len(rows.test):
            leaked = leaked_fraction(self.groups, [Fold(rows.train, rows.test)])
        return [SubjectsLeak(name, leaked, is_test=True)] if leaked >= MIN_NOTED_LEAK else []


def find_subjects(data: LabelledData) -> tuple[LabelledData, Subjects | None]:
    """The data with its repeating identifier no longer an input, and the rows' subjects, if it has one."""
    table = data.table
    if table is None or ("groups" in data.roles and "order_by" not in data.roles):
        return data, None
    identifiers = find_repeated_identifiers(table, data.inputs.columns, data.positions)
    if not identifiers:
        return data, None
    if "order_by" in data.roles:
        # Later rows of the same subjects are what is predicted, so knowing the subject is fair, and may help.
        kept = {identifier.columns[0] for identifier in identifiers if identifier.typical_size > 1}
        return replace(data, table=replace(table, forced_columns=table.forced_columns | kept)), None
    identifier = join_identifiers(identifiers)
    if {column.name for column in data.schema().inputs} <= set(identifier.columns):
        return data, None
    data = replace(data, table=identifier.ignored_in(table))
    # Groups take the place of the rule for duplicates, which the user has not asked to turn off.
    duplicates = duplicate_groups(data.inputs, np.empty((len(data), 0)), data.schema())
    if duplicates is not None:
        identifier = identifier.joined_with(duplicates)
    return data, Subjects(identifier.groups, GroupedByIdentifier(identifier.columns, identifier.n_groups))


def _labels(data: LabelledData, name: str) -> pl.Series | None:
    """A column as text, since rows that are read for a model leave its ignored columns unparsed."""
    if data.table is None or name not in data.table.frame:
        return None
    return as_text(data.table.frame[name].gather(data.positions)).cast(pl.String).str.strip_chars()


@dataclass(frozen=True)
class SubjectsLeak(Note):
    severity = Severity.WARNING

    column: str
    leaked_fraction: float
    is_test: bool

    def text(self, interface: Interface) -> str:
        rows = (
            "your test rows"
            if self.is_test
            else f"the rows that your {interface.choose(python='cv', cli='--cv')} holds out"
        )
        scores = "test scores are" if self.is_test else "estimate is"
        return (
            f"{quoted(self.column)} repeats, and about {self.leaked_fraction:.0%} of {rows} share it with a training "
            f"row, so the {scores} optimistic for new groups. If new rows will be of the same ones, use it as a "
            f"category with {name_type_option(interface, self.column, 'category')}."
        )
