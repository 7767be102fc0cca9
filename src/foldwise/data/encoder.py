"""The one encoder: what a fold's training rows teach about how to present any row to a model."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from foldwise.arrays import Array, Floats, Rows
from foldwise.data.schema import FIRST_LEVEL, MISSING, Features, Schema
from foldwise.errors import InputError
from foldwise.kernels.pairs import Slots, write_pairs
from foldwise.kernels.propagation import Design

MAX_LEVELS = 256
"""The cap on a category's levels wherever foldwise chooses the recipe."""

# Robust scaling bends values so that none lies further than this from the centre.
_SQUASH_LIMIT = 3.0
# Months in a year, days in a week and hours in a day.
_CALENDAR = (12, 7, 24)


@dataclass(frozen=True)
class Recipe:
    scaling: Literal["none", "standard", "robust"] = "none"
    bins: int = 0
    """How many quantile bins of piecewise-linear features each number gets."""
    max_levels: int | None = None
    """The most levels of a category that get an input of their own. The rarest then share one."""
    calendar: bool = False
    """Whether each date also gives three categories: its month, its day of the week and its hour."""


@dataclass(frozen=True, eq=False)
class Encoder:
    """Numbers become dense inputs. Knots, marks of missing numbers and levels become sparse ones, in that order."""

    recipe: Recipe
    centres: Floats
    """What a missing number is filled with, and what scaling subtracts."""
    scales: Floats
    knots: Floats
    knot_counts: Array
    missing_slots: Array
    level_slots: Array
    """The sparse input of each code of each category in turn, or −1 for a code that training never saw."""
    code_counts: Array
    dates: Array
    """The numbers whose calendar categories follow the table's own."""

    @property
    def dense_width(self) -> int:
        return len(self.centres)

    @cached_property
    def sparse_width(self) -> int:
        highest = max(self.missing_slots.max(initial=-1), self.level_slots.max(initial=-1))
        return max(len(self.knots), int(highest) + 1)

    def transform(self, features: Features, rows: Rows | slice = slice(None), dtype: Any = np.float32) -> Design:
        """The design of `rows`. Its dense part has type `dtype`, and may share memory with `features`."""
        numbers = features.numbers[rows]
        codes = _with_calendar(features.codes[rows], numbers, self.dates)
        with np.errstate(over="ignore"):
            dense = np.require(self._dense(numbers, features.is_complete), dtype, ["C", "A", "W"])
        room = len(numbers) * (2 * self.dense_width + codes.shape[1]) if self.sparse_width else 0
        starts = np.zeros(len(numbers) + 1, np.int64)
        indices, values = np.empty(room, np.int32), np.empty(room, np.float32)
        if room:
            cells = np.require(numbers, np.float64, ["C", "A", "W"]), np.require(codes, np.int32, ["C", "W"])
            write_pairs(self._slots, *cells, starts, indices, values)
        return Design(dense, starts, indices[: starts[-1]], values[: starts[-1]])

    def _dense(self, numbers: Floats, is_complete: bool) -> Floats:
        filled = numbers if is_complete else np.where(np.isnan(numbers), self.centres, numbers)
        if self.recipe.scaling == "none":
            return filled
        scaled = (filled - self.centres) / self.scales
        if self.recipe.scaling == "robust":
            np.clip(scaled, -1e9, 1e9, out=scaled)
            scaled /= np.sqrt(1 + np.square(scaled / _SQUASH_LIMIT))
        return scaled

    @cached_property
    def _slots(self) -> Slots:
        knot_starts, level_starts = (np.cumsum([0, *counts]) for counts in (self.knot_counts, self.code_counts))
        missing, levels = self.missing_slots.astype(np.int64), self.level_slots.astype(np.int64)
        return Slots(self.knots.astype(np.float64), knot_starts, missing, levels, level_starts)

    def check(self, schema: Schema) -> None:
        """Refuse arrays that would send a kernel out of bounds on rows of this schema."""
        per_number = (self.centres, self.scales, self.knot_counts, self.missing_slots)
        whole = (self.knot_counts, self.missing_slots, self.level_slots, self.code_counts, self.dates)
        if not (
            all(array.shape == (len(schema.numbers),) for array in per_number)
            and all(array.dtype == np.int64 for array in whole)
            and self.dates.tolist() == _dates(self.recipe, schema).tolist()
            and self.code_counts.tolist() == _code_counts(schema, self.dates).tolist()
            and self.level_slots.shape == (self.code_counts.sum(),)
            and all(0 <= count <= len(self.knots) for count in self.knot_counts)
            and self.knots.shape == (self.knot_counts.sum(),)
        ):
            raise InputError("The encoder does not match the columns.")


def fit_encoder(recipe: Recipe, schema: Schema, features: Features, rows: Rows, weights: Floats) -> Encoder:
    """Learn from `rows` alone. A row with no weight teaches nothing."""
    rows = rows[weights[rows] > 0]
    is_whole = len(rows) == len(features) and bool((rows == np.arange(len(rows))).all())
    numbers, weights = features.numbers if is_whole else features.numbers[rows], weights[rows]
    gaps = None if features.is_complete else np.isnan(numbers)
    ordered = _sorted_columns(numbers) if recipe.bins or recipe.scaling == "robust" else []
    if recipe.scaling == "robust":
        centres, scales = np.array([_median_and_spread(column) for column in ordered]).reshape(-1, 2).T.copy()
    else:
        centres, scales = _mean_and_spread(numbers, gaps, weights, recipe.scaling == "standard")

    knots = [_knots(column, recipe.bins) for column in ordered] if recipe.bins else []
    knot_counts = np.array([len(column) for column in knots] or [0] * len(centres), np.int64)
    has_gaps = np.zeros(len(centres), bool) if gaps is None else gaps.any(axis=0)
    missing_slots = np.where(has_gaps, knot_counts.sum() + np.cumsum(has_gaps) - 1, -1)

    taken, level_slots = int(knot_counts.sum() + has_gaps.sum()), [np.empty(0, np.int64)]
    dates = _dates(recipe, schema)
    code_counts = _code_counts(schema, dates)
    for codes, size in zip(_with_calendar(features.codes[rows], numbers, dates).T, code_counts, strict=True):
        slots = _level_slots(np.bincount(codes, minlength=size), recipe.max_levels)
        level_slots.append(np.where(slots < 0, -1, taken + slots))
        taken += slots.max() + 1
    all_knots, all_levels = np.concatenate([np.empty(0), *knots]), np.concatenate(level_slots)
    return Encoder(recipe, centres, scales, all_knots, knot_counts, missing_slots, all_levels, code_counts, dates)


def _dates(recipe: Recipe, schema: Schema) -> Array:
    columns = schema.numbers if recipe.calendar else ()
    return np.array([index for index, column in enumerate(columns) if column.kind == "date"], np.int64)


def _code_counts(schema: Schema, dates: Array) -> Array:
    levels = [len(column.levels) for column in schema.categories] + np.repeat(_CALENDAR, len(dates)).tolist()
    return FIRST_LEVEL + np.array(levels, np.int64)


def _with_calendar(codes: Array, numbers: Floats, dates: Array) -> Array:
    if len(dates) == 0:
        return codes
    days = numbers[:, dates]
    seconds = np.rint(np.clip(np.nan_to_num(days), -1e9, 1e9) * 86_400).astype(np.int64)
    months = seconds.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)
    cycles = zip((months, seconds // 86_400, seconds // 3_600), _CALENDAR, strict=True)
    return np.hstack([codes, *(np.where(np.isnan(days), MISSING, FIRST_LEVEL + n % size) for n, size in cycles)])


def _mean_and_spread(numbers: Floats, gaps: Array | None, weights: Floats, scales: bool) -> tuple[Floats, Floats]:
    if gaps is None:
        means = np.einsum("r,rc->c", weights, numbers) / weights.sum()
    else:
        present = np.einsum("r,rc->c", weights, ~gaps)
        means = np.einsum("r,rc->c", weights, np.where(gaps, 0, numbers)) / np.where(present > 0, present, 1)
    if not scales:
        return means, np.ones(len(means))
    deviations = np.nan_to_num(numbers - means, copy=False)
    spreads = np.sqrt(np.einsum("r,rc,rc->c", weights, deviations, deviations) / weights.sum())
    # A constant column's spread is only the rounding of its mean.
    return means, np.where(spreads > 1e-13 * abs(means), spreads, np.inf)


def _sorted_columns(numbers: Floats) -> list[Floats]:
    """Each column's values in order, without the missing ones."""
    columns = np.array(numbers.T, np.float64, order="C")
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
