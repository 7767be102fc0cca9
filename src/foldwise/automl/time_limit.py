"""Dividing `select`'s `time_limit` among its steps, and cross-validating within it."""

import time
from dataclasses import dataclass
from math import inf

from foldwise.arguments import check_positive
from foldwise.automl.portfolio import BASELINE
from foldwise.automl.refit import Winner
from foldwise.execution.scheduler import Scheduler
from foldwise.models.family import Candidate
from foldwise.notes import Interface, Note
from foldwise.resampling.results import CVResults, run_folds

# The fractions of the limit by which the fits must end, and then the bootstrap behind the estimate.
_FITS_END = 0.85
_ESTIMATE_ENDS = 0.93
# A check may start a fit of its own only within this fraction, which leaves the refit its time.
_CHECKS_START = 0.5
# The cheap candidates may take this fraction of the time before the expensive ones have had a turn.
_CHEAP_FRACTION = 0.4
# What a fit to all the rows costs, as a multiple of cross-validation. An expensive model is fitted from several seeds.
_CHEAP_REFIT_COST = 0.6
_EXPENSIVE_REFIT_COST = 1.5
# Refitting a blend takes at most about this fraction of the time that choosing it did.
_REFIT_FRACTION = 0.6


@dataclass(frozen=True)
class TimeLimit:
    start: float
    """By `time.time`, as all deadlines are."""
    seconds: float
    will_refit: bool
    """Whether time is kept for a refit. The default one gets only what is left: more training gains more."""

    @classmethod
    def starting_now(cls, seconds: float | None, will_refit: bool) -> "TimeLimit":
        limit = inf if seconds is None else check_positive("time_limit", seconds)
        return cls(time.time(), limit, will_refit)

    @property
    def is_set(self) -> bool:
        return self.seconds < inf

    @property
    def estimate_deadline(self) -> float:
        return self.start + _ESTIMATE_ENDS * self.seconds

    @property
    def checks_deadline(self) -> float:
        return self.start + _CHECKS_START * self.seconds

    def has_time_to_refit(self, winner: Winner, fitting_seconds: float) -> bool:
        """`fitting_seconds` went to scoring every candidate and fitting the winner. A cheap one is always refitted."""
        is_cheap = not any(component.family.is_expensive for component in winner.components)
        return is_cheap or time.time() + _REFIT_FRACTION * fitting_seconds < self.start + self.seconds

    def fitting_deadline(self) -> float:
        """Call it once the data is loaded: the test and the diagnostics take about three times as long as that did."""
        reserve = min(3 * (time.time() - self.start), 0.2 * self.seconds)
        return self.start + _FITS_END * self.seconds - reserve


def run_folds_within(
    limit: TimeLimit, results: dict[Candidate, CVResults], n_jobs: int | None
) -> dict[Candidate, CVResults]:
    """Score one candidate at a time, since a half-scored one is of no use.

    The baseline is scored whatever the time, so that there is always a model to return.
    """
    deadline = limit.fitting_deadline()
    baseline = [candidate for candidate in results if candidate.family is BASELINE]
    expensive = [candidate for candidate in results if candidate.family.is_expensive]
    cheap = [candidate for candidate in results if candidate not in baseline + expensive]
    run_folds([results[candidate] for candidate in baseline], Scheduler(n_jobs))

    start = time.time()
    cheap_refit_cost = _CHEAP_REFIT_COST * (1 + limit.will_refit)
    seconds = (deadline - start) / (1 + cheap_refit_cost) * (_CHEAP_FRACTION if expensive else 1)
    for candidate in cheap:
        run_folds([results[candidate]], Scheduler(n_jobs, start + seconds))

    now = time.time()
    deadline -= cheap_refit_cost * (now - start)
    reuses_fold_models = all(results[candidate].keep.members for candidate in expensive)
    n_refits = limit.will_refit + (not reuses_fold_models)
    scheduler = Scheduler(n_jobs, now + (deadline - now) / (1 + _EXPENSIVE_REFIT_COST * n_refits))
    return results | {candidate: _longest_run(candidate, results[candidate], scheduler) for candidate in expensive}


def _longest_run(candidate: Candidate, empty: CVResults, scheduler: Scheduler) -> CVResults:
    """Cross-validate with as many iterations as there is time for, by timing one and scaling up.

    A short learning-rate schedule that completes gives a better model than a long one that is cut off.
    """
    plan = empty.plan
    family = candidate.family
    planned = family.planned_iterations(candidate.estimator, plan.dataset, plan.folds[0].train)
    longest = empty
    iterations = 1
    while (start := time.time()) < scheduler.deadline:
        shortened = {} if iterations == planned else family.iteration_params(iterations)
        grid = [{**params, **shortened} for params in candidate.grid]
        results = CVResults(plan, candidate.estimator, grid, keep=empty.keep, checkpoints=family.has_checkpoints)
        run_folds([results], scheduler)
        if not results.has_score():
            return results if longest is empty else longest
        longest = results
        affordable = int(0.9 * iterations * (scheduler.deadline - time.time()) / (time.time() - start + 1e-6))
        if iterations == planned or affordable < min(planned, 1.5 * iterations):
            break
        iterations = min(planned, affordable)
    return longest


@dataclass(frozen=True)
class NoTimeToRefit(Note):
    def text(self, interface: Interface) -> str:
        return (
            "The time limit left no time to train the model again on all the rows. To keep time for that, pass "
            f"{interface.option('refit', True)}."
        )
