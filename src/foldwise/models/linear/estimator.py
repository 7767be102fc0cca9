"""What the two linear estimators share."""

from abc import abstractmethod
from typing import Any

import polars as pl
from sklearn.utils.validation import check_is_fitted

from foldwise.arrays import Floats
from foldwise.data.dataset import Dataset
from foldwise.data.encoder import Recipe
from foldwise.errors import InputError
from foldwise.models.arguments import number, whole_number
from foldwise.models.estimator import Estimator
from foldwise.models.jobs import Assignment, Job, Settings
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
