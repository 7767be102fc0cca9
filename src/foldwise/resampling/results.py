"""Scoring grid points on folds. Every search, resampling and `select` goes through `run_folds`."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache, partial
from typing import Any, Literal, NamedTuple

import numpy as np

from foldwise.arrays import Array, Floats
from foldwise.errors import FitError, InputError
from foldwise.execution.scheduler import FitTask, Scheduler
from foldwise.metrics.definitions import why_undefined
from foldwise.metrics.loss_sample import LossSample
from foldwise.metrics.predictions import Predictions
from foldwise.models.jobs import FitRequest, LeaveOneOut, Params, Predicted
from foldwise.models.member import Member
from foldwise.resampling.job_results import JobResults, KeepOptions, Trials, run_job
from foldwise.resampling.learners import as_learner
from foldwise.resampling.plan import CVPlan


class CVResults:
    """The cross-validated losses of one estimator's grid points, filled in by `run_folds`.

    A *trial* is one grid point at one of its checkpoints, numbered grid point × `n_checkpoints` + checkpoint.
    """

    def __init__(
        self,
        plan: CVPlan,
        estimator: Any,
        grid: Sequence[Params] = ({},),
        *,
        keep: KeepOptions = KeepOptions(),  # noqa: B008
        scores_training: bool = False,
        checkpoints: bool = False,
    ) -> None:
        if plan.metric.needs_both_classes and isinstance(plan.folds, LeaveOneOut):
            raise InputError(
                f"{plan.metric.label} needs both classes in each fold, so leave-one-out cannot give it. Use k folds."
            )
        self.plan = plan
        self.learner = as_learner(estimator)
        self.grid = grid
        self.keep = keep
        self.n_checkpoints = self.learner.checkpoint_count if checkpoints else 1
        self.n_trials = len(grid) * self.n_checkpoints
        self.errors: dict[int, Exception] = {}
        """Why each failed grid point failed."""
        self.members: dict[int, list[Member]] = defaultdict(list)
        """Each trial's fold models, if they are kept."""
        self._scores_training = scores_training
        self._wants_checkpoints = checkpoints
        self._unit_sums = np.zeros((len(plan.units.weights), self.n_trials))
        self._n_predicted = np.zeros(self.n_trials, np.int64)
        self._final_sums: Floats | None = None
        self._outputs: dict[int, Floats] = {}
        # By fold, 2 × trials: the weighted training losses, and the weights.
        self._training_sums: dict[int, Floats] = defaultdict(partial(np.zeros, (2, self.n_trials)))
        # By trial and fold, for a pooled metric: the training rows with their outputs.
        self._training_chunks: dict[tuple[int, int], list[tuple[Array, Floats]]] = defaultdict(list)

    def tasks(self, grid_indices: Sequence[int], folds: range) -> list[FitTask[JobResults]]:
        """The work for these grid points on these folds. Pass each task's result to `record`."""
        plan = self.plan
        training: Literal["none", "loss", "outputs"] = "none"
        if self._scores_training:
            training = "loss" if plan.metric.is_training_loss else "outputs"
        request = FitRequest(
            [self.grid[index] for index in grid_indices],
            plan.folds if len(folds) == len(plan.folds) else plan.folds[folds.start : folds.stop],
            training,
            self._wants_checkpoints,
        )
        try:
            jobs = self.learner.jobs(request, plan.dataset, plan.metric.needs)
        except FitError as error:
            self.errors.update(dict.fromkeys(grid_indices, error))
            self._final_sums = None
            return []
        return [FitTask(run_job, (job, plan, self.keep), plan.dataset, self.learner.is_external) for job in jobs]

    def record(self, results: JobResults, grid_indices: Sequence[int], folds: range) -> None:
        """Add the results of one of the `tasks` for these grid points and folds."""
        self._final_sums = None
        first_trials = np.asarray(grid_indices) * self.n_checkpoints

        @cache
        def indices(trials: Trials) -> Array | slice:
            numbers = first_trials[list(trials.grid_indices)] + trials.checkpoint
            return slice(numbers[0], numbers[-1] + 1) if (np.diff(numbers) == 1).all() else numbers

        for trials, sums in results.unit_sums.items():
            self._unit_sums[:, indices(trials)] += sums[:, : len(trials.grid_indices)]
        for trials, count in results.n_predicted.items():
            self._n_predicted[indices(trials)] += count
        for part in results.training_sums:
            sums = self._training_sums[folds.start + part.fold]
            sums[0, indices(part.trials)] += part.losses
            sums[1, indices(part.trials)] += part.weight
        for chunk in results.predictions:
            self._store(chunk, first_trials[list(chunk.grid_indices)] + chunk.checkpoint, folds.start + chunk.fold)
        for saved in results.fold_models:
            self.members[int(first_trials[saved.grid_index]) + saved.checkpoint].append(saved.member)
        for failure in results.failures:
            for grid_index in failure.grid_indices:
                self.errors.setdefault(grid_indices[grid_index], failure.error)

    def _store(self, chunk: Predicted, trials: Array, fold: int) -> None:
        positions = self.plan.positions(fold, chunk.rows) if chunk.held_out else None
        for trial, outputs in zip(trials.tolist(), chunk.outputs.swapaxes(0, 1), strict=True):
            if positions is None:
                self._training_chunks[trial, fold].append((chunk.rows, outputs))
                continue
            if trial not in self._outputs:
                # In Fortran order, NumPy reduces over a few classes far more quickly.
                self._outputs[trial] = np.zeros((len(self.plan.oof_rows), outputs.shape[1]), order="F")
            self._outputs[trial][positions] = outputs

    def params(self, trial: int) -> Params:
        return self.grid[trial // self.n_checkpoints]

    def outputs(self, trial: int) -> Floats:
        """The out-of-fold outputs, or their summaries, for `plan.oof_rows`. They must have been kept."""
        return self._outputs[trial]

    def unit_sums(self) -> Floats:
        """Weighted losses as sampling units × trials, with NaN for a trial that failed or is unfinished.

        A grid point with no finite trial is added to `errors`. The array is cached, since a pooled metric is costly.
        """
        if self._final_sums is None:
            self._final_sums, is_nonfinite = self._sums_of_first(int(self.plan.n_held_out.sum()))
            for grid_index in np.flatnonzero(is_nonfinite.reshape(-1, self.n_checkpoints).all(axis=1)).tolist():
                self.errors[grid_index] = self._not_finite_error(grid_index * self.n_checkpoints)
        return self._final_sums

    def _not_finite_error(self, trial: int) -> FitError:
        metric = self.plan.metric
        if not metric.is_pooled or not np.isfinite(self._outputs[trial]).all():
            return FitError(f"Its {metric.name} is not a finite number on these folds.")
        reason = why_undefined(metric, self.plan.predictions(self._outputs[trial]))
        return FitError(f"Its {metric.name} is undefined on these folds: {reason}.")

    def loss_sample(self, trial: int) -> LossSample:
        """All that a finished trial's score is made from."""
        plan = self.plan
        if plan.metric.is_pooled:
            return plan.loss_sample(plan.predictions(self._outputs[trial]), plan.metric)
        return LossSample(plan.metric, plan.units, self.unit_sums()[:, trial])

    def unit_sums_so_far(self, n_folds: int) -> Floats:
        """The same while only the first `n_folds` folds have run."""
        return self._sums_of_first(sum(len(fold.test) for fold in self.plan.folds[:n_folds]))[0]

    def _sums_of_first(self, n_expected: int) -> tuple[Floats, Array]:
        """The sums over this many out-of-fold predictions, and which trials made them all but have no finite loss."""
        plan = self.plan
        is_complete = self._n_predicted == n_expected
        is_complete.reshape(-1, self.n_checkpoints)[list(self.errors)] = False
        sums = self._unit_sums.copy()
        if plan.metric.is_pooled:
            for trial in np.flatnonzero(is_complete).tolist():
                predictions = plan.predictions(self._outputs[trial]).take(slice(n_expected))
                sums[:, trial] = plan.unit_sums(predictions) if np.isfinite(predictions.outputs).all() else np.nan
        is_finite = np.isfinite(sums.sum(axis=0))
        sums[:, ~(is_complete & is_finite)] = np.nan
        return sums, is_complete & ~is_finite

    def has_score(self) -> bool:
        return not np.isnan(self.unit_sums()[0]).all()

    @property
    def first_error(self) -> Exception:
        return self.errors[min(self.errors)]

    def fold_losses(self, trial: int) -> Floats:
        """The mean loss on each fold, or NaN where a fold is too small for the metric. Needs the outputs."""
        metric = self.plan.metric
        n_folds = len(self.plan.folds)
        predictions = self.plan.predictions(self._outputs[trial])
        if not metric.is_pooled:
            sums = np.bincount(predictions.folds, metric.losses(predictions) * predictions.weights, n_folds)
            weights = np.bincount(predictions.folds, predictions.weights, n_folds)
            return sums / np.where(weights > 0, weights, np.nan)
        if isinstance(self.plan.folds, LeaveOneOut):
            return np.full(n_folds, np.nan)
        by_fold = (predictions.take(predictions.folds == fold) for fold in range(n_folds))
        return np.array([metric.mean_loss(part) if part.weights.any() else np.nan for part in by_fold])

    def training_losses(self) -> Floats:
        """Each trial's loss on the rows that it was trained on, averaged over the folds."""
        totals = np.zeros(self.n_trials)
        n_folds = np.zeros(self.n_trials)
        for losses, weights in self._training_sums.values():
            totals += losses / np.where(weights > 0, weights, 1)
            n_folds += weights > 0
        for (trial, _), chunks in self._training_chunks.items():
            rows, outputs = (np.concatenate(part) for part in zip(*chunks, strict=True))
            totals[trial] += self.plan.metric.mean_loss(Predictions.of_one_model(self.plan.dataset, rows, outputs))
            n_folds[trial] += 1
        return totals / np.where(n_folds > 0, n_folds, np.nan)


class CVSubset(NamedTuple):
    """Some of the folds and grid points of one `CVResults`. `None` is all of them."""

    results: CVResults
    folds: range | None = None
    grid_indices: Sequence[int] | None = None


def run_folds(work: Sequence[CVResults | CVSubset], scheduler: Scheduler) -> None:
    """Fit and score all this work side by side, and record it."""
    tasks = []
    owners = []
    for part in work:
        results, folds, grid_indices = part if isinstance(part, CVSubset) else CVSubset(part)
        folds = range(len(results.plan.folds)) if folds is None else folds
        grid_indices = range(len(results.grid)) if grid_indices is None else grid_indices
        new_tasks = results.tasks(grid_indices, folds) if grid_indices else []
        tasks += new_tasks
        owners += [(results, grid_indices, folds)] * len(new_tasks)
    for index, job_results in scheduler.run(tasks):
        results, grid_indices, folds = owners[index]
        results.record(job_results, grid_indices, folds)


def cross_validate_one(results: CVResults, scheduler: Scheduler) -> LossSample:
    """Score a lone grid point, and return its losses. If it fails, raise its error."""
    run_folds([results], scheduler)
    results.unit_sums()  # This records a loss that is not finite as an error.
    if results.errors:
        raise results.first_error
    return results.loss_sample(0)
