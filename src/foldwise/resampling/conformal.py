"""A winner's out-of-fold residuals, for its conformal prediction intervals."""

from typing import Any

import numpy as np

from foldwise.arrays import Floats
from foldwise.execution.scheduler import Scheduler
from foldwise.models.conformal import Residuals, summarise_residuals
from foldwise.models.estimator import Regressor
from foldwise.resampling.job_results import Keep
from foldwise.resampling.plan import CVPlan
from foldwise.resampling.results import CVResults, run_folds

# Past these, cross-validating the winner once more costs less than holding every candidate's outputs.
_MAX_KEPT_CANDIDATES = 32
_MAX_KEPT_CELLS = 2**23


def oof_residuals(plan: CVPlan, outputs: Floats) -> Residuals:
    predictions = plan.predictions(outputs)
    errors = predictions.targets - plan.dataset.coding.loss.inverse_link(outputs)
    return summarise_residuals(errors, predictions.weights, int(np.count_nonzero(plan.weights)))


def outputs_to_keep(plan: CVPlan, estimator: Any, n_candidates: int) -> Keep:
    """What a search should keep for `residuals_of_candidate`."""
    if not isinstance(estimator, Regressor) or n_candidates > _MAX_KEPT_CANDIDATES:
        return Keep()
    return Keep(outputs=n_candidates * plan.times_held_out.sum() * plan.dataset.coding.outputs <= _MAX_KEPT_CELLS)


def residuals_of_candidate(results: CVResults, candidate: int, n_jobs: int | None) -> Residuals | None:
    if not results.keep.outputs:
        params = results.candidates[candidate]
        results = CVResults(results.plan, results.learner.estimator, [params], keep=Keep(outputs=True))
        run_folds([results], Scheduler(n_jobs))
        candidate = 0
    return None if candidate in results.errors else oof_residuals(results.plan, results.outputs(candidate))
