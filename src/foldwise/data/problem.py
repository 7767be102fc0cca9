"""A question about a table: which columns are inputs, which the target, and which describe the rows."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl
from sklearn.utils.validation import _num_samples

from foldwise.arrays import Array, Floats, Rows
from foldwise.data.dataset import Dataset, one_per_row
from foldwise.data.frames import as_array, as_table, has_names, is_frame
from foldwise.data.schema import Schema
from foldwise.data.table import Table, load_table
from foldwise.data.target import TargetCoding
from foldwise.errors import InputError

ColumnNames = str | int | Sequence[str | int]


@dataclass(frozen=True, eq=False)
class Problem:
    inputs: pl.DataFrame | Floats
    target: pl.Series | pl.DataFrame | Array
    positions: Rows
    """Where each row stood in the user's table, from 0."""
    roles: dict[str, Array] = field(default_factory=dict)
    """Each row's `sample_weight`, `groups` and `order_by`, for those that were given."""
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.positions)

    def take(self, rows: Rows) -> "Problem":
        if len(rows) == len(self) and (rows == np.arange(len(rows))).all():
            return self
        roles = {name: values[rows] for name, values in self.roles.items()}
        return Problem(self.inputs[rows], self.target[rows], self.positions[rows], roles, self.notes)

    def dataset(self, coding: TargetCoding, schema: Schema | None = None) -> Dataset:
        return Dataset.of(self.inputs, self.target, coding, schema=schema, **self.roles)


def pose_problem(data: Any, y: Any = None, target: ColumnNames | None = None, **roles: Any) -> Problem:
    """`data` is a path or a frame that holds the `target` columns, or else inputs that go with `y`.

    Each of `roles` is a column's name or a value for each row. Rows without a target are left out.
    """
    if isinstance(y, str) and target is None:
        y, target = None, y
    if (y is None) == (target is None):
        raise InputError("Say what to predict: either target= with a column's name, or y with its values.")
    is_table = isinstance(data, str | os.PathLike) or has_names(data) or (is_frame(data) and y is None)
    table = load_table(data) if is_table else None
    named = {role: _names(table, given) for role, given in roles.items() if isinstance(given, str | int)}
    if target is not None:
        named["target"] = _names(table, target)
    inputs = as_table(data) if table is None else table.frame.drop(_not_inputs(named))
    if 0 in inputs.shape:
        raise InputError("The table needs some rows, and at least one column besides the target.")
    values = {role: _pick(table.frame, names) for role, names in named.items()} if table else {}
    answers = values["target"] if y is None else _own_copy(y)
    if _num_samples(answers) != len(inputs):
        raise InputError(f"X has {len(inputs)} rows, but the target has {_num_samples(answers)}.")
    given = {role: values.get(role, value) for role, value in roles.items() if value is not None}
    arrays = {role: one_per_row(value, role, len(inputs)) for role, value in given.items()}
    problem = Problem(inputs, answers, np.arange(len(inputs)), arrays, table.notes if table else ())
    return _with_targets_only(problem)


def _names(table: Table | None, wanted: ColumnNames) -> list[str]:
    if table is None:
        raise InputError(f"{wanted!r} names a column, but an array's columns have no names. Pass the values.")
    return list(dict.fromkeys(table.column(name) for name in ([wanted] if isinstance(wanted, str | int) else wanted)))


def _not_inputs(named: dict[str, list[str]]) -> list[str]:
    """The column that orders the rows stays an input, since a trend or a season may help."""
    return [name for role, names in named.items() if role != "order_by" for name in names]


def _pick(frame: pl.DataFrame, names: list[str]) -> pl.Series | pl.DataFrame:
    return frame[names[0]] if len(names) == 1 else frame[names]


def _own_copy(y: Any) -> pl.Series | pl.DataFrame | Array:
    """`y` in a form that is indexed by position and keeps its names."""
    if has_names(y):
        return load_table(y).frame
    values, name = as_array(y), getattr(y, "name", None)
    if isinstance(name, str) and values.ndim == 1:
        return pl.Series(name, values.tolist() if values.dtype.kind == "O" else values, strict=False)
    return values


def _with_targets_only(problem: Problem) -> Problem:
    values = as_array(problem.target).reshape(len(problem), -1)
    if values.dtype.kind not in "fO":
        return problem
    missing = ((values != values) | (values == None)).any(axis=1)  # noqa: E711
    if missing.all():
        raise InputError("The target is missing in every row.")
    if not missing.any():
        return problem
    count = int(missing.sum())
    note = f"Left out {count} {'row that has' if count == 1 else 'rows that have'} no target."
    return replace(problem.take(np.flatnonzero(~missing)), notes=(*problem.notes, note))
