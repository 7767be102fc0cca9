"""Choosing among scored candidates, and what that choice is really worth."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from foldwise.arrays import Array, Floats
from foldwise.metrics.definitions import Metric
from foldwise.metrics.intervals import SamplingUnits, Score, corrected_score
from foldwise.models.estimator import Estimator
from foldwise.models.jobs import Params
from foldwise.threads import one_blas_thread

_BAGS = 500
# So many standard errors behind that the remaining folds would almost never turn it round.
_HOPELESS = 3.0


@dataclass(frozen=True, eq=False)
class Ranking:
    metric: Metric
    units: SamplingUnits
    sums: Floats
    """Units × candidates, with NaN for a candidate that has no score."""
    simplest_first: Array | None
    """The candidates in that order, for the one-standard-error rule. Without it, the best wins."""
    seed: int

    @cached_property
    def means(self) -> Floats:
        return self.units.mean(self.sums)  # type: ignore[no-any-return]

    @cached_property
    def errors(self) -> Floats:
        return self.units.standard_error(self.sums)  # type: ignore[no-any-return]

    @cached_property
    def winner(self) -> int:
        return int(self._choose(self.means[np.newaxis])[0])

    def _choose(self, means: Floats) -> Array:
        """The winner under each row of mean losses."""
        means = np.nan_to_num(means, nan=np.inf)
        best: Array = means.argmin(axis=1)
        if self.simplest_first is None:
            return best
        limits = means.min(axis=1) + np.nan_to_num(self.errors[best])
        first: Array = (means[:, self.simplest_first] <= limits[:, np.newaxis]).argmax(axis=1)
        return self.simplest_first[first]

    @property
    def tied(self) -> Array:
        return self.units.is_tied(self.sums, self.sums[:, self.winner])  # type: ignore[no-any-return]

    @cached_property
    def estimate(self) -> Score:
        bags = self.units.bags(_BAGS, self.seed)
        with one_blas_thread:
            choices = self.sums.T[self._choose(bags @ self.sums / (bags @ self.units.weights)[:, np.newaxis])]
            return corrected_score(
                self.metric, self.units, self.sums[:, self.winner], choices, bags, float(np.nanmean(self.means))
            )


def simplest_first(estimator: Any, candidates: Sequence[Params]) -> Array:
    """foldwise's models know their own order, even at the end of a pipeline. For others it is the grid's."""
    prefix = ""
    while hasattr(estimator, "steps"):
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    if not isinstance(estimator, Estimator):
        return np.arange(len(candidates))
    own = [{k.removeprefix(prefix): v for k, v in settings.items() if k.startswith(prefix)} for settings in candidates]
    return np.array(sorted(range(len(candidates)), key=lambda number: estimator.complexity(own[number])))


def hopeless(units: SamplingUnits, sums: Floats) -> Array:
    """Which candidates the best so far has clearly beaten, by paired differences. Those with no score too."""
    means = units.mean(sums)
    if np.isnan(means).all():
        return np.zeros(len(means), bool)
    excess, error = units.excess(sums, sums[:, np.nanargmin(means)])
    beaten: Array = np.isnan(means) | (excess > _HOPELESS * error)
    return beaten
