"""The encoder: fitted column transformers side by side, which turn a table's rows into a design matrix."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from scipy.sparse import csr_array, hstack

from foldwise.arrays import Array, Floats, Rows, as_slice
from foldwise.data.dataset.target import TargetCoding
from foldwise.data.preprocessing.base import (
    ColumnTransformer,
    DenseTransformer,
    OutputName,
    SparseBlock,
    SparseTransformer,
    as_kernel_array,
    shift_indices,
)
from foldwise.data.preprocessing.calendar import CalendarEncoder
from foldwise.data.preprocessing.config import EncoderConfig
from foldwise.data.preprocessing.fused import FUSED_TRANSFORMERS, FusedPass
from foldwise.data.preprocessing.numeric import MissingIndicator, NumericScaler
from foldwise.data.preprocessing.one_hot import OneHotEncoder
from foldwise.data.preprocessing.piecewise_linear import PiecewiseLinearEmbedding
from foldwise.data.preprocessing.sparse import SparsePassthrough
from foldwise.data.preprocessing.training_data import EarlierChunks, TrainingData
from foldwise.data.table.features import Features
from foldwise.data.table.schema import Schema
from foldwise.errors import InputError
from foldwise.kernels.encoding.design import DesignMatrix

TRANSFORMERS: dict[str, type[ColumnTransformer]] = {
    "NumericScaler": NumericScaler,
    "PiecewiseLinearEmbedding": PiecewiseLinearEmbedding,
    "MissingIndicator": MissingIndicator,
    "OneHotEncoder": OneHotEncoder,
    "CalendarEncoder": CalendarEncoder,
    "SparsePassthrough": SparsePassthrough,
}
"""Every column transformer by its name in the model file, in the order of their outputs. New ones go last."""

Transformer = TypeVar("Transformer", bound=ColumnTransformer)


@dataclass(frozen=True, eq=False)
class Encoder:
    """The design's dense block holds the dense transformers' outputs in order, and its sparse block the others'."""

    config: EncoderConfig
    transformers: tuple[ColumnTransformer, ...]
    """The first is always the `NumericScaler`."""

    @cached_property
    def dense_width(self) -> int:
        return sum(transformer.width for transformer in self.transformers if transformer.is_dense)

    @cached_property
    def sparse_width(self) -> int:
        return sum(transformer.width for transformer in self.transformers if not transformer.is_dense)

    @property
    def width(self) -> int:
        return self.dense_width + self.sparse_width

    @cached_property
    def offsets(self) -> dict[ColumnTransformer, int]:
        """The position of each transformer's first output within its block, dense or sparse."""
        offsets = {}
        block_widths = {True: 0, False: 0}
        for transformer in self.transformers:
            offsets[transformer] = block_widths[transformer.is_dense]
            block_widths[transformer.is_dense] += transformer.width
        return offsets

    def first_column(self, transformer: ColumnTransformer) -> int:
        """The position of a transformer's first output among all the design's columns, dense and then sparse."""
        return self.offsets[transformer] + (0 if transformer.is_dense else self.dense_width)

    def find(self, kind: type[Transformer]) -> Transformer | None:
        """The transformer of this kind, if the encoder has one."""
        return next((transformer for transformer in self.transformers if isinstance(transformer, kind)), None)

    @property
    def scaler(self) -> NumericScaler:
        scaler = self.transformers[0]
        assert isinstance(scaler, NumericScaler)
        return scaler

    @property
    def centres(self) -> Floats:
        """The centre of each column of `dense_inputs`, with which a missing number is imputed."""
        if not self._unfused_dense:
            return self.scaler.centres
        return np.concatenate([self.scaler.centres, *(transformer.means for transformer in self._unfused_dense)])

    def with_centres(self, centres: Floats) -> "Encoder":
        """A copy that imputes these values for the numeric columns."""
        return Encoder(self.config, (replace(self.scaler, centres=centres), *self.transformers[1:]))

    @cached_property
    def missing_indices(self) -> Array:
        """The position of each numeric column's missing indicator in the sparse block, or −1 if it has none."""
        indicator = self.find(MissingIndicator)
        if indicator is None:
            return np.empty(0, np.int64)
        return shift_indices(indicator.output_indices, self.offsets[indicator])

    def one_hot_groups(self) -> list[Array]:
        """The positions of each one-hot encoded column's outputs among all the columns, its reference level first."""
        return [self.first_column(each) + group for each in self.transformers for group in each.one_hot_groups()]

    def dense_names(self, schema: Schema) -> list[str]:
        return [str(name) for each in self.transformers if each.is_dense for name in each.output_names(schema)]

    def sparse_names(self, schema: Schema) -> list[OutputName]:
        return [name for each in self.transformers if not each.is_dense for name in each.output_names(schema)]

    def transform(self, features: Features, rows: Rows | slice = slice(None), dtype: Any = np.float32) -> DesignMatrix:
        """The design matrix of `rows`. Unscaled numbers have type `dtype`, and may share memory with `features`."""
        design = self._fused.transform(features, rows, dtype)
        if self._unfused_dense:
            design = design._replace(dense=self._append_dense(design.dense, features, rows))
        if self._unfused_sparse:
            fused = SparseBlock(design.starts, design.indices, design.values)
            design = DesignMatrix(design.dense, *self._append_sparse(fused, features, rows, dtype))
        return design

    def dense_inputs(self, features: Features) -> Floats:
        """Every row's dense columns before imputation and scaling, for a model that does both as it reads them.

        This is `features.numbers` itself, unless some are clipped or another transformer has dense outputs.
        """
        numbers = self.scaler.clip(features.numbers)
        return self._append_dense(numbers, features, slice(None)) if self._unfused_dense else numbers

    def transform_sparse(self, features: Features, rows: Rows, dtype: Any) -> DesignMatrix:
        """The design matrix without its dense columns, for a model that reads those from `dense_inputs`."""
        block = self._fused.transform_sparse(features, rows)
        if self._unfused_sparse:
            block = self._append_sparse(block, features, as_slice(rows), dtype)
        return DesignMatrix(np.empty((len(rows), 0), dtype), *block)

    def nonzeros_per_row(self, features: Features) -> float:
        """About how many entries a row has in the sparse block."""
        return self._fused.max_nonzeros_per_row + sum(each.nonzeros_per_row(features) for each in self._unfused_sparse)

    def bytes_per_row(self, features: Features) -> int:
        """The memory that `transform` takes for a float32 design, beyond what it shares with `features`."""
        is_unchanged = self.config.scaling == "none" and features.is_complete and not self._unfused_dense
        is_shared = is_unchanged and self.scaler.limits is None and features.numbers.dtype == np.float32
        return (0 if is_shared else 4 * self.dense_width) + round(8 * self.nonzeros_per_row(features))

    def grow(self, chunk: TrainingData, earlier: EarlierChunks) -> tuple["Encoder", Array]:
        """Extend it to a later chunk of `partial_fit`, which may have new levels and newly missing values.

        Also returns the new position of each present column, with the dense columns counted first.
        """
        results = [transformer.grow(self.config, chunk, earlier) for transformer in self.transformers]
        transformers = tuple(transformer for transformer, _ in results)
        if transformers == self.transformers:
            return self, np.arange(self.width)
        grown = Encoder(self.config, transformers)
        new_positions = np.empty(self.width, np.int64)
        for old, (new, positions) in zip(self.transformers, results, strict=True):
            start = self.first_column(old)
            new_positions[start : start + old.width] = grown.first_column(new) + positions
        return grown, new_positions

    def check(self, schema: Schema) -> None:
        """Raise `InputError` if a loaded encoder could send a kernel out of bounds on rows of this schema."""
        fused_kinds = [kind for kind in FUSED_TRANSFORMERS if kind.applies_to(self.config, schema)]
        fused = self.transformers[: len(fused_kinds)]
        unfused = self.transformers[len(fused_kinds) :]
        if not (
            not (schema.sparse_width and schema.columns)
            and [type(transformer) for transformer in fused] == fused_kinds
            and all(isinstance(transformer, DenseTransformer | SparseTransformer) for transformer in unfused)
            and all(transformer.applies_to(self.config, schema) for transformer in unfused)
            and all(transformer.is_valid(self.config, schema) for transformer in self.transformers)
        ):
            raise InputError("The encoder does not match the columns.")

    @cached_property
    def _fused(self) -> FusedPass:
        fused_sparse = [each for each in self.transformers[1:] if type(each) in FUSED_TRANSFORMERS]
        return FusedPass(self.scaler, {transformer: self.offsets[transformer] for transformer in fused_sparse})

    @cached_property
    def _unfused_dense(self) -> list[DenseTransformer]:
        return [transformer for transformer in self.transformers if isinstance(transformer, DenseTransformer)]

    @cached_property
    def _unfused_sparse(self) -> list[SparseTransformer]:
        return [transformer for transformer in self.transformers if isinstance(transformer, SparseTransformer)]

    def _append_dense(self, numbers: Floats, features: Features, rows: Rows | slice) -> Floats:
        blocks = [transformer.transform(features, rows) for transformer in self._unfused_dense]
        return as_kernel_array(np.hstack([numbers, *blocks]), numbers.dtype)

    def _append_sparse(self, fused: SparseBlock, features: Features, rows: Rows | slice, dtype: Any) -> SparseBlock:
        blocks = [transformer.transform(features, rows, dtype) for transformer in self._unfused_sparse]
        if len(blocks) == 1 and not self._fused.sparse_width:
            return blocks[0]
        widths = [self._fused.sparse_width, *(transformer.width for transformer in self._unfused_sparse)]
        return _hstack_sparse([fused, *blocks], widths, dtype)


def _hstack_sparse(blocks: Sequence[SparseBlock], widths: Sequence[int], dtype: Any) -> SparseBlock:
    matrices = [
        csr_array((block.values, block.indices, block.starts), (len(block.starts) - 1, width))
        for block, width in zip(blocks, widths, strict=True)
    ]
    joined = hstack(matrices, format="csr")
    return SparseBlock(
        as_kernel_array(joined.indptr, np.int64),
        as_kernel_array(joined.indices, np.int32),
        as_kernel_array(joined.data, dtype),
    )


def fit_encoder(
    config: EncoderConfig,
    schema: Schema,
    features: Features,
    rows: Rows,
    weights: Floats,
    n_jobs: int | None = None,
    *,
    targets: Floats | None = None,
    coding: TargetCoding | None = None,
) -> Encoder:
    """Fit every transformer that applies, on those of `rows` that have a positive weight and on nothing else."""
    if not weights.all():
        rows = rows[weights[rows] > 0]
    data = TrainingData(schema, features, rows, weights, n_jobs, targets, coding)
    kinds = [kind for kind in TRANSFORMERS.values() if kind.applies_to(config, schema)]
    return Encoder(config, tuple(kind.fit(config, data) for kind in kinds))
