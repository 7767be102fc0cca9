"""`SoftmaxClassifier`."""

from typing import Any

from foldwise.arrays import Rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.models.estimator import Classifier
from foldwise.models.jobs import FitRequest, Job
from foldwise.models.linear.chunking import run_to_completion
from foldwise.models.linear.estimator import LinearEstimator
from foldwise.models.linear.grid import Grid
from foldwise.models.linear.logistic.path import path_jobs
from foldwise.models.linear.logistic.problems import FoldProblems
from foldwise.models.linear.logistic.solver import solve
from foldwise.models.member import Member

# The relative suboptimality at which a fit stops. Logits are then right to about 1e-7.
_TOLERANCE = 1e-14


class SoftmaxClassifier(LinearEstimator, Classifier):
    """Logistic or softmax regression, solved to its optimum.

    Args:
        alpha: The penalty on the squared coefficients of the standardised numbers and of the 0/1 indicators.
            It is 1/C in scikit-learn's terms.
        class_weight: "balanced", or a dict from labels to weights.
        max_levels: The most levels of a category that get a coefficient each. The rarest then share one.
        n_jobs: Threads. Results do not depend on it.
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        class_weight: dict[Any, float] | str | None = None,
        max_levels: int | None = None,
        n_jobs: int | None = -1,
    ) -> None:
        self.alpha = alpha
        self.class_weight = class_weight
        self.max_levels = max_levels
        self.n_jobs = n_jobs

    def fit_member(self, dataset: Dataset, rows: Rows) -> Member:
        alpha = self._grid_point({}).alpha
        sample_weights = self.training_weights(dataset, rows)
        problems = FoldProblems(dataset, rows, sample_weights, self._encoder_config, self.n_jobs)
        solutions = [run_to_completion(solve(problem.data_term, alpha, _TOLERANCE)) for problem in problems.subproblems]
        # Class weights are costs and not frequencies, so the usual standard errors would be wrong.
        return Member(problems.encoder, problems.predictor(solutions, with_uncertainty=self.class_weight is None))

    def _grid_jobs(self, grid: Grid, request: FitRequest, dataset: Dataset) -> list[Job]:
        return path_jobs(grid, self._encoder_config, self.training_weights, request, dataset, self.n_jobs)
