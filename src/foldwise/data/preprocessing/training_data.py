"""The rows that column transformers are fitted on, and the statistics that several of them need."""

from dataclasses import dataclass, field

import numpy as np

from foldwise.arrays import Floats, Rows
from foldwise.data.dataset.target import TargetCoding
from foldwise.data.preprocessing.moments import select_rows, weighted_moments
from foldwise.data.table.features import Features
from foldwise.data.table.schema import Schema
from foldwise.kernels.encoding.column_stats import ColumnMoments

# Quantiles of more rows than this would hardly differ, and would need a sorted copy of them all.
_ROWS_FOR_QUANTILES = 30_000
# Transposing this many rows at a time stays in the cache.
_TRANSPOSE_BLOCK_ROWS = 1024
_GOLDEN_RATIO_CONJUGATE = 0.6180339887498949


@dataclass(eq=False)
class TrainingData:
    """A fold's training rows. The arrays cover the whole dataset, and a transformer may learn from `rows` only."""

    schema: Schema
    features: Features
    rows: Rows
    """All have a positive weight."""
    weights: Floats
    n_jobs: int | None = None
    targets: Floats | None = None
    """As `coding.encode` gives them. Both are `None` where an encoder is fitted without a target."""
    coding: TargetCoding | None = None
    # Not `cached_property`, whose lock in Python 3.11 would make the folds' threads wait for each other.
    _moments: ColumnMoments | None = field(default=None, init=False, repr=False)
    _sorted_columns: list[Floats] | None = field(default=None, init=False, repr=False)

    def moments(self) -> ColumnMoments:
        """The numeric columns' weighted moments about 0."""
        if self._moments is None:
            self._moments = self.moments_about(np.zeros(self.features.numbers.shape[1]))
        return self._moments

    def moments_about(self, centres: Floats) -> ColumnMoments:
        view = select_rows(self.features.numbers, self.rows)
        view.centres[: len(centres)] = centres
        return weighted_moments(view, self.weights, self.n_jobs)

    def sorted_columns(self) -> list[Floats]:
        """Each numeric column's observed values in ascending order, from a subsample if the rows are many."""
        if self._sorted_columns is None:
            rows = subsample_rows(self.rows, _ROWS_FOR_QUANTILES)
            self._sorted_columns = _sort_columns(self.features.numbers, rows)
        return self._sorted_columns


@dataclass(frozen=True, eq=False)
class EarlierChunks:
    """What `partial_fit` remembers of the rows before the present chunk."""

    schema: Schema
    """The present chunk's schema differs only in having more levels."""
    extremes: Floats
    """Each numeric column's minimum and maximum, as two rows. They are NaN if it has always been missing."""


def subsample_rows(rows: Rows, max_rows: int) -> Rows:
    """At most `max_rows` of `rows`, in order. Unlike a fixed stride, golden-ratio steps alias with no periodicity."""
    if len(rows) <= max_rows:
        return rows
    fractions = np.arange(max_rows) * _GOLDEN_RATIO_CONJUGATE % 1
    return rows[np.sort((fractions * len(rows)).astype(np.intp))]


def _sort_columns(numbers: Floats, rows: Rows) -> list[Floats]:
    columns = np.empty((numbers.shape[1], len(rows)))
    for start in range(0, len(rows), _TRANSPOSE_BLOCK_ROWS):
        block = slice(start, start + _TRANSPOSE_BLOCK_ROWS)
        columns[:, block] = numbers[rows[block]].T
    columns.sort(axis=1)
    # NaN sorts after infinity.
    return [column[: np.searchsorted(column, np.inf)] for column in columns]
