"""One polynomial fit: which method suits its shape, and what is refused before any work."""

from collections.abc import Callable
from functools import partial
from math import comb
from typing import NamedTuple

import numpy as np

from foldwise.arrays import Array, Floats, Rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.preprocessing.encoder import Encoder, EncoderConfig
from foldwise.data.table.limits import MAX_POLYNOMIAL_DEGREE, MAX_POLYNOMIAL_TERMS, require_memory
from foldwise.errors import FitError, InputError
from foldwise.models.linear.basis import Basis
from foldwise.models.linear.polynomial.factor import Factors, solved
from foldwise.models.linear.polynomial.refinement import Refined, add_exactly, refine
from foldwise.models.linear.polynomial.ridge import Ridge, too_few_rows
from foldwise.models.linear.polynomial.wide import WideRidge
from foldwise.models.linear.predictor import LinearPredictor, Uncertainty
from foldwise.models.linear.sample import Columns, counted_rows
from foldwise.models.linear.steps import finish
from foldwise.models.member import Member

# Up to this many columns, a triangular factor is cheap however few the rows are.
_NARROW = 128
# A straight fit is refined if a column, or the target, has less than this share of its square to itself.
_CRAMPED_SHARE = 1e-2


def is_wide(width: int, rows: int) -> bool:
    return width > max(rows, _NARROW)


def check_size(inputs: int, indicators: int, degree: int, rows: int) -> None:
    """Refuse a polynomial that has too many terms to hold."""
    if degree > MAX_POLYNOMIAL_DEGREE:
        raise InputError(f"degree can be at most {MAX_POLYNOMIAL_DEGREE}, not {degree:,}.")
    terms = comb(inputs + degree, degree)
    task = f"Degree {degree} in {inputs:,} numeric columns makes {terms:,} terms"
    if degree > 1 and terms > MAX_POLYNOMIAL_TERMS:
        raise FitError(f"{task}, and the limit is {MAX_POLYNOMIAL_TERMS:,}. Lower the degree, or use fewer columns.")
    width = terms + indicators
    if (size := 8 * 8 * width * min(width, rows)) > 2**27:
        hint = "Lower the degree, use fewer columns, or set max_levels."
        require_memory(size, f"{task}, beside {indicators:,} indicators. Fitting them", hint)


def check_rows(encoder: Encoder, degree: int, rows: int) -> None:
    """Refuse a wide, unpenalised degree above 1. A narrow one is quickly factored, and is judged by its rank."""
    width = comb(encoder.dense_width + degree, degree) + encoder.sparse_width
    if degree > 1 and encoder.dense_width and is_wide(width, rows):
        raise too_few_rows(degree, width, f"are only {rows:,}")


class RowCounts(NamedTuple):
    rows: int
    weight: float
    are_whole: bool

    @classmethod
    def of(cls, weights: Floats) -> "RowCounts":
        return cls(len(weights), float(weights.sum()), bool((weights == np.rint(weights)).all()))

    def then(self, later: "RowCounts") -> "RowCounts":
        return RowCounts(self.rows + later.rows, self.weight + later.weight, self.are_whole and later.are_whole)

    @property
    def observations(self) -> float:
        """Whole weights count repeated rows. Any others say only how precise each row is beside the rest."""
        return self.weight if self.are_whole else float(self.rows)


class Factored(NamedTuple):
    columns: Columns
    ridge: Ridge
    counts: RowCounts


def fit_polynomial(
    dataset: Dataset, rows: Rows, recipe: EncoderConfig, degree: int, alpha: float, n_jobs: int | None
) -> tuple[Member, Factored | None]:
    """The model, and the factor that it came from unless it has more columns than rows."""
    rows = counted_rows(rows, dataset.weights)
    encoder = dataset.encoder(recipe, rows, n_jobs)
    check_size(encoder.dense_width, encoder.sparse_width, degree, len(rows))
    if alpha == 0:
        check_rows(encoder, degree, len(rows))
    columns = Columns.suited_to(dataset, rows, encoder, degree)
    if is_wide(columns.basis.width, len(rows)):
        return _member(columns, WideRidge.of_rows(columns, dataset, rows).weights(np.array([alpha]))[:, 0]), None
    ridge = finish(Ridge.of_rows(columns, dataset, rows, {degree: alpha}, n_jobs))
    factored = Factored(columns, ridge, RowCounts.of(dataset.weights[rows]))
    return solve(factored, alpha, partial(refine, columns, dataset, rows)), factored


def solve(factored: Factored, alpha: float, refiner: Callable[..., Refined] | None = None) -> Member:
    """`refiner` goes over the rows again, if they are still to hand."""
    columns, ridge, _ = factored
    if alpha == 0:
        return Member(columns.encoder, _least_squares(factored, refiner))
    return _member(columns, finish(ridge.weights([ridge.basis.degree], np.array([alpha])))[0, :, 0, 0])


def _member(columns: Columns, weights: Floats) -> Member:
    weights[0] += columns.origins
    return Member(columns.encoder, LinearPredictor(columns.basis, weights))


def are_cramped(factors: Factors, basis: Basis, inverse: Floats) -> Array:
    """For each target, whether a factor that came from a Gram matrix may lack some of the last digits."""
    inflations = np.square(inverse * factors.norms[0, : basis.width, None]).sum(axis=1)[1 + basis.indicators :]
    is_close = factors.leftovers[0] < _CRAMPED_SHARE * factors.norms[0, basis.width :] ** 2
    return np.asarray(is_close | (basis.degree > 1 or inflations.max(initial=0) * _CRAMPED_SHARE > 1))


def _least_squares(factored: Factored, refiner: Callable[..., Refined] | None) -> LinearPredictor:
    columns, ridge, counts = factored
    basis, factors = ridge.basis, ridge.factors
    if error := ridge.undetermined(0, basis.degree):
        raise error
    inverse = solved(factors.matrices[0], np.eye(basis.width))
    weights, squared_errors = inverse @ factors.matrices[0, :, basis.width :], factors.leftovers[0].copy()
    weights[0] += columns.origins
    wide_weights: Floats = np.stack([weights, np.zeros_like(weights)], axis=-1)
    for target in np.flatnonzero(are_cramped(factors, basis, inverse)).tolist():
        if refiner is not None:
            wide_weights[:, target], squared_errors[target] = refiner(target, weights[:, target], inverse)

    is_free = factors.is_dependent(0)
    directions: Floats = np.empty((basis.width, 0))
    if is_free.any():
        wide_weights = add_exactly(wide_weights, -ridge.excess(0, basis.degree, weights))
        # A constant term is simply left out, and so casts no doubt on the intercept.
        directions = ridge.null_directions(0, basis.degree)
        directions = directions[:, ridge.monomials.standardised(0, directions).any(axis=0)]
    rank, uncertainty = np.count_nonzero(~is_free), None
    if counts.rows > rank:
        spare, typical = counts.observations - rank, counts.weight / counts.observations
        uncertainty = Uncertainty(
            inverse[None][:, :, ~is_free], np.sqrt(squared_errors / spare), spare, directions, typical
        )
    return LinearPredictor(basis, wide_weights[..., 0].copy(), wide_weights[..., 1].copy(), uncertainty)
