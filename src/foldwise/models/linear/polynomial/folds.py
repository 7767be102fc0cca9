"""Cross-validating every degree and alpha from one pass over the rows.

The rows are divided into parts by which folds train on them. A fold's Gram matrix is the sum of its parts', so
held-out rows are never added and then subtracted. If a held-out outlier has made the shared basis ill-conditioned for
a fold, that fold gets a pass of its own.
"""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from foldwise.arrays import Array, Floats, Rows, unique_inverse
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.holdout import Fold
from foldwise.data.preprocessing.config import EncoderConfig
from foldwise.models.jobs import Event, FitRequest, LazyFolds
from foldwise.models.linear.chunking import with_progress
from foldwise.models.linear.design_matrix import DesignColumns, positive_weight_rows
from foldwise.models.linear.grid import Grid, GridFit
from foldwise.models.linear.polynomial.factor import cholesky_factors
from foldwise.models.linear.polynomial.fit import fit_grid, solve_primal_grid
from foldwise.models.linear.polynomial.ridge import RidgePath

_MAX_FOLDS_PER_JOB = 20
# The values of the Gram matrices that one job may hold.
_MAX_GRAM_VALUES = 2**24
# The multiplications that are worth a job of their own.
_JOB_COST = 2**26
# A job materialises its folds, so it takes only about this many rows of lazy ones.
_MAX_LAZY_ROWS = 2**16
# A column with a smaller norm may have lost its squares to underflow.
_UNDERFLOW_NORM = 1e-100


def fold_jobs(
    grid: Grid, config: EncoderConfig, request: FitRequest, width: int, n_jobs: int | None, *, can_share_pass: bool
) -> list["PolynomialFoldsJob"]:
    """Divide the request's folds among jobs. `width` is the number of columns at the grid's highest degree."""
    n_rows = len(request.folds[0].train)
    max_rank = min(width, n_rows)
    pass_cost = n_rows * width * max_rank
    solve_cost = 8 * len(grid.alphas) * max_rank**3
    # Sharing saves passes over the rows, but keeps all the folds' solves on one thread.
    shares_pass = can_share_pass and solve_cost < max(pass_cost, _JOB_COST)
    folds_per_job = _MAX_GRAM_VALUES // width**2 if shares_pass else _JOB_COST // (pass_cost + solve_cost)
    folds_per_job = min(max(folds_per_job, 1), _MAX_FOLDS_PER_JOB)
    if isinstance(request.folds, LazyFolds):
        folds_per_job = min(folds_per_job, 1 + _MAX_LAZY_ROWS // n_rows)
    indices = range(len(request.folds))
    return [
        PolynomialFoldsJob(grid, config, request, indices[first : first + folds_per_job], shares_pass, n_jobs)
        for first in indices[::folds_per_job]
    ]


@dataclass(frozen=True)
class PolynomialFoldsJob:
    grid: Grid
    config: EncoderConfig
    request: FitRequest
    fold_indices: range
    shares_pass: bool
    n_jobs: int | None

    @property
    def grid_indices(self) -> Sequence[int]:
        return self.grid.grid_indices

    def run(self, dataset: Dataset) -> Iterator[Event]:
        remaining = {index: self.request.folds[index] for index in self.fold_indices}
        if self.shares_pass:
            for group in _group_folds(remaining, len(dataset)):
                fit_by_fold = yield from self._fit_group(dataset, group)
                for index, fit in fit_by_fold.items():
                    yield from fit.events(dataset, index, remaining.pop(index), self.request.training)
        for index, fold in remaining.items():
            fraction_done = self.fold_indices.index(index) / len(self.fold_indices)
            fits = yield from fit_grid(dataset, fold.train, self.config, self.grid, self.n_jobs, fraction_done)
            for fit in fits:
                yield from fit.events(dataset, index, fold, self.request.training)

    def _fit_group(self, dataset: Dataset, group: "_FoldGroup") -> Generator[Event, None, dict[int, GridFit]]:
        """Fits by fold index, for those of the group's folds that the shared pass solves accurately."""
        rows = positive_weight_rows(group.training_rows(dataset), dataset.weights)
        encoder = dataset.encoder(self.config, rows, self.n_jobs)
        columns = DesignColumns.fit(dataset, rows, encoder, self.grid.degrees[-1])
        grams = yield from self._fold_grams(dataset, group, columns)
        if grams is None:
            return {}
        ridge = RidgePath(columns.basis, cholesky_factors(grams, columns.basis))
        is_accurate = ridge.is_cholesky_accurate(self.grid.min_alphas) & ~_has_underflowed(ridge)
        if not is_accurate.any():
            return {}
        if not is_accurate.all():
            ridge = RidgePath(columns.basis, ridge.factors.take(is_accurate))
        fits = yield from solve_primal_grid(ridge, columns, self.grid, 1.0)
        fold_indices = np.array(group.fold_indices)[is_accurate]
        return dict(zip(fold_indices.tolist(), fits, strict=True))

    def _fold_grams(
        self, dataset: Dataset, group: "_FoldGroup", columns: DesignColumns
    ) -> Generator[Event, None, Floats | None]:
        """Each fold's Gram matrix, or `None` if a part overflows or a fold has no weight."""
        part_grams = []
        for position, part in enumerate(group.parts):
            rows = part if dataset.weights.all() else part[dataset.weights[part] > 0]
            gram = yield from with_progress(columns.gram(dataset, rows, self.n_jobs), position / len(group.parts))
            part_grams.append(gram)
        if not np.isfinite(part_grams).all():
            return None
        grams = np.tensordot(group.membership, part_grams, 1)
        total_weights = grams[:, 0, 0]
        return grams if total_weights.all() else None


def _has_underflowed(ridge: RidgePath) -> Array:
    """For each fold, whether an input looks constant only because it was scaled to a huge held-out value."""
    is_tiny = ridge.factors.norms[:, ridge.basis.term_columns(1)] < _UNDERFLOW_NORM
    return np.asarray((is_tiny & ~is_tiny.all(axis=0)).any(axis=1))


class _FoldGroup(NamedTuple):
    """Folds that share a basis, and whose training sets are unions of the same parts."""

    fold_indices: list[int]
    parts: list[Rows]
    membership: Array
    """Folds × parts: 1 if the fold trains on the part, and otherwise 0."""

    def training_rows(self, dataset: Dataset) -> Rows:
        """The rows that any of the folds trains on."""
        is_used = np.zeros(len(dataset), bool)
        for part in self.parts:
            is_used[part] = True
        return dataset.rows if is_used.all() else np.flatnonzero(is_used)


class _RowPartition(NamedTuple):
    """A `_FoldGroup` being built by partition refinement."""

    fold_indices: list[int]
    part_of_row: Array
    membership: Array

    def refined(self, fold_index: int, in_training: Array) -> "_RowPartition":
        """With one more fold, for which `in_training` is 0 or 1 for each row."""
        keys, part_of_row = unique_inverse(2 * self.part_of_row + in_training)
        old_parts, new_membership = np.divmod(keys, 2)
        membership = np.vstack([self.membership[:, old_parts], new_membership])
        return _RowPartition([*self.fold_indices, fold_index], part_of_row, membership)

    def to_group(self) -> _FoldGroup:
        used = np.flatnonzero(self.membership.any(axis=0))
        parts = [np.flatnonzero(self.part_of_row == part) for part in used]
        return _FoldGroup(self.fold_indices, parts, self.membership[:, used])


def _group_folds(folds: dict[int, Fold], n_rows: int) -> list[_FoldGroup]:
    """Group consecutive folds that divide the rows into few parts, as those of one k-fold or a time series do.

    Other folds, such as the bootstrap's, form one group with a part each. They still share the basis and the solve.
    """
    undivided = _RowPartition([], np.zeros(n_rows, np.intp), np.empty((0, 1)))
    partitions = [undivided]
    for index, fold in folds.items():
        row_counts = np.bincount(fold.train, minlength=n_rows)
        if row_counts.max() > 1:
            continue
        refined = partitions[-1].refined(index, row_counts)
        n_folds, n_parts = refined.membership.shape
        if n_parts <= n_folds + 2:
            partitions[-1] = refined
        else:
            partitions.append(undivided.refined(index, row_counts))
    groups = [partition.to_group() for partition in partitions if len(partition.fold_indices) > 1]
    grouped = {index for group in groups for index in group.fold_indices}
    others = [index for index in folds if index not in grouped]
    if len(others) > 1:
        groups.append(_FoldGroup(others, [folds[index].train for index in others], np.eye(len(others))))
    return groups
