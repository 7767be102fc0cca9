"""Leave-one-out for every degree and penalty from one fit: a row's residual is divided by one minus its leverage.

Without a penalty this equals refitting. With one, it equals refitting with the columns' centres and scales held
at those of all the rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from foldwise.arrays import Floats, rows_of
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.preprocessing.encoder import EncoderConfig
from foldwise.kernels.linear.polynomial import LEVERAGE_BATCH, Sweep, leave_each_out
from foldwise.models.jobs import EVERY_FOLD, Event, FitRequest, Job, Predicted, Progress
from foldwise.models.linear.basis import LANES, aligned_matrix, blocks
from foldwise.models.linear.grid import Grid, Refusal
from foldwise.models.linear.polynomial.factor import solved
from foldwise.models.linear.polynomial.folds import fit_grid, solve_grid, solve_wide
from foldwise.models.linear.polynomial.ridge import Ridge
from foldwise.models.linear.polynomial.wide import WideRidge
from foldwise.models.linear.sample import Columns, counted_rows, read_rows, share_count
from foldwise.models.linear.steps import finish

# A row with less of one minus leverage than this has lost too many digits, and is refitted instead.
_LEAST_SLACK, _LEAST_PENALISED_SLACK = 1e-4, 1e-8
# In multiplications: a job's share, and what reading and scoring a row cost.
_JOB_WORK, _ROW_WORK, _MOST_JOBS = 2**29, 1000, 16
_SWEEP_CELLS = 2**24


def leave_one_out_jobs(
    grid: Grid, recipe: EncoderConfig, request: FitRequest, dataset: Dataset, n_jobs: int | None
) -> list[Job]:
    """Fit all the rows now, and cut the rest of the work into blocks of rows."""
    rows = counted_rows(dataset.rows, dataset.weights)
    columns = Columns.suited_to(dataset, rows, dataset.encoder(recipe, rows, n_jobs), grid.degrees[-1])
    ridge = finish(Ridge.of_rows(columns, dataset, rows, grid.least_alphas, n_jobs))
    jobs: list[Job] = []
    for degree in grid.unpenalised_degrees:
        if error := ridge.undetermined(0, degree):
            refused, grid = grid.without(degree, 0)
            jobs.append(Refusal(refused.candidates, error))
    step = max(LANES, _SWEEP_CELLS // columns.basis.width**2)
    for first in range(0, len(grid.alphas), step):
        part = grid.with_alphas(grid.alphas[first : first + step])
        of_a_row = columns.basis.width**2 * max(LANES, len(part.alphas)) + _ROW_WORK
        count = min(share_count(len(dataset) * of_a_row, _JOB_WORK), _MOST_JOBS)
        spans = [range(len(dataset) * i // count, len(dataset) * (i + 1) // count) for i in range(count)]
        jobs += [Leverages(part, columns, ridge, span, request) for span in spans if span]
    return jobs


@dataclass(frozen=True)
class Leverages:
    grid: Grid
    columns: Columns
    ridge: Ridge
    span: range
    request: FitRequest

    @property
    def candidates(self) -> Sequence[int]:
        return self.grid.candidates

    def run(self, dataset: Dataset) -> Iterator[Event]:
        grid, basis, span = self.grid, self.columns.basis, dataset.rows[self.span.start : self.span.stop]
        reports_training = self.span.start == 0 and self.request.training != "none"
        if reports_training or not dataset.weights[span].all():
            [whole] = yield from solve_grid(self.ridge, self.columns, grid, 0)
        if reports_training:
            yield from whole.report_training(dataset, EVERY_FOLD, dataset.rows, self.request.training)
        sweep = self._sweep()
        least = np.where(grid.alphas > 0, _LEAST_PENALISED_SLACK, _LEAST_SLACK)
        for block in blocks(len(span), max(len(grid.candidates) * len(self.columns.origins), basis.width) // 4):
            rows = span[block]
            design = read_rows(self.columns.encoder, dataset, rows)
            table = basis.with_indicators(design, basis.expand(design, np.ones(len(rows))))
            out = np.empty((len(self.columns.origins), len(rows), len(grid.degrees), len(grid.alphas)))
            slack, weights = np.empty((len(rows), len(grid.alphas))), dataset.weights[rows]
            leave_each_out(sweep, table, rows_of(dataset.targets, rows), weights, out, slack)
            outputs = grid.pick(np.moveaxis(out, 0, -1))
            if not weights.all():
                outputs[weights == 0] = whole.outputs(dataset, rows[weights == 0])
            if not (is_sure := slack > least).all():
                for position in np.flatnonzero(~is_sure.all(axis=1)):
                    yield from self._refit(dataset, rows[position], grid.alphas[~is_sure[position]], outputs[position])
            yield Predicted(grid.candidates, EVERY_FOLD, rows, outputs)
            yield Progress(block.start / len(span))

    def _sweep(self) -> Sweep:
        ridge, alphas, width = self.ridge, self.grid.alphas, self.columns.basis.width
        unpenalised = int(alphas[0] == 0)
        factors = np.concatenate([ridge.factors.matrices[:unpenalised], ridge.penalised(alphas[unpenalised:])[0]])
        inverses = solved(factors, np.eye(width))
        inverses[unpenalised:] = ridge.monomials.to_basis(inverses[None, unpenalised:].swapaxes(1, 2))[0].swapaxes(0, 1)
        packed = aligned_matrix(width * width, len(alphas)).reshape(width, width, -1)
        projections = np.zeros((len(self.columns.origins), *packed.shape[1:]))
        packed[..., : len(alphas)], projections[..., : len(alphas)] = inverses.T, factors[:, :, width:].T
        ends = np.array([self.columns.basis.width_at(degree) for degree in self.grid.degrees])
        scratch = aligned_matrix(LEVERAGE_BATCH * width + 1, len(alphas))
        return Sweep(packed, projections, self.columns.origins, ends, scratch)

    def _refit(self, dataset: Dataset, row: int, alphas: Floats, outputs: Floats) -> Iterator[Event]:
        """Overwrite one row's `outputs` at these penalties by fitting the other rows."""
        train, test = self.request.folds[row]
        recipe, share = self.columns.encoder.recipe, self.span.index(row) / len(self.span)
        for fitted in (yield from fit_grid(dataset, train, recipe, self.grid.with_alphas(alphas), 1, share)):
            places = [self.grid.candidates.index(candidate) for candidate in fitted.candidates]
            outputs[places] = fitted.outputs(dataset, test)[0]


@dataclass(frozen=True)
class WideLeverages:
    """One degree that has more columns than rows, at positive penalties."""

    grid: Grid
    recipe: EncoderConfig
    request: FitRequest

    @property
    def candidates(self) -> Sequence[int]:
        return self.grid.candidates

    def run(self, dataset: Dataset) -> Iterator[Event]:
        rows = counted_rows(dataset.rows, dataset.weights)
        columns = Columns.suited_to(dataset, rows, dataset.encoder(self.recipe, rows), self.grid.degrees[0])
        ridge = WideRidge.of_rows(columns, dataset, rows)
        whole = solve_wide(ridge, columns, self.grid)
        yield from whole.report_training(dataset, EVERY_FOLD, dataset.rows, self.request.training)
        yield from whole.predictions(dataset, EVERY_FOLD, np.flatnonzero(dataset.weights == 0), held_out=True)
        residuals = self.grid.pick(ridge.leave_one_out_residuals(self.grid.alphas, dataset.weights[rows])[:, None])
        yield Predicted(self.candidates, EVERY_FOLD, rows, dataset.targets[rows, None] - residuals)
