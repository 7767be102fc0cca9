"""`LabelledData`: a supervised problem's inputs and target, with each row's weight, group and time.

As in tidymodels, a *role* is what a column is used for. Besides the target, the roles are `sample_weight`, `groups`
and `order_by`.
"""

from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from foldwise.arrays import Array, Rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.target import TargetCoding
from foldwise.data.table.frames import (
    as_array,
    column_names,
)
from foldwise.data.table.loading import LoadedTable, infer_training_schema
from foldwise.data.table.schema import Schema
from foldwise.data.table.stored import StoredRows, materialize
from foldwise.errors import InputError, renumber_row_errors
from foldwise.notes import Note


@dataclass(frozen=True, eq=False)
class LabelledData:
    """Inputs and target as they were loaded, before any encoding."""

    inputs: Any
    """A Polars frame, `StoredRows` or a float array; for a model that is already fitted, also a sparse matrix."""
    target: Any
    """A Polars series or frame, or an array."""
    positions: Rows
    """Each row's index in the user's table."""
    source_rows: int
    """The number of rows in that table."""
    table: LoadedTable | None = None
    roles: dict[str, Array] = field(default_factory=dict)
    """Each row's `sample_weight`, `groups` and `order_by`, for those that were given."""
    role_columns: dict[str, str | list[str]] = field(default_factory=dict)
    """The column name of each role that was given by name. `groups` may have several."""
    notes: tuple[Note, ...] = ()
    time_inputs: tuple[int, ...] = ()
    """The positions of the numeric inputs that equal `order_by`. They carry the trend, so they are no row numbers."""

    def __len__(self) -> int:
        return len(self.positions)

    def take(self, rows: Rows) -> "LabelledData":
        """`rows` must be strictly increasing."""
        return self if len(rows) == len(self) else self.gather(rows)

    def gather(self, rows: Rows) -> "LabelledData":
        """`take` for rows that may come in any order, and repeat."""
        roles = {name: values[rows] for name, values in self.roles.items()}
        return replace(
            self, inputs=self.inputs[rows], target=self.target[rows], positions=self.positions[rows], roles=roles
        )

    def location(self, row: int) -> str:
        """Where a row is in the user's table, such as "line 5". A frame's or an array's rows count from 1."""
        position = int(self.positions[row])
        return f"row {position + 1}" if self.table is None else f"{self.table.place} {self.table.lines[position]}"

    def source_row_errors(self) -> AbstractContextManager[None]:
        """Wrap work on these rows, so that a `RowError` gives the row's number in the user's table."""
        return renumber_row_errors(self.positions)

    def concat(self, other: "LabelledData") -> "LabelledData":
        """The rows of both, to train on. The other's groups are taken to be new ones, and its times to be later."""
        weights = np.concatenate([part.roles.get("sample_weight", np.ones(len(part))) for part in (self, other)])
        roles = {"sample_weight": weights}
        for role in self.roles.keys() - {"sample_weight"}:
            own = np.unique(self.roles[role], return_inverse=True)[1]
            others = np.unique(other.roles.get(role, np.arange(len(other))), return_inverse=True)[1]
            roles[role] = np.concatenate([own, own.max() + 1 + others])
        inputs = _concat_rows(materialize(self.inputs), other.inputs)
        target = _concat_rows(self.target, other.target)
        if isinstance(target, pl.Series) and self.target.dtype == pl.Boolean and target.dtype == pl.String:
            stray = next((label for label in target if label not in ("true", "false")), target[-1])
            raise InputError(f"The target is true or false, so it cannot be refitted on a test row labelled {stray!r}.")
        table = self.table
        if table is not None:
            # `other` was read by this schema, which left its ignored columns unparsed, so they must stay ignored.
            ignored = {column.name: column for column in self.schema().columns if column.kind == "ignored"}
            table = replace(table, columns={**table.columns, **ignored})
        positions = np.concatenate([self.positions, self.source_rows + other.positions])
        n_rows = self.source_rows + other.source_rows
        return LabelledData(inputs, target, positions, n_rows, table, roles, time_inputs=self.time_inputs)

    def schema(self, rows: Rows | None = None) -> Schema:
        """Infer the schema from all the rows, or only from `rows`."""
        if "sample_weight" in self.roles:
            # The pieces of a row of counts are one row here, or a row number would pass for an input that repeats.
            positions = self.positions if rows is None else self.positions[rows]
            if len(firsts := np.unique(positions, return_index=True)[1]) < len(positions):
                rows = firsts if rows is None else rows[firsts]
        target_names = [name for name in column_names(self.target) if self.table and name in self.table.columns]
        return infer_training_schema(self.inputs, self.table, target_names, rows, self.target, self.time_inputs)

    def compact(self, schema: Schema, first: Rows) -> "LabelledData":
        """Hold a table's inputs only as features, with the rows `first` at the front of the store.

        Those columns are dropped from this object's frames so that they are never held twice. Do not use it again.
        """
        if self.table is None:
            return self
        rest = np.delete(np.arange(len(self)), first)
        order = np.empty(len(self), np.intp)
        order[np.concatenate([first, rest])] = np.arange(len(self))
        table = replace(self.table, layout=tuple(self.table.frame.columns))
        for column in schema.inputs:
            table.frame.drop_in_place(column.name)
        with self.source_row_errors():
            return replace(self, inputs=StoredRows.from_frame(self.inputs, schema, order), table=table)

    def dataset(self, coding: TargetCoding, schema: Schema | None = None) -> Dataset:
        return Dataset.of(self.inputs, self.target, coding, schema=schema, **self.roles)


def _concat_rows(first: Any, second: Any) -> Any:
    if isinstance(first, pl.DataFrame) and isinstance(second, pl.DataFrame):
        return pl.concat([first, second], how="diagonal_relaxed").select(first.columns)
    values = np.concatenate([as_array(first), as_array(second)])
    return pl.Series(first.name, values.tolist(), strict=False) if isinstance(first, pl.Series) else values
