"""The winner's cross-validated score under every metric, corrected for having chosen it by BBC-CV."""

import time
from dataclasses import replace
from math import inf, isnan
from typing import NamedTuple

import numpy as np

from foldwise.arrays import Floats
from foldwise.automl.portfolio import BASELINE
from foldwise.automl.selector import ModelSelector, Selection
from foldwise.evaluation.scores import Scores, collect_scores
from foldwise.metrics.bias_correction import bias_corrected_score
from foldwise.metrics.calibration import CALIBRATION_METRICS
from foldwise.metrics.definitions import metrics_for
from foldwise.metrics.intervals import Score
from foldwise.metrics.loss_sample import LossSample, References
from foldwise.metrics.metric import Metric
from foldwise.models.decision import Decision
from foldwise.models.fitted import full_response
from foldwise.models.jobs import LeaveOneOut
from foldwise.threads import map_blocks

# The optimism of choosing shrinks with the rows, so large tables need few resamples. A cell is one out-of-fold output.
_RESAMPLED_CELLS = 400_000
_MIN_RESAMPLES = 8
_MAX_RESAMPLES = 64
_MIN_CELLS_FOR_THREADS = 20_000
# Each resample's choice costs a pass for every other metric. Those gain less from the choice, so they get fewer.
_RESAMPLES_PER_RESCORED = 4


class Estimates(NamedTuple):
    scores: Scores
    """For `Result.estimates`. The metric that made the choice comes first."""
    losses: References
    """The winner's out-of-fold losses."""


def estimate_scores(
    selector: ModelSelector, decision: Decision | None = None, n_jobs: int | None = None, deadline: float = inf
) -> Estimates:
    plan = selector.plan
    coding = plan.dataset.coding
    others = [
        metric
        for metric in metrics_for(coding, decision)
        if metric.definition != plan.metric.definition and not _obstacle(metric, selector)
    ]
    predictions = plan.predictions(selector.oof_outputs)
    losses = {metric.definition: plan.loss_sample(predictions, metric) for metric in (plan.metric, *others)}
    draws, reselected = _reselect(selector, [losses[metric.definition] for metric in others], n_jobs, deadline)

    def corrected(metric: Metric) -> Score | str:
        if obstacle := _obstacle(metric, selector):
            return obstacle
        sums = reselected[metric.definition]
        is_chosen_by = metric.definition == plan.metric.definition
        mean_candidate_loss = float(np.nanmean(plan.units.mean(selector.selection.sums))) if is_chosen_by else inf
        winner = replace(losses[metric.definition], metric=metric)
        if metric is plan.metric and not winner.is_defined and not isnan(winner.mean):
            # A proportion of no trials, as precision is if nothing is predicted positive, could be anything.
            return Score(float(metric.from_loss(winner.mean)), 0.0, 1.0)
        return bias_corrected_score(winner, sums, draws[: len(sums)], mean_candidate_loss)

    scores = collect_scores(coding, decision, plan.metric, corrected)
    is_constant = all(component.family is BASELINE for component in selector.winner.components)
    for metric in CALIBRATION_METRICS:
        if metric.suits(coding) and metric.name not in scores:
            obstacle = "the winner is a constant" if is_constant else _obstacle(metric, selector)
            scores.add(metric, obstacle or plan.score(plan.loss_sample(predictions, metric.with_decision(decision))))
    return Estimates(scores, losses)


def _obstacle(metric: Metric, selector: ModelSelector) -> str | None:
    """Why the out-of-fold outputs cannot give this metric, if they cannot."""
    if metric.needs_both_classes and isinstance(selector.plan.folds, LeaveOneOut):
        return "leave-one-out gives each model one row, so it has nothing to rank"
    if not _can_score(metric, selector, selector.selection):
        return f"the folds' models were not asked for {metric.needs}"
    return None


def _can_score(metric: Metric, selector: ModelSelector, selection: Selection) -> bool:
    """Another library's model gives only what the selection metric needs, and its labels come from its `predict`."""
    plan = selector.plan
    is_enough = selector.response(selection) in (metric.needs, full_response(plan.dataset.coding))
    return is_enough or metric.definition == plan.metric.definition


def _reselect(
    selector: ModelSelector, others: list[LossSample], n_jobs: int | None, deadline: float
) -> tuple[Floats, dict[object, Floats]]:
    """Repeat the choice on bootstrap resamples. `others` are the real winner's losses under the other metrics.

    Returns how often each resample drew each unit, and for each metric's definition the unit sums of the models that
    the first so many resamples chose.
    """
    plan = selector.plan
    n_cells = len(plan.oof_rows) * plan.dataset.coding.n_outputs
    n_resamples = int(np.clip(_RESAMPLED_CELLS // n_cells, _MIN_RESAMPLES, _MAX_RESAMPLES))
    draws = plan.units.bootstrap_counts(n_resamples, plan.seed)
    n_rescored = n_resamples // _RESAMPLES_PER_RESCORED
    unknown = np.full(draws.shape[1], np.nan)
    chosen_by = np.full(draws.shape, np.nan)
    rescored = np.full((len(others), n_rescored, draws.shape[1]), np.nan)
    metrics = [sample.metric for sample in others]
    by_model = {_model_of(selector.selection): [sample.sums for sample in others]}

    def rescore(selection: Selection) -> list[Floats]:
        predictions = plan.predictions(selector.outputs(selection))
        return [
            plan.loss_sample(predictions, metric).sums if _can_score(metric, selector, selection) else unknown
            for metric in metrics
        ]

    def run(resample: int) -> None:
        if resample >= _MIN_RESAMPLES // 2 and time.time() > deadline:
            return
        again = selector.reselect(draws[resample])
        chosen_by[resample] = again.sums[:, again.winner]
        if others and resample < n_rescored:
            model = _model_of(again)
            if model not in by_model:
                by_model[model] = rescore(again)
            rescored[:, resample] = by_model[model]

    map_blocks(run, range(n_resamples), n_jobs if n_cells > _MIN_CELLS_FOR_THREADS else 1)
    definitions = [metric.definition for metric in (plan.metric, *metrics)]
    return draws, dict(zip(definitions, (chosen_by, *rescored), strict=True))


def _model_of(selection: Selection) -> tuple[object, ...]:
    """Equal for two selections whose winners give the same outputs."""
    if selection.is_blend and selection.blend is not None:
        return tuple(selection.trials), tuple(selection.blend)
    return selection.winner, selection.trials[selection.winner]
