"""Each number's range in training, and how far past it a value may lie before it is called unusual."""

from dataclasses import dataclass
from math import log

import numpy as np

from foldwise.arrays import Array, Floats
from foldwise.data.schema import Schema
from foldwise.errors import InputError

MARKED_SHARE = 0.002
"""The share of ordinary rows that each of the three checks may mark."""

# However sharply a column ends, it may be overstepped by this share of its range.
_LEAST_MARGIN = 0.15
_TAIL_ROWS = 10
_LINE_CELLS, _BLOCK_LINES = 512, 128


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


def quick_ranges(numbers: Floats) -> Ranges:
    """From the extremes alone, which is all that a lone fit has time for. Tails are taken to be exponential."""
    seen, (rows, columns) = _extremes(numbers), numbers.shape
    share = max(_LEAST_MARGIN, _tail_lengths(rows, columns) / (2 * log(rows + 1)))
    return Ranges(seen, seen + share * (seen - seen[::-1]))


def _extremes(numbers: Floats) -> Floats:
    """NumPy is slow down a few long columns, so several rows are laid end to end, in blocks that stay in cache."""
    rows, columns = numbers.shape
    together = max(1, _LINE_CELLS // max(1, columns))
    if columns and rows > 4 * together:
        whole = rows - rows % together
        lines = numbers[:whole].reshape(-1, together * columns)
        blocks = (lines[start : start + _BLOCK_LINES] for start in range(0, len(lines), _BLOCK_LINES))
        low, high = lines[0].copy(), lines[0].copy()
        for block in blocks:
            np.fmin(low, np.fmin.reduce(block), out=low)
            np.fmax(high, np.fmax.reduce(block), out=high)
        numbers = np.concatenate([low.reshape(-1, columns), high.reshape(-1, columns), numbers[whole:]])
    return np.array([np.fmin.reduce(numbers), np.fmax.reduce(numbers)], np.float64)


def _tail_lengths(rows: int, columns: int) -> float:
    """A new row passes a given end once in rows + 1 times, and e times more rarely for each mean excess beyond."""
    return max(1, log(2 * max(1, columns) / ((rows + 1) * MARKED_SHARE)))


def fitted_ranges(numbers: Floats) -> Ranges:
    """Margins that follow each tail's own length, so that a skewed column's long side is given room."""
    rows, columns = numbers.shape
    if columns == 0:
        return quick_ranges(numbers)
    tails = np.stack([_tails(column) for column in numbers.T], axis=-1)
    seen, excesses = tails[:, 0], abs(tails - tails[:, -1:])
    inner = np.diff(tails[:, -1], axis=0) if rows > 20 * _TAIL_ROWS else np.diff(seen, axis=0)
    least = _LEAST_MARGIN * np.where(inner > 0, inner, np.diff(seen, axis=0))
    lengths = _tail_lengths(rows, columns)
    margins = np.maximum(least, lengths * excesses[:, :-1].mean(axis=1))
    # Had each extreme been a new row, this many margins would have been needed to pass it.
    without = np.maximum(least, lengths * excesses[:, 1:-1].mean(axis=1))
    needed = np.sort(np.nan_to_num((excesses[:, 0] - excesses[:, 1]) / np.where(without > 0, without, np.inf)), None)
    stretch = np.clip(needed[max(0, len(needed) - 1 - max(1, int(MARKED_SHARE * rows)))], 1, 3)
    allowed = seen + [[-stretch], [stretch]] * margins
    # A quantity that stays well clear of zero is in the wrong unit long before it is a margin below its range.
    is_clear = (seen[0] > 0) & (tails[0, -1] < 3 * seen[0])
    allowed[0] = np.where(is_clear, np.maximum(allowed[0], seen[0] / 10), allowed[0])
    return Ranges(seen.copy(), allowed)


def _tails(column: Floats) -> Floats:
    """The least values rising, and under them the greatest falling."""
    ordered = np.sort(column).astype(np.float64, copy=False)
    if (count := int(np.searchsorted(ordered, np.inf))) == 0:
        return np.full((2, _TAIL_ROWS + 1), np.nan)
    places = np.minimum(np.arange(_TAIL_ROWS + 1), count // 2)
    return np.array([ordered[places], ordered[count - 1 - places]])
