"""foldwise's own fitted model: a weighted ensemble of (encoder, predictor) members, often just one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import iadd
from typing import Any, NoReturn, Self

import numpy as np

from foldwise.arguments import check_choice, check_integer
from foldwise.arrays import Array, Floats
from foldwise.data.dataset.dataset import Dataset, one_per_row
from foldwise.data.dataset.fingerprint import Fingerprint
from foldwise.data.dataset.target import TargetCoding, target_array
from foldwise.data.table.features import Features
from foldwise.data.table.limits import require_memory
from foldwise.data.table.schema import Schema
from foldwise.errors import InputError, RowError, renumber_row_errors
from foldwise.models.conformal import Residuals, summarise_residuals
from foldwise.models.decision import Decision, DecisionOptions, default_decision
from foldwise.models.fitted import FittedModel, Response, full_response
from foldwise.models.linear.predictor import least_squares_predictor, t_interval_offsets
from foldwise.models.member import Member
from foldwise.models.novelty.profile import Profile
from foldwise.threads import concatenate_blocks, even_slices

# A block has about this many rows and at most this many outputs, which bounds the memory and the wait for Ctrl-C.
_BLOCK_ROWS = 4096
_BLOCK_CELLS = 2**21
# In short blocks of cheap rows, threads would only queue for the GIL, so large tables get longer ones.
_LONG_BLOCK_CELLS = 2**18
_FEWEST_LONG_BLOCKS = 16


@dataclass(frozen=True, eq=False, repr=False)
class Model(FittedModel):
    """Its outputs are the weighted sum of its members' outputs, divided by the temperature.

    It cannot be fitted again, but `FrozenEstimator`, the scorers and `sklearn.inspection` take it as it is.
    """

    schema: Schema
    coding: TargetCoding
    members: tuple[Member, ...]
    temperature: float = 1.0
    decision: Decision | None = None
    residuals: Residuals | None = None
    profile: Profile | None = None
    fingerprint: Fingerprint | None = None

    @classmethod
    def of_one(cls, member: Member, dataset: Dataset, profile: Profile) -> "Model":
        """The model of a single fit."""
        decision = default_decision(dataset.coding, dataset.constraints.strata)
        # A sparse row is expected to hold columns that few other rows do, so ranges would say nothing about it.
        kept = None if dataset.schema.sparse_width else profile
        return cls(dataset.schema, dataset.coding, (member,), decision=decision, profile=kept)

    def response_for(self, needs: Response) -> Response:
        return full_response(self.coding)

    def inputs_of(self, dataset: Dataset) -> Features:
        return dataset.features

    @property
    def n_members(self) -> int:
        return len(self.members)

    def outputs(self, X: Any, response: Response = "probabilities", *, n_jobs: int | None = -1) -> Floats:
        features = self._features(X)
        require_memory(8 * len(features) * self.coding.n_outputs, "Holding every output", "Pass fewer rows at a time.")
        return self.map_outputs(features, lambda _, outputs: outputs, n_jobs=n_jobs)

    def map_outputs(
        self,
        X: Any,
        reduce: Callable[[slice, Floats], Array],
        response: Response = "probabilities",
        *,
        n_jobs: int | None = -1,
    ) -> Array:
        features = self._features(X)
        blocks = even_slices(len(features), self._block_rows(len(features)))
        return concatenate_blocks(lambda rows: reduce(rows, self._block_outputs(features, rows)), blocks, n_jobs)

    def predict(self, X: Any, *, top: int | None = None) -> Array:
        """A label or a value for each row of a frame or an array; or its `top` likeliest labels, likeliest first."""
        return self.predictions(X, top)

    def predict_proba(self, X: Any, *, top: int | None = None) -> Floats:
        """A probability for each row and each of `classes_`; or for each label that `predict` gives with `top`."""
        return self.probabilities(X, top)

    def predictions(self, X: Any, top: int | None = None, n_jobs: int | None = -1) -> Array:
        """`predict`, on an estimator's own number of threads."""
        if top is None:
            return self.map_outputs(X, lambda _, outputs: self.decode(outputs), n_jobs=n_jobs)
        coding = self.coding
        count = self.checked_top(top)
        return self.map_outputs(X, lambda _, logits: coding.classes[coding.ranking(logits, count)], n_jobs=n_jobs)

    def probabilities(self, X: Any, top: int | None = None, n_jobs: int | None = -1) -> Floats:
        """`predict_proba`, on an estimator's own number of threads."""
        coding = self.coding
        if not coding.is_classification:
            raise InputError("This model predicts quantities, so it has no probabilities. Use predict.")
        features = self._features(X)
        if top is None:
            size = 8 * len(features) * coding.n_outputs
            require_memory(size, "A probability for each row and class", "Ask for the likeliest few, as with top=5.")
            return self.map_outputs(features, lambda _, logits: coding.probabilities(logits), n_jobs=n_jobs)
        count = self.checked_top(top)

        def top_probabilities(rows: slice, logits: Floats) -> Floats:
            return np.take_along_axis(coding.probabilities(logits), coding.ranking(logits, count), axis=1)

        return self.map_outputs(features, top_probabilities, n_jobs=n_jobs)

    def checked_top(self, top: int) -> int:
        if not self.coding.is_classification:
            raise InputError("top is for classes, and this model predicts quantities.")
        if check_integer("top", top, 1) > len(self.coding.classes):
            raise InputError(f"top can be at most {len(self.coding.classes):,}, the number of classes, not {top}.")
        return int(top)

    def with_decision(self, *, positive: Any = None, costs: Any = None, threshold: float | None = None) -> "Model":
        """A copy whose `predict` decides in another way. Its probabilities are the same."""
        return replace(self, decision=DecisionOptions(positive, costs, threshold).resolve(self.coding, self.decision))

    def predict_interval(self, X: Any, level: float = 0.95, *, method: str = "auto") -> Floats:
        """A (low, high) for each row's own value; for several targets, rows × targets × 2.

        `method` is "t", which only an unpenalised polynomial has and which "auto" prefers, or "conformal".
        """
        features = self._features(X)
        return self.interval_ends(self.outputs(features), self.interval_offsets(features, level, method))

    def mean_interval(self, X: Any, level: float = 0.95) -> Floats:
        """A confidence interval for the mean at each row's inputs. Only an unpenalised polynomial has one."""
        features = self._features(X)
        offsets = t_interval_offsets(self.members, self.coding, features, level, is_of_mean=True)
        return self.interval_ends(self.outputs(features), offsets)

    def interval_offsets(self, features: Features, level: float, method: str = "auto") -> Floats:
        method = check_choice("method", method, ("auto", "t", "conformal"))
        if method == "t" or (method == "auto" and self.has_t_intervals):
            return t_interval_offsets(self.members, self.coding, features, level, is_of_mean=False)
        return self.conformal_offsets(level)

    @property
    def has_t_intervals(self) -> bool:
        return least_squares_predictor(self.members, self.coding) is not None

    def conformalized(self, held_out: Dataset) -> "Model":
        """A copy that knows its residuals on these rows, if it predicts quantities."""
        if self.coding.is_classification:
            return self
        rows = np.flatnonzero(held_out.weights)
        features = held_out.features if len(rows) == len(held_out) else held_out.features.take(rows)
        with renumber_row_errors(rows):  # Count the rows of weight 0 too, as the user does.
            outputs = self.outputs(features)
        errors = held_out.targets[rows] - self.coding.loss.inverse_link(outputs)
        return replace(self, residuals=summarise_residuals(errors, held_out.weights[rows], len(rows)))

    def check(self) -> None:
        """Raise `InputError` unless the parts fit each other. Kernels trust them without looking."""
        if not (self.members and self.temperature > 0):
            raise InputError("A model needs members and a positive temperature.")
        if self.decision is not None:
            self.decision.check(self.coding)
        if self.residuals is not None:
            self.residuals.check(self.coding.n_outputs)
        if self.profile is not None:
            self.profile.check(self.schema)
        if self.fingerprint is not None:
            self.fingerprint.check()
        for member in self.members:
            if member.bounds is not None and member.bounds.shape != (2, self.coding.n_outputs):
                raise InputError("A member's bounds do not fit its outputs.")
            if member.trend is not None:
                member.trend.check(len(self.schema.numbers), self.coding.n_outputs)
            member.encoder.check(self.schema)
            member.predictor.check(member.encoder, self.coding.n_outputs)

    def _features(self, X: Any) -> Features:
        return X if isinstance(X, Features) else self.schema.features(X)

    def _block_rows(self, rows: int) -> int:
        long_block = self._long_block_rows
        if not self.members[0].predictor.is_cheap:
            long_block = min(long_block, rows // _FEWEST_LONG_BLOCKS)
        return min(max(_BLOCK_ROWS, long_block), max(1, _BLOCK_CELLS // self.coding.n_outputs))

    @cached_property
    def _long_block_rows(self) -> int:
        return _LONG_BLOCK_CELLS // (self.schema.width + self.coding.n_outputs) // len(self.members)

    def _block_outputs(self, features: Features, rows: slice) -> Floats:
        def weighted_outputs(member: Member) -> Floats:
            outputs = member.outputs(features, rows).astype(np.float64, copy=False)
            factor = member.weight / self.temperature
            return outputs if factor == 1 else np.multiply(outputs, factor, out=outputs)

        outputs: Floats = reduce(iadd, map(weighted_outputs, self.members))
        if not (finite := np.isfinite(outputs)).all():
            row = rows.start + finite.all(axis=1).argmin() + 1
            raise RowError("Row ", row, " holds values too large for this model.")
        return outputs

    def __repr__(self) -> str:
        return f"<Model: {self.coding.task}, {len(self.members)} members, {self.schema.width} columns>"

    # What scikit-learn's tools ask of a fitted estimator.

    def fit(self, *arguments: Any, **options: Any) -> NoReturn:
        raise InputError(
            "This model is the finished result of select, and cannot be fitted again. For other rows, call select "
            "again. To use it as it is inside a scikit-learn tool, wrap it in sklearn.frozen.FrozenEstimator."
        )

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """As in scikit-learn: R², or accuracy. For other metrics, use `evaluate`."""
        return self.score_of(self.predict(X), y, sample_weight)

    def score_of(self, predictions: Array, y: Any, sample_weight: Any) -> float:
        from sklearn.metrics import accuracy_score, r2_score  # Predicting should not wait for scikit-learn.

        if self.coding.has_soft_labels and np.ndim(y) == 2:
            y = self.coding.classes[self.coding.encode(y).argmax(axis=1)]
        if self.coding.has_class_indices:
            # scikit-learn refuses some labels that can be fitted, such as 0.5, so they are compared here.
            predictions = one_per_row(target_array(y).ravel(), "y", len(predictions)) == predictions
            if not predictions.any():
                self.coding.encode(y)  # Raises for labels of another type.
            y = np.ones(len(predictions), bool)
        metric = accuracy_score if self.coding.is_classification else r2_score
        return float(metric(y, predictions, sample_weight=sample_weight))

    @property
    def n_features_in_(self) -> int:
        return self.schema.width

    @property
    def feature_names_in_(self) -> Array:
        if not self.schema.named:
            raise AttributeError("The model was fitted to columns without names.")
        return np.array([column.name for column in self.schema.columns], object)

    def __sklearn_clone__(self) -> Self:
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, RegressorTags, Tags, TargetTags

        is_classifier = self.coding.is_classification
        return Tags(
            estimator_type="classifier" if is_classifier else "regressor",
            target_tags=TargetTags(required=True, multi_output=self.coding.columns > 1),
            classifier_tags=ClassifierTags(multi_label=self.coding.is_multilabel) if is_classifier else None,
            regressor_tags=None if is_classifier else RegressorTags(),
            input_tags=InputTags(allow_nan=True, sparse=True),
        )
