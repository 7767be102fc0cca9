"""Running one job, and reducing its predictions to sums of losses as they arrive."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from foldwise.arrays import Array, Floats, take_rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.errors import FitError
from foldwise.execution.scheduler import TaskContext
from foldwise.kernels.loss.accumulate import add_losses
from foldwise.kernels.simd.processor import aligned_zeros, round_up_to_lanes
from foldwise.metrics.logit_summary import needs_summary, summarise_logits
from foldwise.metrics.metric import Metric
from foldwise.models.jobs import Checkpoint, Failed, Job, Predicted, Progress, TrainingLoss
from foldwise.resampling.plan import CVPlan


class Trials(NamedTuple):
    """Some of a request's grid points, at one checkpoint."""

    grid_indices: tuple[int, ...]
    checkpoint: int = 0

    @classmethod
    def of(cls, grid_indices: Sequence[int], checkpoint: int = 0) -> "Trials":
        return cls(tuple(grid_indices.tolist() if isinstance(grid_indices, np.ndarray) else grid_indices), checkpoint)


@dataclass(frozen=True)
class KeepOptions:
    """What to keep besides the sums of losses."""

    outputs: bool = False
    """The out-of-fold outputs."""
    members: bool = False
    """The fold models."""


@dataclass(frozen=True, eq=False)
class TrainingSum:
    """The weighted losses of some grid points on part of a fold's training rows."""

    trials: Trials
    fold: int
    losses: Floats
    weight: float


@dataclass
class JobResults:
    """What one job sends back. Its grid points and folds are numbered as in its request."""

    unit_sums: dict[Trials, Floats] = field(default_factory=dict)
    """Sampling units × grid points, padded on the right to whole SIMD vectors."""
    n_predicted: Counter[Trials] = field(default_factory=Counter)
    """How many held-out rows each has predicted."""
    training_sums: list[TrainingSum] = field(default_factory=list)
    predictions: list[Predicted] = field(default_factory=list)
    fold_models: list[Checkpoint] = field(default_factory=list)
    failures: list[Failed] = field(default_factory=list)

    def add(self, chunk: Predicted, plan: CVPlan, keep: KeepOptions) -> None:
        chunk = _checked_and_summarised(chunk, plan.dataset)
        trials = Trials.of(chunk.grid_indices, chunk.checkpoint)
        if chunk.held_out:
            self.n_predicted[trials] += len(chunk.rows)
        is_pooled = plan.metric.is_pooled
        if is_pooled or (keep.outputs and chunk.held_out):
            self.predictions.append(replace(chunk, rows=chunk.rows.copy(), outputs=chunk.outputs.copy()))
        if is_pooled:
            return
        if chunk.held_out:
            self._add_held_out_losses(chunk, trials, plan)
        else:
            self._add_training_losses(chunk, trials, plan)

    def _add_held_out_losses(self, chunk: Predicted, trials: Trials, plan: CVPlan) -> None:
        if trials not in self.unit_sums:
            self.unit_sums[trials] = _zero_sums(len(plan.units.weights), len(chunk.grid_indices))
        values, targets = _kernel_operands(chunk, plan.dataset, plan.metric)
        add_losses(values, targets, plan.weights[chunk.rows], plan.unit_of_row[chunk.rows], self.unit_sums[trials])

    def _add_training_losses(self, chunk: Predicted, trials: Trials, plan: CVPlan) -> None:
        weights = plan.dataset.weights[chunk.rows]
        sums = _zero_sums(1, len(chunk.grid_indices))
        values, targets = _kernel_operands(chunk, plan.dataset, plan.metric)
        add_losses(values, targets, weights, np.zeros(len(weights), np.intp), sums)
        self.training_sums.append(TrainingSum(trials, chunk.fold, sums[0, : len(chunk.grid_indices)], weights.sum()))


def run_job(job: Job, plan: CVPlan, keep: KeepOptions, context: TaskContext) -> JobResults:
    results = JobResults()
    if context.should_stop:
        return results
    try:
        for event in job.run(plan.dataset):
            match event:
                case Predicted():
                    results.add(event, plan, keep)
                case TrainingLoss(grid_indices, fold, losses):
                    results.training_sums.append(TrainingSum(Trials.of(grid_indices), fold, losses, 1))
                case Checkpoint() if keep.members:
                    results.fold_models.append(event)
                case Failed():
                    results.failures.append(event)
                case Progress(fraction):
                    context.fraction_done = fraction
            if context.should_stop:
                break
    except Exception as error:  # A grid point may fail in any way, and the others must still be scored.
        results.failures.append(Failed(job.grid_indices, error))
    return results


def _checked_and_summarised(chunk: Predicted, dataset: Dataset) -> Predicted:
    coding = dataset.coding
    if chunk.outputs.shape != (len(chunk.rows), len(chunk.grid_indices), coding.n_outputs):
        raise FitError(f"It gave predictions of shape {chunk.outputs[:, 0].shape} for {len(chunk.rows)} rows.")
    if not needs_summary(coding, len(dataset)):
        return chunk
    targets = dataset.targets[chunk.rows]
    summaries = [summarise_logits(coding, targets, logits) for logits in chunk.outputs.swapaxes(0, 1)]
    return replace(chunk, outputs=np.stack(summaries, axis=1))


def _zero_sums(units: int, grid_indices: int) -> Floats:
    return aligned_zeros(units * round_up_to_lanes(grid_indices), np.float64).reshape(units, -1)


def _kernel_operands(chunk: Predicted, dataset: Dataset, metric: Metric) -> tuple[Array, Array]:
    """For `add_losses`: losses with no targets; or predictions and targets, whose errors it squares as it adds."""
    targets = take_rows(dataset.targets, chunk.rows)
    if metric.is_squared_error and dataset.coding.n_outputs == 1:
        means = dataset.coding.loss.inverse_link(chunk.outputs)[..., 0]
        return np.require(means, np.float64, ["C", "W"]), targets.ravel()
    with np.errstate(all="ignore"):  # Losses that are not finite fail their grid point later.
        losses = metric.row_losses(dataset.coding, targets, np.asfortranarray(chunk.outputs))
    return np.require(losses, np.float64, ["C", "W"]), np.empty(0)
