"""Pairing samples of rows with models that did not train on them."""

from dataclasses import replace

import numpy as np

from foldwise.arrays import Rows
from foldwise.automl.refit import chosen_estimator
from foldwise.automl.selector import ModelSelector
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.holdout import Fold, hold_out
from foldwise.data.table.frames import as_array
from foldwise.data.table.stored import frame_of
from foldwise.diagnostics.record import FoldModel, HoldoutSample, Ingredient
from foldwise.models.baseline import Baseline
from foldwise.models.linear.estimator import Linear

# A sample holds at most this many rows and cells: one to test on, and one to fit a fold's model to again.
_HELD_OUT, _TRAINING = (2000, 400_000), (10_000, 2_000_000)
_FEWEST_ROWS = 100
_ENOUGH_ROWS, _MOST_FOLDS = 300, 5


def sample_of(dataset: Dataset, rows: Rows, seed: int) -> Dataset:
    """As many of `rows` as a model is probed on, in random order."""
    return _part(dataset, _sample(dataset, rows, _HELD_OUT, seed))


def trials_on_folds(selector: ModelSelector, n_jobs: int | None) -> list[HoldoutSample]:
    """The last folds, which under time order have seen most, until they hold out enough rows."""
    dataset, seed, folds = selector.plan.dataset, selector.plan.seed, selector.plan.folds
    numbers = range(len(folds) - 1, -1, -1)[:_MOST_FOLDS]
    chosen: list[tuple[int | None, Fold]] = [(n, folds[n]) for n in numbers if dataset.weights[folds[n].test].any()]
    sizes = np.cumsum([len(fold.test) for _, fold in chosen])
    if not chosen or (len(folds) > _MOST_FOLDS and sizes[-1] < min(_ENOUGH_ROWS, len(dataset) // 4)):
        # Folds as small as leave-one-out's leave nothing to shuffle among.
        weighty = np.flatnonzero(dataset.weights)
        chosen = [(None, hold_out(weighty, max(1, len(weighty) // 3), dataset.constraints, seed))]
    trials = []
    for number, fold in chosen[: int(np.searchsorted(sizes, _ENOUGH_ROWS)) + 1]:
        training = _part(dataset, np.sort(_sample(dataset, fold.train, _TRAINING, seed)))
        model = FoldModel(_ingredients(selector, number), selector.selection.is_blend, training, n_jobs)
        trials.append(HoldoutSample(model, sample_of(dataset, fold.test, seed)))
        if any(part.member is None and not isinstance(part.estimator, Linear | Baseline) for part in model.ingredients):
            break  # Only the cheapest models can be fitted again more than once.
    return trials


def _ingredients(selector: ModelSelector, fold: int | None) -> list[Ingredient]:
    selection = selector.selection
    if not selection.is_blend or selection.blend is None:
        return [Ingredient(chosen_estimator(selector, selection.winner))]
    parts = []
    for index in np.flatnonzero(selection.blend).tolist():
        kept = selector.cards[index].members.get(selection.columns[index])
        member = kept[fold] if kept and fold is not None else None
        parts.append(
            Ingredient(chosen_estimator(selector, index), selection.blend[index], selector.bounds(index), member)
        )
    return parts


def _sample(dataset: Dataset, rows: Rows, limits: tuple[int, int], seed: int) -> Rows:
    rows = rows[dataset.weights[rows] > 0]
    most = int(np.clip(limits[1] // (dataset.X.shape[1] + dataset.targets.shape[1]), _FEWEST_ROWS, limits[0]))
    return np.random.default_rng(seed).choice(rows, min(most, len(rows)), replace=False)


def _part(dataset: Dataset, rows: Rows) -> Dataset:
    """A copy of these rows, which keeps nothing of the others alive."""
    groups, times = (None if ranks is None else ranks[rows] for ranks in (dataset.groups, dataset.times))
    taken = {"X": frame_of(dataset.X[rows]), "y": as_array(dataset.y[rows]), "groups": groups, "times": times}
    return replace(dataset, targets=dataset.targets[rows], weights=dataset.weights[rows], **taken)
