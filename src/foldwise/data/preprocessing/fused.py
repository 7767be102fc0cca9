"""Running the built-in transformers of a table's columns together, in one pass of one kernel."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from foldwise.arrays import Array, Floats, Rows, read_only, take_rows
from foldwise.data.preprocessing.base import ColumnTransformer, SparseBlock, as_kernel_array, shift_indices
from foldwise.data.preprocessing.calendar import CalendarEncoder
from foldwise.data.preprocessing.numeric import MissingIndicator, NumericScaler
from foldwise.data.preprocessing.one_hot import OneHotEncoder
from foldwise.data.preprocessing.piecewise_linear import PiecewiseLinearEmbedding
from foldwise.data.table.features import Features
from foldwise.kernels.encoding.design import DesignMatrix
from foldwise.kernels.encoding.encode import EncodingTables, encode_rows
from foldwise.kernels.encoding.standardising import impute_missing

FUSED_TRANSFORMERS = (NumericScaler, PiecewiseLinearEmbedding, MissingIndicator, OneHotEncoder, CalendarEncoder)

_BLOCK_CELLS = 2**18
_NO_DENSE = np.empty((0, 0), np.float32)
_NO_INDICES = np.empty(0, np.int32)
_NO_VALUES = np.empty(0, np.float32)
_NO_INTEGERS = np.empty(0, np.int64)


class FusedPass:
    """Computes the outputs of `FUSED_TRANSFORMERS`, which fill the first columns of the dense and the sparse block."""

    def __init__(self, scaler: NumericScaler, sparse_offsets: Mapping[ColumnTransformer, int]) -> None:
        self._scaler = scaler
        self._sparse_offsets = sparse_offsets
        self._is_scaled = scaler.scaling != "none" and scaler.width > 0
        self.sparse_width = sum(transformer.width for transformer in sparse_offsets)

    def transform(self, features: Features, rows: Rows | slice, dtype: Any) -> DesignMatrix:
        """Unscaled numbers have type `dtype`, and may share memory with `features`. All other values are float32."""
        numbers = self._scaler.clip(take_rows(features.numbers, rows))
        if self._is_scaled:
            dense = np.empty(numbers.shape, np.float32)
            return DesignMatrix(dense, *self._encode(features, rows, numbers, dense))
        if features.is_complete:
            dense = as_kernel_array(numbers, dtype)
        else:
            dense = np.empty(numbers.shape, dtype)
            impute_missing(read_only(numbers), self._tables.centres, dense)
        if self.sparse_width:
            return DesignMatrix(dense, *self._encode(features, rows, numbers, _NO_DENSE))
        return DesignMatrix(dense, np.zeros(len(numbers) + 1, np.int64), _NO_INDICES, _NO_VALUES)

    def transform_sparse(self, features: Features, rows: Rows) -> SparseBlock:
        """The sparse outputs alone. It works in blocks, so that the rows' numbers are never all copied at once."""
        starts = np.zeros(len(rows) + 1, np.int64)
        if not self.sparse_width:
            return SparseBlock(starts, _NO_INDICES, _NO_VALUES)
        indices = np.empty(len(rows) * self.max_nonzeros_per_row, np.int32)
        values = np.empty(len(indices), np.float32)
        block_rows = max(1, _BLOCK_CELLS // max(1, self._scaler.width))
        for first in range(0, len(rows), block_rows):
            block = rows[first : first + block_rows]
            block_starts, block_indices, block_values = self._encode(
                features, block, self._scaler.clip(take_rows(features.numbers, block)), _NO_DENSE
            )
            n_written = starts[first]
            starts[first : first + len(block_starts)] = n_written + block_starts
            indices[n_written : n_written + len(block_indices)] = block_indices
            values[n_written : n_written + len(block_values)] = block_values
        return SparseBlock(starts, indices[: starts[-1]], values[: starts[-1]])

    def _encode(
        self, features: Features, rows: Rows | slice, numbers: Floats, dense: Floats
    ) -> tuple[Array, Array, Array]:
        """Scale `numbers` into `dense`, unless that is empty, and return the sparse outputs' CSR arrays."""
        capacity = len(numbers) * self.max_nonzeros_per_row
        starts = np.zeros(len(numbers) + 1, np.int64)
        indices = np.empty(capacity, np.int32)
        values = np.empty(capacity, np.float32)
        n_entries = encode_rows(
            self._tables,
            as_kernel_array(numbers, np.float64),
            as_kernel_array(take_rows(features.with_calendar(self._date_columns), rows), np.int32),
            DesignMatrix(dense, starts, indices, values),
            np.empty(numbers.shape[1], np.int64),
        )
        return starts, indices[:n_entries], values[:n_entries]

    @cached_property
    def max_nonzeros_per_row(self) -> int:
        """A numeric column sets two knots or its missing indicator, and a categorical column sets one output."""
        if not self.sparse_width:
            return 0
        tables = self._tables
        has_knots = np.diff(tables.knot_starts) > 0
        n_categorical = len(tables.code_starts) - 1
        return int(np.maximum(2 * has_knots, tables.missing_indices >= 0).sum()) + n_categorical

    @cached_property
    def _date_columns(self) -> Array:
        calendars = (each for each in self._sparse_offsets if isinstance(each, CalendarEncoder))
        return next((calendar.date_columns for calendar in calendars), _NO_INTEGERS)

    @cached_property
    def _tables(self) -> EncodingTables:
        knots: Floats = np.empty(0)
        knot_counts = [0] * self._scaler.width
        first_knot_index = 0
        missing_indices = _NO_INTEGERS
        code_counts = []
        code_indices = [_NO_INTEGERS]
        for transformer, offset in self._sparse_offsets.items():
            match transformer:
                case PiecewiseLinearEmbedding():
                    knots = transformer.knots.astype(np.float64)
                    knot_counts = transformer.knot_counts.tolist()
                    first_knot_index = offset
                case MissingIndicator():
                    missing_indices = shift_indices(transformer.output_indices, offset)
                case (OneHotEncoder() as one_hot) | CalendarEncoder(one_hot=one_hot):
                    code_counts += one_hot.code_counts.tolist()
                    code_indices.append(shift_indices(one_hot.output_indices, offset))
        max_bins = max(0, max(knot_counts, default=0) - 1)
        return EncodingTables(
            centres=self._scaler.centres.astype(np.float64),
            inverse_scales=1 / self._scaler.scales.astype(np.float64),
            soft_clip=self._scaler.soft_clip,
            knots=knots,
            knot_starts=np.cumsum([0, *knot_counts]),
            first_knot_index=first_knot_index,
            first_search_step=(1 << max_bins.bit_length()) // 2,
            missing_indices=missing_indices,
            code_indices=np.concatenate(code_indices),
            code_starts=np.cumsum([0, *code_counts]),
        )
