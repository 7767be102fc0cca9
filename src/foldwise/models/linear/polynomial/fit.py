"""Fitting one polynomial, or a grid of them, to one set of rows: size checks, and the choice of primal or dual form."""

from collections.abc import Generator
from functools import partial

import numpy as np

from foldwise.arrays import Floats, Rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.preprocessing.config import EncoderConfig
from foldwise.data.preprocessing.encoder import Encoder
from foldwise.data.table.limits import MAX_POLYNOMIAL_DEGREE, MAX_POLYNOMIAL_TERMS, require_memory
from foldwise.errors import FitError, InputError
from foldwise.models.jobs import Event, Failed
from foldwise.models.linear.basis import column_count
from foldwise.models.linear.chunking import run_to_completion, with_progress
from foldwise.models.linear.design_matrix import DesignColumns, positive_weight_rows
from foldwise.models.linear.grid import Grid, GridFit
from foldwise.models.linear.polynomial.dual import DualRidge
from foldwise.models.linear.polynomial.least_squares import (
    FactoredProblem,
    ResidualPass,
    RowCounts,
    fit_least_squares,
    residual_sums,
)
from foldwise.models.linear.polynomial.ridge import RidgePath, too_few_rows_error
from foldwise.models.linear.predictor import LinearPredictor
from foldwise.models.member import Member

# Up to this many columns, the primal form is cheap however few the rows are.
_ALWAYS_PRIMAL_WIDTH = 128
# A fit holds about this many float64 matrices of columns × min(columns, rows).
_MATRICES_HELD = 8


def check_size(n_inputs: int, n_indicators: int, degree: int, n_rows: int) -> None:
    """Raise if the polynomial has too many terms to hold."""
    if degree > MAX_POLYNOMIAL_DEGREE:
        raise InputError(f"degree can be at most {MAX_POLYNOMIAL_DEGREE}, not {degree:,}.")
    n_terms = column_count(n_inputs, 0, degree)
    task = f"Degree {degree} in {n_inputs:,} numeric columns makes {n_terms:,} terms"
    if degree > 1 and n_terms > MAX_POLYNOMIAL_TERMS:
        raise FitError(f"{task}, and the limit is {MAX_POLYNOMIAL_TERMS:,}. Lower the degree, or use fewer columns.")
    width = n_terms + n_indicators
    n_bytes = 8 * _MATRICES_HELD * width * min(width, n_rows)
    hint = "Lower the degree, use fewer columns, or set max_levels."
    require_memory(n_bytes, f"{task}, beside {n_indicators:,} indicators. Fitting them", hint)


def encoded_width(encoder: Encoder, degree: int) -> int:
    return column_count(encoder.dense_width, encoder.sparse_width, degree)


def _uses_dual(encoder: Encoder, degree: int, n_rows: int) -> bool:
    return encoded_width(encoder, degree) > max(n_rows, _ALWAYS_PRIMAL_WIDTH)


def split_dual_primal(grid: Grid, encoder: Encoder, n_rows: int) -> tuple[Grid, Grid]:
    """The grid points to solve in dual form, because they have more columns than rows, and the others."""
    dual_degrees = {degree for degree in grid.degrees if _uses_dual(encoder, degree, n_rows)}
    if not dual_degrees:
        return Grid.of({}), grid
    return grid.partition(lambda point: point.degree in dual_degrees)


def _underdetermined_error(encoder: Encoder, degree: int, n_rows: int) -> FitError | None:
    """In dual form, a degree above 1 needs a penalty. The primal form is judged by its rank instead."""
    if degree > 1 and encoder.dense_width and _uses_dual(encoder, degree, n_rows):
        return too_few_rows_error(degree, encoded_width(encoder, degree), f"are only {n_rows:,}")
    return None


def fit_polynomial(
    dataset: Dataset, rows: Rows, config: EncoderConfig, degree: int, alpha: float, n_jobs: int | None
) -> tuple[Member, FactoredProblem | None]:
    """The model, and its factorisation if it was solved in primal form."""
    rows = positive_weight_rows(rows, dataset.weights)
    encoder = dataset.encoder(config, rows, n_jobs)
    check_size(encoder.dense_width, encoder.sparse_width, degree, len(rows))
    if alpha == 0 and (error := _underdetermined_error(encoder, degree, len(rows))):
        raise error
    columns = DesignColumns.fit(dataset, rows, encoder, degree)
    if _uses_dual(encoder, degree, len(rows)):
        weights = DualRidge.of_rows(columns, dataset, rows).weights(np.array([alpha]))
        return _member(columns, weights[:, 0]), None
    ridge = run_to_completion(RidgePath.of_rows(columns, dataset, rows, {degree: alpha}, n_jobs))
    problem = FactoredProblem(columns, ridge, RowCounts.of(dataset.weights[rows]))
    return solve_factored(problem, alpha, partial(residual_sums, columns, dataset, rows)), problem


def solve_factored(problem: FactoredProblem, alpha: float, residual_pass: ResidualPass | None = None) -> Member:
    """`residual_pass` allows iterative refinement, if the rows are still available."""
    columns, ridge, _ = problem
    if alpha == 0:
        return Member(columns.encoder, fit_least_squares(problem, residual_pass))
    weights = run_to_completion(ridge.weights([ridge.basis.degree], np.array([alpha])))
    return _member(columns, weights[0, :, 0, 0])


def _member(columns: DesignColumns, weights: Floats) -> Member:
    weights[0] += columns.target_offsets
    return Member(columns.encoder, LinearPredictor(columns.basis, weights))


def fit_grid(
    dataset: Dataset, rows: Rows, config: EncoderConfig, grid: Grid, n_jobs: int | None, fraction_done: float
) -> Generator[Event, None, list[GridFit]]:
    """Fit every grid point to these rows, yielding failures and progress."""
    rows = positive_weight_rows(rows, dataset.weights)
    encoder = dataset.encoder(config, rows, n_jobs)
    for degree in grid.unpenalised_degrees:
        if error := _underdetermined_error(encoder, degree, len(rows)):
            failed, grid = grid.split_off(degree, 0)
            yield Failed(failed.grid_indices, error)
    dual, primal = split_dual_primal(grid, encoder, len(rows))
    fits = []
    if primal:
        columns = DesignColumns.fit(dataset, rows, encoder, primal.degrees[-1])
        factorising = RidgePath.of_rows(columns, dataset, rows, primal.min_alphas, n_jobs)
        ridge = yield from with_progress(factorising, fraction_done)
        fits += yield from solve_primal_grid(ridge, columns, primal, fraction_done)
    for degree in dual.degrees:
        columns = DesignColumns.fit(dataset, rows, encoder, degree)
        fits.append(solve_dual_grid(DualRidge.of_rows(columns, dataset, rows), columns, dual.at(degree)))
    return fits


def solve_primal_grid(
    ridge: RidgePath, columns: DesignColumns, grid: Grid, fraction_done: float
) -> Generator[Event, None, list[GridFit]]:
    """A fit for each fold in the stack, yielding failures and progress."""
    weights = yield from with_progress(ridge.weights(grid.degrees, grid.alphas), fraction_done)
    weights = grid.by_grid_point(weights)
    folds = range(len(weights))
    for degree in grid.unpenalised_degrees:
        for fold in folds:
            if error := ridge.rank_error(fold, degree):
                yield Failed(grid.at(degree, 0).grid_indices, error)
                break
    losses = ridge.mean_squared_errors(weights)
    weights[:, 0] += columns.target_offsets
    return [GridFit(columns.encoder, columns.basis, grid.grid_indices, weights[fold], losses[fold]) for fold in folds]


def solve_dual_grid(ridge: DualRidge, columns: DesignColumns, grid: Grid) -> GridFit:
    """`grid` must have one degree."""
    weights = grid.by_grid_point(ridge.weights(grid.alphas)[:, np.newaxis])
    weights[0] += columns.target_offsets
    return GridFit(columns.encoder, columns.basis, grid.grid_indices, weights)
