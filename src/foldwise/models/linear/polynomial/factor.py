"""The triangular factor R of a least-squares problem: by Cholesky where that is accurate, else by Householder QR.

A row of zeros in R marks a column that is linearly dependent on the columns before it. There is no pivoting, so the
factor of a lower degree is the top left corner of a higher degree's.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dtpqrt

from foldwise.arrays import Array, Floats, Rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.errors import FitError
from foldwise.kernels.linear.triangular import back_substitute, cholesky_panel
from foldwise.models.linear.basis import Basis
from foldwise.models.linear.chunking import Interruptible, cache_blocks
from foldwise.models.linear.design_matrix import DesignColumns

MIN_LAPACK_WIDTH = 192
"""From this many columns, LAPACK's blocked routines beat the kernels."""
# Cholesky cannot tell a pivot below this fraction of its column's sum of squares from zero.
_RANK_TOLERANCE = 1e-13
# While every variance inflation factor is below this, Cholesky gives about ten digits or more.
_MAX_CHOLESKY_VIF = 1e6
_N_PROBES = 8
_CHOLESKY_PANEL_ROWS = 64


@dataclass(frozen=True, eq=False)
class TriangularFactors:
    """A stack of factorised problems, one for each fold."""

    matrices: Floats
    """Folds × columns × (columns + targets): [R | Qᵀy]."""
    residual_squares: Floats
    """Folds × targets: the residual sum of squares of the unpenalised fit."""

    @property
    def width(self) -> int:
        return int(self.matrices.shape[1])

    @cached_property
    def norms(self) -> Floats:
        """Folds × (columns + targets): the norm of each column, and of each target's fitted values."""
        norms: Floats = np.sqrt(np.einsum("frc,frc->fc", self.matrices, self.matrices))
        return norms

    @cached_property
    def unexplained_fractions(self) -> Floats:
        """Folds × columns: 1 − R² on the earlier columns. It is 0 for a dependent column and 1 for one of zeros."""
        pivots = self.matrices.diagonal(axis1=1, axis2=2)
        norms = self.norms[:, : self.width]
        return np.divide(pivots, norms, out=np.ones_like(norms), where=norms != 0) ** 2

    def is_dependent(self, fold: int) -> Array:
        """A mask over the columns."""
        is_dependent: Array = self.matrices[fold].diagonal() == 0
        return is_dependent

    def are_well_conditioned(self, basis: Basis, degree: int) -> Array:
        """For each fold, whether Cholesky is accurate enough for the terms up to `degree`."""
        # Indicators depend on each other exactly or not at all, so only the terms are checked.
        terms = basis.term_columns(degree)
        has_large_pivot = self.unexplained_fractions[:, terms] > 1 / _MAX_CHOLESKY_VIF
        # Small pivots compound, so the variance inflation factors are estimated too, from the row norms of R⁻¹.
        probes = _probe_vectors(self.width, terms.stop)
        with np.errstate(over="ignore", invalid="ignore"):
            solutions = back_solve(self.matrices, probes)[:, terms] * self.norms[:, terms, None]
            vifs = np.square(solutions).sum(axis=2) * (2 / _N_PROBES)
        return np.asarray((has_large_pivot & (vifs < _MAX_CHOLESKY_VIF)).all(axis=1))

    def triangle(self) -> Floats:
        """The first fold's square factor of [X | y]."""
        target_rows = np.zeros((self.residual_squares.shape[1], self.matrices.shape[2]))
        np.fill_diagonal(target_rows[:, self.width :], np.sqrt(self.residual_squares[0]))
        return np.vstack([self.matrices[0], target_rows])

    def take(self, folds: Array) -> "TriangularFactors":
        return TriangularFactors(self.matrices[folds], self.residual_squares[folds])


@lru_cache(maxsize=32)
def _probe_vectors(width: int, n_nonzero_rows: int) -> Floats:
    """Fixed pseudo-random columns with a mean square of ½, for Hutchinson's estimator of a diagonal."""
    probes = np.zeros((width, _N_PROBES))
    counter = np.arange(1.0, n_nonzero_rows * _N_PROBES + 1)
    probes[:n_nonzero_rows] = np.sin(np.square(counter)).reshape(n_nonzero_rows, -1)
    return probes


def cholesky_factors(grams: Floats, basis: Basis) -> TriangularFactors:
    """Factorise a stack of Gram matrices of [X | y] by blocked Cholesky."""
    width = basis.width
    diagonals = grams.diagonal(axis1=1, axis2=2)
    if not np.isfinite(diagonals).all():
        raise overflow_error()
    min_pivots = diagonals[:, :width] * _RANK_TOLERANCE
    # A category's last level inherits the rounding errors of all the others, so it is judged by the total weight.
    min_pivots[:, 1 : 1 + basis.indicators] = diagonals[:, :1] * (10 * _RANK_TOLERANCE)
    matrices = grams[:, :width].copy()
    for first in range(0, width, _CHOLESKY_PANEL_ROWS):
        last = min(first + _CHOLESKY_PANEL_ROWS, width)
        if first:
            matrices[:, first:last, first:] -= matrices[:, :first, first:last].mT @ matrices[:, :first, first:]
        cholesky_panel(matrices, min_pivots, first, last)
    explained_squares = np.square(matrices[:, :, width:]).sum(axis=1)
    return TriangularFactors(matrices, np.maximum(diagonals[:, width:] - explained_squares, 0))


def overflow_error() -> FitError:
    return FitError("The squares of these values overflow. Divide the largest columns by a power of ten.")


def qr_factors(columns: DesignColumns, dataset: Dataset, rows: Rows) -> Interruptible[TriangularFactors]:
    """Factorise the rows by Householder QR, which can tell nearly dependent columns from dependent ones."""
    empty = np.zeros((columns.augmented_width, columns.augmented_width), order="F")
    triangle = yield from qr_update_from_dataset(empty, columns, dataset, rows)
    return factors_from_triangle(triangle, columns.basis)


def qr_update(triangle: Floats, rows: Floats, are_triangular: bool = False) -> Floats:
    """The R factor of `triangle` stacked on `rows`. May overwrite `triangle`."""
    block_size = min(len(triangle), 8 if len(triangle) < 256 else 32)
    n_triangular_rows = len(rows) if are_triangular else 0
    updated: Floats = dtpqrt(n_triangular_rows, block_size, triangle, rows, overwrite_a=True)[0]
    return updated


def qr_update_from_dataset(
    triangle: Floats, columns: DesignColumns, dataset: Dataset, rows: Rows
) -> Interruptible[Floats]:
    """`qr_update` with the dataset's `rows`, a block at a time."""
    for block in cache_blocks(len(rows), len(triangle), min_rows=256):
        triangle = qr_update(triangle, columns.weighted_matrix(dataset, rows[block]))
        yield
    return triangle


def factors_from_triangle(triangle: Floats, basis: Basis) -> TriangularFactors:
    """Zero the rows of the dependent columns in the square factor of [X | y], which is overwritten."""
    norms = np.linalg.norm(triangle, axis=0)
    min_pivots = norms * _relative_rounding_error(basis, norms)
    for column in range(basis.width):
        if abs(triangle[column, column]) <= min_pivots[column]:
            later = slice(column + 1, None)
            triangle[later, later] = qr_update(triangle[later, later], triangle[column : column + 1, later])
            triangle[column] = 0
    residual_squares = np.square(triangle[basis.width :, basis.width :]).sum(axis=0)
    return TriangularFactors(np.ascontiguousarray(triangle[None, : basis.width]), residual_squares[None])


def _relative_rounding_error(basis: Basis, norms: Floats) -> float:
    """That of the columns. An input far from zero, such as a timestamp, has fewer digits left after centring."""
    root_mean_squares = norms[basis.term_columns(1)] / norms[0]
    varies = root_mean_squares > 0
    relative_offsets = abs(basis.nodes[0] * basis.scales)[varies] / root_mean_squares[varies]
    return float(np.clip(4 * np.finfo(float).eps * relative_offsets.max(initial=0), 1e-12, 1e-8))


def back_solve(matrices: Floats, right_hand_sides: Floats) -> Floats:
    """R⁻¹ · b, with zeros for the dependent columns. R is each matrix's leading square. Leading axes broadcast."""
    out = np.empty((*matrices.shape[:-1], right_hand_sides.shape[-1]))
    out[:] = right_hand_sides
    width, augmented_width = matrices.shape[-2:]
    stack = np.ascontiguousarray(matrices).reshape(-1, width, augmented_width)
    solutions = out.reshape(len(stack), *out.shape[-2:])
    if width < MIN_LAPACK_WIDTH:
        back_substitute(stack, solutions)
        return out
    for matrix, solution in zip(stack, solutions, strict=True):
        triangle = matrix[:, :width].copy()
        dependent = np.flatnonzero(matrix.diagonal() == 0)
        triangle[dependent, dependent] = 1
        solution[dependent] = 0
        solution[:] = solve_triangular(triangle, solution, check_finite=False)
    return out
