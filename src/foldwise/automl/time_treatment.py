"""Choosing how time is treated under `order_by`, by forward validation of a cheap regression.

A treatment's score is its mean log squared error on the folds, plus a margin for each assumption about the future.
"""

from dataclasses import replace
from functools import cache
from itertools import product
from math import inf

import numpy as np

from foldwise.arrays import Array, Floats
from foldwise.automl.time_columns import MAX_FOLDS, find_time_columns
from foldwise.data.dataset.dataset import Dataset
from foldwise.models.forecasting.detrending import can_detrend
from foldwise.models.forecasting.regression import TimeRegression
from foldwise.models.forecasting.terms import (
    QUICK_LEVEL,
    SLOW_LEVEL,
    calendar_codes,
    clock_values,
    possible_seasons,
    recent,
)
from foldwise.models.forecasting.treatment import YEAR, TimeColumns, TimeTreatment
from foldwise.models.forecasting.trend import Trend
from foldwise.resampling.plan import CVPlan
from foldwise.threads import one_blas_thread

# The margins are in units of the log of the squared error, so 0.02 is about 2% of it.
_MARGIN = 0.02
_RECENT_SLOPE_MARGIN = 0.1
# A level that may move is preferred, since it stays constant unless it has moved, and may yet move in the newest rows.
_LEVEL_MARGINS = {QUICK_LEVEL: 0.0, SLOW_LEVEL: 0.01, 0: 0.02}
# A cycle has about this many coefficients, whose luck counts on a small table.
_CYCLE_TERMS = 10
# A wandering level can pass for a season, until the season has come round several times.
_UNREPEATED_CYCLE_MARGIN = 0.5
_MIN_CYCLES = 0.5
# It can pass for a trend too. A random walk moves one way in this many of a slow level's 8 pieces one time in 14.
_STEADY_FRACTION = 7 / 8


def choose_time_treatment(plan: CVPlan) -> TimeTreatment:
    dataset = plan.dataset
    columns = find_time_columns(plan)
    span = float(np.ptp(clock_values(dataset, columns)))
    treatments = _treatments(dataset, columns, span)
    with one_blas_thread, np.errstate(all="ignore"):
        losses = _forward_losses(plan, treatments)
        trend_of = cache(TimeRegression(dataset, dataset.rows, columns).trend)
        margins = [
            _margin(each, len(dataset)) + _wandering_margin(each, trend_of(_with_slow_level(each)), span)
            for each in treatments
        ]
    best = treatments[int(np.argmin(losses + margins))]
    # Nothing can be subtracted from classes, so each model must find a moving level for itself.
    return replace(best, shows_clock=not can_detrend(dataset) and bool(best.level_pieces or best.extrapolated))


def _treatments(dataset: Dataset, columns: TimeColumns, span: float) -> list[TimeTreatment]:
    lines = _unions([() if columns.clock is None else (columns.clock,), columns.counters, columns.drifting])
    parts = tuple(part for part, codes in calendar_codes(dataset, columns, dataset.rows).items() if np.ptp(codes))
    months = ("month",) if "month" in parts and span >= YEAR else ()
    calendars = _unions([months, tuple(part for part in parts if part != "month")])
    seasons = possible_seasons(dataset, columns) if can_detrend(dataset) else []
    seasons = [(), *(periods for periods in seasons if span >= _MIN_CYCLES * max(periods))]
    treatments = [TimeTreatment(columns, *each) for each in product(lines, _LEVEL_MARGINS, calendars, seasons)]
    can_bend = [each for each in treatments if columns.clock in each.extrapolated and each.level_pieces == QUICK_LEVEL]
    return treatments + [replace(each, is_slope_recent=True) for each in can_bend if can_detrend(dataset)]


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
        + _LEVEL_MARGINS[treatment.level_pieces]
        + _CYCLE_TERMS * (len(treatment.calendar) + len(treatment.periods)) / n_rows
    )


def _with_slow_level(treatment: TimeTreatment) -> TimeTreatment:
    """The same with a slow level, and with the clock standing for any counters."""
    columns = treatment.columns
    lines = [columns.clock if name in columns.counters and columns.clock else name for name in treatment.extrapolated]
    return replace(treatment, level_pieces=SLOW_LEVEL, extrapolated=tuple(dict.fromkeys(lines)), is_slope_recent=False)


def _wandering_margin(treatment: TimeTreatment, trend: Trend, span: float) -> float:
    """If the level moves beyond what the treatment explains, a few folds can favour a trend or a season by luck."""
    if trend.level is None:
        return 0.0
    for slopes in trend.slopes[trend.columns == trend.clock]:
        moves = np.diff(trend.level.values, axis=0) + np.outer(np.diff(trend.level.knots), slopes)
        if not _is_steady(moves, treatment.is_slope_recent).any():
            return inf
    margin = sum(_UNREPEATED_CYCLE_MARGIN / max(1, span / period - 1) for period in treatment.cycles)
    return margin if treatment.level_pieces else margin + _persistence(trend.level.values)


def _is_steady(moves: Floats, is_slope_recent: bool) -> Array:
    """For each output, whether its level's moves go one way. A recent trend may follow a flat spell, but not a fall."""
    forward = moves * np.sign(np.median(recent(moves) if is_slope_recent else moves, axis=0))
    if is_slope_recent:
        never_turns = forward.sum(axis=0) > _STEADY_FRACTION * abs(moves).sum(axis=0)
        return np.asarray(never_turns & (recent(forward) > 0).all(axis=0))
    return np.asarray((forward > 0).mean(axis=0) >= _STEADY_FRACTION)


def _persistence(levels: Floats) -> float:
    """The log of how much better the last level foretells the next than their mean does, or 0 (von Neumann's ratio)."""
    steps = np.square(np.diff(levels, axis=0)).mean(axis=0)
    return float(np.log(np.fmax(2 * levels.var(axis=0) / steps, 1)).mean())
