"""A softmax path: each fit starts from its neighbours in penalty and fold, and inherits their Hessian.

The objective is convex, so a start changes only how soon the optimum is reached.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from foldwise.arrays import Floats, Rows
from foldwise.data.dataset import Dataset
from foldwise.data.encoder import Recipe
from foldwise.errors import FoldwiseError
from foldwise.models.jobs import Assignment, Event, Failed, Job, Progress
from foldwise.models.linear.grid import Grid
from foldwise.models.linear.sample import Fitted
from foldwise.models.linear.softmax_fit import SoftmaxFold, Solution
from foldwise.models.linear.softmax_objective import Newton
from foldwise.models.linear.steps import Steps, reporting

Weigh = Callable[[Dataset, Rows], Floats]
Path = dict[float, list[Solution]]
"""A fold's solution of each of its problems, by penalty."""

# A Hessian that holds a penalty this many times too large would make a fit look finished too soon.
_STALE_RATIO = 30
_KEPT_CELLS = 2**24
_MOST_FOLDS = 64
# Rows × columns × outputs: less is not worth a second thread, and with more, every fold is worth one.
_SMALL_WORK, _LARGE_WORK = 2**16, 2**25


def softmax_jobs(
    grid: Grid, recipe: Recipe, weigh: Weigh, assignment: Assignment, dataset: Dataset, n_jobs: int | None
) -> list[Job]:
    folds, work = range(len(assignment.folds)), len(dataset) * len(dataset.schema.columns) * dataset.coding.outputs
    size = 1 if work > _LARGE_WORK else min(_MOST_FOLDS, len(folds) if work < _SMALL_WORK else -(-len(folds) // 2))
    return [SoftmaxPath(grid, recipe, weigh, assignment, folds[i : i + size], n_jobs) for i in folds[::size]]


@dataclass(frozen=True)
class SoftmaxPath:
    grid: Grid
    recipe: Recipe
    weigh: Weigh
    assignment: Assignment
    folds: range
    n_jobs: int | None

    @property
    def candidates(self) -> Sequence[int]:
        return self.grid.candidates

    def run(self, dataset: Dataset) -> Iterator[Event]:
        grid, guide, guide_shape = self.grid, Path(), None
        for done, number in enumerate(self.folds):
            rows = self.assignment.folds[number]
            weights = self.weigh(dataset, rows.train)
            fold, path = SoftmaxFold(dataset, rows.train, weights, self.recipe, self.n_jobs), Path()
            if fold.inputs.rotation is not None or fold.shape != guide_shape:
                guide = {}
            for step, alpha in enumerate(grid.alphas[::-1].tolist()):
                share = (done + step / len(grid.alphas)) / len(self.folds)
                try:
                    path[alpha] = yield from reporting(_solve(fold, alpha, path, guide), share)
                except FoldwiseError as error:
                    refused, grid = grid.without(1, alpha)
                    yield Failed(refused.candidates, error)
                yield Progress(share)
            if not grid:
                return
            fits = [path[alpha] for _, alpha in grid.settings]
            stacked = np.stack([fold.weights(solutions) for solutions in fits], axis=1)
            losses = np.array([fold.mean_loss(solutions) for solutions in fits]) if weights is dataset.weights else None
            fitted = Fitted(fold.encoder, fold.basis, grid.candidates, stacked, losses)
            yield from fitted.report(dataset, number, rows, self.assignment.training)
            guide, guide_shape = path, fold.shape


def _solve(fold: SoftmaxFold, alpha: float, path: Path, guide: Path) -> Steps[list[Solution]]:
    """Solve at `alpha`, given this fold's `path` down to it and the previous fold's."""
    # With this share of the objective left ungained, a score is right to about 1e-7: more rows average more away.
    solutions, tolerance = [], min(max(1e-17 * len(fold.inputs.weights) ** 2, 1e-13), 1e-9)
    for index, problem in enumerate(fold.problems):
        own, other = ({at: found[index] for at, found in known.items()} for known in (path, guide))
        solutions.append((yield from problem.solve(alpha, tolerance, _start(alpha, own, other))))
    if path and len(path) * sum(solution.weights.size**2 for solution in solutions) > _KEPT_CELLS:
        path[min(path)] = [solution._replace(preconditioner=None) for solution in path[min(path)]]
    return solutions


def _start(alpha: float, own: dict[float, Solution], other: dict[float, Solution]) -> Solution | None:
    above = min(own, default=None)
    if above is None:
        return other.get(alpha)
    nearest = own[above]
    is_fresh = isinstance(nearest.preconditioner, Newton) and above <= _STALE_RATIO * alpha
    inherited = nearest.preconditioner if is_fresh else None
    if alpha not in other:
        return nearest._replace(preconditioner=inherited)
    # The step from one penalty to the next is much the same on every fold.
    weights = nearest.weights + other[alpha].weights - other[above].weights
    return nearest._replace(weights=weights, preconditioner=other[alpha].preconditioner or inherited)
