"""`PolynomialRegressor`."""

from typing import Any, Self

from foldwise.arrays import Rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.errors import FitError, InputError
from foldwise.models.estimator import Regressor
from foldwise.models.jobs import FitRequest, Job
from foldwise.models.linear.estimator import Linear
from foldwise.models.linear.grid import Grid
from foldwise.models.linear.polynomial.fit import Factored, fit_polynomial
from foldwise.models.linear.polynomial.jobs import polynomial_jobs
from foldwise.models.linear.polynomial.running_factor import RunningFactor
from foldwise.models.linear.sample import counted_rows
from foldwise.models.member import Member
from foldwise.models.model import Model
from foldwise.models.running_stats import RunningStats, cannot_continue_error
from foldwise.threads import one_blas_thread

# `fit` keeps its factor for `partial_fit` unless that would make the estimator larger than 8 MB.
_WIDEST_KEPT = 1024


class PolynomialRegressor(Linear, Regressor):
    """Least squares or ridge regression on every product of the numeric inputs up to a degree.

    Args:
        degree: The highest total power. Categories and the marks of missing numbers enter linearly.
        alpha: The penalty on the squared coefficients of the standardised terms and of the 0/1 indicators.
        max_levels: The most levels of a category that get a coefficient each. The rarest then share one.
        n_jobs: Threads. Results do not depend on it.

    >>> model = PolynomialRegressor(degree=2).fit([[2020], [2021], [2022], [2023]], [0, 1, 4, 9])
    >>> float(model.intercept_), model.coef_.tolist()
    (4080400.0, [-4040.0, 1.0])
    """

    has_loo_shortcut = True

    _factor: Factored | RunningFactor | None = None
    _shortfall: str | None = None

    def __init__(
        self, degree: int = 1, alpha: float = 0.0, *, max_levels: int | None = None, n_jobs: int | None = -1
    ) -> None:
        self.degree = degree
        self.alpha = alpha
        self.max_levels = max_levels
        self.n_jobs = n_jobs

    def fit_member(self, dataset: Dataset, rows: Rows) -> Member:
        return self._fitted(dataset, rows)[0]

    def _fitted(self, dataset: Dataset, rows: Rows) -> tuple[Member, Factored | None]:
        _require_dense(dataset)
        return fit_polynomial(dataset, rows, self._recipe, self._degree({}), self._alpha({}), self.n_jobs)

    def _fit_to_keep(self, dataset: Dataset, rows: Rows) -> Member:
        member, factored = self._fitted(dataset, rows)
        self._factor = factored if factored and factored.columns.basis.width <= _WIDEST_KEPT else None
        self._shortfall = None
        return member

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows. The model is then that of one `fit` to all the rows so far, in memory that does not grow.

        While they are too few for the degree, it takes them all the same, and `predict` says what is lacking.
        """
        dataset, degree, alpha = self._next_chunk(X, y, sample_weight), self._degree({}), self._alpha({})
        _require_dense(dataset)
        rows = counted_rows(dataset.rows, dataset.weights)
        chunk = RunningStats.of(dataset, rows)
        before, after = (chunk, chunk) if self._seen is None else (self._seen, self._seen.then(chunk))
        factor = self._factor if self._seen else RunningFactor.empty(dataset, rows, self._recipe, degree, chunk)
        if factor is None:
            raise cannot_continue_error(type(self).__name__)
        if (first := factor.columns.basis.degree) != degree:
            raise InputError(f"The earlier rows were fitted at degree {first}, so it cannot become {degree}.")
        with one_blas_thread:
            running = RunningFactor.after_fit(factor, before) if isinstance(factor, Factored) else factor
            self._factor = running = running.with_rows(dataset, rows, before, after, self.n_jobs)
            self._seen, self._shortfall = after, None
            try:
                self.model_ = after.model(running.member(alpha))
            except FitError as error:
                self._shortfall = str(error)
                self.__dict__.pop("model_", None)
        return self

    @property
    def _model(self) -> Model:
        if self._shortfall is not None:
            raise FitError(self._shortfall)
        return super()._model

    def _shared_jobs(self, grid: Grid, request: FitRequest, dataset: Dataset) -> list[Job]:
        _require_dense(dataset)
        return polynomial_jobs(grid, self._recipe, request, dataset, self.n_jobs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags


def _require_dense(dataset: Dataset) -> None:
    if dataset.schema.sparse_width:
        raise InputError(
            "PolynomialRegressor cannot be fitted to a sparse matrix. "
            "Use MLPRegressor(hidden=()) for a linear model or, if the matrix is narrow, pass X.toarray()."
        )
