"""The one shape of a fitted model: a schema, a target coding, weighted members, a temperature and summaries."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import iadd
from typing import Any

import numpy as np
import polars as pl

from foldwise.arguments import check_choice, check_integer, check_number
from foldwise.arrays import Array, Floats
from foldwise.data.dataset.dataset import Dataset, one_per_row
from foldwise.data.dataset.fingerprint import Fingerprint
from foldwise.data.dataset.target import TargetCoding, target_array
from foldwise.data.table.features import Features
from foldwise.data.table.limits import require_memory
from foldwise.data.table.schema import Schema
from foldwise.errors import InputError, RowError
from foldwise.losses.transforms import softmax
from foldwise.models.conformal import Residuals, summarise_residuals
from foldwise.models.decision import Decision, DecisionOptions, apply_threshold, default_decision
from foldwise.models.frozen import Frozen
from foldwise.models.linear.polynomial.t_intervals import least_squares_of, t_offsets
from foldwise.models.linear.predictor import LinearPredictor
from foldwise.models.member import Member
from foldwise.models.novelty.profile import Profile
from foldwise.threads import even_blocks, join_blocks

# A block has about this many rows and at most this many outputs, which bounds the memory and the wait for Ctrl-C.
_BLOCK_ROWS, _BLOCK_CELLS = 4096, 2**21
_FEWEST_LONG_BLOCKS, _LONG_BLOCK_CELLS = 16, 2**18


@dataclass(frozen=True, eq=False, repr=False)
class Model(Frozen):
    """Its outputs are the weighted sum of its members' outputs, divided by the temperature."""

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
        """The model of a lone fit."""
        decision = default_decision(dataset.coding, dataset.constraints.strata)
        # A sparse row is expected to hold columns that few other rows do, so ranges would say nothing about it.
        kept = None if dataset.schema.sparse_width else profile
        return cls(dataset.schema, dataset.coding, (member,), decision=decision, profile=kept)

    @property
    def classes_(self) -> Array:
        """The user's labels, in the order of `predict_proba`'s columns."""
        if self.coding.task == "regression":
            raise AttributeError("A regression model has no classes.")
        return self.coding.classes

    def predict(self, X: Any, *, top: int | None = None) -> Array:
        """A label or a value for each row of a frame or an array; or its `top` likeliest labels, likeliest first."""
        return self.predictions(self.schema.features(X), top)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """As in scikit-learn: R², or the share of rows that are right. For other metrics, use `evaluate`."""
        return self.score_of(self.predict(X), y, sample_weight)

    def score_of(self, predictions: Array, y: Any, sample_weight: Any) -> float:
        from sklearn.metrics import accuracy_score, r2_score  # Predicting should not wait for scikit-learn.

        if self.coding.loss == "categorical_crossentropy" and np.ndim(y) == 2:
            y = self.coding.classes[self.coding.encode(y).argmax(axis=1)]
        if self.coding.has_labels:
            # scikit-learn refuses some labels that can be fitted, such as 0.5, so they are compared here.
            is_right = one_per_row(target_array(y).ravel(), "y", len(predictions)) == predictions
            if not is_right.any():
                self.coding.encode(y)  # Which refuses labels of another kind.
            y, predictions = np.ones(len(is_right), bool), is_right
        measure = r2_score if self.coding.task == "regression" else accuracy_score
        return float(measure(y, predictions, sample_weight=sample_weight))

    def __repr__(self) -> str:
        return f"<Model: {self.coding.task}, {len(self.members)} members, {self.schema.width} columns>"

    def predictions(self, features: Features, top: int | None = None, n_jobs: int | None = -1) -> Array:
        if top is None:
            return self.by_blocks(features, lambda _, outputs: self.decode(outputs), n_jobs)
        coding, count = self.coding, self.checked_top(top)
        return self.by_blocks(features, lambda _, logits: coding.classes[coding.ranking(logits, count)], n_jobs)

    def checked_top(self, top: int) -> int:
        if self.coding.task == "regression":
            raise InputError("top is for classes, and this model predicts quantities.")
        if check_integer("top", top, 1) > len(self.coding.classes):
            raise InputError(f"top can be at most {len(self.coding.classes):,}, the number of classes, not {top}.")
        return int(top)

    def decode(self, outputs: Floats) -> Array:
        """Predictions in the user's own labels or units, by the threshold if there is one."""
        return self.coding.decode(apply_threshold(outputs, self.decision))

    def predict_proba(self, X: Any, *, top: int | None = None) -> Floats:
        """A probability for each row and each of `classes_`; or for each label that `predict` gives with `top`."""
        return self.probabilities(self.schema.features(X), top)

    def probabilities(self, features: Features, top: int | None = None, n_jobs: int | None = -1) -> Floats:
        if (coding := self.coding).task == "regression":
            raise InputError("This model predicts quantities, so it has no probabilities. Use predict.")
        if top is None:
            size = 8 * len(features) * coding.outputs
            require_memory(size, "A probability for each row and class", "Ask for the likeliest few, as with top=5.")
            return self.by_blocks(features, lambda _, logits: self.chances(logits), n_jobs)
        count = self.checked_top(top)

        def of_likeliest(rows: slice, logits: Floats) -> Floats:
            return np.take_along_axis(self.chances(logits), coding.ranking(logits, count), axis=1)

        return self.by_blocks(features, of_likeliest, n_jobs)

    def chances(self, logits: Floats) -> Floats:
        """Logits that are known to be finite can take the quicker, compiled softmax."""
        return softmax(logits, n_jobs=1) if self.coding.task == "multiclass" else self.coding.probabilities(logits)

    def with_decision(self, *, positive: Any = None, costs: Any = None, threshold: float | None = None) -> "Model":
        """A copy whose `predict` decides in another way. Its probabilities are the same."""
        return replace(self, decision=DecisionOptions(positive, costs, threshold).settle(self.coding, self.decision))

    def predict_interval(self, X: Any, level: float = 0.95, *, method: str = "auto") -> Floats:
        """A (low, high) for each row's own value; for several targets, rows × targets × 2.

        `method` is "t", which only an unpenalised polynomial has and which "auto" prefers, or "conformal".
        """
        features = self.schema.features(X)
        return self.around(self.outputs(features), self.interval_offsets(features, level, method))

    def mean_interval(self, X: Any, level: float = 0.95) -> Floats:
        """The same for the mean at each row's inputs: the confidence band of an unpenalised polynomial."""
        features = self.schema.features(X)
        return self.around(
            self.outputs(features), t_offsets(self.members, self.coding, features, level, is_of_mean=True)
        )

    def interval_offsets(self, features: Features, level: float, method: str = "auto") -> Floats:
        method = check_choice("method", method, ("auto", "t", "conformal"))
        if method == "t" or (method == "auto" and self.has_t_intervals):
            return t_offsets(self.members, self.coding, features, level, is_of_mean=False)
        return self.conformal_offsets(level)

    def conformal_offsets(self, level: float) -> Floats:
        if self.coding.task != "regression":
            raise InputError("Intervals are for quantities. For classes, the probabilities say how sure the model is.")
        if self.residuals is None:
            raise InputError(
                "This model has no held-out rows to measure its errors on, so it cannot give intervals. "
                "Use select, or call calibrate(X, y) with rows that it was not trained on."
            )
        return self.residuals.offsets(check_number("level", level, below=1, may_be_zero=False))

    @property
    def has_t_intervals(self) -> bool:
        return least_squares_of(self.members, self.coding) is not None

    def around(self, outputs: Floats, offsets: Floats) -> Floats:
        ends = outputs[..., np.newaxis] + offsets
        return ends[:, 0] if self.coding.outputs == 1 else ends

    def calibrated(self, held_out: Dataset) -> "Model":
        """A copy that knows its residuals on these rows, if it predicts quantities."""
        if self.coding.task != "regression":
            return self
        errors, weights = held_out.targets - self.outputs(held_out.features), held_out.weights
        return replace(self, residuals=summarise_residuals(errors, weights, int(np.count_nonzero(weights))))

    def unusual(self, X: Any) -> pl.Series:
        """Why each row is unlike the training rows, or null where it is like them."""
        return self.novelty_reasons(self.schema.features(X))

    def novelty_reasons(self, features: Features) -> pl.Series:
        if self.profile is None:
            raise InputError("This model kept no summary of its training rows, so it cannot compare rows with them.")
        return pl.Series("unusual", self.profile.reasons(self.schema, features), pl.String)

    def outputs(self, features: Features, n_jobs: int | None = -1) -> Floats:
        """Logits or values in float64, a row for each row of `features`."""
        require_memory(8 * len(features) * self.coding.outputs, "Holding every output", "Pass fewer rows at a time.")
        return self.by_blocks(features, lambda _, outputs: outputs, n_jobs)

    def by_blocks(self, features: Features, keep: Callable[[slice, Floats], Array], n_jobs: int | None = -1) -> Array:
        """What `keep` makes of each block of rows and their outputs, which are never held all at once."""
        most, longer, is_cheap = self._block_sizes
        size = min(most, max(_BLOCK_ROWS, longer if is_cheap else min(longer, len(features) // _FEWEST_LONG_BLOCKS)))
        blocks = even_blocks(len(features), size)
        return join_blocks(lambda rows: keep(rows, self._block_outputs(features, rows)), blocks, n_jobs)

    @cached_property
    def _block_sizes(self) -> tuple[int, int, bool]:
        """The most rows that a block may have, those of a long block, and whether any table's blocks should be long.

        In short blocks of cheap rows, threads would only queue for the interpreter.
        """
        longer = _LONG_BLOCK_CELLS // (self.schema.width + self.coding.outputs) // len(self.members)
        is_cheap = isinstance(first := self.members[0].predictor, LinearPredictor) and first.basis.degree == 1
        return max(1, _BLOCK_CELLS // self.coding.outputs), longer, is_cheap

    def _block_outputs(self, features: Features, rows: slice) -> Floats:
        def share_of(member: Member) -> Floats:
            share, own = member.weight / self.temperature, member.outputs(features, rows).astype(np.float64, copy=False)
            return own if share == 1 else np.multiply(own, share, out=own)

        outputs: Floats = reduce(iadd, map(share_of, self.members))
        if not (finite := np.isfinite(outputs)).all():
            raise RowError(
                "Row ", rows.start + finite.all(axis=1).argmin() + 1, " holds values too large for this model."
            )
        return outputs

    def check(self) -> None:
        """Raise `InputError` unless the parts fit each other. Kernels trust them without looking."""
        if not (self.members and self.temperature > 0):
            raise InputError("A model needs members and a positive temperature.")
        if self.decision is not None:
            self.decision.check(self.coding)
        if self.residuals is not None:
            self.residuals.check(self.coding.outputs)
        if self.profile is not None:
            self.profile.check(self.schema)
        if self.fingerprint is not None:
            self.fingerprint.check()
        for member in self.members:
            if member.bounds is not None and member.bounds.shape != (2, self.coding.outputs):
                raise InputError("A member's bounds do not fit its outputs.")
            member.encoder.check(self.schema)
            member.predictor.check(member.encoder, self.coding.outputs)
