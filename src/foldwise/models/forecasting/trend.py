"""The part of a forecast that is taken out of the target before a model is fitted, and added back to its outputs."""

from dataclasses import dataclass

import numpy as np

from foldwise.arrays import Array, Floats, Rows
from foldwise.data.table.features import Features
from foldwise.errors import InputError


@dataclass(frozen=True, eq=False)
class Level:
    """How far the target's level was from the one that is forecast: piecewise linear, and 0 after the last knot."""

    knots: Floats
    values: Floats
    """Knots × outputs."""

    def at(self, times: Floats) -> Floats:
        """A missing time counts as a later one."""
        levels = np.column_stack([np.interp(times, self.knots, column, right=0) for column in self.values.T])
        return np.where(np.isnan(levels), 0, levels)


@dataclass(frozen=True, eq=False)
class Season:
    """Smooth cycles in time: a Fourier series."""

    periods: Floats
    weights: Floats
    """The terms of `harmonics` × outputs."""

    def at(self, times: Floats) -> Floats:
        terms = harmonics(times, self.periods)
        # Not a matrix product, whose rounding would depend on how many rows are predicted together.
        return np.asarray((terms[:, :, np.newaxis] * self.weights).sum(axis=1))


def harmonics(times: Floats, periods: Floats) -> Floats:
    """Rows × terms: a sine for each period, and then a cosine. A missing time gives 0."""
    angles = np.multiply.outer(times, 2 * np.pi / periods)
    return np.asarray(np.nan_to_num(np.hstack([np.sin(angles), np.cos(angles)])))


@dataclass(frozen=True, eq=False)
class Trend:
    """A straight line in some numeric columns, plus a level and a season that move with the column `clock`."""

    columns: Array
    """Positions among the numeric columns, as `clock` is."""
    centres: Floats
    """Where the line is 0. A missing value counts as its column's centre."""
    slopes: Floats
    """Columns × outputs."""
    clock: int | None = None
    level: Level | None = None
    season: Season | None = None

    def outputs(self, features: Features, rows: Rows | slice) -> Floats:
        numbers = features.numbers[rows]
        outputs: Floats = np.zeros((len(numbers), self.slopes.shape[1]))
        with np.errstate(over="ignore", invalid="ignore"):
            for column, centre, slopes in zip(self.columns, self.centres, self.slopes, strict=True):
                outputs += np.multiply.outer(np.nan_to_num(numbers[:, column] - centre), slopes)
            for part in (self.level, self.season):
                if part is not None and self.clock is not None:
                    outputs += part.at(numbers[:, self.clock].astype(np.float64))
        return outputs

    def or_none(self) -> "Trend | None":
        """`None` in place of a trend that has no parts."""
        return self if len(self.columns) or self.level or self.season else None

    def check(self, n_numbers: int, n_outputs: int) -> None:
        level = self.level
        season = self.season
        is_valid = (
            self.columns.dtype == np.int64
            and self.columns.shape == self.centres.shape == (self.columns.size,)
            and self.slopes.shape == (self.columns.size, n_outputs)
            and all(0 <= column < n_numbers for column in self.columns.tolist())
            and (self.clock is None or 0 <= self.clock < n_numbers)
            and (level is None or (level.knots.ndim == 1 and level.knots.size > 0))
            and (level is None or level.values.shape == (level.knots.size, n_outputs))
            and (season is None or (season.periods.ndim == 1 and (season.periods > 0).all()))
            and (season is None or season.weights.shape == (2 * season.periods.size, n_outputs))
        )
        if not is_valid:
            raise InputError("A member's trend does not fit its columns or its target.")
