"""The winner's score on later rows, for a table that has a date but was shuffled.

Shuffled folds let a model train on each held-out row's neighbours in time, which it will not have for new rows. No test
of the out-of-fold errors can rule that out: a model that has learnt each shop's level in each month leaves errors with
no trace of time. So the winner is fitted to the earlier rows, and scored on the latest.
"""

import time
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from foldwise.arrays import Floats, Rows, unique_inverse
from foldwise.automl.refit import fit_winner
from foldwise.data.dataset.holdout import Fold
from foldwise.diagnostics.date_columns import date_columns
from foldwise.diagnostics.findings.context import CheckContext
from foldwise.diagnostics.holdout_samples import held_out_sample, training_sample
from foldwise.diagnostics.independence import standard_error
from foldwise.diagnostics.perturbation import Perturbation, PerturbedPredictor
from foldwise.diagnostics.record import LaterScores
from foldwise.evaluation.in_memory import score_model
from foldwise.metrics.predictions import Predictions
from foldwise.models.fitted import FittedModel
from foldwise.models.unwrap import model_fitted_to
from foldwise.notes import Finding, Interface, Note
from foldwise.threads import one_blas_thread
from foldwise.wording import format_number, quoted

_MAX_COLUMNS = 3
_LATER_FRACTION = 0.2
_MIN_LATER_ROWS = 10
# To count, the loss must rise by this factor, by this fraction of the baseline's, and by so many standard errors.
_MIN_RATIO = 1.2
_MIN_RISE = 0.01
_STANDARD_ERRORS = 3.0
# The test clips each row's rise to this many mean losses, or a few huge ones would swell the standard error.
_MAX_ROW_RISE = 3


@dataclass(frozen=True, eq=False)
class FlatteredByShuffling(Finding):
    title = "Worse on later rows"

    scores: LaterScores
    metric: str
    later_score: float
    shuffled_score: float
    has_missing_times: bool

    @property
    def observation(self) -> str:
        return (
            f"on the latest rows by {quoted(self.scores.column)}, the model's {self.metric} is "
            f"{format_number(self.later_score)} if it trains only on earlier ones, against "
            f"{format_number(self.shuffled_score)} if the rows are shuffled. So the shuffled scores will not hold for "
            "the future."
        )

    def advice(self, interface: Interface) -> str:
        option = interface.option("order_by", self.scores.column)
        first = "fill or drop its missing values and " if self.has_missing_times else ""
        return f"If the model is to predict later rows, {first}pass {option}."


@dataclass(frozen=True)
class LaterRowsNotScored(Note):
    column: str

    def text(self, interface: Interface) -> str:
        return (
            "There was no time to check that the scores hold on later rows. If the model is to predict those, pass "
            f"{interface.option('order_by', self.column)}."
        )


def check_later_rows(
    context: CheckContext, metric: Any, n_jobs: int | None, deadline: float
) -> FlatteredByShuffling | LaterRowsNotScored | None:
    """For the first date that shuffling is flattered by. No fit starts after `deadline`. `metric` is the user's."""
    if context.dataset.times is not None or not context.relative_loss < 1:
        return None
    for column, times in list(date_columns(context.dataset).items())[:_MAX_COLUMNS]:
        if (fold := _latest_rows(context, times)) is None:
            continue
        backtest = _Backtest(context, column, times, fold, n_jobs, deadline)
        try:
            with one_blas_thread:
                if backtest.is_flattered():
                    return backtest.finding(metric)
        except _OutOfTime:
            return LaterRowsNotScored(column)
        except _CannotFit:
            continue
    return None


def _latest_rows(context: CheckContext, times: Floats) -> Fold | None:
    """About a fifth of the rows, cut between two times. Rows without a time are trained on."""
    rows = np.flatnonzero(context.dataset.weights)
    distinct, counts = np.unique(times[rows][~np.isnan(times[rows])], return_counts=True)
    if len(distinct) < 2:
        return None
    n_after = counts.sum() - np.cumsum(counts)[:-1]
    is_later = times[rows] > distinct[abs(n_after - _LATER_FRACTION * counts.sum()).argmin()]
    return Fold(rows[~is_later], rows[is_later]) if _MIN_LATER_ROWS <= is_later.sum() <= 0.6 * len(rows) else None


class _OutOfTime(Exception):
    pass


class _CannotFit(Exception):
    pass


@dataclass(frozen=True, eq=False)
class _Backtest:
    """Losses on one sample of the latest rows, with and without other rows of their period in training."""

    context: CheckContext
    column: str
    times: Floats
    fold: Fold
    n_jobs: int | None
    deadline: float

    def is_flattered(self) -> bool:
        """The cheap comparisons come first, so that an irrelevant date costs one fit."""
        plan = self.context.selector.plan
        is_held_out = plan.weights[self._rows] > 0
        if is_held_out.sum() >= _MIN_LATER_ROWS:
            outputs = plan.by_row(self.context.selector.oof_outputs)[self._rows]
            out_of_fold = np.where(is_held_out, self._losses(np.nan_to_num(outputs)), np.nan)
            if not self._is_worse_than(out_of_fold):
                return False
        return self._is_worse_than(self._shuffled_losses)

    def finding(self, metric: Any) -> FlatteredByShuffling:
        context = self.context
        rows = np.sort(self._rows)
        data = context.split.train.take(rows)
        data = replace(data, roles={**data.roles, "order_by": self.times[rows]})
        model = self._forward_model.replace(decision=context.model.decision)
        scores = score_model(model, data, metric, context.selector.plan.seed)
        later = LaterScores(scores, self.column, len(rows))
        loss = context.loss_metric
        weights = context.dataset.weights[self._rows]
        forward, shuffled = np.average([self._forward_losses[0], self._shuffled_losses], axis=1, weights=weights)
        has_missing = bool(np.isnan(self.times).any())
        return FlatteredByShuffling(later, loss.label, loss.from_loss(forward), loss.from_loss(shuffled), has_missing)

    def _is_worse_than(self, reference: Floats) -> bool:
        """By paired differences, on the rows that `reference` has. If time is irrelevant, the plan's units hold."""
        is_known = ~np.isnan(reference)
        rows = self._rows[is_known]
        dataset = self.context.dataset
        weights = dataset.weights[rows]
        units = rows if dataset.groups is None else dataset.groups[rows]
        mean_loss = float(np.average(reference[is_known], weights=weights))
        least_rise = max((_MIN_RATIO - 1) * mean_loss, _MIN_RISE * self.context.baseline_loss)
        limit = _MAX_ROW_RISE * max(mean_loss, least_rise)
        for rises in (self._forward_losses - reference)[:, is_known]:
            clipped = rises.clip(-limit, limit)
            error = standard_error(clipped, weights, units)
            is_significant = np.average(clipped, weights=weights) > _STANDARD_ERRORS * error
            if not (is_significant and np.average(rises, weights=weights) > least_rise):
                return False
        return True

    @cached_property
    def _rows(self) -> Rows:
        return held_out_sample(self.context.dataset, self.fold.test, self.context.selector.plan.seed)

    @cached_property
    def _forward_model(self) -> FittedModel:
        return self._fit(self.fold.train)

    @cached_property
    def _forward_losses(self) -> Floats:
        """As 3 × rows: with the rows' own dates, and with this date or all of them drawn from the earlier rows.

        A polynomial goes astray past the range of any column, even one that says nothing. If earlier dates cure that,
        time does not matter.
        """
        dataset = self.context.dataset
        plan = self.context.selector.plan
        n_rows = len(self._rows)
        donors = np.random.default_rng(plan.seed).choice(self.fold.train, n_rows)
        predictor = PerturbedPredictor(self._forward_model, dataset.take(np.r_[self._rows, donors]), plan.metric.needs)
        names = date_columns(dataset)
        dates = [column for column in dataset.schema.numbers if column.name in names]
        this_date = [column for column in dates if column.name == self.column]
        swaps = [Perturbation(columns, np.arange(n_rows, 2 * n_rows)) for columns in ([], this_date, dates)]
        outputs = predictor.outputs(n_rows, swaps)
        return np.array([self._losses(each) for each in outputs])

    @cached_property
    def _shuffled_losses(self) -> Floats:
        """Each half of the later rows is predicted by a fit like the forward one, but that has seen the other half."""
        dataset = self.context.dataset
        plan = self.context.selector.plan
        rng = np.random.default_rng(plan.seed)
        groups = unique_inverse(self.fold.test if dataset.groups is None else dataset.groups[self.fold.test])[1]
        is_first_half = (rng.permutation(groups.max() + 1) % 2 == 0)[groups]
        outputs = np.zeros((len(self._rows), dataset.coding.n_outputs))
        for seen in (self.fold.test[is_first_half], self.fold.test[~is_first_half]):
            is_scored = ~np.isin(self._rows, seen)
            if is_scored.any():
                model = self._fit(rng.choice(np.r_[self.fold.train, seen], len(self.fold.train), replace=False))
                inputs = model.inputs_of(dataset.take(self._rows[is_scored]))
                outputs[is_scored] = model.outputs(inputs, plan.metric.needs)
        return self._losses(outputs)

    def _fit(self, rows: Rows) -> FittedModel:
        if time.time() > self.deadline:
            raise _OutOfTime
        selector = self.context.selector
        dataset = self.context.dataset
        rows = training_sample(dataset, rows, selector.plan.seed)
        try:
            fitted = fit_winner(selector.winner.without_fold_models(), dataset, rows, self.n_jobs, n_seeds=1)
        except Exception as error:  # Another library's model may refuse these rows, as when they hold one class.
            raise _CannotFit from error
        return model_fitted_to(dataset, fitted)

    def _losses(self, outputs: Floats) -> Floats:
        return self.context.loss_metric.losses(Predictions.of_one_model(self.context.dataset, self._rows, outputs))
