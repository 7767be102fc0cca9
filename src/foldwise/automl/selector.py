"""Every choice that `select` makes from held-out predictions, as one function of how the rows are weighted.

So the same choices (the penalty, the epoch, the blend and its temperature, simple against complex) can be
made again inside each bootstrap bag, which is what corrects the estimate for them.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from typing import Any

import numpy as np

from foldwise.arrays import Array, Floats
from foldwise.automl.stacking import Blender, bounds_in_a_blend
from foldwise.metrics.intervals import Score, corrected_score
from foldwise.models.jobs import Params
from foldwise.resampling.plan import CVPlan
from foldwise.resampling.results import CVResults
from foldwise.threads import map_blocks

# What choosing gains shrinks with the rows, so large tables need few bags. The work is in answers × outputs.
_BAG_WORK, _FEWEST_BAGS, _MOST_BAGS = 400_000, 8, 64
_BAGS_WITHOUT_BLEND = 200
# A blend is fitted to the rows that judge it, which alone can put it this far ahead of a model that is right.
_CLOSE = 0.02
# A model with this much more loss than the best is not as good, however few the rows that show it.
_FAR = 0.5


@dataclass(frozen=True, eq=False)
class Candidate:
    """One row of the leaderboard: an estimator, and the settings among which its best is taken."""

    name: str
    family: str
    estimator: Any
    candidates: Sequence[Params] = ({},)
    simplicity: float = inf
    """A lower one wins if it is as good as the best."""
    may_win: bool = True
    blends: bool = True


@dataclass(frozen=True, eq=False)
class Selection:
    columns: Array
    """Each entrant's best column of its scorecard."""
    blend: Floats | None
    """Each entrant's coefficient in the blend, if there is one."""
    sums: Floats
    """Units × entrants, and then the blend if there is one."""
    winner: int
    """A column of `sums`."""

    @property
    def is_blend(self) -> bool:
        return self.winner == len(self.columns)


class ModelSelector:
    def __init__(self, plan: CVPlan, entrants: Sequence[Candidate], cards: Sequence[CVResults]) -> None:
        """Each card must have a score in some column."""
        self.plan, self.entrants, self.cards = plan, entrants, cards
        self._sums = [card.unit_sums() for card in cards]
        self._all_sums = np.hstack(self._sums)
        self._starts = np.cumsum([0, *(card.columns for card in cards)])
        # Someone who asks for no networks wants one model that can be written down, so nothing is blended.
        has_network = any(entrant.family == "network" for entrant in entrants)
        self._blended = [index for index, e in enumerate(entrants) if has_network and e.blends and e.may_win]
        # A network on its own is a blend too, with one member and a temperature.
        finalists = [e.may_win and e.family != "network" for e in entrants] + [True] * has_network
        self._finalists = np.flatnonzero(finalists if any(finalists) else [True] * len(entrants))
        self._simplicity = np.array([*(entrant.simplicity for entrant in entrants), inf])[self._finalists]
        self._linear_bounds = bounds_in_a_blend(plan.dataset.coding, plan.dataset.targets)
        self._prepared: dict[tuple[int, int], Floats] = {}

    @cached_property
    def _blender(self) -> Blender:
        return Blender(self.plan.dataset.coding, self.plan.dataset.targets[self.plan.oof_rows])

    @cached_property
    def selection(self) -> Selection:
        return self._decide(np.ones(len(self.plan.units.weights)), None)

    def _decide(self, bag: Floats, start: Floats | None) -> Selection:
        totals = np.nan_to_num(bag @ self._all_sums, nan=inf)
        columns = np.array([totals[a:b].argmin() for a, b in zip(self._starts, self._starts[1:], strict=False)])
        sums, blend = self._all_sums[:, self._starts[:-1] + columns], None
        if self._blended:
            blend = np.zeros(len(columns))
            blend[self._blended] = self._fit_blend(columns, bag, None if start is None else start[self._blended])
            answers = self.plan.predictions(self._blend_outputs(columns, blend))
            sums = np.column_stack([sums, self.plan.unit_sums(answers)])
        return Selection(columns, blend, sums, self._simplest_as_good(sums[:, self._finalists], bag))

    def _fit_blend(self, columns: Array, bag: Floats, start: Floats | None) -> Floats:
        plan, keys = self.plan, [(index, int(columns[index])) for index in self._blended]
        for index, column in set(keys) - set(self._prepared):
            self._prepared[index, column] = self._blender.prepare(self._member_outputs(index, column))
        weights = (plan.weights * bag[plan.unit_of_row])[plan.oof_rows]
        members = np.stack([self._prepared[key] for key in keys])
        return self._blender.fit(members, weights, int(np.count_nonzero(plan.weights)), start)

    def bounds(self, index: int) -> Floats | None:
        """What an entrant's outputs are held within as a member of the blend."""
        return None if self.entrants[index].family == "network" else self._linear_bounds

    def _member_outputs(self, index: int, column: int) -> Floats:
        outputs, bounds = self.cards[index].outputs(column), self.bounds(index)
        return outputs if bounds is None else outputs.clip(*bounds)

    def _blend_outputs(self, columns: Array, blend: Floats) -> Floats:
        parts: list[Floats] = [blend[i] * self._member_outputs(i, columns[i]) for i in np.flatnonzero(blend).tolist()]
        return sum(parts[1:], parts[0])

    def _simplest_as_good(self, sums: Floats, bag: Floats) -> int:
        """As good means within one standard error of the best, by paired differences, or both tied and close."""
        units, drawn = self.plan.units, np.repeat(np.arange(len(bag)), bag.astype(np.intp))
        units, sums = replace(units, weights=units.weights[drawn]), sums[drawn]
        means = units.mean(sums)
        best = np.lexsort((self._simplicity, means))[0]
        errors = np.nan_to_num(units.excess(sums, sums[:, best])[1])
        margins = np.clip(_CLOSE * abs(means[best]), errors, units.critical_value * errors)
        if self.plan.metric.bounds != "none":
            margins = np.minimum(margins, _FAR * means[best])
        # Differences at the level of rounding are none, however steady they are.
        rounding = 1e-9 * abs(means[best]) + 1e-20 * abs(means).max()
        as_good = np.flatnonzero(means <= means[best] + margins + rounding)
        return int(self._finalists[as_good[np.lexsort((means[as_good], self._simplicity[as_good]))[0]]])

    def outputs(self) -> Floats:
        """The winner's held-out outputs, a row for each answer."""
        selection = self.selection
        if selection.is_blend and selection.blend is not None:
            return self._blend_outputs(selection.columns, selection.blend)
        return self.cards[selection.winner].outputs(selection.columns[selection.winner])

    def estimate(self, n_jobs: int | None, deadline: float = inf) -> Score:
        plan, selection = self.plan, self.selection
        winner = selection.sums[:, selection.winner]
        work = len(plan.oof_rows) * plan.dataset.coding.outputs
        count = min(_MOST_BAGS, max(_FEWEST_BAGS, _BAG_WORK // work)) if self._blended else _BAGS_WITHOUT_BLEND
        bags = plan.units.bags(count, plan.seed)

        def choose(number: int) -> Floats | None:
            if number >= _FEWEST_BAGS // 2 and time.time() > deadline:
                return None
            again = self._decide(bags[number], selection.blend)
            return again.sums[:, again.winner]

        chosen = map_blocks(choose, range(count), n_jobs if self._blended and work > 20_000 else 1)
        done = [number for number, sums in enumerate(chosen) if sums is not None]
        choices, typical = np.array([chosen[number] for number in done]), plan.units.mean(selection.sums).mean()
        return corrected_score(plan.metric, plan.units, winner, choices, bags[done], typical)
