"""Running one job, and boiling its predictions down to sums as they arrive."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from foldwise.arrays import Array, Floats, rows_of
from foldwise.data.dataset.dataset import Dataset
from foldwise.errors import FitError
from foldwise.execution.scheduler import Signal
from foldwise.kernels.loss.accumulate import add_losses
from foldwise.kernels.simd.processor import aligned_zeros, whole_vectors
from foldwise.metrics.definitions import RowLosses, squared_errors
from foldwise.metrics.logit_summary import needs_summary, summarise_logits
from foldwise.models.jobs import Checkpoint, Failed, Job, Predicted, Progress, TrainingLoss
from foldwise.resampling.plan import CVPlan

Columns = tuple[tuple[int, ...], int]
"""Some candidates, at one checkpoint."""


@dataclass(frozen=True)
class Keep:
    """What to keep besides the sums."""

    outputs: bool = False
    members: bool = False


@dataclass(frozen=True, eq=False)
class TrainingSum:
    """The weighted losses of some candidates on part of a fold's training rows."""

    columns: Columns
    fold: int
    losses: Floats
    weight: float


@dataclass
class JobResults:
    unit_sums: dict[Columns, Floats] = field(default_factory=dict)
    """Units × candidates, with padding on the right."""
    answered: Counter[Columns] = field(default_factory=Counter)
    training_sums: list[TrainingSum] = field(default_factory=list)
    predictions: list[Predicted] = field(default_factory=list)
    checkpoints: list[Checkpoint] = field(default_factory=list)
    failures: list[Failed] = field(default_factory=list)

    def add(self, chunk: Predicted, plan: CVPlan, keep: Keep) -> None:
        dataset, row_losses, rows, count = plan.dataset, plan.metric.rows, chunk.rows, len(chunk.candidates)
        if chunk.outputs.shape != (len(rows), count, dataset.coding.outputs):
            raise FitError(f"It gave predictions of shape {chunk.outputs[:, 0].shape} for {len(rows)} rows.")
        if needs_summary(dataset.coding, len(dataset)):
            digests = [
                summarise_logits(dataset.coding, dataset.targets[rows], logits)
                for logits in chunk.outputs.swapaxes(0, 1)
            ]
            chunk = replace(chunk, outputs=np.stack(digests, axis=1))
        columns = _columns(chunk.candidates, chunk.checkpoint)
        if chunk.held_out:
            self.answered[columns] += len(rows)
        if row_losses is None or (keep.outputs and chunk.held_out):
            self.predictions.append(replace(chunk, rows=rows.copy(), outputs=chunk.outputs.copy()))
        if row_losses is not None and chunk.held_out:
            if columns not in self.unit_sums:
                self.unit_sums[columns] = _blank_sums(len(plan.units.weights), count)
            weights, units = plan.weights[rows], plan.unit_of_row[rows]
            add_losses(*_losses_or_errors(chunk, dataset, row_losses), weights, units, self.unit_sums[columns])
        elif row_losses is not None:
            weights, sums = dataset.weights[rows], _blank_sums(1, count)
            add_losses(*_losses_or_errors(chunk, dataset, row_losses), weights, np.zeros(len(rows), np.intp), sums)
            self.training_sums.append(TrainingSum(columns, chunk.fold, sums[0, :count], weights.sum()))


def run_job(job: Job, plan: CVPlan, keep: Keep, signal: Signal) -> JobResults:
    tally = JobResults()
    try:
        for event in () if signal.should_stop else job.run(plan.dataset):
            match event:
                case Predicted():
                    tally.add(event, plan, keep)
                case TrainingLoss(candidates, fold, losses):
                    tally.training_sums.append(TrainingSum(_columns(candidates), fold, losses, 1))
                case Checkpoint() if keep.members:
                    tally.checkpoints.append(event)
                case Failed():
                    tally.failures.append(event)
                case Progress(share):
                    signal.share_done = share
            if signal.should_stop:
                break
    except Exception as error:  # A candidate may fail in any way, and the others must still be scored.
        tally.failures.append(Failed(job.candidates, error))
    return tally


def _columns(candidates: Sequence[int], checkpoint: int = 0) -> Columns:
    return tuple(candidates.tolist() if isinstance(candidates, np.ndarray) else candidates), checkpoint


def _blank_sums(units: int, candidates: int) -> Floats:
    return aligned_zeros(units * whole_vectors(candidates), np.float64).reshape(units, -1)


def _losses_or_errors(chunk: Predicted, dataset: Dataset, row_losses: RowLosses) -> tuple[Array, Array]:
    """The values and targets for `add_losses`, which squares errors itself without another pass."""
    targets = rows_of(dataset.targets, chunk.rows)
    if row_losses is squared_errors and dataset.coding.outputs == 1:
        values, targets = chunk.outputs[..., 0], targets.ravel()
    else:
        with np.errstate(all="ignore"):  # Losses that are not finite fail their candidate later.
            values, targets = row_losses(dataset.coding, targets, np.asfortranarray(chunk.outputs)), np.empty(0)
    return np.require(values, np.float64, ["C", "W"]), targets
