"""`PolynomialRegressor` and `SoftmaxClassifier`."""

from abc import abstractmethod
from typing import Any, Self

import polars as pl
from sklearn.utils.validation import check_is_fitted

from foldwise.arrays import Floats, Rows
from foldwise.data.dataset import Dataset
from foldwise.data.encoder import Recipe
from foldwise.errors import FitError, InputError
from foldwise.models.arguments import number, whole_number
from foldwise.models.chunks import Seen, cannot_continue
from foldwise.models.estimator import Classifier, Estimator, Regressor
from foldwise.models.jobs import Assignment, Job, LazyFolds, LeaveOneOut, Settings
from foldwise.models.linear.coefficients import coefficients, summary, term_names
from foldwise.models.linear.formula import Formula, write_formula
from foldwise.models.linear.grid import Grid, Refusal
from foldwise.models.linear.polynomial_fit import Factored, fit_polynomial
from foldwise.models.linear.polynomial_jobs import polynomial_jobs
from foldwise.models.linear.predictor import LinearPredictor
from foldwise.models.linear.running_factor import RunningFactor
from foldwise.models.linear.sample import counted_rows
from foldwise.models.linear.softmax_fit import SoftmaxFold
from foldwise.models.linear.softmax_jobs import softmax_jobs
from foldwise.models.linear.steps import finish
from foldwise.models.model import Member, Model
from foldwise.threads import one_blas_thread

# The share of the objective that a softmax fit may leave ungained. Logits are then right to about 1e-7.
_TOLERANCE = 1e-14
# `fit` keeps its factor for `partial_fit` unless that would make the estimator larger than 8 MB.
_WIDEST_KEPT = 1024


class Linear(Estimator):
    """What can be read from a fitted linear model, and how a search is answered."""

    degree: int = 1
    max_levels: int | None

    @property
    def coef_(self) -> Floats:
        """A coefficient for each of `terms_`, in the user's units, with a row for each output if there are rows."""
        values = coefficients(self._predictor)[1:].T
        return values[0] if self._has_plain_target else values

    @property
    def intercept_(self) -> Any:
        values = coefficients(self._predictor)[0]
        return values[0] if self._has_plain_target else values

    @property
    def terms_(self) -> list[str]:
        """The products of numbers in `PolynomialFeatures` order, then the marks of missing numbers, then levels."""
        return term_names(self._model.schema, self.model_.members[0].encoder, self._predictor.basis)

    def summary(self, level: float = 0.95) -> pl.DataFrame:
        """Each `term` and its `coefficient`; without a penalty, also its `se` and the interval `low` to `high`.

        Where there are errors, levels are measured from their category's first, and classes from the first class.
        """
        check_is_fitted(self)
        return summary(self.model_, self._predictor, number("level", level, below=1, may_be_zero=False))

    def formula(self, digits: int = 15) -> Formula:
        """The model written out, in the user's names and units. With all 15 digits it reproduces `predict`."""
        return write_formula(self._model, self._predictor, whole_number("digits", digits, 1))

    @property
    def _predictor(self) -> LinearPredictor:
        predictor = self._model.members[0].predictor
        assert isinstance(predictor, LinearPredictor)
        return predictor

    @property
    def _has_plain_target(self) -> bool:
        return self.model_.coding.task == "regression" and not self.model_.coding.columns

    def jobs(self, assignment: Assignment, dataset: Dataset) -> list[Job] | None:
        if not all(settings.keys() <= {"degree", "alpha"} for settings in assignment.candidates):
            return None
        if isinstance(assignment.folds, LazyFolds) and not isinstance(assignment.folds, LeaveOneOut):
            return None  # Sharing work would hold all the bootstrap's resamples in memory at once.
        usable, refusals = {}, list[Job]()
        for candidate, settings in enumerate(assignment.candidates):
            try:
                usable[candidate] = self._degree(settings), self._alpha(settings)
            except InputError as error:
                refusals.append(Refusal((candidate,), error))
        with one_blas_thread:
            return refusals + (self._shared_jobs(Grid.of(usable), assignment, dataset) if usable else [])

    @abstractmethod
    def _shared_jobs(self, grid: Grid, assignment: Assignment, dataset: Dataset) -> list[Job]: ...

    def complexity(self, settings: Settings) -> tuple[float, ...]:
        return (self._setting(settings, "degree"), -self._setting(settings, "alpha"))

    def _degree(self, settings: Settings) -> int:
        return whole_number("degree", self._setting(settings, "degree"), 1)

    def _setting(self, settings: Settings, name: str) -> Any:
        return settings[name] if name in settings else getattr(self, name)

    def _alpha(self, settings: Settings) -> float:
        return number("alpha", self._setting(settings, "alpha"))

    @property
    def _recipe(self) -> Recipe:
        most = self.max_levels
        return Recipe(max_levels=None if most is None else whole_number("max_levels", most, 1))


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
        chunk = Seen.of(dataset, rows)
        before, after = (chunk, chunk) if self._seen is None else (self._seen, self._seen.then(chunk))
        factor = self._factor if self._seen else RunningFactor.empty(dataset, rows, self._recipe, degree, chunk)
        if factor is None:
            raise cannot_continue(type(self).__name__)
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

    def _shared_jobs(self, grid: Grid, assignment: Assignment, dataset: Dataset) -> list[Job]:
        _require_dense(dataset)
        return polynomial_jobs(grid, self._recipe, assignment, dataset, self.n_jobs)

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

    def _shared_jobs(self, grid: Grid, assignment: Assignment, dataset: Dataset) -> list[Job]:
        return softmax_jobs(grid, self._recipe, self.training_weights, assignment, dataset, self.n_jobs)
