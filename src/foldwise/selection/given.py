"""Another library's fitted estimator, with the decision, intervals and summaries that `select` gives any winner."""

from dataclasses import dataclass
from typing import Any, NoReturn

import polars as pl

from foldwise.arrays import Array, Floats
from foldwise.errors import InputError
from foldwise.models.model import Model
from foldwise.selection.foreign import foreign_outputs


@dataclass(frozen=True, eq=False, repr=False)
class GivenModel:
    """Every other method and attribute is the estimator's."""

    estimator: Any
    summaries: Model
    """It has no members."""

    def predict(self, X: Any) -> Array:
        about = self.summaries
        if about.decision is None or about.decision.threshold is None:
            return self.estimator.predict(X)  # type: ignore[no-any-return]
        return about.decode(foreign_outputs(self.estimator, X, about.coding, "probabilities"))

    def predict_interval(self, X: Any, level: float = 0.95) -> Floats:
        """A conformal (low, high) for each row."""
        offsets = self.summaries.conformal_offsets(level)
        return self.summaries.around(foreign_outputs(self.estimator, X, self.summaries.coding, "values"), offsets)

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
