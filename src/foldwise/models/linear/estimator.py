"""What the two linear estimators share."""

from abc import abstractmethod
from typing import Any

import polars as pl
from sklearn.utils.validation import check_is_fitted

from foldwise.arguments import check_integer, check_number
from foldwise.arrays import Floats
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.preprocessing.encoder import EncoderConfig
from foldwise.errors import InputError
from foldwise.models.estimator import Estimator
from foldwise.models.jobs import FitRequest, Job, Params
from foldwise.models.linear.coefficients import coefficients, summary, term_names
from foldwise.models.linear.formula import Formula, write_formula
from foldwise.models.linear.grid import Grid, Refusal
from foldwise.models.linear.predictor import LinearPredictor
from foldwise.threads import one_blas_thread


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
        return summary(self.model_, self._predictor, check_number("level", level, below=1, may_be_zero=False))

    def formula(self, digits: int = 15) -> Formula:
        """The model written out, in the user's names and units. With all 15 digits it reproduces `predict`."""
        return write_formula(self._model, self._predictor, check_integer("digits", digits, 1))

    @property
    def _predictor(self) -> LinearPredictor:
        predictor = self._model.members[0].predictor
        assert isinstance(predictor, LinearPredictor)
        return predictor

    @property
    def _has_plain_target(self) -> bool:
        return not self.model_.coding.is_classification and not self.model_.coding.columns

    def jobs(self, request: FitRequest, dataset: Dataset) -> list[Job] | None:
        if not all(settings.keys() <= {"degree", "alpha"} for settings in request.candidates):
            return None
        usable, refusals = {}, list[Job]()
        for candidate, settings in enumerate(request.candidates):
            try:
                usable[candidate] = self._degree(settings), self._alpha(settings)
            except InputError as error:
                refusals.append(Refusal((candidate,), error))
        with one_blas_thread:
            return refusals + (self._shared_jobs(Grid.of(usable), request, dataset) if usable else [])

    @abstractmethod
    def _shared_jobs(self, grid: Grid, request: FitRequest, dataset: Dataset) -> list[Job]: ...

    def complexity(self, settings: Params) -> tuple[float, ...]:
        return (self._setting(settings, "degree"), -self._setting(settings, "alpha"))

    def _degree(self, settings: Params) -> int:
        return check_integer("degree", self._setting(settings, "degree"), 1)

    def _setting(self, settings: Params, name: str) -> Any:
        return settings[name] if name in settings else getattr(self, name)

    def _alpha(self, settings: Params) -> float:
        return check_number("alpha", self._setting(settings, "alpha"))

    @property
    def _recipe(self) -> EncoderConfig:
        most = self.max_levels
        return EncoderConfig(max_levels=None if most is None else check_integer("max_levels", most, 1))
