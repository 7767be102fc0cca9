"""Tuning the decision threshold on the out-of-fold probabilities, and describing the decision rule."""

from dataclasses import replace
from math import sqrt
from typing import Any

import numpy as np

from foldwise.arrays import Array, Floats
from foldwise.data.dataset.dataset import Dataset
from foldwise.evaluation.in_memory import describe_decision
from foldwise.evaluation.scores import Scores
from foldwise.metrics.definitions import decision_metrics
from foldwise.metrics.logit_summary import predicted_classes
from foldwise.metrics.predictions import is_positive
from foldwise.models.decision import Costs, Decision, DecisionOptions
from foldwise.resampling.plan import CVPlan

# The cheapest of many thresholds is often two standard errors ahead by luck alone.
_STANDARD_ERRORS = 3


def cost_curve(positives: Array, probabilities: Floats, weights: Floats, costs: Costs) -> tuple[Floats, Floats]:
    """Rising thresholds, one in each gap between the probabilities and one at each end, and each one's mean cost."""
    levels, level_of_row = np.unique(probabilities, return_inverse=True)
    false_negatives = np.cumsum(np.bincount(level_of_row + 1, weights * positives))
    true_negatives = np.cumsum(np.bincount(level_of_row + 1, weights * ~positives))
    false_positives = true_negatives[-1] - true_negatives
    thresholds = np.concatenate([[0], (levels[:-1] + levels[1:]) / 2, [np.nextafter(1, 2)]])
    return thresholds, (costs.miss * false_negatives + costs.false_alarm * false_positives) / weights.sum()


def tune_threshold(decision: Decision, plan: CVPlan, oof_outputs: Floats) -> Decision:
    """The Bayes threshold is best for calibrated probabilities, so it moves only if another is clearly cheaper."""
    costs = decision.costs
    assert costs is not None
    coding = plan.dataset.coding
    oof = plan.predictions(oof_outputs)
    positives = is_positive(coding, oof.targets, decision)
    thresholds, mean_costs = cost_curve(positives, decision.probabilities(coding, oof_outputs), oof.weights, costs)
    cheapest = replace(decision, threshold=float(thresholds[mean_costs.argmin()]))

    before = predicted_classes(coding, oof_outputs, decision) == decision.positive
    after = predicted_classes(coding, oof_outputs, cheapest) == decision.positive
    savings = oof.weights * (costs.of(positives, before) - costs.of(positives, after))
    units = plan.units
    unit_savings = np.bincount(oof.units, savings, len(units.weights)).astype(np.float64)
    # Floor the standard error, since a few flipped rows may all go one way. At the Bayes threshold, each one's
    # saving has a variance of the two costs' product.
    changed = np.bincount(plan.oof_rows, oof.weights * (before != after))
    min_error = sqrt(costs.miss * costs.false_alarm * (changed @ changed)) / units.weights.sum()
    error = max(min_error, units.standard_error(unit_savings))
    return cheapest if units.mean(unit_savings) > _STANDARD_ERRORS * error else decision


def decision_summary(
    plan: CVPlan, decision: Decision | None, options: DecisionOptions, estimates: Scores, test: Scores | None
) -> dict[str, Any] | None:
    """For `Result.decision`. Without a test set, the counts and scores are out-of-fold."""
    if decision is None:
        return None
    counts = (
        describe_decision(decision, plan.dataset, np.flatnonzero(plan.n_held_out)) if test is None else test.decision
    )
    scores = estimates if test is None else test
    return {
        **(counts or {}),
        "reason": f"{_why_positive(decision, options, plan.dataset)} {_why_threshold(decision, options)}",
        "scored_on": "folds" if test is None else "test",
        "scores": {
            metric.name: scores[metric.name]._asdict() for metric in decision_metrics(decision) if metric.name in scores
        },
    }


def _why_positive(decision: Decision, options: DecisionOptions, dataset: Dataset) -> str:
    if options.positive is not None:
        why = "as asked"
    elif 2 * np.count_nonzero(np.asarray(dataset.constraints.strata)) == len(dataset):
        why = "the second of two equal classes"
    else:
        why = "the rarer of the two"
    return f'The positive class is "{dataset.coding.classes.tolist()[decision.positive]}", {why}.'


def _why_threshold(decision: Decision, options: DecisionOptions) -> str:
    if decision.threshold is None:
        return "Each row gets its likeliest class."
    costs = decision.costs
    if costs is None or options.threshold is not None:
        why = "as asked"
    else:
        why = f"which suits a cost of {costs.miss:g} for a miss and {costs.false_alarm:g} for a false alarm"
        if decision.threshold != costs.bayes_threshold:
            why += f" better than {costs.bayes_threshold:.4g} did on the held-out folds"
    return f"Rows with a probability of at least {decision.threshold:.4g} are predicted positive, {why}."
