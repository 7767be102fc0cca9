"""The rows that a fit or a search works on."""

from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from typing import Any

import numpy as np
import polars as pl

from foldwise.arrays import Array, Floats, Rows
from foldwise.data.dataset.holdout import SplitConstraints
from foldwise.data.dataset.target import TargetCoding
from foldwise.data.dataset.times import as_times
from foldwise.data.preprocessing.encoder import Encoder, EncoderConfig
from foldwise.data.preprocessing.encoder_fit import fit_encoder
from foldwise.data.table.features import Features
from foldwise.data.table.frames import as_array
from foldwise.data.table.schema import Schema, infer_schema
from foldwise.data.table.stored import StoredRows
from foldwise.errors import InputError, RowError


@dataclass(frozen=True, eq=False)
class Dataset:
    """Inputs, targets and what is known about each row. Make one with `Dataset.of`."""

    X: Any
    """The inputs as the user gave them. Only foldwise's own models ask for them as `features`."""
    y: Any
    coding: TargetCoding
    targets: Floats
    weights: Floats
    groups: Array | None = None
    """A number from 0 for each row. Rows that share one stay on one side of every split."""
    times: Array | None = None
    """Each row's rank in time, from 0. Rows at the same time share one."""
    given_schema: Schema | None = None
    _encoders: dict[tuple[EncoderConfig, bytes], Encoder] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(
        cls,
        X: Any,
        y: Any,
        coding: TargetCoding,
        *,
        sample_weight: Any = None,
        groups: Any = None,
        order_by: Any = None,
        schema: Schema | None = None,
    ) -> "Dataset":
        targets = coding.encode(y)
        if (rows := count_rows(X)) != len(targets):
            raise InputError(f"X has {rows} rows, but the target has {len(targets)}.")
        weights = np.ones(rows) if sample_weight is None else _weights(sample_weight, rows)
        ranks = (rank_values(groups, "groups", rows), rank_values(order_by, "order_by", rows))
        return cls(X, y, coding, targets, weights, *ranks, schema)

    def __len__(self) -> int:
        return len(self.targets)

    @cached_property
    def rows(self) -> Rows:
        return np.arange(len(self))

    @cached_property
    def schema(self) -> Schema:
        return self.given_schema or infer_schema(self.X)

    @cached_property
    def features(self) -> Features:
        return self.schema.features(self.X)

    @cached_property
    def constraints(self) -> SplitConstraints:
        return SplitConstraints(self.coding.class_indices(self.targets), self.groups, self.times)

    def encoder(self, recipe: EncoderConfig, rows: Rows, n_jobs: int | None = None) -> Encoder:
        """The encoder that `recipe` learns from `rows` alone, shared by every candidate that asks for it."""
        key = (recipe, b"" if rows is self.rows else sha256(rows.astype(np.min_scalar_type(len(self))).data).digest())
        if (encoder := self._encoders.get(key)) is None:
            encoder = fit_encoder(recipe, self.schema, self.features, rows, self.weights, n_jobs)
            if len(self._encoders) >= _ENCODERS_KEPT:
                self._encoders.clear()
            self._encoders[key] = encoder
        return encoder


# Enough for every recipe on every fold of a repeated k-fold, yet leave-one-out cannot fill the memory.
_ENCODERS_KEPT = 128


def count_rows(table: Any) -> int:
    if isinstance(table, pl.DataFrame | pl.Series | StoredRows) or (isinstance(table, np.ndarray) and table.ndim):
        return len(table)
    from sklearn.utils.validation import _num_samples  # Scoring a file should not wait for scikit-learn.

    return int(_num_samples(table))


def one_per_row(values: Any, name: str, rows: int) -> Array:
    array = as_array(values)
    if array.shape != (rows,):
        raise InputError(f"{name} must have one value for each of the {rows} rows, not shape {array.shape}.")
    return as_times(values, array) if name == "order_by" else array


def _weights(sample_weight: Any, rows: int) -> Floats:
    given = np.full(rows, sample_weight) if np.isscalar(sample_weight) else sample_weight
    weights = one_per_row(given, "sample_weight", rows)
    if weights.dtype.kind not in "biuf" or not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError("sample_weight must be finite numbers, none negative and none missing.")
    if not weights.any():
        raise InputError("Every sample_weight is zero, so there is nothing to learn from.")
    return weights.astype(np.float64)


def rank_values(values: Any, name: str, rows: int) -> Array | None:
    """Each row's position among the sorted, distinct values. `name` is the argument that they came in."""
    if values is None:
        return None
    array = one_per_row(values, name, rows)
    if (missing := (array != array) | (array == None)).any():  # noqa: E711
        raise RowError(f"{name} is missing in row ", missing.argmax() + 1, ", and every row needs one.")
    return np.unique(array, return_inverse=True)[1]
