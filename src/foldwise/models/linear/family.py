"""The linear models and polynomials that `select` compares, each over a regularisation path."""

from collections.abc import Sequence
from math import comb

from foldwise.data.dataset.dataset import Dataset
from foldwise.data.preprocessing.config import MAX_LEVELS
from foldwise.models.family import Candidate, Family
from foldwise.models.fitted import Response
from foldwise.models.jobs import Params
from foldwise.models.linear.logistic.classifier import SoftmaxClassifier
from foldwise.models.linear.polynomial.regressor import PolynomialRegressor

_RIDGE_PENALTIES = (1000.0, 100.0, 30.0, 10.0, 3.0, 1.0, 0.1, 0.001, 0.0)
_LOGISTIC_PENALTIES = (300.0, 30.0, 5.0, 1.0, 0.2, 0.03)
_MAX_TERMS = 130
_MAX_DEGREE = 8
# The three terms of a parabola are worth trying on fewer rows than most, since no other candidate can draw one there.
_MIN_ROWS_FOR_PARABOLA = 6


class LinearFamily(Family):
    name = "linear"
    description = "ridge or logistic regression"

    def phrase(self, candidate_name: str) -> str:
        return "the linear model"

    def candidates(self, dataset: Dataset, needs: Response, seed: int) -> list[Candidate]:
        if not dataset.coding.is_classification:
            return [_ridge("linear", self, 1, dataset)]
        estimator = SoftmaxClassifier(max_levels=MAX_LEVELS)
        grid = _penalty_grid(_LOGISTIC_PENALTIES, dataset)
        return [Candidate("linear", self, estimator, grid, complexity=1, fixed_params={"degree": 1})]


class PolynomialFamily(Family):
    name = "polynomial"
    description = "ridge regression on products of the numeric columns, for quantities only"

    def candidates(self, dataset: Dataset, needs: Response, seed: int) -> list[Candidate]:
        """Degree 1, and every degree whose terms are few enough to be cheap and to be determined by the rows."""
        if dataset.coding.is_classification:
            return []
        n_inputs = len(dataset.schema.numbers)
        max_terms = min(_MAX_TERMS, max(len(dataset) // 3, 3 * (len(dataset) >= _MIN_ROWS_FOR_PARABOLA)))
        degrees = [degree for degree in range(2, _MAX_DEGREE + 1) if 1 < comb(n_inputs + degree, degree) <= max_terms]
        higher = [_ridge(f"polynomial of degree {degree}", self, degree, dataset) for degree in degrees]
        return LinearFamily().candidates(dataset, needs, seed) + higher


def _ridge(name: str, family: Family, degree: int, dataset: Dataset) -> Candidate:
    estimator = PolynomialRegressor(degree, max_levels=MAX_LEVELS)
    # Shrinking a lone slope gains nothing on average (Stein), and bends a line that the user may extrapolate.
    is_line = degree == 1 and len(dataset.schema.numbers) == len(dataset.schema.inputs) == 1
    grid = _penalty_grid((0.0,) if is_line else _RIDGE_PENALTIES, dataset)
    return Candidate(name, family, estimator, grid, complexity=degree, fixed_params={"degree": degree})


def _penalty_grid(alphas: Sequence[float], dataset: Dataset) -> list[Params]:
    """A penalty is weighed against the sum of the sample weights, so the grid follows their scale."""
    mean_weight = float(dataset.weights[dataset.weights > 0].mean())
    return [{"alpha": alpha * mean_weight} for alpha in alphas]
