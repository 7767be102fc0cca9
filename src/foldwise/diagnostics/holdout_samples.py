"""Samples of rows, each paired with a model that did not train on them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from foldwise.arrays import Array, Floats, Rows
from foldwise.automl.refit import Component, Winner, fit_winner
from foldwise.automl.selector import ModelSelector
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.holdout import Fold, hold_out
from foldwise.diagnostics.independence import independent_units
from foldwise.models.estimator import Estimator
from foldwise.models.fitted import FittedModel
from foldwise.models.unwrap import model_fitted_to
from foldwise.resampling.plan import CVPlan

_MAX_HELD_OUT_ROWS = 2000
_MAX_TRAINING_ROWS = 10_000
# A table with more columns than this gets proportionally fewer rows, down to the minimum.
_FULL_SAMPLE_COLUMNS = 200
_MIN_ROWS = 100
_ENOUGH_ROWS = 300
_MAX_FOLDS = 5


@dataclass(frozen=True, eq=False)
class FoldModel:
    """The winner as it was on one fold. Any part of it that was not kept is fitted again on first use."""

    winner: Winner
    training: Dataset
    n_jobs: int | None

    @cached_property
    def fitted(self) -> FittedModel:
        fitted = fit_winner(self.winner, self.training, self.training.rows, self.n_jobs, n_seeds=1)
        return model_fitted_to(self.training, fitted)


@dataclass(frozen=True, eq=False)
class HoldoutSample:
    model: FittedModel | FoldModel
    rows: Dataset
    """In random order."""
    units: Array
    """Each row's independent unit, numbered alike in all of a run's samples."""

    @property
    def fitted(self) -> FittedModel:
        return self.model.fitted if isinstance(self.model, FoldModel) else self.model


def sample_dataset(dataset: Dataset, rows: Rows, seed: int) -> Dataset:
    """A copy of as many of `rows` as a model is inspected on, in random order."""
    return dataset.take(held_out_sample(dataset, rows, seed))


def held_out_sample(dataset: Dataset, rows: Rows, seed: int) -> Rows:
    """As many of `rows` as a model is inspected on, in random order."""
    return _sample_rows(dataset, rows, _MAX_HELD_OUT_ROWS, seed)


def training_sample(dataset: Dataset, rows: Rows, seed: int) -> Rows:
    """As many of `rows` as a model is fitted to for a diagnostic, in order."""
    return np.sort(_sample_rows(dataset, rows, _MAX_TRAINING_ROWS, seed))


def sample_from_test_set(model: FittedModel, test_set: Dataset, outputs: Floats, plan: CVPlan) -> HoldoutSample:
    """`outputs` are the model's for every row of `test_set`."""
    rows = held_out_sample(test_set, test_set.rows, plan.seed)
    fold = Fold(test_set.rows[:0], test_set.rows)
    test_plan = CVPlan(test_set.with_duplicates_grouped(), [fold], plan.metric, plan.seed)
    return HoldoutSample(model, test_set.take(rows), independent_units(test_plan, rows, outputs[rows]))


def samples_from_folds(selector: ModelSelector, n_jobs: int | None) -> list[HoldoutSample]:
    """For a run with no test set."""
    plan = selector.plan
    dataset = plan.dataset
    models = []
    samples = []
    for index, fold in _folds_to_use(plan):
        winner = selector.winner.with_fold_models(slice(0) if index is None else slice(index, index + 1))
        models.append(FoldModel(winner, dataset.take(training_sample(dataset, fold.train, plan.seed)), n_jobs))
        samples.append(held_out_sample(dataset, fold.test, plan.seed))
        if any(map(_is_slow_to_refit, winner.components)):
            break
    rows = np.concatenate(samples)
    units = np.zeros(len(dataset), np.intp)
    units[rows] = independent_units(plan, rows, np.nan_to_num(plan.by_row(selector.oof_outputs)[rows]))
    return [HoldoutSample(model, dataset.take(own), units[own]) for model, own in zip(models, samples, strict=True)]


def _folds_to_use(plan: CVPlan) -> list[tuple[int | None, Fold]]:
    """The last folds with their indices, until they hold out enough rows. In time order, the last have seen most."""
    dataset = plan.dataset
    last = range(len(plan.folds) - 1, -1, -1)[:_MAX_FOLDS]
    folds: list[tuple[int | None, Fold]] = [(index, plan.folds[index]) for index in last]
    folds = [(index, fold) for index, fold in folds if dataset.weights[fold.test].any()]
    n_held_out = np.cumsum([len(fold.test) for _, fold in folds])
    if folds and (len(plan.folds) <= _MAX_FOLDS or n_held_out[-1] >= min(_ENOUGH_ROWS, len(dataset) // 4)):
        return folds[: int(np.searchsorted(n_held_out, _ENOUGH_ROWS)) + 1]
    # Folds as small as leave-one-out's have too few rows to permute, so a new one is made.
    weighted = np.flatnonzero(dataset.weights)
    return [(None, hold_out(weighted, max(1, len(weighted) // 3), dataset.constraints, plan.seed))]


def _is_slow_to_refit(component: Component) -> bool:
    """The cost of a search, or of another library's model, is unknown."""
    return not component.fold_models and (
        component.family.is_expensive or not isinstance(component.estimator, Estimator)
    )


def _sample_rows(dataset: Dataset, rows: Rows, max_rows: int, seed: int) -> Rows:
    rows = rows[dataset.weights[rows] > 0]
    n_columns = dataset.X.shape[1] + dataset.targets.shape[1]
    size = int(np.clip(max_rows * _FULL_SAMPLE_COLUMNS // n_columns, _MIN_ROWS, max_rows))
    return np.random.default_rng(seed).choice(rows, min(size, len(rows)), replace=False)
