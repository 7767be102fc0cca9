"""From a dataset's rows to a weighted design matrix and its Gram matrix, a block of rows at a time."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from foldwise.arrays import Floats, Rows, as_slice, take_rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.preprocessing.encoder import Encoder
from foldwise.errors import FitError
from foldwise.kernels.encoding.design import DesignMatrix
from foldwise.kernels.linear.products import PANEL_ROWS, PANEL_WIDTH, add_dense_gram, add_sparse_gram, symmetrise
from foldwise.kernels.simd.processor import aligned_zeros
from foldwise.models.linear.basis import Basis, approximate_medians, choose_basis
from foldwise.models.linear.chunking import Interruptible, aligned_matrix, cache_blocks
from foldwise.threads import even_slices, map_blocks

# From this many dense columns, BLAS beats the Gram kernel.
_MIN_BLAS_WIDTH = 512
# The values of the design matrix in one thread's chunk.
_CHUNK_VALUES = 2**19
# The values of the chunks' Gram matrices that are held between two pauses.
_MAX_PENDING_VALUES = 2**24


def positive_weight_rows(rows: Rows, sample_weights: Floats) -> Rows:
    """`rows` without those whose weight is zero."""
    if len(rows) and sample_weights.all():
        return rows
    has_weight = sample_weights[rows] > 0
    if not has_weight.any():
        raise FitError("Every training row has a weight of zero.")
    return rows if has_weight.all() else rows[has_weight]


def encode_rows(encoder: Encoder, dataset: Dataset, rows: Rows) -> DesignMatrix:
    return encoder.transform(dataset.features, as_slice(rows), np.float64)


class GramAccumulator:
    """Sums XᵀWX over blocks of rows. An indicator costs only the rows that have it."""

    def __init__(self, dense_width: int, n_indicators: int) -> None:
        n_panels = ceil(dense_width / PANEL_WIDTH)
        self._panels = aligned_zeros(n_panels * PANEL_ROWS * PANEL_WIDTH, np.float64)
        self._dense_gram = aligned_matrix(dense_width, dense_width)
        self._cross_gram = np.zeros((n_indicators, dense_width))
        self._sparse_gram = np.zeros((n_indicators, n_indicators))

    def add(self, dense: Floats, design: DesignMatrix, rows: Rows) -> None:
        """Add the design's `rows`. Their `dense` columns start with the constant, and are scaled by √weight."""
        dense_width = len(self._dense_gram)
        if dense_width < _MIN_BLAS_WIDTH:
            add_dense_gram(dense, self._dense_gram, self._panels)
        else:
            self._dense_gram[:, :dense_width] += dense.T @ dense
        if len(self._sparse_gram):
            add_sparse_gram(design, rows, dense, self._sparse_gram, self._cross_gram)

    def matrix(self) -> Floats:
        """The symmetric total, in the order of the constant, the indicators and the other dense columns."""
        n_indicators, dense_width = self._cross_gram.shape
        dense_gram = np.empty((dense_width, dense_width))
        symmetrise(self._dense_gram, dense_gram)
        if not n_indicators:
            return dense_gram
        sparse = slice(1, 1 + n_indicators)
        dense = slice(1 + n_indicators, None)
        gram = np.empty((dense_width + n_indicators, dense_width + n_indicators))
        gram[0, 0] = dense_gram[0, 0]
        gram[0, sparse] = self._cross_gram[:, 0]
        gram[0, dense] = dense_gram[0, 1:]
        gram[1:, 0] = gram[0, 1:]
        gram[dense, dense] = dense_gram[1:, 1:]
        gram[sparse, dense] = self._cross_gram[:, 1:]
        gram[dense, sparse] = self._cross_gram[:, 1:].T
        np.add(self._sparse_gram, self._sparse_gram.T, out=gram[sparse, sparse])
        np.fill_diagonal(gram[sparse, sparse], self._sparse_gram.diagonal())
        return gram


@dataclass(frozen=True, eq=False)
class DesignColumns:
    """Defines the columns of the augmented matrix [X | y] that a least-squares fit factorises."""

    encoder: Encoder
    basis: Basis
    target_offsets: Floats
    """Subtracted from the targets, so that a large mean costs no digits. Add them back to the intercepts."""

    @classmethod
    def fit(cls, dataset: Dataset, rows: Rows, encoder: Encoder, degree: int) -> "DesignColumns":
        basis = choose_basis(
            encoder.dense_inputs(dataset.features), rows, encoder.centres, degree, encoder.sparse_width
        )
        return cls(encoder, basis, approximate_medians(dataset.targets, rows))

    @property
    def augmented_width(self) -> int:
        return self.basis.width + len(self.target_offsets)

    def weighted_blocks(self, dataset: Dataset, rows: Rows) -> tuple[DesignMatrix, Floats]:
        """The encoded rows, which hold the indicators, and the dense block of √W · [X | y]."""
        selection = as_slice(rows)
        design = self.encoder.transform(dataset.features, selection, np.float64)
        sqrt_weights = np.sqrt(dataset.weights[selection])
        targets = take_rows(dataset.targets, selection) - self.target_offsets
        return design, self.basis.expand(design, sqrt_weights, targets)

    def weighted_matrix(self, dataset: Dataset, rows: Rows) -> Floats:
        """√W · [X | y] as one dense array."""
        return self.basis.with_indicators(*self.weighted_blocks(dataset, rows))

    def gram(self, dataset: Dataset, rows: Rows, n_jobs: int | None) -> Interruptible[Floats]:
        """[X | y]ᵀ · W · [X | y]."""
        width = self.augmented_width
        dense_width = width - self.basis.indicators
        # A chunk must be long enough to repay allocating and adding a Gram matrix of its own.
        chunk_rows = max(_CHUNK_VALUES // dense_width, min(2 * width, 4096), width**2 // (8 * dense_width**2) * 64)
        if len(rows) <= chunk_rows:
            return self._chunk_gram(dataset, rows)
        chunks = [rows[chunk] for chunk in even_slices(len(rows), chunk_rows)]
        chunks_per_step = min(max(_MAX_PENDING_VALUES // width**2, 2), 16)
        total = np.zeros((width, width))
        for first in range(0, len(chunks), chunks_per_step):
            pending = chunks[first : first + chunks_per_step]
            for gram in map_blocks(lambda chunk: self._chunk_gram(dataset, chunk), pending, n_jobs):
                total += gram
            yield
        return total

    def _chunk_gram(self, dataset: Dataset, rows: Rows) -> Floats:
        dense_width = self.augmented_width - self.basis.indicators
        gram = GramAccumulator(dense_width, self.basis.indicators)
        with np.errstate(over="ignore", invalid="ignore"):
            # Blocks are twice the usual size, because with smaller ones the threads would queue for the GIL.
            for block in cache_blocks(len(rows), dense_width // 2, min_rows=min(2 * dense_width, 2048)):
                design, dense = self.weighted_blocks(dataset, rows[block])
                gram.add(dense, design, np.arange(len(dense)))
        return gram.matrix()
