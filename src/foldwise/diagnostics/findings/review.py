"""What the checks share: the winner's held-out losses, beside those of a constant guess."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from foldwise.arrays import Array, Floats, Rows
from foldwise.automl.selector import ModelSelector
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.table.features import Features
from foldwise.diagnostics.probing import columns_by_name
from foldwise.metrics.definitions import Metric, find_metric
from foldwise.metrics.pooled import Predictions
from foldwise.models.unwrap import find_model

_SAMPLE, _SAMPLE_VALUES = 2000, 200_000


@dataclass(frozen=True, eq=False)
class Review:
    selector: ModelSelector
    model: Any
    fitted_rows: Rows

    @property
    def dataset(self) -> Dataset:
        return self.selector.plan.dataset

    @cached_property
    def random(self) -> np.random.Generator:
        return np.random.default_rng(self.selector.plan.seed)

    @property
    def baseline(self) -> int:
        return next(index for index, entrant in enumerate(self.selector.entrants) if entrant.family == "baseline")

    @cached_property
    def has_probabilities(self) -> bool:
        return gives_probabilities(self.selector, self.model)

    @cached_property
    def loss(self) -> Metric:
        return find_metric(None if self.has_probabilities else "accuracy", self.dataset)

    @cached_property
    def _sample(self) -> Rows:
        """Answers in random order, one a row."""
        plan = self.selector.plan
        weighty = np.flatnonzero(plan.weights[plan.oof_rows])
        most = int(np.clip(_SAMPLE_VALUES // self.dataset.coding.outputs, 100, _SAMPLE))
        drawn = self.random.choice(weighty, min(most, len(weighty)), replace=False)
        return drawn[np.sort(np.unique(plan.oof_rows[drawn], return_index=True)[1])]

    @property
    def rows(self) -> Rows:
        """The rows of `held_out`."""
        return self.selector.plan.oof_rows[self._sample]

    @cached_property
    def held_out(self) -> Predictions:
        return Predictions.of_one_model(self.dataset, self.rows, self.selector.outputs()[self._sample])

    @cached_property
    def constant_loss(self) -> float:
        outputs = self.selector.cards[self.baseline].outputs(0)[self._sample]
        return self.loss.mean_loss(Predictions.of_one_model(self.dataset, self.rows, outputs))

    @cached_property
    def unexplained(self) -> float:
        """The winner's held-out loss, as a share of a constant guess's."""
        return self.loss.mean_loss(self.held_out) / self.constant_loss if self.constant_loss > 0 else 1.0

    @cached_property
    def beats_baseline(self) -> bool:
        selection = self.selector.selection
        return not self.selector.plan.units.is_tied(
            selection.sums[:, self.baseline], selection.sums[:, selection.winner]
        )

    def features(self, rows: Rows) -> Features:
        return self.dataset.features.take(rows)

    def columns(self, rows: Rows) -> dict[str, Array]:
        return columns_by_name(self.dataset.schema, self.features(rows))

    def truth(self, rows: Rows) -> Floats:
        """The targets, with a column for each output."""
        coding, targets = self.dataset.coding, self.dataset.targets[rows]
        is_numbered = coding.has_labels and coding.is_multiclass
        return (targets == np.arange(coding.outputs)).astype(np.float64) if is_numbered else targets


def gives_probabilities(selector: ModelSelector, model: Any) -> bool:
    """Another library's classifier is asked only for what the metric needs, which may be labels."""
    is_regression = not selector.plan.dataset.coding.is_classification
    return is_regression or (find_model(model) or model).response_for(selector.plan.metric.needs) == "probabilities"
