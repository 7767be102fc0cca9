"""The weighted products of a linear model's columns with each other."""

import numpy as np

from foldwise.arrays import Floats, Rows
from foldwise.kernels.encoding.design import Design
from foldwise.kernels.linear.products import PANEL_ROWS, PANEL_WIDTH, add_dense_products, add_pair_products, mirror
from foldwise.kernels.simd.processor import aligned_zeros
from foldwise.models.linear.basis import aligned_matrix

_BLAS_WIDTH = 512


class Gram:
    """Sums over blocks of rows. An indicator costs only the rows that have it."""

    def __init__(self, dense_columns: int, indicators: int) -> None:
        panels = -(-dense_columns // PANEL_WIDTH)
        self._panels = aligned_zeros(panels * PANEL_ROWS * PANEL_WIDTH, np.float64)
        self._dense = aligned_matrix(dense_columns, dense_columns)
        self._mixed = np.zeros((indicators, dense_columns))
        self._pairs = np.zeros((indicators, indicators))

    def add(self, dense: Floats, design: Design, rows: Rows) -> None:
        """`dense` starts with the constant, and is multiplied by the roots of the weights of the design's `rows`."""
        if len(self._dense) < _BLAS_WIDTH:
            add_dense_products(dense, self._dense, self._panels)
        else:
            self._dense[:, : len(self._dense)] += dense.T @ dense
        if len(self._pairs):
            add_pair_products(design, rows, dense, self._pairs, self._mixed)

    def matrix(self) -> Floats:
        """In the order of the constant, the indicators and the other dense columns."""
        dense = np.empty((len(self._dense),) * 2)
        mirror(self._dense, dense)
        if not len(self._pairs):
            return dense
        rest = 1 + len(self._pairs)
        matrix = np.empty((len(dense) + len(self._pairs),) * 2)
        matrix[0, 0], matrix[rest:, rest:] = dense[0, 0], dense[1:, 1:]
        matrix[0, rest:] = matrix[rest:, 0] = dense[0, 1:]
        matrix[0, 1:rest] = matrix[1:rest, 0] = self._mixed[:, 0]
        matrix[1:rest, rest:], matrix[rest:, 1:rest] = self._mixed[:, 1:], self._mixed[:, 1:].T
        np.add(self._pairs, self._pairs.T, out=matrix[1:rest, 1:rest])
        np.fill_diagonal(matrix[1:rest, 1:rest], self._pairs.diagonal())
        return matrix
