"""`SoftmaxClassifier`."""

from typing import Any

from foldwise.arrays import Rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.models.estimator import Classifier
from foldwise.models.jobs import FitRequest, Job
from foldwise.models.linear.estimator import Linear
from foldwise.models.linear.grid import Grid
from foldwise.models.linear.logistic.fit import SoftmaxFold
from foldwise.models.linear.logistic.jobs import softmax_jobs
from foldwise.models.linear.steps import finish
from foldwise.models.member import Member

# The share of the objective that a softmax fit may leave ungained. Logits are then right to about 1e-7.
_TOLERANCE = 1e-14


class SoftmaxClassifier(Linear, Classifier):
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
        alpha, weights = self._alpha({}), self.training_weights(dataset, rows)
        fold = SoftmaxFold(dataset, rows, weights, self._recipe, self.n_jobs)
        solutions = [finish(problem.solve(alpha, _TOLERANCE)) for problem in fold.problems]
        # Class weights are costs and not counts of rows, so the usual errors would be wrong.
        return Member(fold.encoder, fold.predictor(solutions, with_errors=self.class_weight is None))

    def _shared_jobs(self, grid: Grid, request: FitRequest, dataset: Dataset) -> list[Job]:
        return softmax_jobs(grid, self._recipe, self.training_weights, request, dataset, self.n_jobs)
