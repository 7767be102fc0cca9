"""Every degree and penalty on many folds, from one pass over the rows.

The rows fall into parts by which folds train on them. A fold's Gram matrix is the sum of its parts', so nothing
of its held-out rows is ever added and taken away again. A fold that the shared basis does not suit, because a
held-out outlier shaped it, gets a pass of its own.
"""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from foldwise.arrays import Array, Floats, Rows, distinct_values
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.holdout import Fold
from foldwise.data.preprocessing.encoder import EncoderConfig
from foldwise.errors import FitError
from foldwise.models.jobs import Event, Failed, FitRequest
from foldwise.models.linear.grid import Grid
from foldwise.models.linear.polynomial.factor import factor_grams
from foldwise.models.linear.polynomial.fit import check_rows, is_wide
from foldwise.models.linear.polynomial.ridge import Ridge
from foldwise.models.linear.polynomial.wide import WideRidge
from foldwise.models.linear.sample import Columns, Fitted, counted_rows
from foldwise.models.linear.steps import reporting
from foldwise.models.linear.terms import terms_of

Fitting = Generator[Event, None, list[Fitted]]


@dataclass(frozen=True)
class PolynomialFolds:
    grid: Grid
    recipe: EncoderConfig
    request: FitRequest
    folds: range
    may_share: bool
    n_jobs: int | None

    @property
    def candidates(self) -> Sequence[int]:
        return self.grid.candidates

    def run(self, dataset: Dataset) -> Iterator[Event]:
        folds = {number: self.request.folds[number] for number in self.folds}
        for team in _teams(folds, dataset) if self.may_share else ():
            for number, fitted in (yield from self._fit_together(dataset, team)).items():
                yield from fitted.report(dataset, number, folds.pop(number), self.request.training)
        for number, fold in folds.items():
            share = self.folds.index(number) / len(self.folds)
            for fitted in (yield from fit_grid(dataset, fold.train, self.recipe, self.grid, self.n_jobs, share)):
                yield from fitted.report(dataset, number, fold, self.request.training)

    def _fit_together(self, dataset: Dataset, team: "_Team") -> Generator[Event, None, dict[int, Fitted]]:
        """The fits of those of the team's folds that its shared pass serves well."""
        is_trained = np.zeros(len(dataset), bool)
        for part in team.parts:
            is_trained[part] = True
        rows = dataset.rows if is_trained.all() else np.flatnonzero(is_trained)
        rows, grams = counted_rows(rows, dataset.weights), list[Floats]()
        columns = Columns.suited_to(
            dataset, rows, dataset.encoder(self.recipe, rows, self.n_jobs), self.grid.degrees[-1]
        )
        for part in team.parts:
            steps = columns.gram(
                dataset, part if dataset.weights.all() else part[dataset.weights[part] > 0], self.n_jobs
            )
            grams.append((yield from reporting(steps, len(grams) / len(team.parts))))
        if not np.isfinite(grams).all():
            return {}
        sums = np.tensordot(team.counts, grams, 1)
        if not sums[:, 0, 0].all():
            return {}
        ridge, numbers = Ridge(columns.basis, factor_grams(sums, columns.basis)), np.array(team.folds)
        # Scaled to a vast held-out value, an input's squares underflow, and it would pass for a constant.
        is_faint = ridge.factors.norms[:, 1 + columns.basis.indicators : columns.basis.width_at(1)] < 1e-100
        accurate = ridge.are_accurate(self.grid.least_alphas) & ~(is_faint & ~is_faint.all(axis=0)).any(axis=1)
        if not accurate.any():
            return {}
        if not accurate.all():
            ridge, numbers = Ridge(columns.basis, ridge.factors.take(accurate)), numbers[accurate]
        return dict(zip(numbers.tolist(), (yield from solve_grid(ridge, columns, self.grid, 1.0)), strict=True))


class _Team(NamedTuple):
    folds: list[int]
    parts: list[Rows]
    counts: Array
    """Folds × parts: how often the fold trains on each row of the part."""


class _Partition(NamedTuple):
    folds: list[int]
    part_of_row: Array
    counts: Array

    def joined(self, number: int, counts: Array) -> "_Partition":
        """With one more fold, which trains on each row so many times."""
        base = counts.max() + 1
        keys, parts = distinct_values(self.part_of_row * base + counts)
        earlier, own = np.divmod(keys, base)
        return _Partition([*self.folds, number], parts, np.vstack([self.counts[:, earlier], own]))

    def team(self) -> _Team:
        trained = np.flatnonzero(self.counts.any(axis=0))
        return _Team(
            self.folds, [np.flatnonzero(self.part_of_row == part) for part in trained], self.counts[:, trained]
        )


def _teams(folds: dict[int, Fold], dataset: Dataset) -> list[_Team]:
    """Runs of folds that cut the rows into few parts, as those of one k-fold or of a time series do.

    Other folds, such as the bootstrap's, are a part each. They still share the basis and the solving.
    """
    whole = _Partition([], np.zeros(len(dataset), np.intp), np.empty((0, 1)))
    runs = [whole]
    for number, fold in folds.items():
        if (counts := np.bincount(fold.train, minlength=len(dataset))).max() > 1:
            continue
        joined = runs[-1].joined(number, counts)
        if joined.counts.shape[1] <= len(joined.folds) + 2:
            runs[-1] = joined
        else:
            runs.append(whole.joined(number, counts))
    teams = [run.team() for run in runs if len(run.folds) > 1]
    lone = [number for number in folds if not any(number in team.folds for team in teams)]
    return teams + [_Team(lone, [folds[number].train for number in lone], np.eye(len(lone)))] * (len(lone) > 1)


def fit_grid(
    dataset: Dataset, rows: Rows, recipe: EncoderConfig, grid: Grid, n_jobs: int | None, share: float
) -> Fitting:
    """Fit every candidate to these rows alone. `share` is the progress to report meanwhile."""
    rows = counted_rows(rows, dataset.weights)
    encoder, fits = dataset.encoder(recipe, rows, n_jobs), []
    for degree in grid.unpenalised_degrees:
        try:
            check_rows(encoder, degree, len(rows))
        except FitError as error:
            refused, grid = grid.without(degree, 0)
            yield Failed(refused.candidates, error)
    wide, narrow = split_by_width(grid, encoder.dense_width, encoder.sparse_width, len(rows))
    if narrow:
        columns = Columns.suited_to(dataset, rows, encoder, narrow.degrees[-1])
        ridge = yield from reporting(Ridge.of_rows(columns, dataset, rows, narrow.least_alphas, n_jobs), share)
        fits += yield from solve_grid(ridge, columns, narrow, share)
    for degree in wide.degrees:
        columns = Columns.suited_to(dataset, rows, encoder, degree)
        fits.append(solve_wide(WideRidge.of_rows(columns, dataset, rows), columns, wide.at(degree)))
    return fits


def split_by_width(grid: Grid, inputs: int, indicators: int, rows: int) -> tuple[Grid, Grid]:
    """The candidates that have more columns than rows, and the others."""
    wide = {degree for degree in grid.degrees if is_wide(terms_of(inputs, degree).count(degree) + indicators, rows)}
    return grid.split(lambda degree, _: degree in wide) if wide else (Grid.of({}), grid)


def solve_grid(ridge: Ridge, columns: Columns, grid: Grid, share: float) -> Fitting:
    """The fits on each of the stack's folds."""
    weights = grid.pick((yield from reporting(ridge.weights(grid.degrees, grid.alphas), share)))
    for degree in grid.unpenalised_degrees:
        if error := next(filter(None, (ridge.undetermined(fold, degree) for fold in range(len(weights)))), None):
            yield Failed(grid.at(degree, 0).candidates, error)
    losses = ridge.mean_squared_errors(weights)
    weights[:, 0] += columns.origins
    return [Fitted(columns.encoder, columns.basis, grid.candidates, *fit) for fit in zip(weights, losses, strict=True)]


def solve_wide(ridge: WideRidge, columns: Columns, grid: Grid) -> Fitted:
    weights = grid.pick(ridge.weights(grid.alphas)[:, np.newaxis])
    weights[0] += columns.origins
    return Fitted(columns.encoder, columns.basis, grid.candidates, weights)
