"""A cross-validated regularisation path. Each fit is warm-started from its neighbours in alpha and in fold.

The objective is convex, so a warm start changes only how soon the optimum is reached.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from foldwise.arrays import Floats, Rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.preprocessing.config import EncoderConfig
from foldwise.errors import FoldwiseError
from foldwise.models.jobs import Event, Failed, FitRequest, Job, Progress
from foldwise.models.linear.chunking import Interruptible, with_progress
from foldwise.models.linear.grid import Grid, GridFit
from foldwise.models.linear.logistic.problems import FoldProblems
from foldwise.models.linear.logistic.solver import Solution, solve

TrainingWeights = Callable[[Dataset, Rows], Floats]
"""Gives the weight of each of the dataset's rows when the given rows are trained on."""
SolutionPath = dict[float, list[Solution]]
"""For each alpha, the solution of each of a fold's subproblems."""

# The values of the Hessians that a path may keep for the next fold.
_MAX_KEPT_VALUES = 2**24
_MAX_FOLDS_PER_JOB = 64
# In rows × columns × outputs: less is not worth a second thread, and with more, each fold is worth one.
_MIN_SIZE_FOR_TWO_JOBS = 2**16
_MIN_SIZE_FOR_JOB_PER_FOLD = 2**25


class FoldTask(NamedTuple):
    fold_index: int
    grid: Grid


def path_jobs(
    grid: Grid,
    config: EncoderConfig,
    training_weights: TrainingWeights,
    request: FitRequest,
    dataset: Dataset,
    n_jobs: int | None,
) -> list[Job]:
    sparse = dataset.features.sparse
    n_values = len(dataset) * dataset.schema.width if sparse is None else sparse.nnz
    task_lists = _divide_folds(grid, len(request.folds), n_values * dataset.coding.n_outputs)
    return [SoftmaxPathJob(grid.grid_indices, tasks, config, training_weights, request, n_jobs) for tasks in task_lists]


def _divide_folds(grid: Grid, n_folds: int, problem_size: int) -> list[list[FoldTask]]:
    """Each job's tasks. More jobs use more threads, but each starts its first fold cold."""
    tasks = [FoldTask(index, grid) for index in range(n_folds)]
    if problem_size > _MIN_SIZE_FOR_JOB_PER_FOLD:
        return [[task] for task in tasks]
    if problem_size <= _MIN_SIZE_FOR_TWO_JOBS or not 1 < n_folds <= 2 * _MAX_FOLDS_PER_JOB:
        return [tasks[first : first + _MAX_FOLDS_PER_JOB] for first in range(0, n_folds, _MAX_FOLDS_PER_JOB)]
    half = n_folds // 2
    halves = [tasks[:half], tasks[half : 2 * half]]
    if n_folds % 2:
        # The two jobs take alternate alphas of the odd fold, so that they finish together.
        for offset, job_tasks in enumerate(halves):
            job_tasks.append(FoldTask(n_folds - 1, grid.with_alphas(grid.alphas[offset::2])))
    return halves


@dataclass(frozen=True)
class SoftmaxPathJob:
    grid_indices: Sequence[int]
    tasks: list[FoldTask]
    config: EncoderConfig
    training_weights: TrainingWeights
    request: FitRequest
    n_jobs: int | None

    def run(self, dataset: Dataset) -> Iterator[Event]:
        previous_path: SolutionPath = {}
        previous_signature = None
        failed_alphas: set[float] = set()
        for n_done, (fold_index, grid) in enumerate(self.tasks):
            alphas = [alpha for alpha in reversed(grid.alphas.tolist()) if alpha not in failed_alphas]
            if not alphas:
                continue
            fold = self.request.folds[fold_index]
            sample_weights = self.training_weights(dataset, fold.train)
            problems = FoldProblems(dataset, fold.train, sample_weights, self.config, self.n_jobs)
            if problems.inputs.is_in_row_space or problems.signature != previous_signature:
                previous_path = {}

            path: SolutionPath = {}
            for position, alpha in enumerate(alphas):
                fraction_done = (n_done + position / len(alphas)) / len(self.tasks)
                try:
                    yield from with_progress(_extend_path(problems, alpha, path, previous_path), fraction_done)
                except FoldwiseError as error:
                    failed_alphas.add(alpha)
                    yield Failed(grid.at(1, alpha).grid_indices, error)
                yield Progress(fraction_done)

            if path:
                fit = _grid_fit(problems, grid, path, has_class_weights=sample_weights is not dataset.weights)
                yield from fit.events(dataset, fold_index, fold, self.request.training)
            previous_path = path
            previous_signature = problems.signature


def _extend_path(
    problems: FoldProblems, alpha: float, path: SolutionPath, previous_fold: SolutionPath
) -> Interruptible[None]:
    """Add the solutions at `alpha`, which is smaller than any in `path`."""
    tolerance = _cross_validation_tolerance(problems.inputs.n_rows)
    solutions = []
    for index, subproblem in enumerate(problems.subproblems):
        warm_start = _warm_start(index, alpha, path, previous_fold)
        solution = yield from solve(subproblem.data_term, alpha, tolerance, warm_start)
        solutions.append(solution)
    hessian_values = sum(solution.weights.size**2 for solution in solutions)
    if len(path) * hessian_values > _MAX_KEPT_VALUES:
        last_alpha = min(path)
        path[last_alpha] = [solution._replace(state=None) for solution in path[last_alpha]]
    path[alpha] = solutions


def _cross_validation_tolerance(n_rows: int) -> float:
    """The solver's tolerance that makes a score right to about 1e-6. With more rows, more error averages out."""
    return min(max((n_rows / 2e8) ** 2, 1e-13), 5e-9)


def _warm_start(index: int, alpha: float, path: SolutionPath, previous_fold: SolutionPath) -> Solution | None:
    """Where to start subproblem `index`, from this fold's last alpha and the previous fold's path."""
    if not path:
        return previous_fold[alpha][index] if alpha in previous_fold else None
    last_alpha = min(path)
    last = path[last_alpha][index]
    if alpha not in previous_fold:
        return last
    # The step from one alpha to the next is much the same on every fold.
    neighbour = previous_fold[alpha][index]
    weights = last.weights + neighbour.weights - previous_fold[last_alpha][index].weights
    return last._replace(weights=weights, state=neighbour.state or last.state)


def _grid_fit(problems: FoldProblems, grid: Grid, path: SolutionPath, has_class_weights: bool) -> GridFit:
    """The fit of the grid points that did not fail."""
    solved = grid.with_alphas(np.array(list(path)))
    by_grid_point = [path[point.alpha] for point in solved.points]
    weights = np.stack([problems.weights(solutions) for solutions in by_grid_point], axis=1)
    # The reported training loss must not include class weights, and the solver's does.
    losses = None if has_class_weights else np.array([problems.mean_loss(solutions) for solutions in by_grid_point])
    return GridFit(problems.encoder, problems.basis, solved.grid_indices, weights, losses)
