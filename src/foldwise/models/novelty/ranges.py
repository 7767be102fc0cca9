"""Univariate novelty: each number's training range, widened by a margin that depends on its tails."""

from dataclasses import dataclass
from math import log

import numpy as np

from foldwise.arrays import Array, Floats, Rows, as_slice, read_only
from foldwise.data.table.schema import Schema
from foldwise.errors import InputError
from foldwise.kernels.encoding.column_stats import update_min_max

FALSE_POSITIVE_RATE = 0.002
"""The fraction of ordinary rows that each of the three novelty checks may flag."""

# The least margin, as a fraction of the range: however sharply the tails end, and if they were not examined.
_MIN_FITTED_MARGIN = 0.15
_MIN_QUICK_MARGIN = 0.5
_OUTWARDS = np.array([[-1.0], [1.0]])
# How many values at each end are taken as the tail.
_TAIL_ROWS = 10
# A few outliers must not widen every column's margins without limit.
_MAX_MARGIN_FACTOR = 5
_ACCUMULATOR_CELLS = 256
_BLOCK_CELLS = 2**19


@dataclass(frozen=True, eq=False)
class Ranges:
    """Each array has a column for each number, which is NaN if that number was always missing in training."""

    seen: Floats
    """The minimum and the maximum in training, as two rows."""
    allowed: Floats
    """The minimum and the maximum that are not flagged."""

    def are_outside(self, numbers: Floats) -> Array:
        outside: Array = (numbers < self.allowed[0]) | (numbers > self.allowed[1])
        return outside

    def check(self, schema: Schema) -> None:
        if not self.seen.shape == self.allowed.shape == (2, len(schema.numbers)):
            raise InputError("The training ranges do not match the columns.")


def quick_ranges(numbers: Floats, rows: Rows) -> Ranges:
    """Ranges from one pass over the rows, which is all that a single estimator's fit has time for."""
    return ranges_from_extremes(_min_max(numbers, rows), len(rows))


def ranges_from_extremes(extremes: Floats, n_rows: int) -> Ranges:
    """Ranges from the minimum and maximum alone. Any tail may be long, so the margins are wide."""
    minimum, maximum = extremes
    fraction = max(_MIN_QUICK_MARGIN, _margin_in_mean_excesses(n_rows, extremes.shape[1]) / log(n_rows + 1))
    return _with_margins(extremes, fraction * (maximum - minimum), n_rows, is_far_from_zero=maximum < 10 * minimum)


def fitted_ranges(numbers: Floats, rows: Rows) -> Ranges:
    """Ranges with a margin for each tail, so that a skewed column has more room on its long side.

    Each tail is modelled as exponential beyond a threshold (peaks over threshold), and scaled by its mean excess.
    """
    n_rows = len(rows)
    n_columns = numbers.shape[1]
    if n_columns == 0:
        return quick_ranges(numbers, rows)
    selection = as_slice(rows)
    tails = np.stack([_tails(column[selection]) for column in numbers.T], axis=-1)  # side × rank × column
    extremes = tails[:, 0]
    thresholds = tails[:, -1]
    excesses = abs(tails - thresholds[:, np.newaxis])

    full_range = np.diff(extremes, axis=0)
    trimmed_range = np.diff(thresholds, axis=0) if n_rows > 20 * _TAIL_ROWS else full_range
    min_margins = _MIN_FITTED_MARGIN * np.where(trimmed_range > 0, trimmed_range, full_range)
    multiple = _margin_in_mean_excesses(n_rows, n_columns)
    margins = np.maximum(min_margins, multiple * excesses[:, :-1].mean(axis=1))
    loo_margins = np.maximum(min_margins, multiple * excesses[:, 1:-1].mean(axis=1))
    factor = _calibration_factor(excesses[:, 0] - excesses[:, 1], loo_margins, n_rows)
    return _with_margins(extremes.copy(), factor * margins, n_rows, is_far_from_zero=thresholds[0] < 3 * extremes[0])


def _calibration_factor(overshoots: Floats, loo_margins: Floats, n_rows: int) -> float:
    """How much wider the margins must be for few of the extremes to be flagged, had each been a new row.

    `overshoots` are the extremes' distances from the next values, and `loo_margins` are the margins without them.
    """
    ratios = overshoots / np.where(loo_margins > 0, loo_margins, np.inf)
    needed = np.sort(np.nan_to_num(ratios), axis=None)
    n_flagged = max(1, int(FALSE_POSITIVE_RATE * n_rows))
    return float(np.clip(needed[max(0, len(needed) - 1 - n_flagged)], 1, _MAX_MARGIN_FACTOR))


def _margin_in_mean_excesses(n_rows: int, n_columns: int) -> float:
    """The margin, in mean excesses of an exponential tail, that gives `FALSE_POSITIVE_RATE` over all the tails.

    A new row passes an extreme with probability 1 / (n_rows + 1), and each further mean excess divides that by e.
    """
    return max(1, log(2 * max(1, n_columns) / ((n_rows + 1) * FALSE_POSITIVE_RATE)))


def _with_margins(extremes: Floats, margins: Floats, n_rows: int, is_far_from_zero: Array) -> Ranges:
    allowed = extremes + _OUTWARDS * margins
    # For a quantity that stays well above zero, a value far below its minimum is in the wrong unit, even if it is
    # within the margin. A small sample can stay above zero by chance, so it gets more room.
    floor = extremes[0] / (10 if n_rows >= 100 else 200)
    np.maximum(allowed[0], floor, out=allowed[0], where=is_far_from_zero & (extremes[0] > 0))
    return Ranges(extremes, allowed)


def _min_max(numbers: Floats, rows: Rows) -> Floats:
    """Each column's minimum and maximum as two rows, ignoring NaN."""
    n_columns = numbers.shape[1]
    if n_columns == 0:
        return np.empty((2, 0))
    # The accumulators span several rows, so that even a single column fills the SIMD lanes.
    accumulator_rows = max(1, min(len(rows) // 64, _ACCUMULATOR_CELLS // n_columns))
    minima = np.full((accumulator_rows, n_columns), np.inf)
    maxima = np.full((accumulator_rows, n_columns), -np.inf)
    step = 1 + _BLOCK_CELLS // n_columns
    for start in range(0, len(rows), step):
        block = read_only(numbers[as_slice(rows[start : start + step])])
        update_min_max(block.ravel(), minima.ravel(), maxima.ravel())
    extremes = np.array([minima.min(axis=0), maxima.max(axis=0)])
    return np.where(extremes[0] <= extremes[1], extremes, np.nan)


def _tails(column: Floats) -> Floats:
    """Two rows: the smallest values in ascending order, and the largest in descending order."""
    ordered = np.sort(column).astype(np.float64, copy=False)
    n_present = int(np.searchsorted(ordered, np.inf))
    if n_present == 0:
        return np.full((2, _TAIL_ROWS + 1), np.nan)
    ranks = np.minimum(np.arange(_TAIL_ROWS + 1), n_present // 2)
    return np.array([ordered[ranks], ordered[n_present - 1 - ranks]])
