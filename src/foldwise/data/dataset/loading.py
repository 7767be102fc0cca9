"""Loading a supervised problem: its inputs, its target, and each row's weight, group and time."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeGuard

import numpy as np
import polars as pl

from foldwise.arrays import Array
from foldwise.data.dataset.dataset import check_target_length, one_per_row, require_every_row
from foldwise.data.dataset.labelled_data import LabelledData
from foldwise.data.dataset.target import TargetCoding, target_array
from foldwise.data.formats.options import ReadOptions
from foldwise.data.table.batches import load_rows
from foldwise.data.table.column import Column, ColumnFormat
from foldwise.data.table.frames import (
    as_array,
    as_column,
    as_frame,
    as_table,
    column_names,
    has_names,
    is_frame,
    is_sparse,
    table_to_frame,
)
from foldwise.data.table.loading import LoadedTable, drop_columns, load_table
from foldwise.data.table.sampling import SampleUsed
from foldwise.data.table.schema import Schema, with_levels
from foldwise.data.table.series import missing_mask
from foldwise.data.table.sparse import as_finite_csr
from foldwise.errors import InputError
from foldwise.notes import Interface, Note
from foldwise.wording import MAX_NAMES_NEEDED, join_names

ColumnNames = str | int | Sequence[str | int]


@dataclass(frozen=True)
class RowsWithoutTarget(Note):
    count: int
    place: str | None = None
    """What `lines` are numbers of, "line" or "row". `None` if the rows did not come from a table."""
    lines: tuple[int, ...] = ()
    """The first of those rows."""

    def text(self, interface: Interface) -> str:
        summary = f"Left out {self.count:,} {'row that has' if self.count == 1 else 'rows that have'} no target"
        if self.place is None:
            return f"{summary}."
        plural = "s" if self.count > 1 else ""
        return f"{summary} ({self.place}{plural} {join_names(self.lines)})."


def load_xy(
    data: Any,
    y: Any = None,
    target: ColumnNames | None = None,
    read: ReadOptions | None = None,
    schema: Schema | None = None,
    **roles: Any,
) -> LabelledData:
    """`data` is a path or a frame that holds the `target` columns, or else the inputs that go with `y`.

    Each of `roles` is a column's name or a value for each row. `groups` may be several of either, and those columns
    remain inputs. With a trained `schema`, the columns are read as they were in training. Rows without a target are
    dropped.
    """
    if isinstance(y, str) and target is None:
        target = y
        y = None
    if (y is None) == (target is None):
        raise InputError("Say what to predict: either target= with a column's name, or y with its values.")
    data = as_column(data)
    requested = requested_columns(target, roles)
    table = _load_if_table(data, read, schema, requested)
    roles = {role: _of_sampled_rows(given, role, table) for role, given in roles.items()}
    columns = {role: _find_columns(table, names) for role, names in requested.items()}
    inputs = _select_inputs(data, table, columns, schema)
    n_rows = inputs.shape[0]
    values: dict[str, Any] = {}
    if table is not None:
        values = {role: _select(table.frame, names) for role, names in columns.items()}
    targets = values.pop("target") if y is None else _as_target(y)
    check_target_length(targets, n_rows)

    role_columns: dict[str, str | list[str]] = {role: columns[role][0] for role in values}
    groups = roles.get("groups")
    if _is_list_of_names(groups, table, n_rows):
        if table is None:
            raise _no_names_error(groups[0])
        role_columns["groups"] = _find_columns(table, groups)
        groups = table.frame[role_columns["groups"]]
    if _has_columns(groups):
        values["groups"] = _group_ids(groups)
    arrays = {role: one_per_row(given, role, n_rows) for role, given in (roles | values).items() if given is not None}
    notes = () if table is None else table.notes
    time_inputs = _inputs_equal_to(inputs, arrays["order_by"]) if schema is None and "order_by" in arrays else ()
    labelled = LabelledData(inputs, targets, np.arange(n_rows), n_rows, table, arrays, role_columns, notes, time_inputs)
    return _drop_rows_without_target(labelled)


def load_test_xy(data: Any, trained: LabelledData, schema: Schema, read: ReadOptions | None) -> LabelledData:
    """Load test rows for `trained`: a path or a frame with the same columns, or `(X, y)`."""
    if isinstance(data, tuple | list) and len(data) == 2:
        return load_xy(data[0], data[1], None, read, schema)
    target_names = column_names(trained.target)
    if not target_names:
        raise InputError("The target has no column name to look for, so test_data must be the pair (X, y).")
    return load_xy(data, None, target_names, read, schema, **trained.role_columns)


def schema_with_target(schema: Schema, coding: TargetCoding) -> Schema:
    """Add a target column to an estimator's schema, which has none, so that a file's labels match its classes."""
    if schema.targets or not coding.has_class_indices or coding.classes.dtype.kind in "iuf":
        return schema
    labels = pl.Series(coding.classes.tolist())
    name = coding.names[0] if coding.names else ""
    target = Column(name, "category", format=ColumnFormat(boolean=labels.dtype == pl.Boolean))
    return replace(schema, targets=(with_levels(labels, target),))


def requested_columns(target: ColumnNames | None, roles: dict[str, Any]) -> dict[str, list[str | int]]:
    """The columns that the target, and each role that is one column's name, refer to."""
    requested: dict[str, list[str | int]] = {role: [given] for role, given in roles.items() if isinstance(given, str)}
    if target is not None:
        requested["target"] = [target] if isinstance(target, str | int) else list(target)
    return requested


def _load_if_table(
    data: Any, read: ReadOptions | None, schema: Schema | None, requested: dict[str, list[str | int]]
) -> LoadedTable | None:
    """Returns `None` for an array, or for anything else that has no column names."""
    if isinstance(data, LoadedTable):
        return data
    if not (isinstance(data, str | os.PathLike) or has_names(data) or (is_frame(data) and requested)):
        return None
    if schema is None:
        return load_table(data, read, low_memory=True)
    return load_rows(data, schema, read, requested)


def _of_sampled_rows(given: Any, role: str, table: LoadedTable | None) -> Any:
    """Under `max_rows`, a role's values are still given for every row of the user's table."""
    sample = None if table is None else next((note for note in table.notes if isinstance(note, SampleUsed)), None)
    if table is None or sample is None or given is None or np.isscalar(given):
        return given
    if role == "groups":
        if _is_list_of_names(given, table, sample.total_rows):
            return given
        if _has_columns(given):
            given = _group_ids(given)
    positions = np.arange(sample.sample_rows) if table.positions is None else table.positions
    return one_per_row(given, role, sample.total_rows)[positions]


def _has_columns(groups: Any) -> bool:
    return is_frame(groups) or (isinstance(groups, np.ndarray) and groups.ndim == 2)


def _find_columns(table: LoadedTable | None, names: Sequence[str | int]) -> list[str]:
    if table is None:
        raise _no_names_error(names[0] if names else names)
    return list(dict.fromkeys(map(table.column, names)))


def _no_names_error(name: object) -> InputError:
    return InputError(f"{name!r} names a column, but an array's columns have no names. Pass the values.")


def _select_inputs(data: Any, table: LoadedTable | None, columns: dict[str, list[str]], schema: Schema | None) -> Any:
    if table is None:
        inputs = as_finite_csr(data) if schema is not None and is_sparse(data) else as_table(data)
    else:
        # The column that orders the rows stays an input, since a trend or a season may help.
        excluded = {name for role, names in columns.items() if role != "order_by" for name in names}
        if schema is not None:
            # A fitted model still needs an input that now serves as the groups or the weights too.
            excluded -= {column.name for column in schema.inputs} - set(columns.get("target", ()))
        inputs = drop_columns(table.frame, excluded)
    if 0 in inputs.shape:
        raise InputError("The table needs some rows, and at least one column besides the target.")
    return inputs


def _inputs_equal_to(inputs: Any, times: Array) -> tuple[int, ...]:
    if times.dtype.kind not in "iuf":
        return ()
    columns = inputs.T if isinstance(inputs, np.ndarray) else inputs.iter_columns()
    return tuple(
        position
        for position, cells in enumerate(columns)
        if np.array_equal(cells[:1], times[:1]) and np.array_equal(cells, times)
    )


def _select(frame: pl.DataFrame, names: list[str]) -> pl.Series | pl.DataFrame:
    return frame[names[0]] if len(names) == 1 else frame[names]


def _as_target(y: Any) -> pl.Series | pl.DataFrame | Array:
    """Convert `y` to a container that is indexed by position and keeps its names."""
    if has_names(y):
        return _select(as_frame(y), list(column_names(y)))
    values = as_array(y)
    names = column_names(y)
    if not names:
        return values
    return pl.Series(names[0], values.tolist() if values.dtype.kind == "O" else values, strict=False)


def _is_list_of_names(groups: Any, table: LoadedTable | None, n_rows: int) -> TypeGuard[Sequence[str]]:
    """Whether a list of strings names columns, rather than giving each row's group."""
    if not (isinstance(groups, list | tuple) and groups and all(isinstance(name, str) for name in groups)):
        return False
    if len(groups) == n_rows:
        return table is not None and set(groups) <= set(table.frame.columns)
    return len(set(groups)) == len(groups)


def _group_ids(columns: Any) -> Array:
    """An id for each distinct combination of values in these columns. A missing value counts as a value."""
    frame = table_to_frame(as_table(columns))
    keys = pl.DataFrame([series.alias(str(index)) for index, series in enumerate(frame)])
    return keys.with_row_index("row").select(pl.col("row").first().over(keys.columns)).to_series().to_numpy()


def _drop_rows_without_target(data: LabelledData) -> LabelledData:
    is_missing = _target_is_missing(data.target)
    if is_missing.all():
        raise InputError("The target is missing in every row.")
    if not is_missing.any():
        return data
    note = RowsWithoutTarget(int(is_missing.sum()))
    if data.table is not None:
        lines = data.table.lines.filter(is_missing).head(MAX_NAMES_NEEDED)
        note = replace(note, place=data.table.place, lines=tuple(lines))
    kept = data.take(np.flatnonzero(~is_missing))
    with kept.source_row_errors():  # Later checks would number the rows without the dropped ones.
        target_array(kept.target)
        for role in ("groups", "order_by"):
            if role in kept.roles:
                require_every_row(kept.roles[role], role)
    return replace(kept, notes=(*data.notes, note))


def _target_is_missing(target: Any) -> Array:
    if isinstance(target, pl.Series) and not (target.dtype.is_float() or target.dtype.is_nested()):
        return target.is_null().to_numpy()
    values = as_array(target).reshape(len(target), -1)
    return np.asarray(missing_mask(values).any(axis=1))
