"""Learning an encoder from a fold's training rows, and from nothing else."""

import numpy as np

from foldwise.arrays import Array, Floats, Rows, as_slice
from foldwise.data.preprocessing.encoder import Encoder, EncoderConfig, calendar_dates, count_codes
from foldwise.data.preprocessing.moments import measure, unscaled
from foldwise.data.table.features import Features
from foldwise.data.table.schema import Schema
from foldwise.data.table.sparse import column_moments, column_peaks
from foldwise.kernels.encoding.standardising import Standardised

# Quantiles of more rows than this would hardly differ, and would need a sorted copy of them all.
_ROWS_FOR_QUANTILES = 30_000
_TURNED_ROWS = 1024


def fit_encoder(
    recipe: EncoderConfig, schema: Schema, features: Features, rows: Rows, weights: Floats, n_jobs: int | None = None
) -> Encoder:
    """A row with no weight teaches nothing."""
    rows = rows if weights.all() else rows[weights[rows] > 0]
    table, width = unscaled(features.numbers, rows), features.numbers.shape[1]
    moments = measure(table, weights, n_jobs)
    is_ranked = recipe.bins or recipe.scaling == "robust"
    ordered = _sorted_columns(features.numbers, spread_sample(rows, _ROWS_FOR_QUANTILES)) if is_ranked else []
    if recipe.scaling == "robust":
        centres, scales = np.array([_median_and_spread(column) for column in ordered]).reshape(-1, 2).T.copy()
    else:
        centres = (moments.distances / np.where(moments.present > 0, moments.present, 1))[:width]
        scales = _spreads(table, weights, centres, n_jobs) if recipe.scaling == "standard" else np.ones(len(centres))

    knots = [_knots(column, recipe.bins) for column in ordered] if recipe.bins else []
    knot_counts = np.array([len(column) for column in knots], np.int64) if knots else np.zeros(len(centres), np.int64)
    has_gaps = moments.absent[:width] > 0
    missing_slots = np.where(has_gaps, knot_counts.sum() + np.cumsum(has_gaps) - 1, -1)

    taken, level_slots = int(knot_counts.sum() + has_gaps.sum()), [np.empty(0, np.int64)]
    dates = calendar_dates(recipe, schema)
    code_counts = count_codes(schema, dates)
    every_code = features.with_calendar(dates)
    place = as_slice(rows)
    for codes, size in zip(every_code.T, code_counts, strict=True):
        slots = _level_slots(np.bincount(codes[place], minlength=size), recipe.max_levels)
        level_slots.append(np.where(slots < 0, -1, taken + slots))
        taken += slots.max() + 1
    all_knots, all_levels = np.concatenate([np.empty(0), *knots]), np.concatenate(level_slots)
    slots_and_counts = (knot_counts, missing_slots, all_levels, code_counts, dates)
    return Encoder(
        recipe, centres, scales, all_knots, *slots_and_counts, _sparse_factors(recipe, features, rows, weights)
    )


def _sparse_factors(recipe: EncoderConfig, features: Features, rows: Rows, weights: Floats) -> Floats:
    """Under any scaling, a column that training never used stays 0 whatever it holds later."""
    if features.sparse is None:
        return np.empty(0)
    if recipe.scaling == "none":
        return np.ones(features.sparse.shape[1])
    matrix = features.sparse[rows]
    # Nothing is centred here, so a column without zeros is measured from 0.
    sizes = np.hypot(*column_moments(matrix, weights[rows])) if recipe.scaling == "standard" else column_peaks(matrix)
    return 1 / np.where(sizes > 0, sizes, np.inf)


def spread_sample(rows: Rows, most: int) -> Rows:
    """At most this many of `rows`, from all over them. Golden-ratio steps fall in with no cycle of the table."""
    if len(rows) <= most:
        return rows
    return rows[np.sort((np.arange(most) * 0.6180339887498949 % 1 * len(rows)).astype(np.intp))]


def _spreads(table: Standardised, weights: Floats, means: Floats, n_jobs: int | None) -> Floats:
    table.centres[: len(means)] = means
    moments = measure(table, weights, n_jobs)
    spreads = np.sqrt(moments.squares[: len(means)] / (moments.present[:1] + moments.absent[:1]))
    # A constant column's spread is only the rounding of its mean.
    return np.where(spreads > 1e-13 * abs(means), spreads, np.inf)


def _sorted_columns(numbers: Floats, rows: Rows) -> list[Floats]:
    """Each column's values in order, without the missing ones."""
    columns = np.empty((numbers.shape[1], len(rows)))
    for start in range(0, len(rows), _TURNED_ROWS):
        columns[:, start : start + _TURNED_ROWS] = numbers[rows[start : start + _TURNED_ROWS]].T
    columns.sort(axis=1)
    return [column[: np.searchsorted(column, np.inf)] for column in columns]


def _quantiles(ordered: Floats, count: int) -> Floats:
    """`count` evenly spaced order statistics, from the least to the greatest."""
    return ordered[(np.arange(count) * (len(ordered) - 1) + (count - 1) // 2) // (count - 1)]


def _median_and_spread(ordered: Floats) -> tuple[float, float]:
    """The spread is the interquartile range, or half the range where the quartiles meet.

    A column that was constant in training gets an infinite spread, so it stays 0 whatever it holds later.
    """
    if len(ordered) == 0:
        return 0.0, np.inf
    least, lower, median, upper, greatest = _quantiles(ordered, 5).tolist()
    return median, upper - lower or (greatest - least) / 2 or np.inf


def _knots(ordered: Floats, bins: int) -> Floats:
    """Quantiles in which a value counts as the square root of its repeats.

    So a column that is mostly zero still spends its bins on the rest. One bin would only repeat the number
    itself, so a column with two distinct values gets none.
    """
    firsts = np.flatnonzero(np.diff(ordered, prepend=-np.inf))
    if len(firsts) > bins + 1:
        shares = np.sqrt(np.diff(firsts, append=len(ordered)))
        reached = np.cumsum(shares)
        firsts = firsts[np.unique(np.searchsorted(reached, np.linspace(0, reached[-1], bins + 1)))]
    knots = ordered[firsts]
    return knots if len(knots) > 2 else knots[:0]


def _level_slots(counts: Array, max_levels: int | None) -> Array:
    """Number the codes that training saw. Past `max_levels`, rare and unseen codes share the last number."""
    kept = counts > 0
    if max_levels is None or kept.sum() <= max_levels:
        return np.where(kept, np.cumsum(kept) - 1, -1)
    kept = counts > np.sort(counts)[-max_levels - 1]
    return np.where(kept, np.cumsum(kept) - 1, int(kept.sum()))
