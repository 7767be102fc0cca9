"""Another library's fitted estimator, with the decision, intervals and summaries that `select` gives any winner."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import polars as pl

from foldwise.arrays import Array, Floats
from foldwise.errors import InputError
from foldwise.metrics.definitions import Needs
from foldwise.models.model import Model
from foldwise.resampling.sklearn_adapter import foreign_outputs


@dataclass(frozen=True, eq=False, repr=False)
class ExternalModel:
    """Every other method and attribute is the estimator's."""

    estimator: Any
    summaries: Model
    """It has no members."""

    def predict(self, X: Any) -> Array:
        decision = self.summaries.decision
        has_threshold = decision is not None and decision.threshold is not None
        return self.summaries.decode(self._outputs(X, "probabilities" if has_threshold else "labels"))

    @property
    def predict_proba(self) -> Callable[[Any], Floats]:
        """Laid out as for foldwise's own models. Like the estimator's, it is absent if there are no probabilities."""
        self.estimator.predict_proba  # noqa: B018
        return lambda X: self.summaries.coding.probabilities(self._outputs(X, "probabilities"))

    @property
    def classes_(self) -> Array:
        return self.summaries.classes_

    def _outputs(self, X: Any, needs: Needs) -> Floats:
        coding = self.summaries.coding
        if not isinstance(X, dict) and len(X) == 0:
            return np.empty((0, coding.outputs))
        return foreign_outputs(self.estimator, X, coding, needs)

    def predict_interval(self, X: Any, level: float = 0.95) -> Floats:
        """A conformal (low, high) for each row."""
        offsets = self.summaries.conformal_offsets(level)
        return self.summaries.around(self._outputs(X, "values"), offsets)

    def unusual(self, X: Any) -> pl.Series:
        """Why each row is unlike the training rows, or null."""
        return self.summaries.unusual(X)

    def fit(self, *arguments: Any, **options: Any) -> NoReturn:
        raise InputError("This model's intervals and decision belong to its present fit. Fit a clone of .estimator.")

    def __getattr__(self, name: str) -> Any:
        if name in ("estimator", "summaries"):  # Unpickling asks before they are set.
            raise AttributeError(name)
        return getattr(self.estimator, name)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__

    def __repr__(self) -> str:
        return f"GivenModel({self.estimator!r})"
