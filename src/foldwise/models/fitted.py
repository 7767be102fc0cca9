"""The one interface to a fitted model, whether foldwise trained it or another library did."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
import polars as pl

from foldwise.arguments import check_fraction
from foldwise.arrays import Array, Floats
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.fingerprint import Fingerprint
from foldwise.data.dataset.target import TargetCoding
from foldwise.data.table.features import Features
from foldwise.data.table.schema import Schema
from foldwise.errors import InputError
from foldwise.models.conformal import Residuals
from foldwise.models.decision import Decision, apply_threshold
from foldwise.models.novelty.profile import Profile

Response = Literal["labels", "scores", "margins", "probabilities", "values"]
"""What a model is asked for, and so what its outputs can be trusted for.

"scores" rank rows, but are uncalibrated. "margins" are those of `decision_function`, or else logits.
"""


def full_response(coding: TargetCoding) -> Response:
    """The response from which the training loss, and every metric, can be computed."""
    return "probabilities" if coding.is_classification else "values"


class FittedModel(ABC):
    """Gives outputs on the scale of its loss's link, and holds what is needed to turn them into predictions.

    Its implementations are frozen dataclasses with these fields.
    """

    coding: TargetCoding
    schema: Schema | None
    """`None` for another library's model that `select` did not fit, whose inputs are passed on untouched."""
    decision: Decision | None
    residuals: Residuals | None
    profile: Profile | None
    fingerprint: Fingerprint | None

    @abstractmethod
    def response_for(self, needs: Response) -> Response | None:
        """What to ask it for when a metric `needs` this, or `None` if it cannot serve that metric."""

    @abstractmethod
    def inputs_of(self, dataset: Dataset) -> Any:
        """The dataset's inputs in the form that it reads most cheaply."""

    @abstractmethod
    def outputs(self, X: Any, response: Response = "probabilities") -> Floats:
        """Rows × outputs in float64, from the user's inputs or from those of `inputs_of`."""

    @abstractmethod
    def map_outputs(
        self, X: Any, reduce: Callable[[slice, Floats], Array], response: Response = "probabilities"
    ) -> Array:
        """What `reduce` makes of each block of rows and their outputs, which are never held all at once."""

    @property
    @abstractmethod
    def n_members(self) -> int | None:
        """How many models each prediction runs, or `None` if its cost is unknown."""

    @property
    def name(self) -> str:
        """For messages."""
        return "the model"

    def replace(self, **changes: Any) -> Self:
        """A copy with these fields changed."""
        return replace(self, **changes)  # type: ignore[type-var]

    @property
    def classes_(self) -> Array:
        """The user's labels, in the order of `predict_proba`'s columns."""
        if not self.coding.is_classification:
            raise AttributeError("A regression model has no classes.")
        return self.coding.classes

    def decode(self, outputs: Floats) -> Array:
        """Predictions in the user's own labels or units, by the threshold if there is one."""
        return self.coding.decode(apply_threshold(self.coding, outputs, self.decision))

    def conformal_offsets(self, level: float) -> Floats:
        if self.coding.is_classification:
            raise InputError("Intervals are for quantities. For classes, the probabilities say how sure the model is.")
        if self.residuals is None:
            raise InputError(
                "This model has no held-out rows to measure its errors on, so it cannot give intervals. "
                "Use select, or call calibrate(X, y) with rows that it was not trained on."
            )
        return self.residuals.offsets(check_fraction("level", level))

    def interval_ends(self, outputs: Floats, offsets: Floats) -> Floats:
        """Rows × 2, or for several targets rows × targets × 2."""
        ends = self.coding.loss.inverse_link(outputs)[..., np.newaxis] + offsets
        return ends[:, 0] if self.coding.n_outputs == 1 else ends

    def unusual(self, X: Any) -> pl.Series:
        """Why each row is unlike the training rows, or null where it is like them."""
        if self.profile is None or self.schema is None:
            raise InputError("This model kept no summary of its training rows, so it cannot compare rows with them.")
        features = X if isinstance(X, Features) else self.schema.features(X)
        return pl.Series("unusual", self.profile.reasons(self.schema, features), pl.String)
