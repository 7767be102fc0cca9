"""`PolynomialRegressor`, and which shortcut serves each grid point of a search over it."""

from typing import Any, Self

from foldwise.arrays import Rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.preprocessing.config import EncoderConfig
from foldwise.errors import FitError, FoldwiseError, InputError
from foldwise.models.estimator import Regressor
from foldwise.models.jobs import FitRequest, Job, LeaveOneOut
from foldwise.models.linear.design_matrix import positive_weight_rows
from foldwise.models.linear.estimator import LinearEstimator
from foldwise.models.linear.grid import FailingJob, Grid, GridPoint
from foldwise.models.linear.polynomial.fit import check_size, encoded_width, fit_polynomial, split_dual_primal
from foldwise.models.linear.polynomial.folds import fold_jobs
from foldwise.models.linear.polynomial.least_squares import FactoredProblem
from foldwise.models.linear.polynomial.leave_one_out import DualLeaveOneOutJob, primal_leave_one_out_jobs
from foldwise.models.linear.polynomial.running_factor import RunningFactor
from foldwise.models.member import Member
from foldwise.models.model import Model
from foldwise.models.running_stats import RunningStats, cannot_continue_error
from foldwise.threads import one_blas_thread

# `fit` keeps its factor for `partial_fit` unless that would make the estimator larger than 8 MB.
_MAX_KEPT_WIDTH = 1024


class PolynomialRegressor(LinearEstimator, Regressor):
    """Least squares or ridge regression on every product of the numeric inputs up to a degree.

    Args:
        degree: The highest total power. Categories and missing-value indicators enter linearly.
        alpha: The penalty on the squared coefficients of the standardised terms and of the 0/1 indicators.
        max_levels: The most levels of a category that get a coefficient each. The rarest then share one.
        n_jobs: Threads. Results do not depend on it.

    >>> model = PolynomialRegressor(degree=2).fit([[2020], [2021], [2022], [2023]], [0, 1, 4, 9])
    >>> float(model.intercept_), model.coef_.tolist()
    (4080400.0, [-4040.0, 1.0])
    """

    has_loo_shortcut = True

    _factor: FactoredProblem | RunningFactor | None = None
    _partial_fit_error: str | None = None
    """Why the rows given to `partial_fit` so far do not determine a model."""

    def __init__(
        self, degree: int = 1, alpha: float = 0.0, *, max_levels: int | None = None, n_jobs: int | None = -1
    ) -> None:
        self.degree = degree
        self.alpha = alpha
        self.max_levels = max_levels
        self.n_jobs = n_jobs

    def fit_member(self, dataset: Dataset, rows: Rows) -> Member:
        return self._fit_and_factor(dataset, rows)[0]

    def _fit_and_factor(self, dataset: Dataset, rows: Rows) -> tuple[Member, FactoredProblem | None]:
        _check_supported(dataset)
        degree, alpha = self._grid_point({})
        return fit_polynomial(dataset, rows, self._encoder_config, degree, alpha, self.n_jobs)

    def _fit_own_member(self, dataset: Dataset, rows: Rows) -> Member:
        member, problem = self._fit_and_factor(dataset, rows)
        self._factor = problem if problem and problem.columns.basis.width <= _MAX_KEPT_WIDTH else None
        self._partial_fit_error = None
        return member

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows. The model is then that of one `fit` to all the rows so far, in memory that does not grow.

        Rows that are still too few for the degree are accepted, and `predict` then raises an error that says so.
        """
        dataset = self._next_chunk(X, y, sample_weight)
        degree, alpha = self._grid_point({})
        _check_supported(dataset)
        rows = positive_weight_rows(dataset.rows, dataset.weights)
        chunk_stats = RunningStats.of(dataset, rows)
        stats_before = chunk_stats if self._running_stats is None else self._running_stats
        stats_after = chunk_stats if self._running_stats is None else self._running_stats.merge(chunk_stats)
        with one_blas_thread:
            factor = self._running_factor(dataset, rows, degree, stats_before)
            factor = factor.with_rows(dataset, rows, stats_before, stats_after, self.n_jobs)
            self._factor = factor
            self._running_stats = stats_after
            self._partial_fit_error = None
            try:
                self.model_ = stats_after.model(factor.member(alpha))
            except FitError as error:
                self._partial_fit_error = str(error)
                self.__dict__.pop("model_", None)
        return self

    def _running_factor(self, dataset: Dataset, rows: Rows, degree: int, stats: RunningStats) -> RunningFactor:
        """The factor of the earlier rows, or an empty one for a first chunk."""
        if self._running_stats is None:
            return RunningFactor.empty(dataset, rows, self._encoder_config, degree, stats)
        if self._factor is None:
            raise cannot_continue_error(type(self).__name__)
        earlier_degree = self._factor.columns.basis.degree
        if earlier_degree != degree:
            raise InputError(f"The earlier rows were fitted at degree {earlier_degree}, so it cannot become {degree}.")
        if isinstance(self._factor, FactoredProblem):
            return RunningFactor.after_fit(self._factor, stats)
        return self._factor

    @property
    def _model(self) -> Model:
        if self._partial_fit_error is not None:
            raise FitError(self._partial_fit_error)
        return super()._model

    def _grid_jobs(self, grid: Grid, request: FitRequest, dataset: Dataset) -> list[Job]:
        _check_supported(dataset)
        return _polynomial_jobs(grid, self._encoder_config, request, dataset, self.n_jobs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags


def _check_supported(dataset: Dataset) -> None:
    if not dataset.coding.loss.is_least_squares:
        raise InputError(f"PolynomialRegressor fits only least squares, not {dataset.coding.loss.label}.")
    if dataset.schema.sparse_width:
        raise InputError(
            "PolynomialRegressor cannot be fitted to a sparse matrix. "
            "Use MLPRegressor(hidden=()) for a linear model or, if the matrix is narrow, pass X.toarray()."
        )


def _polynomial_jobs(
    grid: Grid, config: EncoderConfig, request: FitRequest, dataset: Dataset, n_jobs: int | None
) -> list[Job]:
    encoder = dataset.encoder(config, dataset.rows, n_jobs)
    n_rows = len(request.folds[0].train)
    jobs: list[Job] = []
    for degree in grid.degrees:
        try:
            check_size(encoder.dense_width, encoder.sparse_width, degree, n_rows)
        except FoldwiseError as error:
            failed, grid = grid.split_off(degree)
            jobs.append(FailingJob(failed.grid_indices, error))
    dual, primal = split_dual_primal(grid, encoder, n_rows)

    # Pooled levels and imputed means differ from fold to fold, so the folds cannot then share one encoding.
    pools_levels = _may_pool_levels(dataset, config.max_levels)
    has_missing = not dataset.features.is_complete

    def depends_on_imputation(point: GridPoint) -> bool:
        """A missing-value indicator absorbs any imputed value, unless that is multiplied by another input."""
        return has_missing and point.alpha == 0 and point.degree > 1 and encoder.dense_width > 1

    if isinstance(request.folds, LeaveOneOut) and not pools_levels:
        primal, primal_shortcut = primal.partition(depends_on_imputation)
        dual, dual_shortcut = dual.partition(lambda point: point.alpha == 0)
        if primal_shortcut:
            jobs += primal_leave_one_out_jobs(primal_shortcut, config, request, dataset, n_jobs)
        jobs += [DualLeaveOneOutJob(dual_shortcut.at(degree), config, request) for degree in dual_shortcut.degrees]
    if primal:
        width = encoded_width(encoder, primal.degrees[-1])
        jobs += fold_jobs(primal, config, request, width, n_jobs, can_share_pass=not (pools_levels or has_missing))
    if dual:
        width = encoded_width(encoder, dual.degrees[-1])
        jobs += fold_jobs(dual, config, request, width, n_jobs, can_share_pass=False)
    return jobs


def _may_pool_levels(dataset: Dataset, max_levels: int | None) -> bool:
    return max_levels is not None and any(len(column.levels) >= max_levels for column in dataset.schema.categories)
