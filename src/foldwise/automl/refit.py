"""Building the model that a verdict stands for."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from foldwise.arrays import Rows
from foldwise.automl.selector import ModelSelector
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.holdout import Fold
from foldwise.execution.scheduler import Scheduler, Signal, Task
from foldwise.models.jobs import Checkpoint, FitRequest, Job, Progress
from foldwise.models.member import Member
from foldwise.models.model import Model
from foldwise.resampling.estimators import configured, fit_estimator

# A network that is trained again is trained from this many starts, so that it keeps the gain of averaging.
_COPIES = 5


def assemble(selector: ModelSelector, dataset: Dataset, rows: Rows, n_jobs: int | None, *, reuses_folds: bool) -> Any:
    """The winner, fitted to `rows`: an estimator, or for a blend a `Model`.

    With `reuses_folds`, a network is the average of the fold models that were scored, and is not trained again.
    """
    selection = selector.selection
    if not selection.is_blend or selection.blend is None:
        return fit_estimator(chosen_estimator(selector, selection.winner), dataset, rows)
    members: list[Member] = []
    for index in np.flatnonzero(selection.blend).tolist():
        card, column, estimator = selector.cards[index], selection.columns[index], chosen_estimator(selector, index)
        if selector.entrants[index].family != "network":
            parts: Sequence[Member] = fit_estimator(estimator, dataset, rows).model_.members
        elif reuses_folds:
            parts = card.members[column]
        else:
            parts = _retrained(estimator, column % card.checkpoints, dataset, rows, n_jobs)
        share = selection.blend[index] / selection.blend.sum() / len(parts)
        members += [replace(part, weight=float(share), bounds=selector.bounds(index)) for part in parts]
    temperature = 1.0 if not dataset.coding.is_classification else float(1 / selection.blend.sum())
    return Model(dataset.schema, dataset.coding, tuple(members), temperature)


def chosen_estimator(selector: ModelSelector, index: int) -> Any:
    card = selector.cards[index]
    return configured(card.estimator, card.candidates[selector.selection.columns[index] // card.checkpoints])


def _retrained(network: Any, checkpoint: int, dataset: Dataset, rows: Rows, n_jobs: int | None) -> list[Member]:
    jobs = network.jobs(FitRequest([{}], [Fold(rows, rows[:0])] * _COPIES, checkpoints=True), dataset)
    tasks = [Task(_member_at, (job, checkpoint, dataset), dataset) for job in jobs]
    return [member for _, member in Scheduler(n_jobs).run(tasks)]


def _member_at(job: Job, checkpoint: int, dataset: Dataset, signal: Signal) -> Member:
    for event in job.run(dataset):
        if isinstance(event, Progress):
            signal.share_done = event.share
        if isinstance(event, Checkpoint) and event.checkpoint == checkpoint:
            return event.member
        if signal.should_stop:
            break
    raise KeyboardInterrupt
