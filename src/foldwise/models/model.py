"""The one shape of a fitted model: a schema, a target coding, weighted members and a temperature."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from foldwise.arrays import Array, Floats, Rows
from foldwise.data.encoder import Encoder
from foldwise.data.schema import Features, Schema
from foldwise.data.target import TargetCoding
from foldwise.errors import InputError
from foldwise.kernels.propagation import Design
from foldwise.threads import map_blocks, one_blas_thread

# Rows are encoded and predicted this many at a time, which bounds the memory and the wait for Ctrl-C.
_BLOCK_ROWS = 4096


class Predictor(Protocol):
    """Fitted numbers that map encoded rows to outputs: logits for classes, the user's units for quantities.

    A predictor is a frozen dataclass of arrays and plain values, so that the model file can hold it.
    """

    @property
    def precision(self) -> type[np.floating[Any]]:
        """The type in which it reads a design's dense part."""

    def outputs(self, design: Design) -> Floats:
        """A row of outputs for each row of the design."""

    def check(self, encoder: Encoder, outputs: int) -> None:
        """Raise `InputError` unless its arrays fit the encoder's inputs and this many outputs."""


@dataclass(frozen=True, eq=False)
class Member:
    encoder: Encoder
    predictor: Predictor
    weight: float = 1.0
    bounds: Floats | None = None
    """The least and the greatest of each output, as two rows, for a member that must not extrapolate far."""

    def outputs(self, features: Features, rows: Rows | slice) -> Floats:
        outputs = self.predictor.outputs(self.encoder.transform(features, rows, self.predictor.precision))
        return outputs if self.bounds is None else outputs.clip(*self.bounds)


@dataclass(frozen=True, eq=False)
class Model:
    """Its outputs are the weighted sum of its members' outputs, divided by the temperature."""

    schema: Schema
    coding: TargetCoding
    members: tuple[Member, ...]
    temperature: float = 1.0

    @property
    def classes_(self) -> Array:
        """The user's labels, in the order of `predict_proba`'s columns."""
        if self.coding.task == "regression":
            raise AttributeError("A regression model has no classes.")
        return self.coding.classes

    def predict(self, X: Any) -> Array:
        """A label or a value for each row of a frame or an array."""
        return self.coding.decode(self.outputs(self.schema.features(X)))

    def predict_proba(self, X: Any) -> Floats:
        """A probability for each row and each of `classes_`."""
        if self.coding.task == "regression":
            raise InputError("This model predicts quantities, so it has no probabilities. Use predict.")
        return self.coding.probabilities(self.outputs(self.schema.features(X)))

    def outputs(self, features: Features, n_jobs: int | None = -1) -> Floats:
        """Logits or values in float64, a row for each row of `features`."""
        outputs = np.zeros((len(features), self.coding.outputs))

        def fill(start: int) -> None:
            rows = slice(start, start + _BLOCK_ROWS)
            for member in self.members:
                outputs[rows] += np.float64(member.weight / self.temperature) * member.outputs(features, rows)

        with one_blas_thread:
            map_blocks(fill, range(0, len(features), _BLOCK_ROWS), n_jobs)
        if not (finite := np.isfinite(outputs)).all():
            raise InputError(f"Row {finite.all(axis=1).argmin() + 1} holds values too large for this model.")
        return outputs

    def check(self) -> None:
        """Raise `InputError` unless the parts fit each other. Kernels trust them without looking."""
        if not (self.members and self.temperature > 0):
            raise InputError("A model needs members and a positive temperature.")
        for member in self.members:
            if member.bounds is not None and member.bounds.shape != (2, self.coding.outputs):
                raise InputError("A member's bounds do not fit its outputs.")
            member.encoder.check(self.schema)
            member.predictor.check(member.encoder, self.coding.outputs)
