"""A fitted linear model: weights on a basis, and what is known about their errors."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from foldwise.arrays import Floats
from foldwise.data.preprocessing.encoder import Encoder
from foldwise.errors import InputError
from foldwise.kernels.encoding.design import Design
from foldwise.models.linear.basis import Basis
from foldwise.threads import one_blas_thread


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """The covariance of an output's weights is its spread squared times root · rootᵀ.

    For several classes, it is that of the difference between a class's weights and the first class's.
    """

    roots: Floats
    """One matrix for every output, or one for each, with a row for each column of the basis."""
    spreads: Floats
    """Each target's residual standard deviation, or 1 for classes."""
    degrees_of_freedom: float | None
    """Those of the t distribution, or `None` for the normal."""
    null_directions: Floats
    """Columns × directions: the changes of the weights about which the training rows say nothing."""
    row_weight: float = 1.0
    """The weight of a new row, on the scale of the training weights."""


@dataclass(frozen=True, eq=False)
class LinearPredictor:
    precision: ClassVar[type[np.float64]] = np.float64

    basis: Basis
    weights: Floats
    """Columns × outputs."""
    remainders: Floats | None = None
    """What rounding the weights to float64 left over, where the fit found more digits."""
    uncertainty: Uncertainty | None = None
    """Only an unpenalised fit with rows to spare has one."""

    @property
    def is_cheap(self) -> bool:
        return self.basis.degree == 1

    def outputs(self, design: Design) -> Floats:
        with one_blas_thread:
            return self.basis.outputs(design, np.require(self.weights, requirements=["C", "A", "W"]))

    def check(self, encoder: Encoder, outputs: int) -> None:
        basis, errors = self.basis, self.uncertainty
        arrays = [basis.nodes, basis.scales, self.weights]
        if not (
            all(array.dtype == np.float64 for array in arrays)
            and basis.degree >= 1
            and basis.nodes.shape[1:] == basis.scales.shape == (encoder.dense_width,)
            and basis.indicators == encoder.sparse_width
            and self.weights.shape == (basis.width, outputs)
            and (self.remainders is None or self.remainders.shape == self.weights.shape)
            and (errors is None or _fits(errors, basis.width, outputs))
        ):
            raise InputError("The linear model's weights do not fit its inputs or its target.")


def _fits(errors: Uncertainty, width: int, outputs: int) -> bool:
    return (
        errors.roots.shape[:-1] in ((1, width), (outputs, width))
        and errors.row_weight > 0
        and errors.spreads.shape == (outputs,)
        and errors.null_directions.shape[:-1] == (width,)
    )
