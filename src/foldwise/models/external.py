"""Another library's fitted estimator, behind the interface of foldwise's own models."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from foldwise.arrays import Array, Floats
from foldwise.data.dataset.dataset import Dataset, count_rows
from foldwise.data.dataset.fingerprint import Fingerprint
from foldwise.data.dataset.target import TargetCoding
from foldwise.data.table.schema import Schema
from foldwise.data.table.stored import safe_indexing
from foldwise.errors import InputError
from foldwise.models.conformal import Residuals
from foldwise.models.decision import Decision
from foldwise.models.fitted import FittedModel, Response
from foldwise.models.novelty.profile import Profile

# Each call of another library's `predict` may be slow to start, so its blocks are large.
_BLOCK_CELLS = 2**21


@dataclass(frozen=True, eq=False, repr=False)
class ExternalModel(FittedModel):
    """Any method or attribute that is not defined here is the estimator's."""

    estimator: Any
    coding: TargetCoding
    schema: Schema | None = None
    decision: Decision | None = None
    residuals: Residuals | None = None
    profile: Profile | None = None
    fingerprint: Fingerprint | None = None

    def response_for(self, needs: Response) -> Response | None:
        """Only what is needed is asked for, since probabilities can be slow, absent or at odds with `predict`."""
        if not self.coding.is_classification:
            return "values"
        if needs == "margins":
            return needs if hasattr(self.estimator, "decision_function") else self.response_for("probabilities")
        if needs == "labels" or hasattr(self.estimator, "predict_proba"):
            return needs
        can_rank = not self.coding.is_multiclass and hasattr(self.estimator, "decision_function")
        return needs if needs == "scores" and can_rank else None

    def inputs_of(self, dataset: Dataset) -> Any:
        return dataset.X

    def outputs(self, X: Any, response: Response = "probabilities") -> Floats:
        """There is a column for every class of `coding`, even one that the estimator never saw."""
        estimator = self.estimator
        coding = self.coding
        if self.response_for(response) is None:
            raise InputError(f'{self.name} gives no probabilities. Score it with metric="accuracy" or "f1".')
        if not isinstance(X, dict) and count_rows(X) == 0:
            return np.empty((0, coding.n_outputs))
        if not coding.is_classification:
            return coding.loss.link(np.asarray(estimator.predict(X), np.float64).reshape(-1, coding.n_outputs))
        if response == "labels":
            return coding.logits(self._one_hot(np.asarray(estimator.predict(X))))
        if hasattr(estimator, "predict_proba") and self.response_for(response) != "margins":
            return coding.logits(self._probabilities(X))
        return self._margins(X)

    def map_outputs(
        self, X: Any, reduce: Callable[[slice, Floats], Array], response: Response = "probabilities"
    ) -> Array:
        rows = np.arange(count_rows(X))
        return np.concatenate(
            [reduce(block, self.outputs(safe_indexing(X, rows[block]), response)) for block in self.blocks(len(rows))]
        )

    def blocks(self, rows: int) -> list[slice]:
        """The rows to predict at a time, so that their outputs take bounded memory."""
        step = max(1, _BLOCK_CELLS // self.coding.n_outputs)
        return [slice(start, start + step) for start in range(0, rows, step)]

    @property
    def n_members(self) -> None:
        return None

    @property
    def name(self) -> str:
        return name_of(self.estimator)

    def _one_hot(self, predictions: Array) -> Floats:
        if predictions.size != len(predictions):
            return predictions.astype(np.float64)
        indices = {label: index for index, label in enumerate(self.coding.classes.tolist())}
        labels, positions = np.unique(predictions.ravel(), return_inverse=True)
        predicted = np.array([indices.get(label, label) for label in labels.tolist()])[positions]
        return np.asarray(np.equal.outer(predicted, np.arange(len(indices))), np.float64)

    def _probabilities(self, X: Any) -> Floats:
        """The estimator's, with a column for each of `coding`'s classes."""
        given = self.estimator.predict_proba(X)
        if isinstance(given, list):  # One table for each 0/1 column.
            tables = zip(given, self.estimator.classes_, strict=True)
            return np.column_stack([table @ (np.asarray(labels) == 1) for table, labels in tables])
        if self.coding.is_multilabel:
            return np.asarray(given, np.float64)
        probabilities = np.zeros((len(given), len(self.coding.classes)))
        probabilities[:, self._class_columns()] = given
        return probabilities

    def _margins(self, X: Any) -> Floats:
        """A class that the estimator never saw gets the logit of a probability of 0."""
        given = np.asarray(self.estimator.decision_function(X), np.float64)
        if not self.coding.is_multiclass:
            return given.reshape(-1, self.coding.n_outputs)
        margins = self.coding.logits(np.zeros((len(given), self.coding.n_outputs)))
        margins[:, self._class_columns()] = np.column_stack([-given, given]) if given.ndim == 1 else given
        return margins

    def _class_columns(self) -> Array:
        """Where the estimator's classes are among `coding`'s."""
        classes = self.estimator.classes_
        return np.asarray(self.coding.encode(classes)[:, 0] if self.coding.has_class_indices else classes, np.intp)

    def predict(self, X: Any) -> Array:
        has_threshold = self.decision is not None and self.decision.threshold is not None
        return self.decode(self.outputs(X, "probabilities" if has_threshold else "labels"))

    @property
    def predict_proba(self) -> Callable[[Any], Floats]:
        """Laid out as for foldwise's own models. Like the estimator's, it is absent if there are no probabilities."""
        self.estimator.predict_proba  # noqa: B018
        return lambda X: self.coding.probabilities(self.outputs(X, "probabilities"))

    def predict_interval(self, X: Any, level: float = 0.95) -> Floats:
        """A split conformal (low, high) for each row."""
        offsets = self.conformal_offsets(level)
        return self.interval_ends(self.outputs(X, "values"), offsets)

    def fit(self, *arguments: Any, **options: Any) -> NoReturn:
        raise InputError("This model's intervals and decision belong to its present fit. Fit a clone of .estimator.")

    def __getattr__(self, name: str) -> Any:
        if name == "estimator":  # Unpickling asks before it is set.
            raise AttributeError(name)
        return getattr(self.estimator, name)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__

    def __repr__(self) -> str:
        return f"ExternalModel({self.estimator!r})"


def name_of(estimator: Any) -> str:
    """For messages: the model's own name, not that of the pipeline around it."""
    return name_of(estimator.steps[-1][1]) if hasattr(estimator, "steps") else type(estimator).__name__
