"""What the checks share: a sample of the winner's out-of-fold predictions, and their loss beside the baseline's."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from foldwise.arrays import Array, Rows
from foldwise.automl.partition import TrainTestSplit
from foldwise.automl.selector import ModelSelector
from foldwise.data.dataset.dataset import Dataset
from foldwise.diagnostics.independence import independent_units
from foldwise.diagnostics.perturbation import columns_by_name
from foldwise.metrics.definitions import default_metric
from foldwise.metrics.metric import Metric
from foldwise.metrics.predictions import Predictions
from foldwise.models.fitted import FittedModel, full_response
from foldwise.models.unwrap import as_fitted_model
from foldwise.resampling.folds import refit_rows

_MIN_SAMPLE_ROWS = 100
_MAX_SAMPLE_ROWS = 2000
_MAX_SAMPLE_OUTPUTS = 200_000


@dataclass(frozen=True, eq=False)
class CheckContext:
    selector: ModelSelector
    split: TrainTestSplit
    fitted: Any
    """The winner as the user gets it, which may be an estimator around its model."""

    @property
    def dataset(self) -> Dataset:
        return self.selector.plan.dataset

    @cached_property
    def model(self) -> FittedModel:
        return as_fitted_model(self.fitted, self.dataset.y)

    @property
    def training_rows(self) -> Rows:
        return refit_rows(self.split.cv, self.dataset, self.selector.plan.folds)

    @cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.selector.plan.seed)

    @property
    def has_full_response(self) -> bool:
        """False if another library's classifier was asked only for labels or scores."""
        return self.selector.oof_response == full_response(self.dataset.coding)

    @cached_property
    def loss_metric(self) -> Metric:
        """What the checks measure by: the training loss if the outputs allow it, whatever the selection metric."""
        return default_metric(self.dataset.coding, has_probabilities=self.has_full_response)

    @property
    def sample_rows(self) -> Rows:
        """Distinct rows that were held out, in random order."""
        return self.selector.plan.oof_rows[self._sample]

    @property
    def sample_folds(self) -> Array:
        """The fold that held out each of `sample_rows`."""
        return self.selector.plan.oof_folds[self._sample]

    @cached_property
    def sample_predictions(self) -> Predictions:
        """The winner's out-of-fold predictions for `sample_rows`."""
        return Predictions.of_one_model(self.dataset, self.sample_rows, self.selector.oof_outputs[self._sample])

    @cached_property
    def sample_units(self) -> Array:
        """For each of `sample_rows`, a number that it shares with the rows that it is not independent of."""
        return independent_units(self.selector.plan, self.sample_rows, self.sample_predictions.outputs)

    @cached_property
    def baseline_predictions(self) -> Predictions:
        outputs = self.selector.baseline.outputs(0)[self._sample]
        return Predictions.of_one_model(self.dataset, self.sample_rows, outputs)

    @cached_property
    def baseline_loss(self) -> float:
        return self.loss_metric.mean_loss(self.baseline_predictions)

    @cached_property
    def relative_loss(self) -> float:
        """The winner's out-of-fold loss as a fraction of the baseline's. Under squared error it is 1 − R²."""
        return (
            self.loss_metric.mean_loss(self.sample_predictions) / self.baseline_loss if self.baseline_loss > 0 else 1.0
        )

    @cached_property
    def beats_baseline(self) -> bool:
        selector = self.selector
        winner_sums = selector.selection.sums[:, selector.selection.winner]
        return not selector.plan.is_tied(selector.baseline_sums, winner_sums)

    def input_columns(self, rows: Rows) -> dict[str, Array]:
        return columns_by_name(self.dataset.schema, self.dataset.features.take(rows))

    @cached_property
    def _sample(self) -> Rows:
        """Positions in `plan.oof_rows`."""
        plan = self.selector.plan
        weighted = np.flatnonzero(plan.weights[plan.oof_rows])
        size = int(np.clip(_MAX_SAMPLE_OUTPUTS // self.dataset.coding.n_outputs, _MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS))
        drawn = self.rng.choice(weighted, min(size, len(weighted)), replace=False)
        first_of_each_row = np.unique(plan.oof_rows[drawn], return_index=True)[1]
        return drawn[np.sort(first_of_each_row)]
