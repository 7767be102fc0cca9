"""The cross-validation job of one network on one fold."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from sklearn.base import clone

from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.holdout import Fold
from foldwise.models.jobs import Event, FitRequest, Progress, fold_model_events
from foldwise.models.mlp.config import MLPConfig
from foldwise.models.mlp.defaults import resolve_config
from foldwise.models.mlp.trainer import MLPTrainer

CHECKPOINT_FRACTIONS = (0.1, 0.2, 0.33, 0.5, 0.75, 1.0)
"""The fractions of the epochs after which a checkpoint is taken. The early ones serve tables that overfit quickly."""


@dataclass(frozen=True)
class NetworkJob:
    estimator: Any
    """An MLP estimator, with the grid point's parameters already set."""
    request: FitRequest
    grid_index: int
    fold: int
    n_checkpoints: int
    """It reports the last this many of `CHECKPOINT_FRACTIONS`."""

    @property
    def grid_indices(self) -> list[int]:
        return [self.grid_index]

    def run(self, dataset: Dataset) -> Iterator[Event]:
        fold = self.request.folds[self.fold]
        # A `random_state` that is a generator is copied too. Folds that shared it would draw in the threads' order.
        estimator = clone(self.estimator)
        train, validation = estimator.split_validation(dataset, fold.train)
        config = self._fold_config(resolve_config(estimator, train), fold)
        trainer = MLPTrainer(config, train, validation)
        for checkpoint, fraction in enumerate(CHECKPOINT_FRACTIONS[-self.n_checkpoints :]):
            for fraction_done in trainer.train_until(max(1, round(fraction * config.epochs))):
                yield Progress(fraction_done)
            member = trainer.to_member()
            yield from fold_model_events(member, dataset, self.request, fold, self.grid_index, self.fold, checkpoint)

    def _fold_config(self, config: MLPConfig, fold: Fold) -> MLPConfig:
        if not self.request.checkpoints:
            return config
        # These fold models will be averaged, which works better if their seeds differ. The seed follows from the
        # held-out rows, so a fold gets the same one at any position in any request.
        seed_offset = int(fold.test.sum()) if len(fold.test) else self.fold
        return replace(config, seed=config.seed + seed_offset, allow_sharding=False)
