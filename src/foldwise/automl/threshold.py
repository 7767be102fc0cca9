"""What each threshold would have cost on held-out rows, and whether to leave the one that the costs imply."""

from dataclasses import replace
from math import sqrt

import numpy as np

from foldwise.arrays import Array, Floats
from foldwise.metrics.logit_summary import predicted_classes
from foldwise.metrics.pooled import is_positive
from foldwise.models.decision import Costs, Decision
from foldwise.resampling.plan import CVPlan

# The cheapest of many thresholds is often two standard errors ahead by luck alone.
_STANDARD_ERRORS = 3


def cost_curve(positives: Array, chances: Floats, weights: Floats, costs: Costs) -> tuple[Floats, Floats]:
    """Rising thresholds, one in each gap between the probabilities and one at each end, and each one's mean cost."""
    levels, places = np.unique(chances, return_inverse=True)
    missed, cleared = (np.cumsum(np.bincount(places + 1, weights * rows)) for rows in (positives, ~positives))
    thresholds = np.concatenate([[0], (levels[:-1] + levels[1:]) / 2, [np.nextafter(1, 2)]])
    return thresholds, (costs.miss * missed + costs.false_alarm * (cleared[-1] - cleared)) / weights.sum()


def tuned(decision: Decision, plan: CVPlan, outputs: Floats) -> Decision:
    """The break-even threshold is the best for true probabilities, so it moves only if these are clearly not."""
    answers, costs = plan.predictions(outputs), decision.costs
    assert costs is not None
    positives, chances = (
        is_positive(answers.coding, answers.targets, decision),
        decision.probabilities(answers.coding, outputs),
    )
    thresholds, means = cost_curve(positives, chances, answers.weights, costs)
    cheapest = replace(decision, threshold=float(thresholds[means.argmin()]))
    before, after = (
        predicted_classes(plan.dataset.coding, outputs, rule) == rule.positive for rule in (decision, cheapest)
    )
    savings = answers.weights * (costs.of(positives, before) - costs.of(positives, after))
    units, sums = plan.units, np.bincount(answers.units, savings, len(plan.units.weights)).astype(np.float64)
    # A few changed rows may all go one way, which shows no spread. At break-even, each has this variance.
    changed = np.bincount(plan.oof_rows, answers.weights * (before != after))
    least = sqrt(costs.miss * costs.false_alarm * (changed @ changed)) / units.weights.sum()
    return cheapest if units.mean(sums) > _STANDARD_ERRORS * max(least, units.standard_error(sums)) else decision
