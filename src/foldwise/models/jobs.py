"""The protocol by which an estimator is cross-validated.

An estimator turns a `FitRequest` into jobs. A job may cover one grid point on one fold, or share work among many, as
a regularisation path does. It reports its results as a stream of events.
"""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, overload

import numpy as np

from foldwise.arrays import Floats, Rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.holdout import Fold
from foldwise.models.member import Member

Params = Mapping[str, Any]
"""One grid point's hyperparameters, to be set on a clone of the estimator."""

_CHUNK_VALUES = 2**19

EVERY_FOLD = -1
"""Stands for the fold in an event of a leave-one-out shortcut, where each row is a fold of its own."""


class LazyFolds(Sequence[Fold]):
    """Folds that are too many or too large to hold, and so are made only when they are asked for."""

    @abstractmethod
    def fold(self, index: int) -> Fold: ...

    @overload
    def __getitem__(self, index: int) -> Fold: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Fold]: ...
    def __getitem__(self, index: int | slice) -> Fold | Sequence[Fold]:
        indices = range(len(self))[index]
        return [self.fold(each) for each in indices] if isinstance(indices, range) else self.fold(indices)


@dataclass(frozen=True)
class LeaveOneOut(LazyFolds):
    rows: int

    def __len__(self) -> int:
        return self.rows

    def fold(self, index: int) -> Fold:
        return Fold(np.delete(np.arange(self.rows), index), np.array([index]))


@dataclass(frozen=True)
class FitRequest:
    """Fit each grid point on each fold, and predict the fold's held-out rows."""

    grid: Sequence[Params]
    folds: Sequence[Fold]
    """Training rows may repeat, and held-out rows need not cover the dataset."""
    training: Literal["none", "loss", "outputs"] = "none"
    """What to report about the training rows. With "loss", a `TrainingLoss` may stand in for their outputs."""
    checkpoints: bool = False
    """Whether an estimator that trains iteratively should report several checkpoints, not just its last."""


@dataclass(frozen=True)
class Predicted:
    """A chunk of one fold's outputs, as rows × grid points × outputs. The job may reuse the array afterwards."""

    grid_indices: Sequence[int]
    fold: int
    rows: Rows
    outputs: Floats
    held_out: bool = True
    checkpoint: int = 0


@dataclass(frozen=True)
class TrainingLoss:
    """Each grid point's weighted mean loss on a fold's training rows, or on all rows under `EVERY_FOLD`."""

    grid_indices: Sequence[int]
    fold: int
    losses: Floats


@dataclass(frozen=True)
class Checkpoint:
    """A fold model whose held-out outputs have all been reported. A fit that is not iterative sends just one."""

    grid_index: int
    fold: int
    checkpoint: int
    member: Member


@dataclass(frozen=True)
class Failed:
    """These grid points cannot be fitted, on one fold at least."""

    grid_indices: Sequence[int]
    error: Exception


@dataclass(frozen=True)
class Progress:
    """How much of the job is done, from 0 to 1. Long jobs send it several times a second, so they can be stopped."""

    fraction: float


Event = Predicted | TrainingLoss | Checkpoint | Failed | Progress


def fold_model_events(
    member: Member, dataset: Dataset, request: FitRequest, rows: Fold, grid_index: int, fold: int, checkpoint: int = 0
) -> Iterator[Event]:
    """All that `request` asks of one fitted fold model. Its outputs come in chunks, however many classes there are."""
    step = max(16, _CHUNK_VALUES // max(64, dataset.coding.n_outputs))
    parts = [(rows.test, True)] if request.training == "none" else [(rows.test, True), (rows.train, False)]
    for part, held_out in parts:
        for start in range(0, len(part), step):
            chunk = part[start : start + step]
            outputs = member.outputs(dataset.features, chunk)[:, np.newaxis]
            yield Predicted([grid_index], fold, chunk, outputs, held_out, checkpoint)
    yield Checkpoint(grid_index, fold, checkpoint, member)


class Job(Protocol):
    """Picklable, and holds no copy of the dataset. It runs on one of several threads, with BLAS held to one."""

    @property
    def grid_indices(self) -> Sequence[int]:
        """The indices in the request of the grid points that it covers."""

    def run(self, dataset: Dataset) -> Iterator[Event]:
        """Do the work, yielding each result as it is ready."""
