"""Choosing among cross-validated candidates: racing, and the one-standard-error rule.

`Search` and `select` both choose with these. Losses come as `sums`: sampling units × candidates, with NaN for a
candidate that has no score.
"""

from collections.abc import Sequence
from math import inf

import numpy as np

from foldwise.arrays import Array, Floats
from foldwise.execution.scheduler import Scheduler
from foldwise.metrics.sampling_units import SamplingUnits
from foldwise.resampling.results import CVResults, CVSubset, run_folds

# A candidate that is this many paired standard errors behind would almost never catch up on the remaining folds.
_HOPELESS_STANDARD_ERRORS = 3.0


def race(
    racers: Sequence[CVResults],
    n_first_folds: int,
    scheduler: Scheduler,
    *,
    min_excess: float = 0.0,
    alongside: Sequence[CVResults] = (),
) -> list[list[int]]:
    """Score all the candidates on the first folds, and on the rest only those that are not hopeless.

    A candidate is dropped only if its loss is also `min_excess`, as a fraction, above the best. `alongside` are
    scored in full, during the first round. Returns the indices of each racer's dropped candidates.
    """
    plan = racers[0].plan
    run_folds([*alongside, *(CVSubset(results, range(n_first_folds)) for results in racers)], scheduler)
    sums = np.hstack([_at_best_checkpoints(results, n_first_folds) for results in racers])
    is_dropped = _is_hopeless(plan.units_of_first(n_first_folds), sums, min_excess)
    masks = np.split(is_dropped, np.cumsum([len(results.grid) for results in racers])[:-1])
    later_folds = range(n_first_folds, len(plan.folds))
    survivors = [
        CVSubset(results, later_folds, np.flatnonzero(~mask).tolist())
        for results, mask in zip(racers, masks, strict=True)
    ]
    run_folds(survivors, scheduler)
    return [np.flatnonzero(mask).tolist() for mask in masks]


def _at_best_checkpoints(results: CVResults, n_folds: int) -> Floats:
    sums = results.unit_sums_so_far(n_folds)
    totals = np.nan_to_num(sums.sum(axis=0), nan=inf).reshape(-1, results.n_checkpoints)
    return sums[:, np.arange(len(totals)) * results.n_checkpoints + totals.argmin(axis=1)]


def _is_hopeless(units: SamplingUnits, sums: Floats, min_excess: float) -> Array:
    means = units.mean(sums)
    if np.isnan(means).all():
        return np.zeros(len(means), bool)
    best = np.nanargmin(means)
    excess, error = units.paired_difference(sums, sums[:, best])
    limit = np.maximum(_HOPELESS_STANDARD_ERRORS * error, min_excess * abs(means[best]))
    return np.asarray(np.isnan(means) | (excess > limit))


def simplest_within(margins: Floats | float, means: Floats, complexity: Array) -> Array:
    """The one-standard-error rule: the simplest candidate whose mean loss is within its margin of the lowest.

    Of equally simple ones the best wins. Candidates lie along the last axis, and any other axes are separate choices.
    """
    is_as_good = means <= means.min(axis=-1, keepdims=True) + margins
    simplest = np.where(is_as_good, complexity, inf).min(axis=-1, keepdims=True)
    return np.asarray(np.where(is_as_good & (complexity == simplest), means, inf).argmin(axis=-1))
