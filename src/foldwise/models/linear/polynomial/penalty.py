"""The ridge penalty, which is on standardised products of standardised inputs, as each fold defines them."""

from dataclasses import dataclass

import numpy as np

from foldwise.arrays import Floats
from foldwise.kernels.linear.triangular import shear
from foldwise.models.linear.basis import Basis

# A product of standardised inputs that varies less than this is a constant with rounding errors.
_LEAST_SPREAD = 1e-11


@dataclass(frozen=True, eq=False)
class Monomials:
    """The change from a basis to the products of centred inputs, for a stack of folds."""

    basis: Basis
    shifts: Floats
    """Folds × steps: the multiples in the basis's `Shears`."""
    columns: Floats
    """Folds × columns × rows: the monomials, in rotated rows of which only the first holds the constant."""
    spreads: Floats
    """Folds × columns: what a weight is multiplied by in the penalty. It is 0 for a constant column."""

    @classmethod
    def of(cls, basis: Basis, factors: Floats) -> "Monomials":
        """`factors` is folds × rows × columns, such as the triangles of `Factors`."""
        columns, steps = factors[:, :, : basis.width].mT.copy(), basis.terms.shears
        first, root_weights = 1 + basis.indicators, columns[:, :1, 0].copy()
        means = columns[:, first : basis.width_at(1), 0] / root_weights
        offsets = (basis.nodes - basis.nodes[0]) * basis.scales
        shifts = np.ascontiguousarray(offsets[steps.node_numbers, steps.inputs] - means[:, steps.inputs])
        shear(columns, basis.columns_of(steps.higher), basis.columns_of(steps.lower), shifts)

        spreads = np.sqrt(np.einsum("fcr,fcr->fc", columns[:, :, 1:], columns[:, :, 1:])) / abs(root_weights)
        of_inputs, of_terms = spreads[:, first : basis.width_at(1)], spreads[:, first:]
        of_inputs[of_inputs <= 1e-15 * (abs(means) + abs(basis.nodes[0] * basis.scales))] = 0
        if basis.degree > 1:
            units = basis.terms.products(of_inputs)
            of_terms[(of_terms <= _LEAST_SPREAD * units) | (units == 0)] = 0
        columns[:, first:][of_terms == 0] = 0
        spreads[:, 1:first] = 1
        return cls(basis, shifts, columns, spreads)

    def to_basis(self, weights: Floats) -> Floats:
        """The basis's weights for the same polynomials, from folds × columns × anything. May overwrite them."""
        out, steps, place = np.ascontiguousarray(weights), self.basis.terms.shears, self.basis.columns_of
        flat = out.reshape(*out.shape[:2], out[0, 0].size)
        shear(flat, place(steps.lower[::-1]), place(steps.higher[::-1]), self.shifts[:, ::-1].copy())
        return out

    def standardised(self, fold: int, weights: Floats) -> Floats:
        """The penalised values of the basis's weights, which are columns × anything."""
        out, steps, place = weights[None].copy(), self.basis.terms.shears, self.basis.columns_of
        shear(out, place(steps.lower), place(steps.higher), -self.shifts[fold : fold + 1])
        scaled: Floats = out[0] * self.spreads[fold, :, None]
        return scaled

    def error_growth(self, norms: Floats) -> Floats:
        """For each fold, the most that the change of basis can multiply a column's relative error by."""
        bounds, steps, place = norms[:, : self.basis.width, None].copy(), self.basis.terms.shears, self.basis.columns_of
        shear(bounds, place(steps.higher), place(steps.lower), abs(self.shifts))
        lengths = self.spreads * norms[:, :1]
        growth: Floats = np.divide(bounds[..., 0], lengths, out=np.ones_like(lengths), where=lengths > 0).max(axis=1)
        return growth
