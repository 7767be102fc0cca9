"""What each threshold would have cost on held-out rows, and whether to leave the one that the costs imply."""

from dataclasses import replace

import numpy as np

from foldwise.arrays import Array, Floats
from foldwise.models.decision import Costs, Decision
from foldwise.selection.marking import Marking
from foldwise.selection.pooled_metrics import is_called, is_positive

# The cheapest of many thresholds is often two standard errors ahead by luck alone.
_STANDARD_ERRORS = 3


def cost_curve(positives: Array, chances: Floats, weights: Floats, costs: Costs) -> tuple[Floats, Floats]:
    """Rising thresholds, one in each gap between the probabilities and one at each end, and each one's mean cost."""
    levels, places = np.unique(chances, return_inverse=True)
    missed, cleared = (np.cumsum(np.bincount(places + 1, weights * rows)) for rows in (positives, ~positives))
    thresholds = np.concatenate([[0], (levels[:-1] + levels[1:]) / 2, [np.nextafter(1, 2)]])
    return thresholds, (costs.miss * missed + costs.false_alarm * (cleared[-1] - cleared)) / weights.sum()


def tuned(decision: Decision, marking: Marking, outputs: Floats) -> Decision:
    """The break-even threshold is the best for true probabilities, so it moves only if these are clearly not."""
    assert decision.costs is not None
    answers = marking.answers(outputs)
    positives, chances = is_positive(answers.coding, answers.targets, decision), decision.chances(outputs)
    thresholds, means = cost_curve(positives, chances, answers.weights, decision.costs)
    cheapest = replace(decision, threshold=float(thresholds[means.argmin()]))
    losses = [decision.costs.of(positives, is_called(outputs, rule)) for rule in (decision, cheapest)]
    extra: Array = np.bincount(answers.units, answers.weights * (losses[0] - losses[1]), len(marking.units.weights))
    return cheapest if marking.units.mean(extra) > _STANDARD_ERRORS * marking.units.standard_error(extra) else decision
