"""Ordinary least squares from a triangular factor, with iterative refinement and the weights' covariance.

A coefficient in the user's units is a sum of the basis's weights in which most digits may cancel. So refinement
keeps the weights in double-double precision, as arrays whose last axis holds the high and the low part.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from foldwise.arrays import Array, Floats, Rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.kernels.linear.residuals import ResidualSums, add_residual_sums
from foldwise.kernels.simd.processor import round_up_to_lanes
from foldwise.models.linear.basis import Basis
from foldwise.models.linear.chunking import FLOAT64_LANES, cache_blocks
from foldwise.models.linear.design_matrix import DesignColumns, encode_rows
from foldwise.models.linear.polynomial.factor import TriangularFactors, back_solve
from foldwise.models.linear.polynomial.ridge import RidgePath
from foldwise.models.linear.predictor import LinearPredictor, Uncertainty

# Refine a degree-1 fit when a column's variance inflation factor exceeds this, or the target's 1/(1 − R²) does.
_MAX_UNREFINED_VIF = 100
_MAX_REFINEMENT_STEPS = 4
# A step gains as many digits as the first solution had, so after one of this squared relative size, none are missing.
_REFINEMENT_TOLERANCE = 1e-26

ResidualPass = Callable[[int, Floats], tuple[Floats, float]]
"""From a target's index and its double-double weights to XᵀWr and rᵀWr, where r is the residuals."""


class RowCounts(NamedTuple):
    rows: int
    weight: float
    has_integer_weights: bool

    @classmethod
    def of(cls, sample_weights: Floats) -> "RowCounts":
        has_integer_weights = bool((sample_weights == np.rint(sample_weights)).all())
        return cls(len(sample_weights), float(sample_weights.sum()), has_integer_weights)

    def merge(self, other: "RowCounts") -> "RowCounts":
        has_integer_weights = self.has_integer_weights and other.has_integer_weights
        return RowCounts(self.rows + other.rows, self.weight + other.weight, has_integer_weights)

    @property
    def n_observations(self) -> float:
        """Integer weights are taken as frequency weights, and any others as relative precisions."""
        return self.weight if self.has_integer_weights else float(self.rows)


class FactoredProblem(NamedTuple):
    """All that is needed to solve one fit at any alpha, without its rows."""

    columns: DesignColumns
    ridge: RidgePath
    counts: RowCounts


def fit_least_squares(problem: FactoredProblem, residual_pass: ResidualPass | None) -> LinearPredictor:
    """The minimum-norm solution. Refinement needs `residual_pass`, and so rows that are still available."""
    ridge = problem.ridge
    basis = ridge.basis
    factors = ridge.factors
    if error := ridge.rank_error(0, basis.degree):
        raise error
    inverse_factor = back_solve(factors.matrices[0], np.eye(basis.width))
    initial = inverse_factor @ factors.matrices[0, :, basis.width :]
    initial[0] += problem.columns.target_offsets
    weights = _to_double_double(initial)
    residual_squares = factors.residual_squares[0].copy()
    if residual_pass is not None:
        for target in np.flatnonzero(needs_refinement(factors, basis, inverse_factor)).tolist():
            refined, squares = _refine(residual_pass, target, initial[:, target], inverse_factor)
            weights[:, target] = refined
            residual_squares[target] = squares
    if factors.is_dependent(0).any():
        weights = _add_double_double(weights, -ridge.null_component(0, basis.degree, initial))
    uncertainty = _uncertainty(problem, inverse_factor, residual_squares)
    return LinearPredictor(basis, weights[..., 0].copy(), weights[..., 1].copy(), uncertainty)


def _uncertainty(problem: FactoredProblem, inverse_factor: Floats, residual_squares: Floats) -> Uncertainty | None:
    _, ridge, counts = problem
    is_independent = ~ridge.factors.is_dependent(0)
    rank = np.count_nonzero(is_independent)
    if counts.rows <= rank:
        return None
    null_space: Floats = np.empty((ridge.basis.width, 0))
    if rank < ridge.basis.width:
        null_space = ridge.null_space(0, ridge.basis.degree)
        # A constant term is simply dropped, so it does not make the intercept unidentified.
        null_space = null_space[:, ridge.monomials.standardised_weights(0, null_space).any(axis=0)]
    degrees_of_freedom = counts.n_observations - rank
    residual_stds = np.sqrt(residual_squares / degrees_of_freedom)
    mean_weight = counts.weight / counts.n_observations
    covariance_roots = inverse_factor[None][:, :, is_independent]
    return Uncertainty(covariance_roots, residual_stds, degrees_of_freedom, null_space, mean_weight)


def needs_refinement(factors: TriangularFactors, basis: Basis, inverse_factor: Floats) -> Array:
    """For each target, whether a solution by Cholesky may have lost some of its last digits."""
    column_norms = factors.norms[0, : basis.width]
    fitted_norms = factors.norms[0, basis.width :]
    vifs = np.square(inverse_factor * column_norms[:, None]).sum(axis=1)[1 + basis.indicators :]
    is_ill_conditioned = basis.degree > 1 or vifs.max(initial=0) > _MAX_UNREFINED_VIF
    is_nearly_exact_fit = factors.residual_squares[0] < fitted_norms**2 / _MAX_UNREFINED_VIF
    return np.asarray(is_nearly_exact_fit | is_ill_conditioned)


def _refine(residual_pass: ResidualPass, target: int, initial: Floats, inverse_factor: Floats) -> tuple[Floats, float]:
    """Iterative refinement by the corrected seminormal equations. Returns the weights and rᵀWr."""
    inverse_pivots = np.where(inverse_factor.diagonal() == 0, np.inf, inverse_factor.diagonal())
    negligible_decrease = _REFINEMENT_TOLERANCE * np.square(initial[1:] / inverse_pivots[1:]).sum()
    weights = _to_double_double(initial)
    previous_decrease = math.inf
    for _ in range(_MAX_REFINEMENT_STEPS):
        right_hand_side, residual_squares = residual_pass(target, weights)
        projection = right_hand_side @ inverse_factor
        decrease = float(projection @ projection)
        if not decrease < previous_decrease:
            break
        weights = _add_double_double(weights, inverse_factor @ projection)
        residual_squares = max(residual_squares - decrease, 0)
        if decrease <= negligible_decrease:
            break
        previous_decrease = decrease
    return weights, residual_squares


def residual_sums(
    columns: DesignColumns, dataset: Dataset, rows: Rows, target: int, weights: Floats
) -> tuple[Floats, float]:
    """A `ResidualPass` over the dataset's `rows`, in double-double arithmetic."""
    basis = columns.basis
    n_terms = basis.width - basis.indicators
    n_inputs = len(basis.scales)
    sums = ResidualSums(
        terms=np.zeros((n_terms, 2, FLOAT64_LANES)),
        term_sums=np.zeros((n_terms, 2, FLOAT64_LANES)),
        indicator_sums=np.zeros((basis.indicators, 2)),
        residuals=np.zeros((2, 2, FLOAT64_LANES)),
    )
    for block in cache_blocks(len(rows), n_inputs + 2):
        block_rows = rows[block]
        n_rows = len(block_rows)
        design = encode_rows(columns.encoder, dataset, block_rows)
        table = np.zeros((n_inputs + 2, round_up_to_lanes(n_rows)))
        table[:n_inputs] = basis.nodes[0, :, None]  # At the first node, the padding's terms are zero.
        table[:n_inputs, :n_rows] = design.dense.T
        table[-2, :n_rows] = dataset.targets[block_rows, target]
        table[-1, :n_rows] = dataset.weights[block_rows]
        add_residual_sums(basis.recurrence, design, table, weights, sums)
    term_totals = [math.fsum(parts) for parts in sums.term_sums.reshape(n_terms, -1).tolist()]
    right_hand_side = np.concatenate([term_totals[:1], sums.indicator_sums.sum(axis=1), term_totals[1:]])
    return right_hand_side, float(sums.residuals[1].sum())


def _to_double_double(values: Floats) -> Floats:
    return np.stack([values, np.zeros_like(values)], axis=-1)


def _add_double_double(values: Floats, change: Floats) -> Floats:
    """Add a float64 `change` to double-double `values`, by Knuth's two-sum."""
    high = values[..., 0]
    low = values[..., 1] + change
    total = high + low
    low_rounded = total - high
    error = (high - (total - low_rounded)) + (low - low_rounded)
    return np.stack([total, error], axis=-1)
