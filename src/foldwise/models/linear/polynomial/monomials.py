"""The change of basis from Newton terms to the monomials that the ridge penalty applies to.

The penalty is that of `StandardScaler`, `PolynomialFeatures` and `StandardScaler` again, fitted on each fold. The
fold's means and standard deviations are read from its triangular factor, with no pass over the rows.
"""

from dataclasses import dataclass

import numpy as np

from foldwise.arrays import Array, Floats
from foldwise.kernels.linear.triangular import apply_row_operations
from foldwise.models.linear.basis import Basis

# An input whose standard deviation is below this fraction of its magnitude is a constant with rounding errors.
_MIN_INPUT_STD = 1e-15
# The same for a product of standardised inputs.
_MIN_MONOMIAL_STD = 1e-11


@dataclass(frozen=True, eq=False)
class Monomials:
    """The products of mean-centred inputs, for a stack of folds."""

    basis: Basis
    multipliers: Floats
    """Folds × steps: the multiplier of each of the basis's `HornerSteps`."""
    columns: Floats
    """Folds × columns × rows: the monomials, in the rotated rows that were given to `of`."""
    penalty_scales: Floats
    """Folds × columns: what multiplies each weight in the penalty.

    It is a monomial's standard deviation, 0 for a constant monomial, and 1 for an indicator.
    """

    @classmethod
    def of(cls, basis: Basis, rotated: Floats) -> "Monomials":
        """`rotated` is folds × rows × columns: Qᵀ√W·X for any Q that leaves the constant in row 0 alone, as R is."""
        columns = rotated[:, :, : basis.width].mT.copy()
        sqrt_total_weights = columns[:, :1, 0].copy()
        means = columns[:, basis.term_columns(1), 0] / sqrt_total_weights
        steps = basis.terms.horner_steps
        scaled_nodes = (basis.nodes - basis.nodes[0]) * basis.scales
        multipliers = np.ascontiguousarray(scaled_nodes[steps.node_indices, steps.inputs] - means[:, steps.inputs])
        apply_row_operations(columns, *_step_columns(basis), multipliers)

        centred = columns[:, :, 1:]
        scales = np.sqrt(np.einsum("fcr,fcr->fc", centred, centred)) / abs(sqrt_total_weights)
        _zero_constant_terms(basis, means, scales, columns)
        scales[:, 1 : 1 + basis.indicators] = 1
        return cls(basis, multipliers, columns, scales)

    def to_basis(self, weights: Floats) -> Floats:
        """Convert monomials' weights, folds × columns × …, to the basis's. May overwrite them."""
        out = np.ascontiguousarray(weights)
        matrices = out.reshape(*out.shape[:2], out[0, 0].size)
        higher, lower = _step_columns(self.basis)
        apply_row_operations(matrices, lower[::-1].copy(), higher[::-1].copy(), self.multipliers[:, ::-1].copy())
        return out

    def standardised_weights(self, fold: int, weights: Floats) -> Floats:
        """Convert the basis's weights, a matrix with a row for each column, to those whose squares are penalised."""
        out = weights[None].copy()
        higher, lower = _step_columns(self.basis)
        apply_row_operations(out, lower, higher, -self.multipliers[fold : fold + 1])
        standardised: Floats = out[0] * self.penalty_scales[fold, :, None]
        return standardised

    def error_growth(self, basis_norms: Floats) -> Floats:
        """For each fold, a bound on how much the change of basis multiplies a column's relative error."""
        bounds = basis_norms[:, : self.basis.width, None].copy()
        apply_row_operations(bounds, *_step_columns(self.basis), abs(self.multipliers))
        norms = self.penalty_scales * basis_norms[:, :1]
        growth: Floats = np.divide(bounds[..., 0], norms, out=np.ones_like(norms), where=norms > 0).max(axis=1)
        return growth


def _step_columns(basis: Basis) -> tuple[Array, Array]:
    """The columns of the higher and the lower term of each Horner step."""
    steps = basis.terms.horner_steps
    return basis.columns_of(steps.higher), basis.columns_of(steps.lower)


def _zero_constant_terms(basis: Basis, means: Floats, stds: Floats, columns: Floats) -> None:
    """Set `stds` and `columns` to exactly zero for the terms that vary only by rounding."""
    terms = basis.term_columns(basis.degree)
    input_stds = stds[:, basis.term_columns(1)]
    term_stds = stds[:, terms]
    magnitudes = abs(means) + abs(basis.nodes[0] * basis.scales)
    input_stds[input_stds <= _MIN_INPUT_STD * magnitudes] = 0
    if basis.degree > 1:
        units = basis.terms.products(input_stds)
        term_stds[(term_stds <= _MIN_MONOMIAL_STD * units) | (units == 0)] = 0
    columns[:, terms][term_stds == 0] = 0
