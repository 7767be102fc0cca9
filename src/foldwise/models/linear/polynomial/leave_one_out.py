"""Leave-one-out for every degree and alpha from one fit, by the PRESS formula: eᵢ / (1 − hᵢ).

Here eᵢ is a row's residual and hᵢ its leverage, the diagonal of the hat matrix. Without a penalty this equals
refitting. With one, it equals refitting with the columns' means and scales held at those of all the rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from foldwise.arrays import Floats, Rows, take_rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.preprocessing.config import EncoderConfig
from foldwise.kernels.linear.polynomial import LEAVE_ONE_OUT_BATCH, PackedRidgeFits, predict_leave_one_out
from foldwise.models.jobs import EVERY_FOLD, Event, FitRequest, Job, Predicted, Progress
from foldwise.models.linear.chunking import (
    FLOAT64_LANES,
    aligned_matrix,
    cache_blocks,
    chunk_count,
    run_to_completion,
    split_evenly,
)
from foldwise.models.linear.design_matrix import DesignColumns, encode_rows, positive_weight_rows
from foldwise.models.linear.grid import FailingJob, Grid
from foldwise.models.linear.polynomial.dual import DualRidge
from foldwise.models.linear.polynomial.factor import back_solve
from foldwise.models.linear.polynomial.fit import fit_grid, solve_dual_grid, solve_primal_grid
from foldwise.models.linear.polynomial.ridge import RidgePath

# Where 1 − h is below these, the formula has lost too many digits, and the row is refitted instead.
_MIN_DENOMINATOR = 1e-4
_MIN_PENALISED_DENOMINATOR = 1e-8
# In multiplications: what is worth a job, and the overhead of reading and scoring a row.
_JOB_COST = 2**29
_ROW_OVERHEAD = 1000
_MAX_JOBS = 16
# The values of the inverse factors that one job may hold.
_MAX_PACKED_VALUES = 2**24


def primal_leave_one_out_jobs(
    grid: Grid, config: EncoderConfig, request: FitRequest, dataset: Dataset, n_jobs: int | None
) -> list[Job]:
    """Factorise all the rows now, and divide the remaining work by alphas and by ranges of rows."""
    rows = positive_weight_rows(dataset.rows, dataset.weights)
    columns = DesignColumns.fit(dataset, rows, dataset.encoder(config, rows, n_jobs), grid.degrees[-1])
    ridge = run_to_completion(RidgePath.of_rows(columns, dataset, rows, grid.min_alphas, n_jobs))
    jobs: list[Job] = []
    for degree in grid.unpenalised_degrees:
        if error := ridge.rank_error(0, degree):
            failed, grid = grid.split_off(degree, 0)
            jobs.append(FailingJob(failed.grid_indices, error))
    factor_size = columns.basis.width**2
    alphas_per_job = max(FLOAT64_LANES, _MAX_PACKED_VALUES // factor_size)
    for first in range(0, len(grid.alphas), alphas_per_job):
        subgrid = grid.with_alphas(grid.alphas[first : first + alphas_per_job])
        row_cost = factor_size * max(FLOAT64_LANES, len(subgrid.alphas)) + _ROW_OVERHEAD
        n_chunks = min(chunk_count(len(dataset) * row_cost, _JOB_COST), _MAX_JOBS)
        for start, stop in split_evenly(len(dataset), n_chunks):
            if start < stop:
                jobs.append(PrimalLeaveOneOutJob(subgrid, columns, ridge, range(start, stop), request))
    return jobs


@dataclass(frozen=True)
class PrimalLeaveOneOutJob:
    grid: Grid
    columns: DesignColumns
    ridge: RidgePath
    row_range: range
    request: FitRequest

    @property
    def grid_indices(self) -> Sequence[int]:
        return self.grid.grid_indices

    def run(self, dataset: Dataset) -> Iterator[Event]:
        grid = self.grid
        job_rows = dataset.rows[self.row_range.start : self.row_range.stop]
        reports_training = self.row_range.start == 0 and self.request.training != "none"
        if reports_training or not dataset.weights[job_rows].all():
            [full_fit] = yield from solve_primal_grid(self.ridge, self.columns, grid, 0)
        if reports_training:
            yield from full_fit.training_events(dataset, EVERY_FOLD, dataset.rows, self.request.training)

        packed_fits = self._packed_fits()
        min_denominators = np.where(grid.alphas > 0, _MIN_PENALISED_DENOMINATOR, _MIN_DENOMINATOR)
        values_per_row = max(len(grid.grid_indices) * len(self.columns.target_offsets), self.columns.basis.width)
        for block in cache_blocks(len(job_rows), values_per_row // 4):
            rows = job_rows[block]
            outputs, denominators = self._press_predictions(packed_fits, dataset, rows)
            # Leaving out a row that has no weight changes nothing.
            has_no_weight = dataset.weights[rows] == 0
            if has_no_weight.any():
                outputs[has_no_weight] = full_fit.outputs(dataset, rows[has_no_weight])
            is_accurate = denominators > min_denominators
            if not is_accurate.all():
                for position in np.flatnonzero(~is_accurate.all(axis=1)):
                    alphas = grid.alphas[~is_accurate[position]]
                    yield from self._refit_without(dataset, rows[position], alphas, outputs[position])
            yield Predicted(grid.grid_indices, EVERY_FOLD, rows, outputs)
            yield Progress(block.start / len(job_rows))

    def _packed_fits(self) -> PackedRidgeFits:
        basis = self.columns.basis
        width = basis.width
        alphas = self.grid.alphas
        n_unpenalised = int(alphas[0] == 0)
        penalised = self.ridge.penalised_factors(alphas[n_unpenalised:])[0]
        factors = np.concatenate([self.ridge.factors.matrices[:n_unpenalised], penalised])
        inverses = back_solve(factors, np.eye(width))
        # The penalised factors are those of the monomials, but the kernel is given rows in the basis.
        converted = self.ridge.monomials.to_basis(inverses[None, n_unpenalised:].swapaxes(1, 2))
        inverses[n_unpenalised:] = converted[0].swapaxes(0, 1)

        inverse_factors = aligned_matrix(width * width, len(alphas)).reshape(width, width, -1)
        inverse_factors[..., : len(alphas)] = inverses.T
        projections = np.zeros((len(self.columns.target_offsets), *inverse_factors.shape[1:]))
        projections[..., : len(alphas)] = factors[:, :, width:].T
        degree_widths = np.array([basis.width_at(degree) for degree in self.grid.degrees])
        scratch = aligned_matrix(LEAVE_ONE_OUT_BATCH * width + 1, len(alphas))
        return PackedRidgeFits(inverse_factors, projections, self.columns.target_offsets, degree_widths, scratch)

    def _press_predictions(self, fits: PackedRidgeFits, dataset: Dataset, rows: Rows) -> tuple[Floats, Floats]:
        """The predictions, as rows × grid points × targets, and 1 − h at the highest degree, as rows × alphas."""
        basis = self.columns.basis
        design = encode_rows(self.columns.encoder, dataset, rows)
        matrix = basis.with_indicators(design, basis.expand(design, np.ones(len(rows))))
        out = np.empty((len(fits.target_offsets), len(rows), len(self.grid.degrees), len(self.grid.alphas)))
        denominators = np.empty((len(rows), len(self.grid.alphas)))
        predict_leave_one_out(fits, matrix, take_rows(dataset.targets, rows), dataset.weights[rows], out, denominators)
        return self.grid.by_grid_point(np.moveaxis(out, 0, -1)), denominators

    def _refit_without(self, dataset: Dataset, row: int, alphas: Floats, outputs: Floats) -> Iterator[Event]:
        """Overwrite one row's `outputs` at these alphas, by fitting the other rows."""
        train, test = self.request.folds[row]
        config = self.columns.encoder.config
        fraction_done = self.row_range.index(row) / len(self.row_range)
        fits = yield from fit_grid(dataset, train, config, self.grid.with_alphas(alphas), 1, fraction_done)
        for fit in fits:
            positions = [self.grid.grid_indices.index(grid_index) for grid_index in fit.grid_indices]
            outputs[positions] = fit.outputs(dataset, test)[0]


@dataclass(frozen=True)
class DualLeaveOneOutJob:
    """One degree that has more columns than rows, at positive alphas."""

    grid: Grid
    config: EncoderConfig
    request: FitRequest

    @property
    def grid_indices(self) -> Sequence[int]:
        return self.grid.grid_indices

    def run(self, dataset: Dataset) -> Iterator[Event]:
        rows = positive_weight_rows(dataset.rows, dataset.weights)
        columns = DesignColumns.fit(dataset, rows, dataset.encoder(self.config, rows), self.grid.degrees[0])
        ridge = DualRidge.of_rows(columns, dataset, rows)
        full_fit = solve_dual_grid(ridge, columns, self.grid)
        yield from full_fit.training_events(dataset, EVERY_FOLD, dataset.rows, self.request.training)
        zero_weight_rows = np.flatnonzero(dataset.weights == 0)
        yield from full_fit.prediction_events(dataset, EVERY_FOLD, zero_weight_rows, held_out=True)
        residuals = ridge.leave_one_out_residuals(self.grid.alphas, dataset.weights[rows])
        predictions = dataset.targets[rows, None] - self.grid.by_grid_point(residuals[:, None])
        yield Predicted(self.grid_indices, EVERY_FOLD, rows, predictions)
