"""Choosing how time is treated under `order_by`, by forward validation of a cheap regression.

A wandering level can pass for a trend or a season on a few folds, so only treatments that the marginal likelihood
supports take part. One's score is its mean log squared error, plus a margin for each assumption about the future.
"""

from dataclasses import replace
from itertools import product
from math import inf

import numpy as np

from foldwise.arrays import Floats
from foldwise.automl.time_columns import MAX_FOLDS, find_time_columns
from foldwise.data.dataset.dataset import Dataset
from foldwise.models.forecasting.detrending import can_detrend
from foldwise.models.forecasting.regression import TimeRegression
from foldwise.models.forecasting.terms import calendar_codes, clock_values, possible_seasons
from foldwise.models.forecasting.treatment import YEAR, TimeColumns, TimeTreatment
from foldwise.resampling.plan import CVPlan
from foldwise.threads import one_blas_thread

# The margins are in units of the log of the squared error, so 0.02 is about 2% of it.
_MARGIN = 0.02
_RECENT_SLOPE_MARGIN = 0.1
# A cycle has about this many coefficients, whose luck counts on a small table.
_CYCLE_TERMS = 10
_MIN_CYCLES = 0.5
# By how much each part must lower the deviance. A cycle is the best of several that are tried.
_DEVIANCE_PER_LINE = 4.0
_DEVIANCE_PER_CYCLE = 8.0

_Part = tuple[str, str | float]
"""A kind and a name, since a column may be called "month" too."""


def choose_time_treatment(plan: CVPlan) -> TimeTreatment:
    dataset = plan.dataset
    columns = find_time_columns(plan)
    with one_blas_thread, np.errstate(all="ignore"):
        treatments = _supported(_treatments(dataset, columns), TimeRegression(dataset, dataset.rows, columns))
        if can_detrend(dataset):
            treatments += [
                replace(each, is_slope_recent=True) for each in treatments if columns.clock in each.extrapolated
            ]
        scores = _forward_losses(plan, treatments) + [_margin(each, len(dataset)) for each in treatments]
    # Nothing can be subtracted from classes, so each model must find a moving level for itself.
    return replace(treatments[int(np.argmin(scores))], shows_clock=not can_detrend(dataset))


def _treatments(dataset: Dataset, columns: TimeColumns) -> list[TimeTreatment]:
    span = np.ptp(clock_values(dataset, columns))
    lines = _unions([() if columns.clock is None else (columns.clock,), columns.counters, columns.drifting])
    parts = [part for part, codes in calendar_codes(dataset, columns, dataset.rows).items() if np.ptp(codes)]
    calendars = _unions([(part,) for part in parts if part != "month" or span >= YEAR])
    seasons = possible_seasons(dataset, columns) if can_detrend(dataset) else []
    seasons = [(), *(periods for periods in seasons if span >= _MIN_CYCLES * max(periods))]
    return [TimeTreatment(columns, *each) for each in product(lines, calendars, seasons)]


def _supported(treatments: list[TimeTreatment], regression: TimeRegression) -> list[TimeTreatment]:
    """Those that fit clearly better than any with only some of their parts."""
    scores: dict[frozenset[_Part], float] = {}
    for treatment in treatments:
        if (parts := _parts(treatment)) not in scores:
            cost = sum(_DEVIANCE_PER_LINE if kind == "line" else _DEVIANCE_PER_CYCLE for kind, _ in parts)
            scores[parts] = regression.deviance(treatment) + cost
    beaten = {parts for parts, fewer in product(scores, scores) if fewer < parts and scores[fewer] <= scores[parts]}
    return [each for each in treatments if _parts(each) not in beaten]


def _parts(treatment: TimeTreatment) -> frozenset[_Part]:
    """A drifting column is none: it is an input anyway, so only later rows can tell whether its effect carries on."""
    lines = set(treatment.extrapolated) - set(treatment.columns.drifting)
    cycles: list[str | float] = [*treatment.calendar, *treatment.periods]
    return frozenset([*product(["line"], lines), *product(["cycle"], cycles)])


def _unions(groups: list[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """Every way to take or leave each group."""
    return list(dict.fromkeys(sum(chosen, ()) for chosen in product(*(((), group) for group in groups))))


def _forward_losses(plan: CVPlan, treatments: list[TimeTreatment]) -> Floats:
    """Each treatment's mean log squared error.

    The first folds train on too little to tell a trend from a season, and their large errors would decide a plain
    mean. So logarithms are averaged, and a fold counts by the square of its training rows.
    """
    dataset = plan.dataset
    folds = [fold for fold in plan.folds[-MAX_FOLDS:] if all(dataset.weights[rows].any() for rows in fold)]
    total = sum(len(fold.train) ** 2 for fold in folds)
    losses = np.zeros(len(treatments))
    for train, test in folds:
        errors = TimeRegression(dataset, train, treatments[0].columns).squared_errors(treatments, test)
        if dataset.coding.is_classification:
            errors = errors.mean(axis=1, keepdims=True)
        losses += len(train) ** 2 / total * np.log(np.nan_to_num(errors, nan=inf).clip(1e-12)).mean(axis=1)
    return losses


def _margin(treatment: TimeTreatment, n_rows: int) -> float:
    columns = treatment.columns
    # A counter costs more than the clock, of which it may be only a rough copy.
    groups = [([columns.clock], 1), (columns.counters, 2), (columns.drifting, 1)]
    n_lines = sum(cost for names, cost in groups if set(names) & set(treatment.extrapolated))
    return (
        _MARGIN * (n_lines + len(treatment.cycles))
        + _RECENT_SLOPE_MARGIN * treatment.is_slope_recent
        + _CYCLE_TERMS * (len(treatment.calendar) + len(treatment.periods)) / n_rows
    )
