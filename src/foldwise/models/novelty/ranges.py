"""Each number's range in training, and how far past it a value may lie before it is called unusual."""

from dataclasses import dataclass
from math import log

import numpy as np

from foldwise.arrays import Array, Floats, Rows, as_slice, read_only
from foldwise.data.table.schema import Schema
from foldwise.errors import InputError
from foldwise.kernels.encoding.extremes import widen_extremes

MARKED_SHARE = 0.002
"""The share of ordinary rows that each of the three checks may mark."""

# However sharply a column ends, it may be overstepped by this share of its range.
_LEAST_MARGIN, _LEAST_BLIND_MARGIN = 0.15, 0.5
_OUTWARDS = np.array([[-1.0], [1.0]])
_TAIL_ROWS = 10
# A few wild values must not widen every column's margins without end.
_MOST_STRETCH = 5
_LINE_CELLS, _BLOCK_CELLS = 256, 2**19


@dataclass(frozen=True, eq=False)
class Ranges:
    """Each array has a column for each number, and NaN for one that training never saw filled."""

    seen: Floats
    """The least and the greatest value, as two rows."""
    allowed: Floats
    """The same for values that are not marked."""

    def are_outside(self, numbers: Floats) -> Array:
        outside: Array = (numbers < self.allowed[0]) | (numbers > self.allowed[1])
        return outside

    def check(self, schema: Schema) -> None:
        if not self.seen.shape == self.allowed.shape == (2, len(schema.numbers)):
            raise InputError("The training ranges do not match the columns.")


def quick_ranges(numbers: Floats, rows: Rows) -> Ranges:
    """From the extremes alone, which is all that a lone fit has time for. Any tail may be long, so margins are wide."""
    return ranges_from(_extremes(numbers, rows), len(rows))


def ranges_from(seen: Floats, rows: int) -> Ranges:
    share = max(_LEAST_BLIND_MARGIN, _tail_lengths(rows, seen.shape[1]) / log(rows + 1))
    return _with_margins(seen, share * (seen[1] - seen[0]), rows, is_clear_of_zero=seen[1] < 10 * seen[0])


def _with_margins(seen: Floats, margins: Floats, rows: int, is_clear_of_zero: Array) -> Ranges:
    """A quantity that stays well above zero is in the wrong unit long before it is a margin below its range."""
    allowed = seen + _OUTWARDS * margins
    # A few rows can stay clear of zero by luck.
    np.maximum(
        allowed[0], seen[0] / (10 if rows >= 100 else 200), out=allowed[0], where=is_clear_of_zero & (seen[0] > 0)
    )
    return Ranges(seen, allowed)


def _extremes(numbers: Floats, rows: Rows) -> Floats:
    """Several rows are laid end to end, so that even a single column fills the vectors."""
    if (columns := numbers.shape[1]) == 0:
        return np.empty((2, 0))
    ends, step = (
        np.empty((2, columns * max(1, min(len(rows) // 64, _LINE_CELLS // columns)))),
        1 + _BLOCK_CELLS // columns,
    )
    ends[0], ends[1] = np.inf, -np.inf
    for start in range(0, len(rows), step):
        widen_extremes(read_only(numbers[as_slice(rows[start : start + step])]).ravel(), ends[0], ends[1])
    seen = np.array([ends[0].reshape(-1, columns).min(axis=0), ends[1].reshape(-1, columns).max(axis=0)])
    return np.where(seen[0] <= seen[1], seen, np.nan)


def _tail_lengths(rows: int, columns: int) -> float:
    """A new row passes a given end once in rows + 1 times, and e times more rarely for each mean excess beyond."""
    return max(1, log(2 * max(1, columns) / ((rows + 1) * MARKED_SHARE)))


def fitted_ranges(numbers: Floats, chosen: Rows) -> Ranges:
    """Margins that follow each tail's own length, so that a skewed column's long side is given room."""
    rows, columns, place = len(chosen), numbers.shape[1], as_slice(chosen)
    if columns == 0:
        return quick_ranges(numbers, chosen)
    tails = np.stack([_tails(column[place]) for column in numbers.T], axis=-1)
    seen, excesses = tails[:, 0], abs(tails - tails[:, -1:])
    inner = np.diff(tails[:, -1], axis=0) if rows > 20 * _TAIL_ROWS else np.diff(seen, axis=0)
    least = _LEAST_MARGIN * np.where(inner > 0, inner, np.diff(seen, axis=0))
    lengths = _tail_lengths(rows, columns)
    margins = np.maximum(least, lengths * excesses[:, :-1].mean(axis=1))
    # Had each extreme been a new row, this many margins would have been needed to pass it.
    without = np.maximum(least, lengths * excesses[:, 1:-1].mean(axis=1))
    needed = np.sort(np.nan_to_num((excesses[:, 0] - excesses[:, 1]) / np.where(without > 0, without, np.inf)), None)
    stretch = np.clip(needed[max(0, len(needed) - 1 - max(1, int(MARKED_SHARE * rows)))], 1, _MOST_STRETCH)
    return _with_margins(seen.copy(), stretch * margins, rows, is_clear_of_zero=tails[0, -1] < 3 * seen[0])


def _tails(column: Floats) -> Floats:
    """The least values rising, and under them the greatest falling."""
    ordered = np.sort(column).astype(np.float64, copy=False)
    if (count := int(np.searchsorted(ordered, np.inf))) == 0:
        return np.full((2, _TAIL_ROWS + 1), np.nan)
    places = np.minimum(np.arange(_TAIL_ROWS + 1), count // 2)
    return np.array([ordered[places], ordered[count - 1 - places]])
