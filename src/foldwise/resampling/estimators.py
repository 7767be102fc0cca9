"""The jobs for an estimator that offers no shortcut: one plain fit for each candidate on each fold."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from foldwise.arrays import Rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.models.estimator import Estimator
from foldwise.models.external import ExternalModel
from foldwise.models.fitted import Response
from foldwise.models.jobs import Event, FitRequest, Job, Params, Predicted, predict_in_chunks
from foldwise.resampling.sklearn_adapter import fit_foreign, inputs_of
from foldwise.threads import one_blas_thread

# A foreign estimator may predict as slowly as it fits, so past this many training rows its training score rests on
# a sample: this many over all the folds.
_TRAINING_SAMPLE = 500


def configured(estimator: Any, settings: Params) -> Any:
    """An unfitted copy with these settings, which may themselves hold estimators."""
    return clone(estimator).set_params(**clone(dict(settings), safe=False))


def fit_estimator(estimator: Any, dataset: Dataset, rows: Rows) -> Any:
    if isinstance(estimator, Estimator):
        return estimator.fit_dataset(dataset, rows)
    with one_blas_thread:
        return fit_foreign(estimator, dataset, rows)


def jobs_for(estimator: Any, request: FitRequest, dataset: Dataset, needs: Response) -> list[Job]:
    shortcut = estimator.jobs(request, dataset) if isinstance(estimator, Estimator) else None
    return shortcut or [
        Refit(estimator, request, candidate, fold, needs)
        for candidate in range(len(request.candidates))
        for fold in range(len(request.folds))
    ]


@dataclass(frozen=True)
class Refit:
    estimator: Any
    request: FitRequest
    candidate: int
    fold: int
    needs: Response

    @property
    def candidates(self) -> list[int]:
        return [self.candidate]

    def run(self, dataset: Dataset) -> Iterator[Event]:
        train, test = self.request.folds[self.fold]
        estimator = configured(self.estimator, self.request.candidates[self.candidate])
        scored = train if self.request.training != "none" else train[:0]
        if isinstance(estimator, Estimator):
            member = estimator.fit_member(dataset, train)
            yield from predict_in_chunks(member, dataset, test, self.candidate, self.fold, held_out=True)
            yield from predict_in_chunks(member, dataset, scored, self.candidate, self.fold, held_out=False)
            return
        if len(scored) > _TRAINING_SAMPLE:
            most = _TRAINING_SAMPLE // min(5, len(self.request.folds))
            scored = np.random.default_rng(self.fold).choice(scored, most, replace=False)
        fitted = fit_foreign(estimator, dataset, train)
        asked = np.concatenate([test, scored])
        model = ExternalModel(fitted, dataset.coding)
        for block in model.blocks(len(asked)):
            places = np.arange(len(asked))[block]
            rows, held = asked[places], int(np.searchsorted(places, len(test)))
            inputs = inputs_of(fitted, dataset, rows, train)
            outputs = model.outputs(inputs, self.needs)[:, np.newaxis]
            if held:
                yield Predicted([self.candidate], self.fold, rows[:held], outputs[:held])
            if held < len(rows):
                yield Predicted([self.candidate], self.fold, rows[held:], outputs[held:], held_out=False)
