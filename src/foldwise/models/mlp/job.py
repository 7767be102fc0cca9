"""One network on one fold, as a job that can pause at its checkpoints."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from foldwise.data.dataset.dataset import Dataset
from foldwise.models.jobs import Checkpoint, Event, FitRequest, Progress, predict_in_chunks
from foldwise.models.mlp.defaults import settle
from foldwise.models.mlp.training import Training

# The shares of the epochs after which a model is offered. The early ones serve tables that overfit quickly.
_STAGES = (0.1, 0.2, 0.33, 0.5, 0.75, 1.0)
CHECKPOINTS = len(_STAGES)


@dataclass
class NetworkJob:
    network: Any
    candidate: int
    request: FitRequest
    fold: int
    checkpoints: int
    _training: Training | None = None
    _reached: int = 0

    @property
    def candidates(self) -> list[int]:
        return [self.candidate]

    def run(self, dataset: Dataset) -> Iterator[Event]:
        fold = self.request.folds[self.fold]
        train, validation = self.network.samples(dataset, fold.train)
        if self._training is None:
            setup = settle(self.network, train)
            if self.request.checkpoints:
                # Models that will be averaged gain from starting apart. A fold is known by its rows, in any run.
                setup = replace(
                    setup, seed=setup.seed + (int(fold.test.sum()) if len(fold.test) else self.fold), is_shared=False
                )
            self._training = Training(setup, train, validation)
        training = self._training
        training.attach(train, validation)
        for stage in _STAGES[-self.checkpoints :][self._reached :]:
            yield from map(Progress, training.advance(max(1, round(stage * training.setup.epochs))))
            member, checkpoint = training.member(), self._reached
            place = (self.candidate, self.fold)
            yield from predict_in_chunks(member, dataset, fold.test, *place, held_out=True, checkpoint=checkpoint)
            if self.request.training != "none":
                yield from predict_in_chunks(member, dataset, fold.train, *place, held_out=False, checkpoint=checkpoint)
            self._reached += 1
            yield Checkpoint(*place, checkpoint, member)
        self._training = None
