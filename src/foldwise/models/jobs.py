"""How a search asks a model family for held-out predictions.

The family answers an `FitRequest` with jobs. A job may cover one candidate on one fold or share work
among many, and reports what it finds as a stream of events.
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
"""A candidate: the parameters that are set on a copy of the estimator."""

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
        chosen = range(len(self))[index]
        return [self.fold(each) for each in chosen] if isinstance(chosen, range) else self.fold(chosen)


@dataclass(frozen=True)
class LeaveOneOut(LazyFolds):
    rows: int

    def __len__(self) -> int:
        return self.rows

    def fold(self, index: int) -> Fold:
        return Fold(np.delete(np.arange(self.rows), index), np.array([index]))


@dataclass(frozen=True)
class FitRequest:
    candidates: Sequence[Params]
    folds: Sequence[Fold]
    """Any folds at all: training rows may repeat, and held-out rows need not cover the dataset."""
    training: Literal["none", "loss", "outputs"] = "none"
    """What is wanted about the training rows. With "loss", a `TrainingLoss` may stand in for their outputs."""
    checkpoints: bool = False
    """Whether the fold models are the product, so that a family that trains by epochs should offer several."""


@dataclass(frozen=True)
class Predicted:
    """A chunk of one fold's outputs, as rows × candidates × outputs. The job may reuse the array afterwards."""

    candidates: Sequence[int]
    fold: int
    rows: Rows
    outputs: Floats
    held_out: bool = True
    checkpoint: int = 0


def predict_in_chunks(
    member: Member, dataset: Dataset, rows: Rows, candidate: int, fold: int, *, held_out: bool, checkpoint: int = 0
) -> Iterator[Predicted]:
    """One fitted model's outputs on `rows`, in chunks of a bounded size however many classes there are."""
    step = max(16, _CHUNK_VALUES // max(64, dataset.coding.outputs))
    for start in range(0, len(rows), step):
        chunk = rows[start : start + step]
        outputs = member.outputs(dataset.features, chunk)[:, np.newaxis]
        yield Predicted([candidate], fold, chunk, outputs, held_out, checkpoint)


@dataclass(frozen=True)
class TrainingLoss:
    """Each candidate's weighted mean loss on a fold's training rows, or on all rows under `EVERY_FOLD`."""

    candidates: Sequence[int]
    fold: int
    losses: Floats


@dataclass(frozen=True)
class Checkpoint:
    """A fold model whose held-out outputs have all been reported. The job can be paused here."""

    candidate: int
    fold: int
    checkpoint: int
    member: Member


@dataclass(frozen=True)
class Failed:
    """These candidates cannot be fitted, on one fold at least."""

    candidates: Sequence[int]
    error: Exception


@dataclass(frozen=True)
class Progress:
    """The share of the job that is done. Long jobs send it several times a second, so they can be stopped."""

    share: float


Event = Predicted | TrainingLoss | Checkpoint | Failed | Progress


class Job(Protocol):
    """Picklable, and holds no copy of the dataset. It runs on one of several threads, with BLAS held to one."""

    @property
    def candidates(self) -> Sequence[int]:
        """The positions in the assignment of the candidates that it covers."""

    def run(self, dataset: Dataset) -> Iterator[Event]:
        """Do the work. If the caller stopped at a `Checkpoint`, the next call carries on from there."""
