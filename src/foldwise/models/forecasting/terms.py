"""A regression's terms in time: a level's hat functions, a season's harmonics and a date's calendar parts."""

import numpy as np

from foldwise.arrays import Array, Floats, Rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.preprocessing.calendar import CALENDAR_PARTS
from foldwise.data.table.features import FIRST_LEVEL
from foldwise.models.forecasting.treatment import YEAR, TimeColumns, positions
from foldwise.models.forecasting.trend import Level

_LEVEL_PIECES = 48
# A clock that is a plain number may count quarters, months, weeks, days or hours.
_SEASONS_OF_A_COUNT = [(4.0,), (12.0,), (YEAR / 7,), (7.0,), (YEAR,), (7.0, YEAR), (24.0,), (24.0, 168.0)]
# One with fractions may count days, as a date does, or years.
_SEASONS_OF_FRACTIONS = [(1.0,), (1.0, 7.0), (1.0, YEAR)]
_MIN_FRACTION_STD = 0.1
_HARMONICS = np.array([1, 2, 3])


def clock_values(dataset: Dataset, columns: TimeColumns) -> Floats:
    """Each row's time: the clock's value, or without one the row's rank in time."""
    for clock in positions(dataset.schema, [columns.clock]):
        return dataset.features.numbers[:, clock].astype(np.float64)
    return np.asarray(dataset.times, np.float64)


def possible_seasons(dataset: Dataset, columns: TimeColumns) -> list[tuple[float, ...]]:
    """The choices of `TimeTreatment.periods`. A date's other cycles are among its calendar parts."""
    for clock in positions(dataset.schema, [columns.clock]):
        seasons = [(YEAR,)] if dataset.schema.numbers[clock].kind == "date" else _SEASONS_OF_A_COUNT
        has_fractions = np.std(clock_values(dataset, columns) % 1) > _MIN_FRACTION_STD
        return [*seasons, *(_SEASONS_OF_FRACTIONS if has_fractions else [])]
    return []


def calendar_codes(dataset: Dataset, columns: TimeColumns, rows: Rows) -> dict[str, Array]:
    """Each calendar part of the clock, counted from 0, if the clock is a date."""
    schema = dataset.schema
    dates = [clock for clock in positions(schema, [columns.clock]) if schema.numbers[clock].kind == "date"]
    codes = dataset.features.with_calendar(np.array(dates, np.int64))[rows, len(schema.categories) :]
    return dict(zip(CALENDAR_PARTS, codes.T - FIRST_LEVEL, strict=False))


def harmonics_of(periods: tuple[float, ...]) -> tuple[Floats, Floats]:
    """The harmonics' own periods, and their terms' scales, by which one ridge penalty shrinks the higher ones more."""
    return np.divide.outer(periods, _HARMONICS).ravel(), np.tile(1 / _HARMONICS**2, 2 * len(periods))


def level_knots(times: Floats) -> Floats:
    """Each piece covers as many distinct times."""
    distinct = np.unique(times[~np.isnan(times)])
    return distinct[np.unique(np.linspace(0, len(distinct) - 1, _LEVEL_PIECES + 1).round().astype(np.intp))]


def recent(pieces: Floats) -> Floats:
    """The last third of a level's pieces, which lie along the first axis."""
    return pieces[2 * len(pieces) // 3 :]


def hats(times: Floats, knots: Floats) -> Floats:
    """Rows × knots: the weights that interpolate between the knots. All are 0 for later rows."""
    return Level(knots, np.eye(len(knots))).at(times)
