"""The base class of the linear estimators."""

from abc import abstractmethod
from typing import Any

import polars as pl
from sklearn.utils.validation import check_is_fitted

from foldwise.arguments import check_fraction, check_integer, check_number
from foldwise.arrays import Floats
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.preprocessing.config import EncoderConfig
from foldwise.errors import InputError
from foldwise.models.estimator import Estimator
from foldwise.models.jobs import FitRequest, Job, Params
from foldwise.models.linear.coefficients import coefficients, summary, term_names
from foldwise.models.linear.formula import Formula, write_formula
from foldwise.models.linear.grid import FailingJob, Grid, GridPoint
from foldwise.models.linear.predictor import LinearPredictor
from foldwise.threads import one_blas_thread


class LinearEstimator(Estimator):
    """Exposes a fitted model's coefficients, and turns a search over `degree` and `alpha` into shared jobs."""

    degree: int = 1
    max_levels: int | None

    @property
    def coef_(self) -> Floats:
        """A coefficient for each of `terms_`, in the user's units. Classes or a 2-D target add a row per output."""
        values = coefficients(self._predictor)[1:].T
        return values[0] if self._has_1d_numeric_target else values

    @property
    def intercept_(self) -> Any:
        values = coefficients(self._predictor)[0]
        return values[0] if self._has_1d_numeric_target else values

    @property
    def terms_(self) -> list[str]:
        """The polynomial terms in `PolynomialFeatures` order, then the missing-value indicators, then the levels."""
        return term_names(self._model.schema, self.model_.members[0].encoder, self._predictor.basis)

    def summary(self, level: float = 0.95) -> pl.DataFrame:
        """Each `term` and its `coefficient`; without a penalty, also its `se` and the interval `low` to `high`.

        Where there are standard errors, each category's first level and the first class are the references.
        """
        check_is_fitted(self)
        return summary(self.model_, self._predictor, check_fraction("level", level))

    def formula(self, digits: int = 15) -> Formula:
        """The model written out, in the user's names and units. With all 15 digits it reproduces `predict`."""
        return write_formula(self._model, self._predictor, check_integer("digits", digits, 1))

    @property
    def _predictor(self) -> LinearPredictor:
        predictor = self._model.members[0].predictor
        assert isinstance(predictor, LinearPredictor)
        return predictor

    @property
    def _has_1d_numeric_target(self) -> bool:
        return not self.model_.coding.is_classification and not self.model_.coding.columns

    def jobs(self, request: FitRequest, dataset: Dataset) -> list[Job] | None:
        if not all(params.keys() <= set(GridPoint._fields) for params in request.grid):
            return None
        points = {}
        jobs: list[Job] = []
        for grid_index, params in enumerate(request.grid):
            try:
                points[grid_index] = self._grid_point(params)
            except InputError as error:
                jobs.append(FailingJob((grid_index,), error))
        if points:
            with one_blas_thread:
                jobs += self._grid_jobs(Grid.of(points), request, dataset)
        return jobs

    @abstractmethod
    def _grid_jobs(self, grid: Grid, request: FitRequest, dataset: Dataset) -> list[Job]:
        """Jobs that share work among the grid's grid points and the request's folds."""

    @property
    def is_linear(self) -> bool:
        return self.degree == 1

    def complexity(self, params: Params) -> tuple[float, ...]:
        return (self._param(params, "degree"), -self._param(params, "alpha"))

    def _grid_point(self, params: Params) -> GridPoint:
        """The validated degree and alpha, where `params` override this estimator's own."""
        degree = check_integer("degree", self._param(params, "degree"), 1)
        alpha = check_number("alpha", self._param(params, "alpha"))
        return GridPoint(degree, alpha)

    def _param(self, params: Params, name: str) -> Any:
        return params[name] if name in params else getattr(self, name)

    @property
    def _encoder_config(self) -> EncoderConfig:
        max_levels = None if self.max_levels is None else check_integer("max_levels", self.max_levels, 1)
        return EncoderConfig(max_levels=max_levels)
