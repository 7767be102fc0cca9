"""A winner's out-of-fold residuals, for its conformal prediction intervals."""

from typing import Any

import numpy as np

from foldwise.arrays import Floats
from foldwise.execution.scheduler import Scheduler
from foldwise.models.conformal import Residuals, summarise_residuals
from foldwise.models.estimator import Regressor
from foldwise.resampling.job_results import KeepOptions
from foldwise.resampling.plan import CVPlan
from foldwise.resampling.results import CVResults, run_folds

# Past these, cross-validating the winner once more costs less than holding every grid point's outputs.
_MAX_KEPT_GRID_POINTS = 32
_MAX_KEPT_CELLS = 2**23


def oof_residuals(plan: CVPlan, outputs: Floats) -> Residuals:
    predictions = plan.predictions(outputs)
    errors = predictions.targets - plan.dataset.coding.loss.inverse_link(outputs)
    return summarise_residuals(errors, predictions.weights, int(np.count_nonzero(plan.weights)))


def outputs_to_keep(plan: CVPlan, estimator: Any, n_grid_points: int) -> KeepOptions:
    """What a search should keep for `residuals_of_grid_point`."""
    if not isinstance(estimator, Regressor) or n_grid_points > _MAX_KEPT_GRID_POINTS:
        return KeepOptions()
    return KeepOptions(outputs=n_grid_points * plan.n_held_out.sum() * plan.dataset.coding.n_outputs <= _MAX_KEPT_CELLS)


def residuals_of_grid_point(results: CVResults, grid_index: int, n_jobs: int | None) -> Residuals | None:
    if not results.keep.outputs:
        params = results.grid[grid_index]
        results = CVResults(results.plan, results.learner.estimator, [params], keep=KeepOptions(outputs=True))
        run_folds([results], Scheduler(n_jobs))
        grid_index = 0
    return None if grid_index in results.errors else oof_residuals(results.plan, results.outputs(grid_index))
