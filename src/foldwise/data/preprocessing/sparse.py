"""Passing the columns of a sparse input matrix through to the model."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from foldwise.arrays import Array, Floats, Rows
from foldwise.data.preprocessing.base import SparseBlock, SparseTransformer, as_kernel_array
from foldwise.data.preprocessing.config import EncoderConfig
from foldwise.data.preprocessing.training_data import EarlierChunks, TrainingData
from foldwise.data.table.features import Features
from foldwise.data.table.schema import Schema
from foldwise.data.table.sparse import SparseRows, column_max_abs, column_moments


@dataclass(frozen=True, eq=False)
class SparsePassthrough(SparseTransformer):
    """Scales each column of a sparse matrix, or leaves it as it is. Centring would make it dense."""

    is_scaled: bool
    multipliers: Floats
    """Under scaling it is 0 for a column that was all zeros in training, which then stays 0 whatever it holds."""

    @classmethod
    def applies_to(cls, config: EncoderConfig, schema: Schema) -> bool:
        return schema.sparse_width > 0

    @classmethod
    def fit(cls, config: EncoderConfig, data: TrainingData) -> Self:
        if config.scaling == "none":
            return cls(False, np.ones(data.schema.sparse_width))
        matrix = _matrix(data.features)[data.rows]
        if config.scaling == "standard":
            # Nothing is centred here, so a column without zeros is measured by its root mean square.
            scales = np.hypot(*column_moments(matrix, data.weights[data.rows]))
        else:
            scales = column_max_abs(matrix)
        return cls(True, 1 / np.where(scales > 0, scales, np.inf))

    @property
    def width(self) -> int:
        return len(self.multipliers)

    def transform(self, features: Features, rows: Rows | slice, dtype: Any) -> SparseBlock:
        matrix = _matrix(features)
        is_every_row = isinstance(rows, slice) and rows.indices(len(features)) == (0, len(features), 1)
        if not is_every_row:
            matrix = matrix[rows]
        values = matrix.data * self.multipliers[matrix.indices] if self.is_scaled else matrix.data
        return SparseBlock(
            as_kernel_array(matrix.indptr, np.int64),
            as_kernel_array(matrix.indices, np.int32),
            as_kernel_array(values, dtype),
        )

    def nonzeros_per_row(self, features: Features) -> float:
        return int(_matrix(features).nnz) / len(features)

    def output_names(self, schema: Schema) -> list[str]:
        return [f"x{index}" for index in range(self.width)]

    def is_valid(self, config: EncoderConfig, schema: Schema) -> bool:
        return self.is_scaled == (config.scaling != "none") and self.multipliers.shape == (schema.sparse_width,)

    def grow(self, config: EncoderConfig, chunk: TrainingData, earlier: EarlierChunks) -> tuple[Self, Array]:
        """Give a scale to each column that is nonzero for the first time."""
        multipliers = self.multipliers
        if not multipliers.all():
            multipliers = np.where(multipliers == 0, self.fit(config, chunk).multipliers, multipliers)
        return replace(self, multipliers=multipliers), np.arange(self.width)


def _matrix(features: Features) -> SparseRows:
    assert features.sparse is not None
    return features.sparse
