"""What every candidate is marked against: the folds, each row's weight, and the unit that it belongs to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import isqrt

import numpy as np

from foldwise.arrays import Array, Floats, Rows, as_slice, distinct_values, rows_of
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.holdout import Fold
from foldwise.errors import InputError
from foldwise.metrics.definitions import Metric
from foldwise.metrics.intervals import SamplingUnits, Score, held_out_score, resampled_score
from foldwise.metrics.pooled import Predictions
from foldwise.models.jobs import LeaveOneOut


def time_blocks(moments: Array, count: int, most: int) -> Array:
    """Neighbours in time have similar errors. √n blocks are both long and many as n grows."""
    return np.asarray(moments * min(most, max(isqrt(count), min(count, 8))) // count)


@dataclass(frozen=True, eq=False)
class CVPlan:
    """An *answer* is one row held out by one fold. Answers are numbered fold by fold, with rising rows."""

    dataset: Dataset
    folds: Sequence[Fold]
    metric: Metric
    seed: int
    unscored: Rows | None = None
    """Rows that are held out and predicted, but carry no weight in any score."""

    @cached_property
    def times_held_out(self) -> Array:
        if isinstance(self.folds, LeaveOneOut):
            return np.ones(len(self.dataset), np.int64)
        counts = np.zeros(len(self.dataset), np.int64)
        for fold in self.folds:
            counts[fold.test] += 1
        return counts

    @cached_property
    def _is_partition(self) -> bool:
        """Whether every row is held out exactly once."""
        return bool(self.times_held_out.min() == self.times_held_out.max() == 1)

    def _shared_out(self, values: Floats, otherwise: float) -> Floats:
        """Each row's values, along the last axis, divided among its answers if it has any."""
        times = self.times_held_out
        return np.divide(values, times, out=np.full(values.shape, otherwise, np.float64), where=times > 0)

    @cached_property
    def weights(self) -> Floats:
        """The weight of each of a row's answers. A row counts the same however often it is held out."""
        weights = self.dataset.weights.copy() if self._is_partition else self._shared_out(self.dataset.weights, 0)
        if self.unscored is not None:
            weights[self.unscored] = 0
        if not weights.any():
            raise InputError("No held-out row has any weight, so there is nothing to score.")
        return weights

    @cached_property
    def unit_of_row(self) -> Array:
        """Where there are too many rows or groups to resample one by one, they are bundled at random."""
        dataset, most = self.dataset, self.metric.most_units
        scored = slice(None) if self.weights.all() else np.flatnonzero(self.weights)
        if dataset.groups is not None:
            units = distinct_values(dataset.groups[scored])[1]
        elif dataset.times is not None:
            moments = distinct_values(dataset.times[scored])[1]
            units = time_blocks(moments, int(moments.max()) + 1, most)
        else:
            units = np.arange(np.count_nonzero(self.weights))
        if (count := int(units.max()) + 1) > most:
            bundles = np.resize(np.arange(most), count)
            np.random.default_rng(self.seed).shuffle(bundles)
            units = bundles[units]
        of_row = np.zeros(len(dataset), np.intp)
        of_row[scored] = units
        return of_row

    @cached_property
    def units(self) -> SamplingUnits:
        row_weights = self.weights * self.times_held_out
        weights = np.bincount(self.unit_of_row, row_weights)
        rows: float = int(np.count_nonzero(row_weights))
        if self.dataset.groups is not None or self.dataset.times is not None:
            rows = len(weights)
        elif self.metric.rows is not None:
            rows = row_weights.sum() ** 2 / np.square(row_weights).sum()
        if self.metric.rows is None and (strata := self.dataset.constraints.strata) is not None:
            # A metric that weighs the classes alike is only as sure as its rare classes allow.
            sizes = np.unique(strata[row_weights > 0], return_counts=True)[1]
            rows = min(rows, len(sizes) ** 2 / (1 / sizes).sum())
        return SamplingUnits(weights, float(rows), bool(len(weights) < np.count_nonzero(row_weights)))

    def units_of_first(self, folds: int) -> SamplingUnits:
        """The same units, weighted only by their answers in the first `folds`."""
        rows = np.concatenate([fold.test for fold in self.folds[:folds]])
        weights = np.bincount(self.unit_of_row[rows], self.weights[rows], len(self.units.weights))
        return replace(self.units, weights=weights)

    @cached_property
    def oof_rows(self) -> Rows:
        if isinstance(self.folds, LeaveOneOut):
            return self.dataset.rows
        return np.concatenate([fold.test for fold in self.folds])

    @cached_property
    def oof_folds(self) -> Array:
        if isinstance(self.folds, LeaveOneOut):
            return self.dataset.rows
        return np.repeat(np.arange(len(self.folds)), [len(fold.test) for fold in self.folds])

    def positions(self, fold: int, rows: Rows) -> Rows | slice:
        """The numbers of the answers that a fold gives on these rows."""
        if isinstance(self.folds, LeaveOneOut):
            return as_slice(rows)
        start, stop = np.searchsorted(self.oof_folds, [fold, fold + 1])
        own = self.oof_rows[start:stop]
        first = int(np.searchsorted(own, rows[0])) if len(rows) else 0
        if np.array_equal(own[first : first + len(rows)], rows):  # A job reports its rows in order, as a rule.
            return slice(start + first, start + first + len(rows))
        positions: Rows = start + np.searchsorted(own, rows)
        return positions

    def predictions(self, outputs: Floats) -> Predictions:
        """One model's outputs, a row of them for each answer, beside the truth."""
        rows, dataset = self.oof_rows, self.dataset
        return Predictions(
            dataset.coding,
            rows_of(dataset.targets, rows),
            outputs,
            self.weights[rows],
            self.oof_folds,
            self.unit_of_row[rows],
        )

    def unit_sums(self, answers: Predictions) -> Floats:
        losses = self.metric.losses(answers) * answers.weights
        return np.asarray(np.bincount(answers.units, losses, len(self.units.weights)), np.float64)

    def score(self, sums: Floats) -> Score:
        """The score of one candidate, with no correction for choosing."""
        if len(self.folds) == 1:
            return held_out_score(self.metric, self.units, sums)
        return resampled_score(self.metric, self.units, sums)

    def by_row(self, values: Floats) -> Floats:
        """The mean of each row's answers, or NaN for a row that no fold held out."""
        sums = np.array([np.bincount(self.oof_rows, column, len(self.dataset)) for column in values.T], np.float64)
        return (sums if self._is_partition else self._shared_out(sums, np.nan)).T
