"""A softmax path: each fit starts from its neighbours in penalty and fold, and inherits their Hessian.

The objective is convex, so a start changes only how soon the optimum is reached.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from foldwise.arrays import Floats, Rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.preprocessing.encoder import EncoderConfig
from foldwise.errors import FoldwiseError
from foldwise.models.jobs import Event, Failed, FitRequest, Job, Progress
from foldwise.models.linear.grid import Grid
from foldwise.models.linear.logistic.fit import SoftmaxFold, Solution
from foldwise.models.linear.sample import Fitted
from foldwise.models.linear.steps import Steps, reporting

Weigh = Callable[[Dataset, Rows], Floats]
Path = dict[float, list[Solution]]
"""A fold's solution of each of its problems, by penalty."""

_KEPT_CELLS = 2**24
_MOST_FOLDS = 64
# Rows × columns × outputs: less is not worth a second thread, and with more, every fold is worth one.
_SMALL_WORK, _LARGE_WORK = 2**16, 2**25


def softmax_jobs(
    grid: Grid, recipe: EncoderConfig, weigh: Weigh, request: FitRequest, dataset: Dataset, n_jobs: int | None
) -> list[Job]:
    cells = dataset.features.sparse.nnz if dataset.features.sparse is not None else len(dataset) * dataset.schema.width
    folds, work = range(len(request.folds)), cells * dataset.coding.outputs
    visits = [(fold, grid) for fold in folds]
    if _SMALL_WORK < work <= _LARGE_WORK and 1 < len(folds) <= 2 * _MOST_FOLDS:
        # Two equal halves, each long enough to profit from its own first fold. They split an odd fold's penalties.
        half = len(folds) // 2
        tours = [visits[:half], visits[half : 2 * half]]
        for start, tour in enumerate(tours if len(folds) % 2 else []):
            tour.append((folds[-1], grid.with_alphas(grid.alphas[start::2])))
    else:
        size = 1 if work > _LARGE_WORK else _MOST_FOLDS
        tours = [visits[first : first + size] for first in folds[::size]]
    return [SoftmaxPath(grid.candidates, tour, recipe, weigh, request, n_jobs) for tour in tours]


@dataclass(frozen=True)
class SoftmaxPath:
    candidates: Sequence[int]
    tour: list[tuple[int, Grid]]
    """Each fold in turn, and the candidates to fit on it."""
    recipe: EncoderConfig
    weigh: Weigh
    request: FitRequest
    n_jobs: int | None

    def run(self, dataset: Dataset) -> Iterator[Event]:
        guide, guide_shape, failed = Path(), None, set[float]()
        for done, (number, wanted) in enumerate(self.tour):
            if not (alphas := [alpha for alpha in wanted.alphas[::-1].tolist() if alpha not in failed]):
                continue
            rows = self.request.folds[number]
            weights = self.weigh(dataset, rows.train)
            fold, path = SoftmaxFold(dataset, rows.train, weights, self.recipe, self.n_jobs), Path()
            if fold.inputs.rotation is not None or fold.shape != guide_shape:
                guide = {}
            for step, alpha in enumerate(alphas):
                share = (done + step / len(alphas)) / len(self.tour)
                try:
                    path[alpha] = yield from reporting(_solve(fold, alpha, path, guide), share)
                except FoldwiseError as error:
                    failed.add(alpha)
                    yield Failed(wanted.at(1, alpha).candidates, error)
                yield Progress(share)
            if path:
                fitted = _fitted(fold, wanted.with_alphas(np.array(list(path))), path, weights is dataset.weights)
                yield from fitted.report(dataset, number, rows, self.request.training)
            guide, guide_shape = path, fold.shape


def _fitted(fold: SoftmaxFold, grid: Grid, path: Path, has_plain_loss: bool) -> Fitted:
    fits = [path[alpha] for _, alpha in grid.settings]
    weights = np.stack([fold.weights(solutions) for solutions in fits], axis=1)
    losses = np.array([fold.mean_loss(solutions) for solutions in fits]) if has_plain_loss else None
    return Fitted(fold.encoder, fold.basis, grid.candidates, weights, losses)


def _solve(fold: SoftmaxFold, alpha: float, path: Path, guide: Path) -> Steps[list[Solution]]:
    """Solve at `alpha`, given this fold's `path` down to it and the previous fold's."""
    # With this share of the objective left ungained, a score is right to about 1e-6: more rows average more away.
    solutions, tolerance = [], min(max((len(fold.inputs.weights) / 2e8) ** 2, 1e-13), 5e-9)
    for index, problem in enumerate(fold.problems):
        own, other = ({at: found[index] for at, found in known.items()} for known in (path, guide))
        solutions.append((yield from problem.solve(alpha, tolerance, _start(alpha, own, other))))
    if path and len(path) * sum(solution.weights.size**2 for solution in solutions) > _KEPT_CELLS:
        path[min(path)] = [solution._replace(curvature=None) for solution in path[min(path)]]
    return solutions


def _start(alpha: float, own: dict[float, Solution], other: dict[float, Solution]) -> Solution | None:
    above = min(own, default=None)
    if above is None:
        return other.get(alpha)
    nearest = own[above]
    if alpha not in other:
        return nearest
    # The step from one penalty to the next is much the same on every fold.
    weights = nearest.weights + other[alpha].weights - other[above].weights
    return nearest._replace(weights=weights, curvature=other[alpha].curvature or nearest.curvature)
