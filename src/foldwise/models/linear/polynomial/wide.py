"""Ridge regression with more columns than rows, solved in the space of the rows."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.blas import dger
from scipy.linalg.lapack import dposv

from foldwise.arrays import Floats, Rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.models.linear.polynomial.penalty import Monomials
from foldwise.models.linear.sample import Columns

# The rows' products are used while their condition number is below this. Past it, the rows are decomposed.
_SAFE_CONDITION = 1e6


@dataclass(frozen=True, eq=False)
class WideRidge:
    """Its rows are reflected so that the first holds the means, and the others are centred and independent."""

    monomials: Monomials
    mirror: Floats
    targets: Floats
    inverse_spreads: Floats
    standardised: Floats
    """Columns × centred rows."""

    @classmethod
    def of_rows(cls, columns: Columns, dataset: Dataset, rows: Rows) -> "WideRidge":
        table = columns.basis.with_indicators(*columns.weighted(dataset, rows))
        mirror = table[:, 0].copy()
        mirror[0] += np.linalg.norm(mirror)
        mirror *= np.sqrt(2 / (mirror @ mirror))
        table = dger(-1.0, mirror @ table, mirror, a=table.T, overwrite_a=True).T
        monomials = Monomials.of(columns.basis, table[None])
        inverse = 1 / np.where(monomials.spreads[0] > 0, monomials.spreads[0], np.inf)
        inverse[0] = 0
        standardised = monomials.columns[0, :, 1:] * inverse[:, None]
        return cls(monomials, mirror, table[:, columns.basis.width :].copy(), inverse, standardised)

    def weights(self, alphas: Floats) -> Floats:
        """Columns × penalties × targets. Without a penalty, they are the ones of least standardised norm."""
        if len(alphas) == 1 and (duals := self._solve_directly(alphas[0])) is not None:
            slopes = (self.standardised @ duals)[:, None]
        else:
            vectors, squares, images = self._spectrum(alphas.min())
            gains = 1 / np.where(squares[:, None] > 0, squares[:, None] + alphas, np.inf)
            slopes = np.tensordot(images, gains[:, :, None] * (vectors.T @ self.targets[1:])[:, None], 1)
        slopes *= self.inverse_spreads[:, None, None]
        means = self.monomials.columns[0, :, 0]
        slopes[0] = (self.targets[0] - np.einsum("c,cat->at", means, slopes)) / means[0]
        weights: Floats = self.monomials.to_basis(slopes[None])[0]
        return weights

    def leave_one_out_residuals(self, alphas: Floats, weights: Floats) -> Floats:
        """Rows × penalties × targets, for positive penalties and the rows' own positive `weights`."""
        vectors, squares, _ = self._spectrum(alphas.min())
        by_row = np.vstack([np.zeros(len(vectors)), vectors])
        by_row -= self.mirror[:, None] * (self.mirror @ by_row)
        gains = 1 / (squares[:, None] + alphas)
        residuals = np.tensordot(by_row, gains[:, :, None] * (vectors.T @ self.targets[1:])[:, None], 1)
        residuals /= (np.square(by_row) @ gains * np.sqrt(weights)[:, None])[:, :, None]
        return residuals

    def _solve_directly(self, alpha: float) -> Floats | None:
        products = self.standardised.T @ self.standardised
        products.flat[:: len(products) + 1] += alpha
        if not len(products):
            return None
        factor, duals, failed = dposv(products, self.targets[1:])
        is_safe = not failed and factor.diagonal().min() ** 2 * _SAFE_CONDITION > products.trace()
        return duals if is_safe else None

    def _spectrum(self, least_alpha: float) -> tuple[Floats, Floats, Floats]:
        """The eigenvectors and eigenvalues of the rows' products, and the columns' products with those vectors."""
        squares, vectors = np.linalg.eigh(self.standardised.T @ self.standardised)
        if not len(squares) or (squares[0] + least_alpha) * _SAFE_CONDITION > squares[-1]:
            return vectors, np.maximum(squares, 0), self.standardised @ vectors
        images, values, transposed = np.linalg.svd(self.standardised, full_matrices=False)
        values[values < 1e-12 * values[0]] = 0
        return transposed.T, values**2, images * values
