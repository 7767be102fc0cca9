"""A winner's residuals on the held-out folds, for its prediction intervals."""

from typing import Any

import numpy as np

from foldwise.arrays import Floats
from foldwise.execution.scheduler import Scheduler
from foldwise.models.conformal import Residuals, summarise_residuals
from foldwise.models.estimator import Regressor
from foldwise.resampling.job_results import Keep
from foldwise.resampling.plan import CVPlan
from foldwise.resampling.results import CVResults, score

# Past these, scoring the winner once more costs less than holding every candidate's outputs.
_MOST_CANDIDATES, _MOST_CELLS = 32, 2**23


def held_out_residuals(plan: CVPlan, outputs: Floats) -> Residuals:
    answers = plan.predictions(outputs)
    return summarise_residuals(answers.targets - outputs, answers.weights, int(np.count_nonzero(plan.weights)))


def worth_keeping(plan: CVPlan, estimator: Any, candidates: int) -> Keep:
    """What a search should keep for `winners_residuals`."""
    if not isinstance(estimator, Regressor) or candidates > _MOST_CANDIDATES:
        return Keep()
    return Keep(outputs=candidates * plan.times_held_out.sum() * plan.dataset.coding.outputs <= _MOST_CELLS)


def winners_residuals(card: CVResults, winner: int, n_jobs: int | None) -> Residuals | None:
    plan = card.plan
    if not worth_keeping(plan, card.estimator, len(card.candidates)).outputs:
        card, winner = CVResults(plan, card.estimator, [card.candidates[winner]], keep=Keep(outputs=True)), 0
        score([card], Scheduler(n_jobs))
    return None if winner in card.errors else held_out_residuals(plan, card.outputs(winner))
