"""Noticing that a search stopped while it was still getting better."""

from collections.abc import Iterator, Sequence
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np

from foldwise.arrays import Floats
from foldwise.metrics.intervals import SamplingUnits
from foldwise.models.jobs import Params

_WORTHWHILE_GAIN = 0.02


class Edge(NamedTuple):
    parameter: str
    value: float
    end: str
    """Either "highest" or "lowest"."""

    @property
    def note(self) -> str:
        return f"At the edge of the grid: {self.observation} Extend the grid beyond it."

    @property
    def observation(self) -> str:
        return f"{self.parameter}={self.value:g} is the {self.end} value tried, and the score was still improving."


def edges_reached(candidates: Sequence[Params], sums: Floats, winner: int, units: SamplingUnits) -> Iterator[Edge]:
    """The winner's numeric settings that end their range and beat the next value in by over a standard error."""
    means = units.mean(sums)
    for name, value in candidates[winner].items():
        values = np.array([_number(settings.get(name)) for settings in candidates])
        tried = np.unique(values[np.isfinite(values + means)])
        if len(tried) < 2 or _number(value) not in (tried[0], tried[-1]):
            continue
        is_highest = value == tried[-1]
        if not is_highest and (value == 0 or (isinstance(value, Integral) and value == 1 and name != "alpha")):
            continue  # There is nothing below no penalty, or below a count of one.
        neighbours = np.flatnonzero((values == tried[-2 if is_highest else 1]) & np.isfinite(means))
        best = neighbours[means[neighbours].argmin()]
        gain, error = units.excess(sums[:, best], sums[:, winner])
        if gain > max(_WORTHWHILE_GAIN * abs(means[winner]), error):
            yield Edge(name, float(value), "highest" if is_highest else "lowest")


def _number(value: object) -> float:
    return float(value) if isinstance(value, float | int | Real) and not isinstance(value, bool) else np.nan
