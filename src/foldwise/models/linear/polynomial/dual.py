"""Ridge regression in dual (kernel) form, for more columns than rows: w = Xᵀ(XXᵀ + αI)⁻¹y.

One alpha is solved by Cholesky. A path comes from the eigendecomposition of the kernel matrix XXᵀ, or from the SVD of
X if that matrix is ill-conditioned.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dger
from scipy.linalg.lapack import dposv

from foldwise.arrays import Floats, Rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.models.linear.design_matrix import DesignColumns
from foldwise.models.linear.polynomial.monomials import Monomials

_MAX_KERNEL_CONDITION_NUMBER = 1e6
# A singular value below this fraction of the largest counts as zero.
_SVD_TOLERANCE = 1e-12


class _Spectrum(NamedTuple):
    """XXᵀ = U · diag(eigenvalues) · Uᵀ."""

    eigenvalues: Floats
    eigenvectors: Floats
    primal_vectors: Floats
    """XᵀU."""


@dataclass(frozen=True, eq=False)
class DualRidge:
    """A Householder reflection removes the intercept: row 0 then holds the means, and the others are centred."""

    monomials: Monomials
    reflector: Floats
    """The vector v of the reflection I − vvᵀ."""
    targets: Floats
    """Reflected rows × targets."""
    inverse_scales: Floats
    standardised: Floats
    """Xᵀ, as columns × centred rows."""

    @classmethod
    def of_rows(cls, columns: DesignColumns, dataset: Dataset, rows: Rows) -> "DualRidge":
        matrix = columns.weighted_matrix(dataset, rows)
        reflector = matrix[:, 0].copy()
        reflector[0] += np.linalg.norm(reflector)
        reflector *= np.sqrt(2 / (reflector @ reflector))
        reflected = dger(-1.0, reflector @ matrix, reflector, a=matrix.T, overwrite_a=True).T
        monomials = Monomials.of(columns.basis, reflected[None])
        scales = monomials.penalty_scales[0]
        inverse_scales = 1 / np.where(scales > 0, scales, np.inf)
        inverse_scales[0] = 0
        standardised = monomials.columns[0, :, 1:] * inverse_scales[:, None]
        targets = reflected[:, columns.basis.width :].copy()
        return cls(monomials, reflector, targets, inverse_scales, standardised)

    def weights(self, alphas: Floats) -> Floats:
        """Columns × alphas × targets. Alpha 0 gives the solution of minimum standardised norm."""
        weights = self._standardised_weights(alphas)
        weights *= self.inverse_scales[:, None, None]
        mean_row = self.monomials.columns[0, :, 0]
        weights[0] = (self.targets[0] - np.einsum("c,cat->at", mean_row, weights)) / mean_row[0]
        basis_weights: Floats = self.monomials.to_basis(weights[None])[0]
        return basis_weights

    def leave_one_out_residuals(self, alphas: Floats, sample_weights: Floats) -> Floats:
        """Rows × alphas × targets: (Gy)ᵢ / Gᵢᵢ, where G = (XXᵀ + αI)⁻¹. Alphas and weights must be positive."""
        eigenvalues, eigenvectors, _ = self._spectrum(alphas.min())
        # Undo the reflection, to get the eigenvectors in the original rows.
        vectors = np.vstack([np.zeros(len(eigenvectors)), eigenvectors])
        vectors -= self.reflector[:, None] * (self.reflector @ vectors)
        inverse_eigenvalues = 1 / (eigenvalues[:, None] + alphas)
        dual_weights = np.tensordot(vectors, self._eigen_coordinates(eigenvectors, inverse_eigenvalues), 1)
        diagonals = np.square(vectors) @ inverse_eigenvalues
        dual_weights /= (diagonals * np.sqrt(sample_weights)[:, None])[:, :, None]
        return dual_weights

    def _standardised_weights(self, alphas: Floats) -> Floats:
        if len(alphas) == 1:
            dual_weights = self._solve_by_cholesky(alphas[0])
            if dual_weights is not None:
                return (self.standardised @ dual_weights)[:, None]
        eigenvalues, eigenvectors, primal_vectors = self._spectrum(alphas.min())
        inverse_eigenvalues = 1 / np.where(eigenvalues[:, None] > 0, eigenvalues[:, None] + alphas, np.inf)
        return np.tensordot(primal_vectors, self._eigen_coordinates(eigenvectors, inverse_eigenvalues), 1)

    def _eigen_coordinates(self, eigenvectors: Floats, inverse_eigenvalues: Floats) -> Floats:
        """Eigenvectors × alphas × targets: the dual weights in the eigenbasis."""
        return inverse_eigenvalues[:, :, None] * (eigenvectors.T @ self.targets[1:])[:, None]

    def _solve_by_cholesky(self, alpha: float) -> Floats | None:
        """The dual weights, or `None` if the kernel matrix is empty or ill-conditioned."""
        kernel = self.standardised.T @ self.standardised
        if not len(kernel):
            return None
        kernel.flat[:: len(kernel) + 1] += alpha
        factor, dual_weights, failed = dposv(kernel, self.targets[1:])
        is_accurate = not failed and factor.diagonal().min() ** 2 * _MAX_KERNEL_CONDITION_NUMBER > kernel.trace()
        return dual_weights if is_accurate else None

    def _spectrum(self, min_alpha: float) -> _Spectrum:
        eigenvalues, eigenvectors = np.linalg.eigh(self.standardised.T @ self.standardised)
        if not len(eigenvalues) or (eigenvalues[0] + min_alpha) * _MAX_KERNEL_CONDITION_NUMBER > eigenvalues[-1]:
            return _Spectrum(np.maximum(eigenvalues, 0), eigenvectors, self.standardised @ eigenvectors)
        left, singular_values, right = np.linalg.svd(self.standardised, full_matrices=False)
        singular_values[singular_values < _SVD_TOLERANCE * singular_values[0]] = 0
        return _Spectrum(singular_values**2, right.T, left * singular_values)
