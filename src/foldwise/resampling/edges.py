"""Noticing that the winner lies at the edge of the grid, with the score still improving."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np

from foldwise.arrays import Floats
from foldwise.metrics.sampling_units import SamplingUnits
from foldwise.models.jobs import Params
from foldwise.notes import Finding, Interface

_MIN_RELATIVE_GAIN = 0.02


class Edge(NamedTuple):
    parameter: str
    value: float
    end: str
    """Either "highest" or "lowest"."""


@dataclass(frozen=True)
class AtGridEdge(Finding):
    title = "At the edge of the grid"

    edge: Edge
    is_users_grid: bool = True

    @property
    def observation(self) -> str:
        parameter, value, end = self.edge
        return f"{parameter}={value:g} is the {end} value tried, and the score was still improving."

    def advice(self, interface: Interface) -> str:
        return "Extend the grid beyond it." if self.is_users_grid else "Try values beyond it with fw.Search."


def find_grid_edges(grid: Sequence[Params], sums: Floats, winner: int, units: SamplingUnits) -> list[Edge]:
    """The winner's numeric parameters that end their range, and beat the next value by over a standard error."""
    means = units.mean(sums)
    edges = []
    for name, value in grid[winner].items():
        values = np.array([_number(params.get(name)) for params in grid])
        tried = np.unique(values[np.isfinite(values + means)])
        if len(tried) < 2 or _number(value) not in (tried[0], tried[-1]):
            continue
        is_highest = value == tried[-1]
        if not is_highest and (value == 0 or (isinstance(value, Integral) and value == 1 and name != "alpha")):
            continue  # There is nothing below no penalty, or below a count of one.
        neighbours = np.flatnonzero((values == tried[-2 if is_highest else 1]) & np.isfinite(means))
        best_neighbour = neighbours[means[neighbours].argmin()]
        gain, error = units.paired_difference(sums[:, best_neighbour], sums[:, winner])
        if gain > max(_MIN_RELATIVE_GAIN * abs(means[winner]), error):
            edges.append(Edge(name, float(value), "highest" if is_highest else "lowest"))
    return edges


def _number(value: object) -> float:
    return float(value) if isinstance(value, float | int | Real) and not isinstance(value, bool) else np.nan
