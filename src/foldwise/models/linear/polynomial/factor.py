"""The triangular factor of a least-squares problem: from its Gram matrix where that is safe, else by reflections.

A row of zeros marks a column that depends on the columns before it. The factor of a lower degree is the
top left corner of a higher one's.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dtpqrt

from foldwise.arrays import Array, Floats, Rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.errors import FitError
from foldwise.kernels.linear.triangular import back_substitute, cholesky_rows
from foldwise.models.linear.basis import Basis, blocks
from foldwise.models.linear.sample import Columns
from foldwise.models.linear.steps import Steps

# The share of a column's square that the earlier columns leave unexplained. A Gram matrix cannot tell less
# than the first from none, and gives about ten digits or more above the second.
_LOST_SHARE = 1e-13
_SAFE_SHARE = 1e-6
_PROBES = 8
_PANEL_ROWS = 64
BLOCKED_WIDTH = 192
"""From this many columns, LAPACK's blocked routines beat the kernels."""


@dataclass(frozen=True, eq=False)
class Factors:
    """A stack of problems, one for each fold."""

    matrices: Floats
    """Folds × columns × (columns + targets): each triangle, with the targets' projections beside it."""
    leftovers: Floats
    """Folds × targets: the sum of squares that no column explains."""

    @property
    def width(self) -> int:
        return int(self.matrices.shape[1])

    @cached_property
    def norms(self) -> Floats:
        """The length of each column and target, as far as the columns span it."""
        norms: Floats = np.sqrt(np.einsum("frc,frc->fc", self.matrices, self.matrices))
        return norms

    @cached_property
    def shares(self) -> Floats:
        """How much of each column's square is new. It is 0 for a dependent column and 1 for one of zeros."""
        pivots, norms = self.matrices.diagonal(axis1=1, axis2=2), self.norms[:, : self.width]
        return np.divide(pivots, norms, out=np.ones_like(norms), where=norms != 0) ** 2

    def is_dependent(self, fold: int) -> Array:
        dependent: Array = self.matrices[fold].diagonal() == 0
        return dependent

    def are_safe(self, basis: Basis, degree: int) -> Array:
        """Whether each fold's Gram matrix has told all there is to know about the terms up to `degree`."""
        first, end = 1 + basis.indicators, basis.width_at(degree)
        # Small pivots compound, so the inverse is probed too. Its rows' squares are the variance inflations.
        probes = _probes(self.width, end)
        with np.errstate(over="ignore", invalid="ignore"):
            answers = solved(self.matrices, probes)[:, first:end] * self.norms[:, first:end, None]
            inflations = np.square(answers).sum(axis=2) * (2 / _PROBES)
        # Indicators depend on each other exactly or not at all, so their zeros need no second look.
        return np.asarray(((self.shares[:, first:end] > _SAFE_SHARE) & (inflations < 1 / _SAFE_SHARE)).all(axis=1))

    def triangle(self) -> Floats:
        """The first fold's square factor of the columns and then the targets."""
        corner = np.zeros((self.leftovers.shape[1], self.matrices.shape[2]))
        np.fill_diagonal(corner[:, self.width :], np.sqrt(self.leftovers[0]))
        return np.vstack([self.matrices[0], corner])

    def take(self, folds: Array) -> "Factors":
        return Factors(self.matrices[folds], self.leftovers[folds])


@lru_cache(maxsize=32)
def _probes(width: int, end: int) -> Floats:
    """Irregular columns with a mean square of a half, and zeros from row `end`."""
    probes = np.zeros((width, _PROBES))
    probes[:end] = np.sin(np.square(np.arange(1.0, end * _PROBES + 1))).reshape(end, -1)
    return probes


def factor_grams(grams: Floats, basis: Basis) -> Factors:
    """Cholesky's factors of a stack of Gram matrices, with the columns kept in order."""
    width, squares = basis.width, grams.diagonal(axis1=1, axis2=2)
    if not np.isfinite(squares).all():
        raise FitError("The squares of these values overflow. Divide the largest columns by a power of ten.")
    matrices, floors = grams[:, :width].copy(), squares[:, :width] * _LOST_SHARE
    # The last level of a category inherits the rounding of all the others.
    floors[:, 1 : 1 + basis.indicators] = squares[:, :1] * (10 * _LOST_SHARE)
    for first in range(0, width, _PANEL_ROWS):
        last = min(first + _PANEL_ROWS, width)
        if first:
            matrices[:, first:last, first:] -= matrices[:, :first, first:last].mT @ matrices[:, :first, first:]
        cholesky_rows(matrices, floors, first, last)
    explained = np.square(matrices[:, :, width:]).sum(axis=1)
    return Factors(matrices, np.maximum(squares[:, width:] - explained, 0))


def factor_rows(columns: Columns, dataset: Dataset, rows: Rows) -> Steps[Factors]:
    """The factor by Householder's reflections, which tells nearly dependent columns from dependent ones."""
    size = columns.basis.width + len(columns.origins)
    triangle = yield from absorb_rows(np.zeros((size, size), order="F"), columns, dataset, rows)
    return factors_of(triangle, columns.basis)


def absorb_rows(triangle: Floats, columns: Columns, dataset: Dataset, rows: Rows) -> Steps[Floats]:
    for block in blocks(len(rows), len(triangle), least=256):
        triangle = absorb(triangle, columns.basis.with_indicators(*columns.weighted(dataset, rows[block])))
        yield
    return triangle


def factors_of(triangle: Floats, basis: Basis) -> Factors:
    """Mark the dependent columns of a triangle of the columns and the targets, which is overwritten."""
    norms = np.linalg.norm(triangle, axis=0)
    floors = norms * _rounding(basis, norms)
    for column in range(basis.width):
        if abs(triangle[column, column]) <= floors[column]:
            rest = slice(column + 1, None)
            triangle[rest, rest] = absorb(triangle[rest, rest], triangle[column : column + 1, rest])
            triangle[column] = 0
    leftovers = np.square(triangle[basis.width :, basis.width :]).sum(axis=0)
    return Factors(np.ascontiguousarray(triangle[None, : basis.width]), leftovers[None])


def _rounding(basis: Basis, norms: Floats) -> float:
    """The relative error of the columns. An input far from zero, such as a timestamp, holds fewer digits."""
    spreads = norms[1 + basis.indicators : basis.width_at(1)] / norms[0]
    offsets = abs(basis.nodes[0] * basis.scales)[spreads > 0] / spreads[spreads > 0]
    return float(np.clip(4 * np.finfo(float).eps * offsets.max(initial=0), 1e-12, 1e-8))


def absorb(triangle: Floats, rows: Floats, are_triangular: bool = False) -> Floats:
    """The factor of `triangle` stacked on `rows`."""
    block = min(len(triangle), 8 if len(triangle) < 256 else 32)
    factor: Floats = dtpqrt(len(rows) * are_triangular, block, triangle, rows, overwrite_a=True)[0]
    return factor


def solved(matrices: Floats, sides: Floats) -> Floats:
    """Each triangle's inverse times its sides, with zeros for the dependent columns. Any axes may come first."""
    out = np.empty((*matrices.shape[:-1], sides.shape[-1]))
    out[:] = sides
    count = matrices.size // (matrices.shape[-2] * matrices.shape[-1])
    stack = np.ascontiguousarray(matrices).reshape(count, *matrices.shape[-2:])
    answers, width = out.reshape(count, *out.shape[-2:]), matrices.shape[-2]
    if width < BLOCKED_WIDTH:
        back_substitute(stack, answers)
        return out
    for matrix, answer in zip(stack, answers, strict=True):
        triangle, dependent = matrix[:, :width].copy(), np.flatnonzero(matrix.diagonal() == 0)
        triangle[dependent, dependent], answer[dependent] = 1, 0
        answer[:] = solve_triangular(triangle, answer, check_finite=False)
    return out
