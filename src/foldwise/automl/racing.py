"""Cross-validating `select`'s candidates. Expensive ones are raced: those that fall far behind are dropped early."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from foldwise.automl.forecasting import time_notes
from foldwise.automl.portfolio import BASELINE
from foldwise.automl.selector import ModelSelector
from foldwise.automl.time_limit import TimeLimit, run_folds_within
from foldwise.data.dataset.holdout import Fold
from foldwise.data.preprocessing.training_data import subsample_rows
from foldwise.errors import FitError
from foldwise.execution.scheduler import Scheduler
from foldwise.models.family import Candidate
from foldwise.notes import Interface, Note, Severity
from foldwise.resampling.job_results import KeepOptions
from foldwise.resampling.plan import CVPlan
from foldwise.resampling.results import CVResults, run_folds
from foldwise.resampling.selection import race

# With more folds than this, as under leave-one-out, the fold models are too many to keep.
_MAX_FOLDS_AVERAGED = 25
_FIRST_ROUND_FOLDS = 2
# A weaker model still adds diversity to the blend, so it is dropped only if its loss is also this much higher.
_MIN_EXCESS_TO_DROP = 0.25
# Past this many rows, the candidates race on a sample, and only a few go on to be fitted to all the rows.
_LARGE_ROWS = 50_000
_SAMPLE_FRACTION = 0.2
_MAX_SAMPLE_ROWS = 80_000
_KEPT_FOR_THE_BLEND = 3


@dataclass(frozen=True, eq=False)
class ScoredCandidates:
    results: dict[Candidate, CVResults]
    """For every candidate, even one that failed or was not finished."""
    dropped: dict[Candidate, str] = field(default_factory=dict)
    """When each candidate that lost a race was dropped."""

    @cached_property
    def unscored(self) -> dict[Candidate, str]:
        """Why each candidate without a score has none."""
        reasons = {}
        for candidate, results in self.results.items():
            if results.has_score():
                continue
            if results.errors:
                reasons[candidate] = f"failed: {results.first_error}"
            else:
                reasons[candidate] = self.dropped.get(candidate, "not finished within the time limit")
        return reasons

    @property
    def notes(self) -> list[Note]:
        """Losing a race is normal, and gets no note."""
        plan = next(iter(self.results.values())).plan
        return time_notes(plan, self.results) + [
            NoScore(candidate.name, reason)
            for candidate, reason in self.unscored.items()
            if candidate not in self.dropped or self.results[candidate].errors
        ]

    def raise_if_all_failed(self) -> None:
        contenders = [candidate for candidate in self.results if candidate.can_win]
        all_failed = all(candidate in self.unscored and self.results[candidate].errors for candidate in contenders)
        if all_failed or len(self.unscored) == len(self.results):
            failures = (self.results[candidate] for candidate in (*contenders, *self.results))
            error = next(results.first_error for results in failures if results.errors)
            raise FitError(f"No model could be fitted. {error}") from error


def score_candidates(
    plan: CVPlan, candidates: Sequence[Candidate], time_limit: TimeLimit, n_jobs: int | None
) -> ScoredCandidates:
    """Cross-validate the candidates, keeping their out-of-fold outputs."""
    # In time order, the early folds' models have seen too few rows to be averaged.
    keeps_fold_models = plan.dataset.times is None and len(plan.folds) <= _MAX_FOLDS_AVERAGED
    results = _empty_results(plan, candidates, keeps_fold_models)
    can_race = sum(candidate.family.is_expensive for candidate in candidates) > 1
    dropped: dict[Candidate, str] = {}
    if time_limit.is_set:
        results = run_folds_within(time_limit, results, n_jobs)
    elif can_race and len(plan.dataset) > _LARGE_ROWS:
        dropped = dict.fromkeys(_losers_on_a_sample(plan, candidates, n_jobs), "dropped after a race on a sample")
        run_folds([results[candidate] for candidate in candidates if candidate not in dropped], Scheduler(n_jobs))
    elif can_race and keeps_fold_models and len(plan.folds) > _FIRST_ROUND_FOLDS:
        dropped = dict.fromkeys(_race_over_folds(results, n_jobs), f"dropped after {_FIRST_ROUND_FOLDS} folds")
    else:
        run_folds(list(results.values()), Scheduler(n_jobs))
    scored = ScoredCandidates(results, dropped)
    scored.raise_if_all_failed()
    return scored


def _empty_results(
    plan: CVPlan, candidates: Sequence[Candidate], keeps_fold_models: bool
) -> dict[Candidate, CVResults]:
    results = {}
    for candidate in candidates:
        family = candidate.family
        keep = KeepOptions(outputs=True, members=keeps_fold_models and family.averages_folds)
        results[candidate] = CVResults(
            plan, candidate.estimator, candidate.grid, keep=keep, checkpoints=family.has_checkpoints
        )
    return results


def _race_over_folds(results: dict[Candidate, CVResults], n_jobs: int | None) -> list[Candidate]:
    """Score the cheap candidates in full and race the expensive ones. Returns those that were dropped."""
    expensive = [candidate for candidate in results if candidate.family.is_expensive]
    dropped_settings = race(
        [results[candidate] for candidate in expensive],
        _FIRST_ROUND_FOLDS,
        Scheduler(n_jobs),
        min_excess=_MIN_EXCESS_TO_DROP,
        alongside=[results[candidate] for candidate in results if candidate not in expensive],
    )
    pairs = zip(expensive, dropped_settings, strict=True)
    return [candidate for candidate, dropped in pairs if len(dropped) == len(candidate.grid)]


def _losers_on_a_sample(plan: CVPlan, candidates: Sequence[Candidate], n_jobs: int | None) -> list[Candidate]:
    """Score all the candidates on a sample of one fold, and return those that neither win nor matter to the blend."""
    sample_plan = replace(plan, folds=[_sampled_fold(plan)])
    scored = ScoredCandidates(_empty_results(sample_plan, candidates, keeps_fold_models=False))
    run_folds(list(scored.results.values()), Scheduler(n_jobs))
    scored.raise_if_all_failed()

    selector = ModelSelector(sample_plan, scored.results)
    selection = selector.selection
    kept = {selection.winner}
    if selection.blend is not None:
        heaviest = np.argsort(-selection.blend)[:_KEPT_FOR_THE_BLEND]
        kept.update(heaviest[selection.blend[heaviest] > 0].tolist())
    # Expensive models gain most from the rows that the sample lacks, so the best of them always stays.
    losses = selection.sums.sum(axis=0)
    expensive = [index for index, candidate in enumerate(selector.candidates) if candidate.family.is_expensive]
    if expensive:
        kept.add(min(expensive, key=lambda index: losses[index]))
    return [
        candidate
        for index, candidate in enumerate(selector.candidates)
        if index not in kept and candidate.family is not BASELINE
    ]


def _sampled_fold(plan: CVPlan) -> Fold:
    train, test = plan.folds[-1]
    size = min(_MAX_SAMPLE_ROWS, round(_SAMPLE_FRACTION * len(plan.dataset)))
    # The sample may repeat a row, and a fold may hold out each row only once.
    return Fold(subsample_rows(train, size), np.unique(subsample_rows(test, _MAX_SAMPLE_ROWS // 2)))


@dataclass(frozen=True)
class NoScore(Note):
    severity = Severity.WARNING

    candidate: str
    reason: str

    def text(self, interface: Interface) -> str:
        return f'"{self.candidate}" has no score, {self.reason.rstrip(".")}.'
