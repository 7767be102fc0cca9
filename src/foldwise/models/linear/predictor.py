"""A fitted linear model: weights on a basis, their covariance, and the t intervals that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy.special import stdtrit

from foldwise.arguments import check_fraction
from foldwise.arrays import Floats
from foldwise.data.dataset.target import TargetCoding
from foldwise.data.preprocessing.base import as_kernel_array
from foldwise.data.preprocessing.encoder import Encoder
from foldwise.data.table.features import Features
from foldwise.errors import InputError
from foldwise.kernels.encoding.design import DesignMatrix
from foldwise.models.linear.basis import Basis
from foldwise.models.linear.chunking import cache_blocks
from foldwise.models.member import Member
from foldwise.threads import one_blas_thread


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """The sampling covariance of each output's weights, in factored form: σ² · L · Lᵀ.

    For a softmax, it is the covariance of the difference between a class's weights and the first class's.
    """

    roots: Floats
    """The matrix square roots L, with a row for each column of the basis: one for all outputs, or one for each."""
    spreads: Floats
    """σ for each output: the residual standard deviation, or 1 for classes."""
    degrees_of_freedom: float | None
    """Those of the t distribution, or `None` for the normal."""
    null_directions: Floats
    """Columns × directions: the null space of the training rows, along which the weights are not identified."""
    row_weight: float = 1.0
    """The sample weight assumed for a new row, on the scale of the training weights."""

    def is_valid_for(self, width: int, n_outputs: int) -> bool:
        return (
            self.roots.shape[:-1] in ((1, width), (n_outputs, width))
            and self.row_weight > 0
            and self.spreads.shape == (n_outputs,)
            and self.null_directions.shape[:-1] == (width,)
        )


@dataclass(frozen=True, eq=False)
class LinearPredictor:
    precision: ClassVar[type[np.float64]] = np.float64

    basis: Basis
    weights: Floats
    """Columns × outputs."""
    remainders: Floats | None = None
    """The weights' low parts in double-double precision, where iterative refinement found them."""
    uncertainty: Uncertainty | None = None
    """Only an unpenalised fit with residual degrees of freedom has one."""

    @property
    def is_cheap(self) -> bool:
        return self.basis.degree == 1

    def outputs(self, design: DesignMatrix) -> Floats:
        with one_blas_thread:
            # A loaded array may be read-only or unaligned, and the kernels are compiled for neither.
            return self.basis.outputs(design, as_kernel_array(self.weights, np.float64))

    def check(self, encoder: Encoder, outputs: int) -> None:
        basis = self.basis
        is_valid = (
            all(array.dtype == np.float64 for array in (basis.nodes, basis.scales, self.weights))
            and basis.degree >= 1
            and basis.nodes.shape[1:] == basis.scales.shape == (encoder.dense_width,)
            and basis.indicators == encoder.sparse_width
            and self.weights.shape == (basis.width, outputs)
            and (self.remainders is None or self.remainders.shape == self.weights.shape)
            and (self.uncertainty is None or self.uncertainty.is_valid_for(basis.width, outputs))
        )
        if not is_valid:
            raise InputError("The linear model's weights do not fit its inputs or its target.")


def with_line_absorbed(member: Member) -> Member:
    """A member of degree 1, with its trend's slopes moved into its own weights, where `coef_` will show them."""
    trend = member.trend
    predictor = member.predictor
    if trend is None or not isinstance(predictor, LinearPredictor) or predictor.basis.degree > 1:
        return member
    basis = predictor.basis
    weights = predictor.weights.copy()
    weights[0] += (basis.nodes[0, trend.columns] - trend.centres) @ trend.slopes
    weights[1 + basis.indicators + trend.columns] += trend.slopes / basis.scales[trend.columns, np.newaxis]
    rest = replace(trend, columns=trend.columns[:0], centres=trend.centres[:0], slopes=trend.slopes[:0])
    return replace(member, predictor=replace(predictor, weights=weights, remainders=None), trend=rest.or_none())


def least_squares_predictor(members: Sequence[Member], coding: TargetCoding) -> LinearPredictor | None:
    """The model's predictor, if the model is a single, unclipped least-squares fit that has a covariance."""
    if not coding.loss.is_least_squares or len(members) != 1 or members[0].bounds is not None:
        return None
    if members[0].trend is not None:  # The covariance knows nothing of the trend's own error.
        return None
    predictor = members[0].predictor
    return predictor if isinstance(predictor, LinearPredictor) and predictor.uncertainty else None


def t_interval_offsets(
    members: Sequence[Member], coding: TargetCoding, features: Features, level: float, is_of_mean: bool
) -> Floats:
    """What to add to each prediction to get its interval's low and high ends, as rows × targets × 2.

    With leverage h, the half-width is t · σ · √(1 + h) for a new observation, and t · σ · √h for the mean.
    """
    predictor = least_squares_predictor(members, coding)
    if predictor is None or predictor.uncertainty is None:
        raise InputError("Only a polynomial with alpha=0 and more rows than coefficients has exact t intervals.")
    level = check_fraction("level", level)
    uncertainty = predictor.uncertainty
    variances = _leverages(members[0].encoder, predictor.basis, uncertainty.roots[0], features)
    if not is_of_mean:
        variances += 1 / uncertainty.row_weight
    t_quantile = stdtrit(uncertainty.degrees_of_freedom, (1 + level) / 2)
    half_widths = np.multiply.outer(t_quantile * np.sqrt(variances), uncertainty.spreads)
    offsets: Floats = np.multiply.outer(half_widths, [-1, 1])
    return offsets


def _leverages(encoder: Encoder, basis: Basis, inverse_factor: Floats, features: Features) -> Floats:
    """xᵀ(XᵀWX)⁻¹x for each row, where `inverse_factor` is R⁻¹ from the QR factorisation of √W · X."""
    inverse_factor = as_kernel_array(inverse_factor, np.float64)
    leverages = np.empty(len(features))
    with one_blas_thread, np.errstate(over="ignore"):
        for rows in cache_blocks(len(features), len(inverse_factor), min_rows=256):
            design = encoder.transform(features, rows, np.float64)
            leverages[rows] = np.square(basis.outputs(design, inverse_factor)).sum(axis=1)
    return leverages
