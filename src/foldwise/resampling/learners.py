"""One interface for fitting and cross-validating any estimator, foldwise's own or scikit-learn's."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone

from foldwise.arrays import Array, Rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.target import TargetCoding
from foldwise.models.external import ExternalModel
from foldwise.models.fitted import FittedModel, Response, full_response
from foldwise.models.forecasting.detrending import DetrendedJob, Detrending
from foldwise.models.jobs import Event, FitRequest, Job, Params, Predicted, fold_model_events
from foldwise.models.linear.predictor import with_line_absorbed
from foldwise.models.member import Member
from foldwise.models.params import clone_with_params
from foldwise.resampling.sklearn_adapter import fit_external, inputs_of
from foldwise.threads import one_blas_thread

# Another library's estimator may predict as slowly as it fits, so past this many training rows its training score
# comes from a sample: this many over all the folds.
_TRAINING_SAMPLE = 500


def as_learner(estimator: Any) -> "Learner":
    if getattr(estimator, "time_treatment", None):
        return ForecastLearner(estimator)
    return NativeLearner(estimator) if getattr(estimator, "is_native", False) else SklearnLearner(estimator)


@dataclass(frozen=True)
class Learner(ABC):
    """An unfitted estimator, as resampling sees it. The estimator itself is never changed."""

    is_external: ClassVar[bool]
    estimator: Any

    @property
    def checkpoint_count(self) -> int:
        return 1

    @property
    def has_loo_shortcut(self) -> bool:
        return False

    @abstractmethod
    def response_for(self, needs: Response, coding: TargetCoding) -> Response | None:
        """What its fitted models will answer to `FittedModel.response_for`."""

    @abstractmethod
    def fit(self, params: Params, dataset: Dataset, rows: Rows) -> Any:
        """A clone with these parameters, fitted to `rows`."""

    def fit_member(self, dataset: Dataset, rows: Rows) -> Member:
        """The estimator fitted to `rows`, as a part of a blend. Only foldwise's own can be one."""
        raise NotImplementedError

    @abstractmethod
    def model_of(self, fitted: Any, dataset: Dataset) -> FittedModel:
        """The model in what `fit` returned."""

    @abstractmethod
    def fit_and_predict(self, job: "SingleFit", dataset: Dataset) -> Iterator[Event]: ...

    def jobs(self, request: FitRequest, dataset: Dataset, needs: Response) -> list[Job]:
        """One plain fit for each grid point on each fold."""
        return [
            SingleFit(self, request, grid_index, fold, needs)
            for grid_index in range(len(request.grid))
            for fold in range(len(request.folds))
        ]

    def complexity_ranks(self, grid: Sequence[Params]) -> Array:
        """Each grid point's rank from the simplest, which is 0. Without better knowledge, it is the grid's order."""
        return np.arange(len(grid))


@dataclass(frozen=True)
class SingleFit:
    """The job of one grid point on one fold."""

    learner: Learner
    request: FitRequest
    grid_index: int
    fold: int
    needs: Response

    @property
    def grid_indices(self) -> list[int]:
        return [self.grid_index]

    @property
    def params(self) -> Params:
        return self.request.grid[self.grid_index]

    def run(self, dataset: Dataset) -> Iterator[Event]:
        return self.learner.fit_and_predict(self, dataset)


class NativeLearner(Learner):
    """An `Estimator`, or a `Search` over one. It reads the dataset's features in place, and runs on threads."""

    is_external = False

    @property
    def checkpoint_count(self) -> int:
        return int(self.estimator.checkpoint_count())

    @property
    def has_loo_shortcut(self) -> bool:
        return bool(self.estimator.has_loo_shortcut)

    def response_for(self, needs: Response, coding: TargetCoding) -> Response:
        return full_response(coding)

    def fit(self, params: Params, dataset: Dataset, rows: Rows) -> Any:
        return clone_with_params(self.estimator, params).fit_dataset(dataset, rows)

    def fit_member(self, dataset: Dataset, rows: Rows) -> Member:
        member: Member = self.estimator.fit_member(dataset, rows)
        return member

    def model_of(self, fitted: Any, dataset: Dataset) -> FittedModel:
        model: FittedModel = fitted.model_
        return model

    def jobs(self, request: FitRequest, dataset: Dataset, needs: Response) -> list[Job]:
        shared: list[Job] | None = self.estimator.jobs(request, dataset)
        return shared or super().jobs(request, dataset, needs)

    def fit_and_predict(self, job: SingleFit, dataset: Dataset) -> Iterator[Event]:
        fold = job.request.folds[job.fold]
        member = clone_with_params(self.estimator, job.params).fit_member(dataset, fold.train)
        yield from fold_model_events(member, dataset, job.request, fold, job.grid_index, job.fold)

    def complexity_ranks(self, grid: Sequence[Params]) -> Array:
        keys = [self.estimator.complexity(params) for params in grid]
        return np.argsort(sorted(range(len(keys)), key=keys.__getitem__))


class ForecastLearner(NativeLearner):
    """An `Estimator` with a `time_treatment`. Each fit takes out the trend of its own training rows."""

    def fit(self, params: Params, dataset: Dataset, rows: Rows) -> Any:
        detrending = self._detrending(dataset, rows)
        fitted = self._untreated.fit(params, detrending.view(dataset), rows)
        member = with_line_absorbed(detrending.restore(fitted.model_.members[0]))
        # A fresh clone, because `partial_fit` could not treat further rows in the same way.
        finished = clone(fitted)
        finished.model_ = fitted.model_.replace(members=(member,))
        return finished

    def fit_member(self, dataset: Dataset, rows: Rows) -> Member:
        detrending = self._detrending(dataset, rows)
        return detrending.restore(self._untreated.fit_member(detrending.view(dataset), rows))

    def jobs(self, request: FitRequest, dataset: Dataset, needs: Response) -> list[Job]:
        # Folds can share work only if they share their training rows, as the seeds of a refit do.
        jobs: list[Job] = []
        first = 0
        for _, run in groupby(request.folds, lambda fold: fold.train.tobytes()):
            folds = list(run)
            detrending = self._detrending(dataset, folds[0].train)
            inner = self._untreated.jobs(replace(request, folds=folds), detrending.view(dataset), needs)
            jobs += [DetrendedJob(job, detrending, first) for job in inner]
            first += len(folds)
        return jobs

    @property
    def _untreated(self) -> NativeLearner:
        return NativeLearner(clone(self.estimator))

    def _detrending(self, dataset: Dataset, rows: Rows) -> Detrending:
        return Detrending.fit(self.estimator.time_treatment, dataset, rows, self.estimator.is_linear)


class SklearnLearner(Learner):
    """Any other estimator or pipeline. It gets copies of the user's rows, and runs in worker processes."""

    is_external = True

    def response_for(self, needs: Response, coding: TargetCoding) -> Response | None:
        return ExternalModel(self.estimator, coding).response_for(needs)

    def fit(self, params: Params, dataset: Dataset, rows: Rows) -> Any:
        with one_blas_thread:
            return fit_external(clone_with_params(self.estimator, params), dataset, rows)

    def model_of(self, fitted: Any, dataset: Dataset) -> ExternalModel:
        return ExternalModel(fitted, dataset.coding, dataset.given_schema)

    def fit_and_predict(self, job: SingleFit, dataset: Dataset) -> Iterator[Event]:
        train, test = job.request.folds[job.fold]
        model = self.model_of(self.fit(job.params, dataset, train), dataset)
        # Both kinds of row are predicted in one call, since a call may be slow to start.
        all_rows = np.concatenate([test, _scored_training_rows(job, train)])
        for block in model.blocks(len(all_rows)):
            rows = all_rows[block]
            outputs = model.outputs(inputs_of(model.estimator, dataset, rows, train), job.needs)[:, np.newaxis]
            n_held_out = int(np.clip(len(test) - block.start, 0, len(rows)))
            if n_held_out:
                yield Predicted(job.grid_indices, job.fold, rows[:n_held_out], outputs[:n_held_out])
            if n_held_out < len(rows):
                yield Predicted(job.grid_indices, job.fold, rows[n_held_out:], outputs[n_held_out:], held_out=False)

    def complexity_ranks(self, grid: Sequence[Params]) -> Array:
        """A pipeline defers to its last step, which may be one of foldwise's estimators."""
        if not hasattr(self.estimator, "steps"):
            return super().complexity_ranks(grid)
        name, last_step = self.estimator.steps[-1]
        prefix = f"{name}__"
        step_params = [
            {key.removeprefix(prefix): value for key, value in params.items() if key.startswith(prefix)}
            for params in grid
        ]
        return as_learner(last_step).complexity_ranks(step_params)


def _scored_training_rows(job: SingleFit, train: Rows) -> Rows:
    if job.request.training == "none":
        return train[:0]
    if len(train) <= _TRAINING_SAMPLE:
        return train
    size = _TRAINING_SAMPLE // min(5, len(job.request.folds))
    return np.random.default_rng(job.fold).choice(train, size, replace=False)
