"""`CVPlan`: the folds, metric, weights and sampling units on which every candidate is scored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from foldwise.arrays import Array, Floats, Rows, as_slice, take_rows, unique_inverse
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.holdout import Fold
from foldwise.errors import InputError
from foldwise.metrics.intervals import Score, cv_score, single_split_score
from foldwise.metrics.loss_sample import LossSample
from foldwise.metrics.metric import Metric
from foldwise.metrics.predictions import Predictions
from foldwise.metrics.sampling_units import RowDependence, SamplingUnits, time_blocks
from foldwise.models.jobs import LeaveOneOut

# As a fraction of the other model's loss.
_FAR_BETTER = 0.8


@dataclass(frozen=True, eq=False)
class CVPlan:
    """Each fold gives an out-of-fold (OOF) prediction for each row that it holds out.

    OOF predictions are ordered by fold, and then by row. Under repeated cross-validation a row has several.
    """

    dataset: Dataset
    folds: Sequence[Fold]
    metric: Metric
    seed: int
    excluded_rows: Rows | None = None
    """Rows that are held out and predicted, but have no weight in any score."""
    rows_are_units: bool = False
    """Whether to take the held-out rows as independent, whatever their groups or times."""

    @cached_property
    def n_held_out(self) -> Array:
        """How many folds hold out each row."""
        if isinstance(self.folds, LeaveOneOut):
            return np.ones(len(self.dataset), np.int64)
        counts = np.zeros(len(self.dataset), np.int64)
        for fold in self.folds:
            counts[fold.test] += 1
        return counts

    @cached_property
    def weights(self) -> Floats:
        """For each row, the weight of each of its OOF predictions. Their total is the row's sample weight."""
        weights = self._divide_by_n_held_out(self.dataset.weights.copy(), if_never=0)
        if self.excluded_rows is not None:
            weights[self.excluded_rows] = 0
        if not weights.any():
            raise InputError("No held-out row has any weight, so there is nothing to score.")
        return weights

    @cached_property
    def unit_of_row(self) -> Array:
        """Each row's sampling unit. Where those would be too many, they are merged at random."""
        scored = slice(None) if self.weights.all() else np.flatnonzero(self.weights)
        units = self._independent_units(scored)
        n_units = int(units.max()) + 1
        if n_units > self.metric.max_units:
            merged = np.resize(np.arange(self.metric.max_units), n_units)
            np.random.default_rng(self.seed).shuffle(merged)
            units = merged[units]
        unit_of_row = np.zeros(len(self.dataset), np.intp)
        unit_of_row[scored] = units
        return unit_of_row

    @cached_property
    def units(self) -> SamplingUnits:
        dataset = self.dataset
        row_weights = self.weights * self.n_held_out
        dependence = RowDependence.of(has_groups=dataset.groups is not None, has_times=dataset.times is not None)
        if self.rows_are_units:
            dependence = RowDependence.NONE
        return SamplingUnits.from_totals(
            np.bincount(self.unit_of_row, row_weights), np.square(row_weights).sum(), dependence
        )

    def units_of_first(self, n_folds: int) -> SamplingUnits:
        """The same units, weighted only by the OOF predictions of the first `n_folds` folds."""
        rows = np.concatenate([fold.test for fold in self.folds[:n_folds]])
        weights = np.bincount(self.unit_of_row[rows], self.weights[rows], len(self.units.weights))
        return replace(self.units, weights=weights)

    @cached_property
    def oof_rows(self) -> Rows:
        """The row of each OOF prediction."""
        if isinstance(self.folds, LeaveOneOut):
            return self.dataset.rows
        return np.concatenate([fold.test for fold in self.folds])

    @cached_property
    def oof_folds(self) -> Array:
        """The fold of each OOF prediction."""
        if isinstance(self.folds, LeaveOneOut):
            return self.dataset.rows
        return np.repeat(np.arange(len(self.folds)), [len(fold.test) for fold in self.folds])

    def positions(self, fold: int, rows: Rows) -> Rows | slice:
        """Where this fold's predictions for these rows lie among all the OOF predictions."""
        if isinstance(self.folds, LeaveOneOut):
            return as_slice(rows)
        start, stop = np.searchsorted(self.oof_folds, [fold, fold + 1])
        held_out = self.oof_rows[start:stop]
        first = int(np.searchsorted(held_out, rows[0])) if len(rows) else 0
        if np.array_equal(held_out[first : first + len(rows)], rows):  # A job usually reports its rows in order.
            return slice(start + first, start + first + len(rows))
        positions: Rows = start + np.searchsorted(held_out, rows)
        return positions

    def predictions(self, outputs: Floats) -> Predictions:
        """One candidate's OOF outputs, with their targets, weights, folds and units."""
        rows = self.oof_rows
        targets = take_rows(self.dataset.targets, rows)
        return Predictions(
            self.dataset.coding, targets, outputs, self.weights[rows], self.oof_folds, self.unit_of_row[rows]
        )

    def unit_sums(self, predictions: Predictions) -> Floats:
        """The weighted sum of the metric's losses in each sampling unit."""
        return self.loss_sample(predictions, self.metric).sums

    def loss_sample(self, predictions: Predictions, metric: Metric) -> LossSample:
        """All that a score is made from, under the plan's metric or any other."""
        return LossSample.of(metric, self.units, [predictions])

    def score(self, sample: LossSample) -> Score:
        """One candidate's score, with no correction for selection."""
        return single_split_score(sample) if len(self.folds) == 1 else cv_score(sample)

    def is_tied(self, sums: Floats, reference: Floats) -> Any:
        """Whether each column of `sums` cannot be told from the better `reference`.

        A far worse model's loss swings so widely that a paired t-test can miss a gap that is there in every unit. Each
        unit's fractions of the two losses do not swing with it.
        """
        units = self.units
        is_tied = units.is_tied(sums, reference)
        if self.metric.is_pooled:
            return is_tied
        totals = sums.T + reference
        relative = (units.weights * (sums.T - reference) / np.where(totals > 0, totals, np.inf)).T
        is_far_worse = reference.sum() < _FAR_BETTER * sums.sum(axis=0)
        return is_tied & ~(is_far_worse & ~units.is_tied(relative, np.zeros(len(reference))))

    def by_row(self, values: Floats) -> Floats:
        """For each row, the mean of `values` over its OOF predictions, or NaN if no fold held it out."""
        sums = np.array([np.bincount(self.oof_rows, column, len(self.dataset)) for column in values.T], np.float64)
        return self._divide_by_n_held_out(sums, if_never=np.nan).T

    def _independent_units(self, scored: Rows | slice) -> Array:
        """For each scored row: its group, else its block of time, else a unit of its own."""
        if self.dataset.groups is not None and not self.rows_are_units:
            return unique_inverse(self.dataset.groups[scored])[1]
        if self.dataset.times is not None and not self.rows_are_units:
            times, ranks = unique_inverse(self.dataset.times[scored])
            return time_blocks(ranks, len(times), self.metric.max_units)
        return np.arange(np.count_nonzero(self.weights))

    @cached_property
    def _is_partition(self) -> bool:
        """Whether every row is held out exactly once."""
        return bool(self.n_held_out.min() == self.n_held_out.max() == 1)

    def _divide_by_n_held_out(self, values: Floats, if_never: float) -> Floats:
        """Rows lie along the last axis. The result may be `values` itself."""
        if self._is_partition:
            return values
        quotients = np.full(values.shape, if_never, np.float64)
        return np.divide(values, self.n_held_out, out=quotients, where=self.n_held_out > 0)
