"""The rows that a fit or a search works on."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import sha256
from typing import Any

import numpy as np
import polars as pl

from foldwise.arrays import Array, Floats, Rows, unique_inverse
from foldwise.data.dataset.duplicates import duplicate_groups
from foldwise.data.dataset.holdout import SplitConstraints
from foldwise.data.dataset.target import TargetCoding, target_array
from foldwise.data.dataset.times import as_times
from foldwise.data.preprocessing.config import EncoderConfig
from foldwise.data.preprocessing.encoder import Encoder, fit_encoder
from foldwise.data.table.features import Features
from foldwise.data.table.frames import as_array
from foldwise.data.table.schema import Schema, infer_schema
from foldwise.data.table.series import missing_mask
from foldwise.data.table.stored import StoredRows, safe_indexing
from foldwise.errors import InputError, RowError

# Enough for every configuration on every fold of a repeated k-fold, yet leave-one-out cannot fill the memory.
_MAX_CACHED_ENCODERS = 128

ALL_WEIGHTS_ZERO = "Every sample_weight is zero. At least one row needs a weight above zero."


@dataclass(frozen=True, eq=False)
class Dataset:
    """Inputs, an encoded target, and each row's weight, group and time. Make one with `Dataset.of`."""

    X: Any
    """The inputs as the user gave them. Only foldwise's own models ask for them as `features`."""
    y: Any
    coding: TargetCoding
    targets: Floats
    """`y`, as `coding.encode` gives it."""
    weights: Floats
    groups: Array | None = None
    """A group index from 0 for each row. A group's rows stay on one side of every split."""
    times: Array | None = None
    """Each row's rank in time, from 0. Rows at the same time share one."""
    given_schema: Schema | None = None
    unseen_labels: tuple[Any, ...] = ()
    """Among a fitted model's new rows, the labels whose indices in `targets` follow those of its classes."""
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
        rows = count_rows(X)
        check_target_length(targets, rows)
        weights = np.ones(rows) if sample_weight is None else _weights(sample_weight, rows)
        group_indices = rank_values(groups, "groups", rows)
        times = rank_values(order_by, "order_by", rows)
        return cls(X, y, coding, targets, weights, group_indices, times, schema)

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

    @cached_property
    def duplicates(self) -> Array | None:
        """A group index for each row, which its duplicates share; or `None` if there are none."""
        if self.given_schema is None:  # `X` may be meant for another library, and need not have a schema at all.
            return duplicate_groups(self.X, self.targets)
        return duplicate_groups(self.features, self.targets, self.schema)

    def with_duplicates_grouped(self) -> "Dataset":
        """The dataset with its duplicates as `groups`, unless it has groups or times already."""
        if not self.constraints.has_independent_rows or self.duplicates is None:
            return self
        return replace(self, groups=self.duplicates)

    def take(self, rows: Rows) -> "Dataset":
        """A copy of these rows, with the same schema and classes. It keeps nothing of the other rows alive."""
        return Dataset(
            safe_indexing(self.X, rows),
            target_array(safe_indexing(self.y, rows)),
            self.coding,
            self.targets[rows],
            self.weights[rows],
            None if self.groups is None else unique_inverse(self.groups[rows])[1],
            None if self.times is None else unique_inverse(self.times[rows])[1],
            self.schema,
            self.unseen_labels,
        )

    def encoder(self, config: EncoderConfig, rows: Rows, n_jobs: int | None = None) -> Encoder:
        """The encoder fitted to `rows` alone. It is cached, since many candidates ask for the same one."""
        key = (config, b"" if rows is self.rows else sha256(rows.astype(np.min_scalar_type(len(self))).data).digest())
        if (encoder := self._encoders.get(key)) is None:
            encoder = fit_encoder(
                config, self.schema, self.features, rows, self.weights, n_jobs, targets=self.targets, coding=self.coding
            )
            if len(self._encoders) >= _MAX_CACHED_ENCODERS:
                self._encoders.clear()
            self._encoders[key] = encoder
        return encoder


def count_rows(table: Any) -> int:
    if isinstance(table, pl.DataFrame | pl.Series | StoredRows) or (isinstance(table, np.ndarray) and table.ndim):
        return len(table)
    from sklearn.utils.validation import _num_samples  # Scoring a file should not wait for scikit-learn.

    return int(_num_samples(table))


def check_target_length(y: Any, n_rows: int) -> None:
    if (n_targets := count_rows(y)) != n_rows:
        raise InputError(f"X has {n_rows} rows, but the target has {n_targets}.")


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
        raise InputError(ALL_WEIGHTS_ZERO)
    return weights.astype(np.float64)


def rank_values(values: Any, name: str, rows: int) -> Array | None:
    """Each row's position among the sorted, distinct values. `name` is the argument that they came in."""
    if values is None:
        return None
    array = one_per_row(values, name, rows)
    require_every_row(array, name)
    return np.unique(array, return_inverse=True)[1]


def require_every_row(values: Array, name: str) -> None:
    if (missing := missing_mask(values)).any():
        raise RowError(f"{name} is missing in row ", missing.argmax() + 1, ", and every row needs one.")
