"""Wild values: the few in a column that are too far from the rest to be its tail, such as 1950 for 195, or -9999.

Distances are measured from the column's median. In a tail that falls off as a power, the logarithm of the ratio of the
greatest distance to the next is exponential, with the tail index as its mean. Hill's estimator gives that index from
the distances below, so the heavier the tail, the wider a gap must be. Lighter tails only make the rule more cautious.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import log
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from foldwise.arrays import Array, Floats, Rows
from foldwise.data.dataset.labelled_data import LabelledData
from foldwise.data.table.frames import as_array, as_table, column_names
from foldwise.data.table.schema import Schema
from foldwise.notes import Interface, Note, Severity
from foldwise.wording import MAX_NAMES_NEEDED, join_names, plural, quoted

_MIN_ROWS = 6
# A wild value is at least this many times as far out as any ordinary one.
_MIN_RATIO = 5
# The gap, in tail indices. A target needs more, since leaving out a real extreme there would flatter the scores.
_MIN_INPUT_GAP = 6.5
_MIN_TARGET_GAP = 8.5
# A run of nines is how a missing value is often written, so it needs less.
_MIN_SENTINEL_GAP = 4
_SENTINEL = re.compile(r"-?9{2,}(\.9+)?")
# A slipped decimal point is this many times as far out on a log scale as the ordinary values on its side. Once it is
# mended, it is at most this many times as far out as any of them.
_MIN_LOG_RATIO = 4
_SLIP_TOLERANCE = 1.5
# More values than these, or more rows, are a part of the distribution.
_MAX_VALUES = 5
_MAX_FRACTION = 0.02
# The tail is the outer fifth of the rows, within these limits.
_MIN_TAIL_ROWS = 5
_MAX_TAIL_ROWS = 30
# A short column says little of its tail, so the index is shrunk towards that of a moderate one.
_PRIOR_INDEX = 0.4
_PRIOR_VALUES = 6
# In a column that is mostly zeros, the few other values are often amounts that differ by orders of magnitude.
_ZERO_INFLATED_PRIOR_INDEX = 1.2
# Another input bears a far row out if the row is this many times as far out in it as the ordinary rows are, and at
# least this power of its own ratio: among many inputs, any row may be a little far out in one by chance.
_MIN_INPUT_SUPPORT = 2
_SUPPORT_POWER = 0.2
# The target needs less, since a response may level off, as it does over standards that span this ratio or more.
_TARGET_SUPPORT = 1.25
_MIN_RANGE_TO_LEVEL_OFF = 2
_SCREENED_ROWS = 2000


class WildValue(NamedTuple):
    row: int
    column: str | None
    """`None` for a target that has no name."""
    value: float


class _Column(NamedTuple):
    name: str | None
    values: Any
    """A series or an array."""
    is_quantity: bool
    is_target: bool = False


class WildRows(NamedTuple):
    rows: Rows = np.arange(0)
    test_rows: Rows = np.arange(0)
    """Those of the user's separate test set."""
    notes: tuple[Note, ...] = ()


def find_wild_rows(data: LabelledData, test: LabelledData | None, schema: Schema, is_classification: bool) -> WildRows:
    """The rows that hold a wild value. Separate `test` rows are judged beside the others, but have no say in theirs."""
    own = _wild_values([data], schema, is_classification)
    cells = [(wild, data.location(wild.row)) for wild in own[:MAX_NAMES_NEEDED]]
    rows = np.unique(np.array([wild.row for wild in own], np.intp))
    test_rows = rows[:0]
    if test is not None:
        found = _wild_values([test, data], schema, is_classification)
        found = [wild for wild in found if wild.row < len(test)]
        if len({wild.row for wild in found}) < len(test):  # Otherwise nothing would be left to test on.
            cells += [(wild, f"test {test.location(wild.row)}") for wild in found[:MAX_NAMES_NEEDED]]
            test_rows = np.unique(np.array([wild.row for wild in found], np.intp))
    notes = (WildRowsLeftOut(len(rows) + len(test_rows), tuple(cells)),) if cells else ()
    return WildRows(rows, test_rows, notes)


def _wild_values(parts: Sequence[LabelledData], schema: Schema, is_classification: bool) -> list[WildValue]:
    """Those in the inputs and in a numeric target. Rows are counted through `parts`, which are judged together."""
    columns = [
        _stack(same) for same in zip(*(_columns(part, schema, is_classification) for part in parts), strict=True)
    ]
    found = []
    for column in columns:
        if not (column.is_quantity or (column.is_target and _are_numbers(column.values))):
            continue
        numbers = _floats(column.values)
        rows = far_rows(numbers, _MIN_TARGET_GAP if column.is_target else _MIN_INPUT_GAP)
        if not len(rows):
            continue
        is_real = np.zeros(len(rows), bool)
        if not column.is_quantity:  # A class that recurs is meant, whatever its code.
            is_real = pl.Series(numbers[rows]).is_duplicated().to_numpy().copy()
        ratios = _distance_ratios(numbers, rows)
        ordinary = np.delete(numbers, rows)
        may_level_off = not 0 < np.nanmax(ordinary) < _MIN_RANGE_TO_LEVEL_OFF * np.nanmin(ordinary)
        for other in columns:
            if other is not column and not is_real.all():
                is_real |= _bears_out(other, rows, ratios, may_level_off)
        found += [WildValue(row, column.name, float(numbers[row])) for row in rows[~is_real].tolist()]
    return sorted(found, key=lambda wild: wild.row)


def far_rows(numbers: Floats, min_gap: float) -> Rows:
    """The few rows beyond a gap of `min_gap` tail indices, if there is one. NaN is missing."""
    none = np.empty(0, np.intp)
    if not _may_have_far_rows(numbers):
        return none
    rows = np.flatnonzero(np.isfinite(numbers))
    if len(rows) < _MIN_ROWS:
        return none
    distances = abs(numbers[rows] - np.median(numbers[rows]))
    max_rows = max(1, min(_MAX_VALUES, len(rows) // 8), int(_MAX_FRACTION * len(rows)))
    n_tail = int(np.clip(len(rows) // 5, _MIN_TAIL_ROWS, _MAX_TAIL_ROWS))
    n_inner = max((len(rows) - 1) // 2, len(rows) - max_rows - n_tail)
    outer = np.sort(np.partition(distances, n_inner)[n_inner:])[::-1]
    outer = outer[outer > 0]
    prior = _ZERO_INFLATED_PRIOR_INDEX if 2 * np.count_nonzero(distances) <= len(rows) else _PRIOR_INDEX
    # The lowest gap is tried first, since the values beyond it would pass for a heavy tail to those further out.
    for n_far in np.flatnonzero(outer[:-1] >= _MIN_RATIO * outer[1:])[::-1] + 1:
        far = rows[distances > outer[n_far]]
        values = np.unique(numbers[far])
        if n_far <= max_rows and len(values) <= _MAX_VALUES:
            if _are_slipped_decimals(values, numbers[rows[distances <= outer[n_far]]]):
                return np.asarray(far)
            required = _MIN_SENTINEL_GAP if _are_sentinels(values).all() else min_gap
            if log(outer[n_far - 1]) - log(outer[n_far]) > required * _tail_index(outer[n_far:][:n_tail], prior):
                return np.asarray(far)
    return none


def _may_have_far_rows(numbers: Floats) -> bool:
    """False if the extremes are near the bulk of a sample, which spares most long columns any sorting."""
    sample = numbers[:: 1 + len(numbers) // _SCREENED_ROWS]
    sample = np.sort(sample[np.isfinite(sample)])
    if len(sample) < 100:
        return True
    low, high = sample[[len(sample) // 20, -1 - len(sample) // 20]]
    reach = (_MIN_RATIO - 1) * (high - low) / 2
    return bool(np.fmax.reduce(numbers) > high + reach or np.fmin.reduce(numbers) < low - reach)


def _tail_index(distances: Floats, prior: float) -> float:
    """Hill's estimate, from the greatest distances. Ties count once, since they come from rounding and not the tail."""
    logs = np.log(np.unique(distances))
    return float(((logs - logs[0]).sum() + _PRIOR_VALUES * prior) / (len(logs) - 1 + _PRIOR_VALUES))


def _are_slipped_decimals(values: Floats, ordinary: Floats) -> bool:
    """Whether a power of ten would make each value ordinary, in a column that keeps to one order of magnitude.

    No tail leads to such a value, as to 17.2 or 1720 among heights near 170, so it needs no wider gap.
    """
    if min(values.min(), ordinary.min()) <= 0:
        return False
    centre = np.log10(np.median(ordinary))
    low, high = np.log10([ordinary.min(), ordinary.max()]) - centre
    logs = np.log10(values) - centre
    is_far = (logs > _MIN_LOG_RATIO * high) | (logs < _MIN_LOG_RATIO * low)
    slips = logs.round()
    return bool((is_far & (slips != 0) & (abs(logs - slips) <= _SLIP_TOLERANCE * max(-low, high))).all())


def _are_sentinels(numbers: Floats) -> Array:
    return np.array([bool(_SENTINEL.fullmatch(_as_written(number))) for number in numbers], bool)


def _bears_out(column: _Column, rows: Rows, ratios: Floats, may_level_off: bool) -> Array:
    """For each of `rows`, whether it stands apart in this column too, as a real extreme does and a slip does not.

    `ratios` are the rows' `_distance_ratios` in the column where they are far out.
    """
    if column.is_quantity:
        numbers = _floats(column.values)
        needed: Any = np.maximum(_MIN_INPUT_SUPPORT, ratios**_SUPPORT_POWER)
        if column.is_target and may_level_off:
            needed = _TARGET_SUPPORT
        return np.asarray((_distance_ratios(numbers, rows) > needed) & ~_are_sentinels(numbers[rows]))
    labels = pl.Series(column.values).rank("dense").fill_null(0).to_numpy()
    sizes = np.bincount(labels)
    n_far = np.bincount(labels[rows], minlength=len(sizes))
    # One row may have a level to itself by chance. A class is different, since it would be lost with its rows.
    is_own_level = (2 * n_far >= sizes) & ((n_far > 1) | column.is_target)
    return np.asarray(is_own_level[labels[rows]])


def _distance_ratios(numbers: Floats, rows: Rows) -> Floats:
    """How many times as far from the median each of `rows` is as the furthest of the others."""
    others = np.delete(numbers, rows).astype(np.float64)
    others = others[np.isfinite(others)]
    if not len(others):
        return np.full(len(rows), np.nan)
    centre = np.median(others[:: 1 + len(others) // _SCREENED_ROWS])
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return np.asarray(abs(numbers[rows] - centre) / max(others.max() - centre, centre - others.min()))


def _are_numbers(values: Any) -> bool:
    return bool(values.dtype.is_numeric() if isinstance(values, pl.Series) else values.dtype.kind in "iuf")


def _columns(data: LabelledData, schema: Schema, is_classification: bool) -> Iterator[_Column]:
    table = as_table(data.inputs)
    for position, column in zip(schema.input_positions, schema.inputs, strict=True):
        if column.kind == "date":
            continue
        values: Any
        if isinstance(table, np.ndarray):
            values = table[:, position]
        else:
            values = table[column.name] if column.name in table else table.to_series(position)
        yield _Column(column.name, values, column.kind == "number" and _are_numbers(values))
    if is_classification and isinstance(data.target, pl.Series):
        yield _Column(data.target.name or None, data.target, is_quantity=False, is_target=True)
        return
    targets = as_array(data.target).reshape(len(data), -1).T
    for name, values in zip(column_names(data.target) or [None] * len(targets), targets, strict=True):
        is_quantity = not is_classification and _are_numbers(values)
        yield _Column(name, values.astype(str) if values.dtype.kind == "O" else values, is_quantity, is_target=True)


def _stack(same: Sequence[_Column]) -> _Column:
    if len(same) == 1:
        return same[0]
    if all(_are_numbers(column.values) for column in same):
        return same[0]._replace(values=np.concatenate([_floats(column.values) for column in same]))
    labels = pl.concat([pl.Series("", column.values).cast(pl.String) for column in same])
    return same[0]._replace(values=labels, is_quantity=False)


def _floats(values: Any) -> Floats:
    return np.asarray(values.cast(pl.Float64).to_numpy() if isinstance(values, pl.Series) else values)


def _as_written(value: float) -> str:
    return f"{value:.12g}"


@dataclass(frozen=True)
class WildRowsLeftOut(Note):
    severity = Severity.WARNING

    n_rows: int
    cells: tuple[tuple[WildValue, str], ...]
    """The first of the wild values, each with where it is, such as "line 5"."""

    def text(self, interface: Interface) -> str:
        cells = join_names(
            f"{'the target' if wild.column is None else quoted(wild.column)} is {_as_written(wild.value)} in {location}"
            for wild, location in self.cells
        )
        return (
            f"Left out {plural(self.n_rows, 'row')} with a wild value, far beyond the rest of its column: {cells}. "
            f"Correct any that is a mistake. To use them as they are, pass {interface.option('keep_outliers', True)}."
        )
