"""The ridge path in primal form: every degree and alpha from one triangular factor.

Each alpha appends the diagonal √α · D to R and triangularises again by QR, which does not square the condition
number. Each lower degree is then a leading block of that factor.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from foldwise.arrays import Array, Floats, Rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.errors import FitError
from foldwise.kernels.linear.triangular import qr_append_diagonals
from foldwise.models.linear.basis import Basis
from foldwise.models.linear.chunking import Interruptible
from foldwise.models.linear.design_matrix import DesignColumns
from foldwise.models.linear.polynomial.factor import (
    MIN_LAPACK_WIDTH,
    TriangularFactors,
    back_solve,
    cholesky_factors,
    qr_factors,
    qr_update,
)
from foldwise.models.linear.polynomial.monomials import Monomials

# An alpha above this fraction of the total sample weight dominates Cholesky's errors on nearly dependent columns.
_DOMINANT_ALPHA = 1e-9
# The values of the penalised factors that are held at once.
_MAX_BATCH_VALUES = 2**20
# A null vector's component below this, relative to the dependent column, is a rounding error.
_NULL_VECTOR_TOLERANCE = 1e-9


@dataclass(frozen=True, eq=False)
class RidgePath:
    """Solves a stack of folds' problems, which share one basis."""

    basis: Basis
    factors: TriangularFactors

    @classmethod
    def of_rows(
        cls, columns: DesignColumns, dataset: Dataset, rows: Rows, min_alphas: dict[int, float], n_jobs: int | None
    ) -> Interruptible["RidgePath"]:
        """A stack of one problem, which is accurate for each degree in `min_alphas` down to that alpha."""
        gram = yield from columns.gram(dataset, rows, n_jobs)
        path = cls(columns.basis, cholesky_factors(gram[None], columns.basis))
        if path.is_cholesky_accurate(min_alphas)[0]:
            return path
        factors = yield from qr_factors(columns, dataset, rows)
        return cls(columns.basis, factors)

    @cached_property
    def monomials(self) -> Monomials:
        return Monomials.of(self.basis, self.factors.matrices)

    def is_cholesky_accurate(self, min_alphas: dict[int, float]) -> Array:
        """For each fold, whether every degree is either well conditioned or penalised enough."""
        factors = self.factors
        is_accurate = factors.are_well_conditioned(self.basis, self.basis.degree)
        if is_accurate.all():
            return is_accurate
        with np.errstate(over="ignore"):
            safe_alphas = _DOMINANT_ALPHA * (factors.norms[:, 0] * self.monomials.error_growth(factors.norms)) ** 2
        # A column that Cholesky has lost altogether shows no error growth, so it is checked separately.
        is_lost = (self.monomials.penalty_scales == 0) & (factors.unexplained_fractions == 0)
        safe_alphas[is_lost.any(axis=1)] = np.inf
        by_degree = [
            factors.are_well_conditioned(self.basis, degree) | (alpha > safe_alphas)
            for degree, alpha in min_alphas.items()
        ]
        return np.asarray(np.all(by_degree, axis=0))

    def weights(self, degrees: Sequence[int], alphas: Floats) -> Interruptible[Floats]:
        """Folds × columns × degrees × alphas × targets. `alphas` ascend, and only the first may be 0."""
        n_folds, width, augmented_width = self.factors.matrices.shape
        out = np.empty((n_folds, width, len(degrees), len(alphas), augmented_width - width))
        n_unpenalised = int(alphas[0] == 0)
        batch_size = max(1, _MAX_BATCH_VALUES // self.factors.matrices.size)
        for first in range(n_unpenalised, len(alphas), batch_size):
            batch = slice(first, first + batch_size)
            solutions = self._solve_each_degree(self.penalised_factors(alphas[batch]), degrees)
            out[:, :, :, batch] = solutions.transpose(0, 2, 3, 1, 4)
            yield
        if len(alphas) > n_unpenalised:
            out[:, :, :, :n_unpenalised] = 0
            self.monomials.to_basis(out)
        if n_unpenalised:
            out[:, :, :, 0] = self._minimum_norm_weights(degrees)
        return out

    def _solve_each_degree(self, matrices: Floats, degrees: Sequence[int]) -> Floats:
        """… × columns × degrees × targets, from factors [R | Qᵀy]. Zeroing the end of Qᵀy drops the later columns."""
        width = self.basis.width
        degree_widths = np.array([self.basis.width_at(degree) for degree in degrees])
        is_in_degree = np.arange(width)[:, None] < degree_widths
        projections = matrices[..., None, width:] * is_in_degree[:, :, None]
        return back_solve(matrices, projections.reshape(*matrices.shape[:-1], -1)).reshape(projections.shape)

    def _minimum_norm_weights(self, degrees: Sequence[int]) -> Floats:
        """Folds × columns × degrees × targets, without a penalty."""
        weights = self._solve_each_degree(self.factors.matrices, degrees)
        is_rank_deficient = (self.factors.unexplained_fractions == 0).any(axis=1)
        for fold in np.flatnonzero(is_rank_deficient).tolist():
            for position, degree in enumerate(degrees):
                weights[fold, :, position] -= self.null_component(fold, degree, weights[fold, :, position])
        return weights

    def penalised_factors(self, alphas: Floats) -> Floats:
        """Folds × alphas × columns × (columns + targets): [R | Qᵀy] of the penalised problems, in the monomials."""
        n_folds, width, augmented_width = self.factors.matrices.shape
        matrices = np.concatenate([self.monomials.columns.mT, self.factors.matrices[:, :, width:]], axis=2)
        scales = np.where(self.monomials.penalty_scales > 0, self.monomials.penalty_scales, 1)
        diagonals = np.sqrt(alphas)[:, None] * scales[:, None]
        diagonals[:, :, 0] = 0  # The intercept is not penalised.
        out = np.empty((n_folds, len(alphas), width, augmented_width))
        if width < MIN_LAPACK_WIDTH:
            scratch = np.empty((width + 1, augmented_width))
            qr_append_diagonals(np.ascontiguousarray(matrices), diagonals, out, scratch)
            return out
        for fold, alpha_index in np.ndindex(n_folds, len(alphas)):
            triangle = np.zeros((augmented_width, augmented_width), order="F")
            triangle[:width] = matrices[fold]
            penalty_rows = np.zeros((width, augmented_width), order="F")
            np.fill_diagonal(penalty_rows, diagonals[fold, alpha_index])
            out[fold, alpha_index] = qr_update(triangle, penalty_rows, are_triangular=True)[:width]
        return out

    def null_space(self, fold: int, degree: int) -> Floats:
        """Columns × directions: the changes of the weights that change no training row's fitted value."""
        matrix = self.factors.matrices[fold]
        norms = self.factors.norms[fold]
        dependent = np.flatnonzero(self.factors.is_dependent(fold)[: self.basis.width_at(degree)])
        directions = -back_solve(matrix, matrix[:, dependent])
        # Rounding errors would couple a category's levels to the highest powers, whose standardised weights are huge.
        is_rounding = abs(directions) * norms[: len(matrix), None] < _NULL_VECTOR_TOLERANCE * norms[dependent]
        directions[is_rounding] = 0
        directions[dependent, np.arange(len(dependent))] = 1
        return directions

    def null_component(self, fold: int, degree: int, weights: Floats) -> Floats:
        """What to subtract from least-squares weights to get the minimum-norm solution, ridge's limit as α → 0."""
        directions = self.null_space(fold, degree)
        if not directions.size:
            return np.zeros_like(weights)
        standardised = self.monomials.standardised_weights(fold, np.hstack([directions, weights]))
        standardised_directions, standardised_weights = np.hsplit(standardised, [directions.shape[1]])
        norms = np.linalg.norm(standardised_directions, axis=0)
        norms[norms == 0] = np.inf
        standardised_weights[~standardised_directions.any(axis=1)] = 0
        coordinates = np.linalg.lstsq(standardised_directions / norms, standardised_weights)[0]
        component: Floats = directions / norms @ coordinates
        return component

    def rank_error(self, fold: int, degree: int) -> FitError | None:
        """The error to report if the rows cannot determine this degree without a penalty.

        Terms that only repeat others are allowed: those of a constant or duplicated input, or a 0/1 input's square.
        """
        basis = self.basis
        terms = basis.term_columns(degree)
        is_dependent = self.factors.is_dependent(fold)[terms]
        is_independent_input = ~is_dependent[: len(basis.scales)]
        if degree == 1 or not is_dependent.any() or not is_independent_input.any():
            return None
        has_independent_inputs = basis.terms.products(is_independent_input)[: len(is_dependent)]
        is_needed = has_independent_inputs * self.factors.norms[fold, terms] > 0
        top_degree_adds_nothing = is_dependent[basis.width_at(degree - 1) - terms.start :].all()
        if (is_dependent & is_needed).any() or top_degree_adds_nothing:
            rank = 1 + np.count_nonzero(~is_dependent)
            return too_few_rows_error(degree, 1 + len(is_dependent), f"determine only {rank:,}")
        return None

    def mean_squared_errors(self, weights: Floats) -> Floats:
        """Folds × grid points: the training loss of `weights`, which are folds × columns × grid points × targets."""
        n_folds, width, _, n_targets = weights.shape
        triangles, projections = np.split(self.factors.matrices, [width], axis=2)
        fitted = (triangles @ weights.reshape(n_folds, width, -1)).reshape(weights.shape)
        residuals = fitted - projections[:, :, None]
        squares = np.einsum("fckt,fckt->fk", residuals, residuals)
        squares += self.factors.residual_squares.sum(axis=1, keepdims=True)
        total_weights = triangles[:, :1, 0] ** 2
        errors: Floats = squares / (n_targets * total_weights)
        return errors


def too_few_rows_error(degree: int, n_coefficients: int, problem: str) -> FitError:
    return FitError(
        f"Degree {degree} has {n_coefficients:,} coefficients, and the training rows {problem}. "
        "Lower the degree, or give a penalty with alpha."
    )
