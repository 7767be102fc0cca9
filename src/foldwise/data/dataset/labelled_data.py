"""A question about a table: which columns are inputs, which the target, and which describe the rows."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeGuard

import numpy as np
import polars as pl

from foldwise.arrays import Array, Rows
from foldwise.data.dataset.dataset import Dataset, count_rows, one_per_row
from foldwise.data.dataset.target import TargetCoding
from foldwise.data.formats.cells import join_names
from foldwise.data.formats.options import ReadOptions
from foldwise.data.table.batches import load_rows
from foldwise.data.table.column import Column, Spelling
from foldwise.data.table.frames import (
    as_array,
    as_column,
    as_frame,
    as_table,
    column_names,
    has_names,
    is_frame,
    is_sparse,
)
from foldwise.data.table.loading import Table, load_table, useful_schema, without
from foldwise.data.table.schema import Schema, described
from foldwise.data.table.sparse import as_sparse_rows
from foldwise.data.table.stored import StoredRows, frame_of
from foldwise.errors import InputError

ColumnNames = str | int | Sequence[str | int]


@dataclass(frozen=True, eq=False)
class LabelledData:
    inputs: Any
    """A Polars frame, `StoredRows` or a float array; for a model that is already fitted, also a sparse matrix."""
    target: Any
    """A Polars series or frame, or an array."""
    positions: Rows
    """Where each row stood in the user's table, from 0."""
    source_rows: int
    table: Table | None = None
    roles: dict[str, Array] = field(default_factory=dict)
    """Each row's `sample_weight`, `groups` and `order_by`, for those that were given."""
    role_columns: dict[str, str | list[str]] = field(default_factory=dict)
    """The column, or for groups the columns, behind each role that was given by name."""
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.positions)

    def take(self, rows: Rows) -> "LabelledData":
        """`rows` must rise."""
        if len(rows) == len(self):
            return self
        roles = {name: values[rows] for name, values in self.roles.items()}
        inputs, target = self.inputs[rows], self.target[rows]
        return replace(self, inputs=inputs, target=target, positions=self.positions[rows], roles=roles)

    def joined(self, other: "LabelledData") -> "LabelledData":
        """The rows of both, to train on. Only their weights are kept."""
        weights = np.concatenate([part.roles.get("sample_weight", np.ones(len(part))) for part in (self, other)])
        inputs, target = _stacked(frame_of(self.inputs), other.inputs), _stacked(self.target, other.target)
        table = self.table
        if table is not None:  # The other rows were read under this schema, which left its ignored columns unread.
            ignored = {column.name: column for column in self.schema().columns if column.kind == "ignored"}
            table = replace(table, columns={**table.columns, **ignored})
        return LabelledData(inputs, target, np.arange(len(weights)), len(weights), table, {"sample_weight": weights})

    def schema(self, rows: Rows | None = None) -> Schema:
        """As all the rows settle it, or only `rows`."""
        in_table = [name for name in column_names(self.target) if self.table and name in self.table.columns]
        return useful_schema(self.inputs, self.table, in_table, rows)

    def into_store(self, schema: Schema, first: Rows) -> "LabelledData":
        """The problem with a table's inputs held only as `schema`'s features, with the rows `first` at the front.

        This one is spent: its frames give up those columns, so that they are never held twice.
        """
        if (table := self.table) is None:
            return self
        places, layout = np.empty(len(self), np.intp), tuple(table.frame.columns)
        places[np.concatenate([first, np.delete(np.arange(len(self)), first)])] = np.arange(len(self))
        for column in schema.inputs:
            table.frame.drop_in_place(column.name)
        return replace(self, inputs=StoredRows.out_of(self.inputs, schema, places), table=replace(table, layout=layout))

    def dataset(self, coding: TargetCoding, schema: Schema | None = None) -> Dataset:
        return Dataset.of(self.inputs, self.target, coding, schema=schema, **self.roles)


def load_xy(
    data: Any,
    y: Any = None,
    target: ColumnNames | None = None,
    read: ReadOptions | None = None,
    schema: Schema | None = None,
    **roles: Any,
) -> LabelledData:
    """`data` is a path or a frame that holds the `target` columns, or else inputs that go with `y`.

    Each of `roles` is a column's name or a value for each row; `groups` may be several of either, and those
    columns remain inputs. With a trained `schema`, the columns are read as they were in training. Rows without a
    target are left out.
    """
    if isinstance(y, str) and target is None:
        y, target = None, y
    if (y is None) == (target is None):
        raise InputError("Say what to predict: either target= with a column's name, or y with its values.")
    data = as_column(data)
    wanted: dict[str, list[str | int]] = {role: [given] for role, given in roles.items() if isinstance(given, str)}
    if target is not None:
        wanted["target"] = [target] if isinstance(target, str | int) else list(target)
    table = _table(data, read, schema, wanted)
    named = (
        {} if table is None else {role: list(dict.fromkeys(map(table.column, names))) for role, names in wanted.items()}
    )
    # The column that orders the rows stays an input, since a trend or a season may help.
    not_inputs = {name for role, names in named.items() if role != "order_by" for name in names}
    read_inputs = as_sparse_rows if schema is not None and is_sparse(data) else as_table
    inputs = read_inputs(data) if table is None else without(table.frame, not_inputs)
    if 0 in inputs.shape:
        raise InputError("The table needs some rows, and at least one column besides the target.")
    values = {} if table is None else {role: _pick(table.frame, names) for role, names in named.items()}
    answers, rows = values["target"] if y is None else _by_position(y), inputs.shape[0]
    if count_rows(answers) != rows:
        raise InputError(f"X has {rows} rows, but the target has {count_rows(answers)}.")
    columns: dict[str, str | list[str]] = {role: names[0] for role, names in named.items() if role != "target"}
    if _are_names(groups := roles.get("groups"), table, rows):
        if table is None:
            raise InputError(f"{groups[0]!r} names a column, but an array's columns have no names. Pass the values.")
        columns["groups"] = list(dict.fromkeys(map(table.column, groups)))
        groups = table.frame[columns["groups"]]
    if is_frame(groups) or (isinstance(groups, np.ndarray) and groups.ndim == 2):
        roles["groups"] = _combinations(groups)
    arrays = {role: one_per_row(values.get(role, v), role, rows) for role, v in roles.items() if v is not None}
    notes = () if table is None else table.notes
    return _with_targets_only(LabelledData(inputs, answers, np.arange(rows), rows, table, arrays, columns, notes))


def load_test_xy(data: Any, trained: LabelledData, schema: Schema, read: ReadOptions | None) -> LabelledData:
    """More rows of the same problem: a path or a frame with the same columns, or `(X, y)`."""
    if isinstance(data, tuple | list) and len(data) == 2:
        return load_xy(data[0], data[1], None, read, schema)
    if not (names := column_names(trained.target)):
        raise InputError("The target has no column name to look for, so test_data must be the pair (X, y).")
    return load_xy(data, None, names, read, schema, **trained.role_columns)


def with_targets(schema: Schema, coding: TargetCoding) -> Schema:
    """A lone estimator's schema knows nothing of its target, so a labelled file is read by the labels it learnt."""
    if schema.targets or not coding.has_labels or coding.classes.dtype.kind in "iuf":
        return schema
    labels = pl.Series(coding.classes.tolist())
    target = Column(next(iter(coding.names), ""), "category", spelling=Spelling(boolean=labels.dtype == pl.Boolean))
    return replace(schema, targets=(described(labels, target),))


def _table(data: Any, read: ReadOptions | None, schema: Schema | None, wanted: dict[str, list[Any]]) -> Table | None:
    if isinstance(data, Table):
        return data
    names = [name for given in wanted.values() for name in given]
    if not (isinstance(data, str | os.PathLike) or has_names(data) or (is_frame(data) and wanted)):
        if names:
            raise InputError(f"{names[0]!r} names a column, but an array's columns have no names. Pass the values.")
        return None
    if schema is None:
        return load_table(data, read, is_packed=True)
    targets = wanted.get("target", [])
    return load_rows(data, schema, read, [name for name in names if name not in targets], targets)


def _are_names(given: Any, table: Table | None, rows: int) -> TypeGuard[Sequence[str]]:
    """Whether a list of text names columns, as against giving each row's group."""
    if not (isinstance(given, list | tuple) and given and all(isinstance(name, str) for name in given)):
        return False
    if len(given) == rows:
        return table is not None and set(given) <= set(table.frame.columns)
    return len(set(given)) == len(given)


def _combinations(columns: Any) -> Array:
    """A number for each distinct row of these columns. A missing value counts as a value."""
    table = as_table(columns)
    frame = pl.DataFrame(table, orient="row", nan_to_null=True) if isinstance(table, np.ndarray) else table
    plain = pl.DataFrame([series.alias(str(place)) for place, series in enumerate(frame)])
    return plain.with_row_index("row").select(pl.col("row").first().over(plain.columns)).to_series().to_numpy()


def _pick(frame: pl.DataFrame, names: list[str]) -> pl.Series | pl.DataFrame:
    return frame[names[0]] if len(names) == 1 else frame[names]


def _by_position(y: Any) -> pl.Series | pl.DataFrame | Array:
    """`y` in a form that is indexed by position and keeps its names."""
    if has_names(y):
        return _pick(as_frame(y), list(column_names(y)))
    values, names = as_array(y), column_names(y)
    return (
        pl.Series(names[0], values.tolist() if values.dtype.kind == "O" else values, strict=False) if names else values
    )


def _stacked(first: Any, second: Any) -> Any:
    if isinstance(first, pl.DataFrame) and isinstance(second, pl.DataFrame):
        return pl.concat([first, second], how="diagonal_relaxed").select(first.columns)
    joined = np.concatenate([as_array(first), as_array(second)])
    return pl.Series(first.name, joined.tolist(), strict=False) if isinstance(first, pl.Series) else joined


def _lack_a_target(target: Any) -> Array:
    if isinstance(target, pl.Series) and not (target.dtype.is_float() or target.dtype.is_nested()):
        return target.is_null().to_numpy()
    values = as_array(target).reshape(len(target), -1)
    missing: Array = values != values if values.dtype.kind != "O" else (values != values) | (values == None)  # noqa: E711
    return np.asarray(missing.any(axis=1))


def _with_targets_only(problem: LabelledData) -> LabelledData:
    missing = _lack_a_target(problem.target)
    if missing.all():
        raise InputError("The target is missing in every row.")
    if not missing.any():
        return problem
    table = problem.table
    note = left_out_note(int(missing.sum()), *(() if table is None else (table.place, table.lines.filter(missing))))
    return replace(problem.take(np.flatnonzero(~missing)), notes=(*problem.notes, note))


def left_out_note(count: int, place: str | None = None, lines: Iterable[int] = ()) -> str:
    note = f"Left out {count:,} {'row that has' if count == 1 else 'rows that have'} no target"
    return f"{note}." if place is None else f"{note} ({place}{'s' * (count > 1)} {join_names(lines)})."
