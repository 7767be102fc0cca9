"""`foldwise inspect`: how a table was read, and each column's entropy and mutual information with the target."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from foldwise.arrays import Array
from foldwise.data.dataset.row_hashes import value_counts
from foldwise.data.dataset.task import guess_task
from foldwise.data.formats.options import ReadOptions
from foldwise.data.table.column_summary import describe_columns
from foldwise.data.table.ignored_columns import find_ignored_columns
from foldwise.data.table.loading import LoadedTable, drop_columns, load_table
from foldwise.data.table.repeated_identifiers import GroupedByIdentifier, find_repeated_identifiers, join_identifiers
from foldwise.data.table.schema import Schema, with_levels
from foldwise.errors import InputError
from foldwise.info import entropy, estimate_entropy, estimate_mutual_information
from foldwise.notes import Interface, word_notes
from foldwise.threads import map_blocks

_MAX_BINS = 32
_ROWS_PER_CELL = 5


@dataclass(frozen=True)
class TargetSummary:
    names: list[str]
    rows: int
    """The rows that have a target."""
    entropy: float
    """In bits, over the classes or, for a quantity, over its bins."""
    is_binned: bool


@dataclass(frozen=True)
class Inspection:
    rows: int
    columns: list[dict[str, Any]]
    """What `fit` reports, with `distinct`, `entropy` and, given a target, `mutual_information`."""
    target: TargetSummary | None
    bins: int | None
    """How many bins a quantity is cut into, to estimate its mutual information."""
    notes: list[str]


def inspect_table(source: Any, targets: Sequence[str] = (), read: ReadOptions | None = None) -> Inspection:
    table = load_table(source, read)
    names = list(dict.fromkeys(map(table.column, targets)))
    notes = list(table.notes)
    schema = _schema(table, names)
    inputs = [column.name for column in schema.inputs if column.name not in names]
    others = [name for name in table.frame.columns if name not in names]
    if identifiers := find_repeated_identifiers(table, others, np.arange(len(table.frame))):
        identifier = join_identifiers(identifiers)
        if set(inputs) - set(identifier.columns):
            schema = _schema(identifier.ignored_in(table), names)
            notes.append(GroupedByIdentifier(identifier.columns, identifier.n_groups))
    columns = describe_columns(table, schema)
    unread = {table.column(name) for name in read.ignore} if read else set()
    unread |= {series.name for series in table.frame if series.dtype.is_nested() or series.dtype.is_object()}
    if both := unread.intersection(names):
        raise InputError(f'Column "{min(both)}" is ignored, so it cannot be the target.')
    counts = map_blocks(
        lambda series: None if series.name in unread else _counts(series), table.frame.get_columns(), -1
    )
    for column, series, own in zip(columns, table.frame, counts, strict=True):
        column["distinct"] = None if own is None else len(own) - series.has_nulls()
        column["entropy"] = None if own is None else float(entropy(own, from_counts=True))
    inspection = Inspection(len(table.frame), columns, None, None, word_notes(notes, Interface.CLI))
    return _with_mutual_information(inspection, drop_columns(table.frame, unread), names) if names else inspection


def _schema(table: LoadedTable, targets: list[str]) -> Schema:
    """Every column as `fit` would take it. Unlike `fit`, this has an answer when no column is of use."""
    columns = [with_levels(series, table.columns[series.name]) for series in table.frame]
    inputs = Schema(tuple(column for column in columns if column.name not in targets), named=True)
    reasons = {}
    if inputs.columns:
        target = table.frame[targets] if targets else None
        reasons = find_ignored_columns(inputs, drop_columns(table.frame, targets), table.forced_columns, target)
    kept = (replace(c, kind="ignored", reason=reasons[c.name]) if c.name in reasons else c for c in columns)
    return Schema(tuple(kept), named=True)


def _with_mutual_information(inspection: Inspection, frame: pl.DataFrame, names: list[str]) -> Inspection:
    has_target = np.all([frame[name].is_not_null().to_numpy() for name in names], axis=0)
    labelled = frame if has_target.all() else frame.filter(has_target)
    if labelled.is_empty():
        raise InputError("The target is missing in every row.")
    bins = min(max(round(math.sqrt(len(labelled) / _ROWS_PER_CELL)), 2), _MAX_BINS)
    quantities = [name for name in names if _is_quantity(labelled[name])]
    target_codes = np.zeros(len(labelled), np.int64)
    for name in names:
        symbols = _quantile_codes(labelled[name], bins) if name in quantities else _value_codes(labelled[name])
        target_codes = _value_codes(pl.Series(target_codes * (int(symbols.max()) + 1) + symbols))

    def mutual_information(name: str, kind: str) -> float | None:
        if name in names or name not in labelled:
            return None
        # An identifier is not binned: in a sorted file, ranges of row numbers would give the target away.
        symbols = _quantile_codes(labelled[name], bins) if kind in ("number", "date") else _value_codes(labelled[name])
        return estimate_mutual_information(symbols, target_codes)

    bits = map_blocks(lambda column: mutual_information(column["name"], column["kind"]), inspection.columns, -1)
    columns = [{**column, "mutual_information": value} for column, value in zip(inspection.columns, bits, strict=True)]
    target = TargetSummary(names, len(labelled), estimate_entropy(target_codes, "plug_in"), bool(quantities))
    return replace(inspection, columns=columns, target=target, bins=bins)


def _is_quantity(target: pl.Series) -> bool:
    if target.dtype.is_numeric():
        return not guess_task(target).is_classification
    return target.dtype.is_temporal()


def _counts(series: pl.Series) -> Array:
    """How many rows have each distinct value. Being missing counts as one."""
    if not series.dtype.is_numeric():
        # Polars gives them in any order, which would change the last digit of their entropy.
        return series.alias("").value_counts()["count"].sort().to_numpy().astype(np.int64)
    counts = value_counts(series.drop_nulls().to_numpy()) if series.count() else np.empty(0, np.int64)
    return np.append(counts, series.null_count()) if series.has_nulls() else counts


def _value_codes(series: pl.Series) -> Array:
    """A code for each distinct value, from 1. Missing values get 0."""
    values = series.drop_nulls().unique(maintain_order=True)
    if values.is_empty():
        return np.zeros(len(series), np.int64)
    return series.replace_strict(values, pl.Series(np.arange(1, len(values) + 1)), default=0).to_numpy()


def _quantile_codes(series: pl.Series, bins: int) -> Array:
    """A code for each of about `bins` quantile bins, from 1. Missing values get 0."""
    numbers = (series.to_physical() if series.dtype.is_temporal() else series).cast(pl.Float64).to_numpy()
    ordered = np.sort(numbers)[: series.count()]
    if np.count_nonzero(ordered[1:] != ordered[:-1]) < bins:
        return _value_codes(series)
    codes: Array = (numbers == numbers).astype(np.uint8)
    for edge in np.unique(ordered[np.arange(1, bins) * (len(ordered) - 1) // bins]):
        codes += numbers > edge
        # A common value, such as the 0 of a count, is a bin by itself and does not swallow its neighbours.
        if (np.searchsorted(ordered, edge, "right") - np.searchsorted(ordered, edge)) * bins > len(ordered):
            codes += numbers >= edge
    return codes
