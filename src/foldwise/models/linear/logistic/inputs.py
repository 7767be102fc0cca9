"""A fold's standardised design matrix, as the iterative solver reads it: by row index, without a copy of the table."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpstrf, dtrtrs

from foldwise.arrays import Floats, Rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.preprocessing.encoder import Encoder
from foldwise.data.preprocessing.moments import select_rows, weighted_moments
from foldwise.data.table.sparse import SparseMoments, column_moments
from foldwise.errors import FitError
from foldwise.kernels.encoding.column_stats import set_unit_variance_scales
from foldwise.kernels.encoding.design import DesignMatrix
from foldwise.kernels.encoding.standardising import StandardisedRows, read_weighted_rows
from foldwise.kernels.linear.products import add_sparse_outputs
from foldwise.models.linear.basis import Basis
from foldwise.models.linear.chunking import CHUNK_COST, cache_blocks, chunk_count, split_evenly
from foldwise.models.linear.design_matrix import GramAccumulator, positive_weight_rows
from foldwise.models.linear.logistic.preconditioners import InputAxes
from foldwise.threads import map_blocks

# The most rows of a wide table whose kernel matrix is worth factorising.
_MAX_ROW_SPACE_ROWS = 1024
# An eigenvalue or pivot below this fraction of the largest is a rounding error.
_RANK_TOLERANCE = 1e-12
_MAX_GRAM_CHUNKS = 8
_OUT_OF_RANGE = "The squares of these values are out of range. Rescale the columns by powers of ten."


class _SparseScaling(NamedTuple):
    """How a sparse matrix's columns were standardised. The unpenalised intercept makes up for those not centred."""

    centres: Floats
    scales: Floats

    def to_basis(self, weights: Floats) -> Floats:
        coefficients = weights[..., 1:, :] * self.scales[:, None]
        intercepts = weights[..., :1, :] - self.centres[None] @ coefficients
        return np.concatenate([intercepts, coefficients], axis=-2)


class _RowSpace(NamedTuple):
    """An orthonormal basis of the span of a wide table's rows, from the pivoted Cholesky factor of XXᵀ."""

    centred: Floats
    """X, centred and scaled by √weight."""
    means: Floats
    pivot_rows: Rows
    factor: Floats
    """The lower triangular factor for the `pivot_rows`."""

    def to_basis(self, weights: Floats) -> Floats:
        dual_weights = np.zeros((len(self.centred), weights.shape[1]))
        if len(self.pivot_rows):
            dual_weights[self.pivot_rows] = dtrtrs(self.factor, weights[1:], lower=True, trans=1)[0]
        coefficients = self.centred.T @ dual_weights
        return np.concatenate([weights[:1] - self.means @ coefficients, coefficients])


@dataclass(frozen=True, eq=False)
class StandardisedInputs:
    """The columns are the constant, the sparse columns (indicators), and then the standardised numbers."""

    dense: StandardisedRows
    sparse: DesignMatrix
    n_sparse: int
    sample_weights: Floats
    n_jobs: int | None
    max_magnitude: float
    """The largest absolute standardised value."""
    reparametrisation: _SparseScaling | _RowSpace | None = None
    """How these columns differ from the basis's, if they do."""

    @classmethod
    def of(
        cls, dataset: Dataset, rows: Rows, encoder: Encoder, sample_weights: Floats, n_jobs: int | None
    ) -> tuple["StandardisedInputs", Basis]:
        """The rows that have positive `sample_weights`, and the basis that standardises new rows in the same way.

        Means and variances use all `rows` and the dataset's own weights, so that class weights do not change them.
        """
        features = dataset.features
        dense = select_rows(encoder.dense_inputs(features), rows)
        dense.centres[: encoder.dense_width] = encoder.centres
        moments = weighted_moments(dense, dataset.weights, n_jobs)
        if not set_unit_variance_scales(dense, moments):
            raise FitError(_OUT_OF_RANGE)
        basis = Basis(encoder.centres[None], dense.scales[: encoder.dense_width].copy(), encoder.sparse_width)
        used_rows = positive_weight_rows(rows, sample_weights)
        inputs = cls(
            dense=dense._replace(rows=used_rows),
            sparse=encoder.transform_sparse(features, used_rows, np.float64),
            n_sparse=encoder.sparse_width,
            sample_weights=sample_weights[used_rows],
            n_jobs=n_jobs,
            max_magnitude=(moments.max_deviations * dense.scales).max(initial=0),
        )
        if features.sparse is not None:
            inputs = inputs._with_sparse_scaled(column_moments(features.sparse[rows], dataset.weights[rows]))
        elif inputs.n_rows < inputs.width - 1 and inputs.n_rows <= _MAX_ROW_SPACE_ROWS:
            inputs = inputs._in_row_space(basis)
        return inputs, basis

    def _with_sparse_scaled(self, moments: SparseMoments) -> "StandardisedInputs":
        if not np.isfinite(moments.stds).all():
            raise FitError(_OUT_OF_RANGE)
        scaling = _SparseScaling(moments.centres, 1 / np.where(moments.stds > 0, moments.stds, np.inf))
        columns = self.sparse.indices
        values = (self.sparse.values - scaling.centres[columns]) * scaling.scales[columns]
        sparse = self.sparse._replace(values=values)
        return replace(self, sparse=sparse, max_magnitude=_max_magnitude(values), reparametrisation=scaling)

    def _in_row_space(self, basis: Basis) -> "StandardisedInputs":
        """Replace the columns by coordinates in the rows' span, where the representer theorem puts the optimum."""
        positions = np.arange(self.n_rows)
        sqrt_weights = np.sqrt(self.sample_weights)[:, None]
        matrix = basis.with_indicators(self.sparse, self._dense_block(positions, np.ones(self.n_rows)))[:, 1:]
        means = self.sample_weights @ matrix / self.total_weight
        matrix -= means
        matrix *= sqrt_weights
        kernel = matrix @ matrix.T
        factor, pivots, rank, _ = dpstrf(kernel, _RANK_TOLERANCE * kernel.diagonal().max(), lower=True)
        factor = np.tril(factor[:, :rank])
        order = pivots - 1  # LAPACK counts from 1.
        row_space = _RowSpace(matrix, means, order[:rank], factor[:rank])

        coordinates = np.ascontiguousarray(factor[np.argsort(order)] / sqrt_weights)
        dense = select_rows(coordinates, positions)
        dense.scales[:rank] = 1
        starts = np.zeros(self.n_rows + 1, np.int64)
        empty = DesignMatrix(coordinates[:0], starts, self.sparse.indices[:0], self.sparse.values[:0])
        max_magnitude = _max_magnitude(coordinates)
        return StandardisedInputs(dense, empty, 0, self.sample_weights, self.n_jobs, max_magnitude, row_space)

    def to_basis(self, weights: Floats) -> Floats:
        """The basis's weights that give the same outputs as these, which have a row for each column."""
        return weights if self.reparametrisation is None else self.reparametrisation.to_basis(weights)

    @property
    def is_in_row_space(self) -> bool:
        return isinstance(self.reparametrisation, _RowSpace)

    @property
    def n_rows(self) -> int:
        return len(self.sample_weights)

    @property
    def n_dense(self) -> int:
        return int(self.dense.numbers.shape[1])

    @cached_property
    def width(self) -> int:
        return 1 + self.n_sparse + self.n_dense

    @cached_property
    def total_weight(self) -> float:
        return float(self.sample_weights.sum())

    @property
    def has_outliers(self) -> bool:
        """Whether one row holds more than a hundredth of some column's variance."""
        return bool(100 * self.max_magnitude**2 > self.n_rows)

    def _dense_block(self, positions: Rows, row_scales: Floats) -> Floats:
        """The constant and the standardised numbers of these rows, times their scales."""
        block = np.empty((len(positions), 1 + self.n_dense))
        read_weighted_rows(self.dense, positions, row_scales, block)
        return block

    def outputs(self, weights: Floats, row_step: int = 1) -> Floats:
        """X · weights, for every `row_step`th row."""
        positions = np.arange(0, self.n_rows, row_step)
        ones = np.ones(len(positions))
        outputs = np.empty((len(positions), weights.shape[1]))
        dense_weights = np.concatenate([weights[:1], weights[1 + self.n_sparse :]])
        for block in cache_blocks(len(positions), len(dense_weights)):
            np.matmul(self._dense_block(positions[block], ones[block]), dense_weights, out=outputs[block])
        if self.n_sparse:
            add_sparse_outputs(self.sparse, row_step, np.ascontiguousarray(weights), outputs)
        return outputs

    def gram_cost(self, n_rows: float) -> float:
        """Roughly how many multiplications `gram` takes for this many rows."""
        entries_per_row = len(self.sparse.indices) / self.n_rows
        dense_cost = (self.n_dense + 60) * self.n_dense / 2
        sparse_cost = entries_per_row * (2 * self.n_dense + 16 * entries_per_row)
        return float(n_rows * (dense_cost + sparse_cost + 200) + 50 * self.width**2)

    def gram(self, positions: Rows, row_weights: Floats) -> Floats:
        """Xᵀ · diag(row_weights) · X over the rows at `positions`."""
        dense_width = 1 + self.n_dense
        sqrt_weights = np.sqrt(row_weights)

        def chunk_gram(bounds: tuple[int, int]) -> Floats:
            chunk_positions = positions[slice(*bounds)]
            chunk_scales = sqrt_weights[slice(*bounds)]
            gram = GramAccumulator(dense_width, self.n_sparse)
            for block in cache_blocks(len(chunk_positions), dense_width, min_rows=384):
                dense = self._dense_block(chunk_positions[block], chunk_scales[block])
                gram.add(dense, self.sparse, chunk_positions[block])
            return gram.matrix()

        chunk_cost = max(CHUNK_COST, 500 * self.width**2)
        n_chunks = min(chunk_count(self.gram_cost(len(positions)), chunk_cost), _MAX_GRAM_CHUNKS)
        return reduce(np.add, map_blocks(chunk_gram, split_evenly(len(positions), n_chunks), self.n_jobs))

    @cached_property
    def principal_axes(self) -> InputAxes:
        total = self.total_weight
        gram = self.gram(np.arange(self.n_rows), self.sample_weights)
        means = gram[0, 1:] / total
        eigenvalues, eigenvectors = np.linalg.eigh(gram[1:, 1:] - total * np.outer(means, means))
        eigenvalues[eigenvalues <= _RANK_TOLERANCE * max(total, eigenvalues.max(initial=0))] = 0
        return InputAxes(means, eigenvectors, np.append(total, eigenvalues))

    @cached_property
    def column_axes(self) -> InputAxes:
        """The centred columns themselves, which need no Gram matrix."""
        sparse = self.sparse
        total = self.total_weight
        weighted_values = np.repeat(self.sample_weights, np.diff(sparse.starts)) * sparse.values
        sums = np.bincount(sparse.indices, weighted_values, self.n_sparse)
        squares = np.bincount(sparse.indices, weighted_values * sparse.values, self.n_sparse)
        sparse_squares = np.maximum(squares - sums**2 / total, 0)
        dense_squares = np.full(self.n_dense, total)
        if self.is_in_row_space:
            dense_squares = self.sample_weights @ np.square(self.dense.numbers)
        means = np.concatenate([sums / total, np.zeros(self.n_dense)])
        return InputAxes(means, None, np.concatenate([[total], sparse_squares, dense_squares]))


def _max_magnitude(values: Floats) -> float:
    return float(max(values.max(initial=0), -values.min(initial=0)))
