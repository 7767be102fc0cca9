"""Pairing samples of rows with models that did not train on them."""

from dataclasses import replace

import numpy as np

from foldwise.arrays import Rows
from foldwise.data.dataset import Dataset
from foldwise.data.frames import as_array
from foldwise.data.holdout import Fold, hold_out
from foldwise.data.stored import frame_of
from foldwise.models.baseline import Baseline
from foldwise.models.linear.estimator import Linear
from foldwise.report.evidence import FoldModel, Ingredient, Trial
from foldwise.selection.assembly import chosen_estimator
from foldwise.selection.judging import Judge

# A sample holds at most this many rows and cells: one to test on, and one to fit a fold's model to again.
_HELD_OUT, _TRAINING = (2000, 400_000), (10_000, 2_000_000)
_FEWEST_ROWS = 100
_ENOUGH_ROWS, _MOST_FOLDS = 300, 5


def sample_of(dataset: Dataset, rows: Rows, seed: int) -> Dataset:
    """As many of `rows` as a model is probed on, in random order."""
    return _part(dataset, _sample(dataset, rows, _HELD_OUT, seed))


def trials_on_folds(judge: Judge, n_jobs: int | None) -> list[Trial]:
    """The last folds, which under time order have seen most, until they hold out enough rows."""
    dataset, seed, folds = judge.marking.dataset, judge.marking.seed, judge.marking.folds
    numbers = range(len(folds) - 1, -1, -1)[:_MOST_FOLDS]
    chosen: list[tuple[int | None, Fold]] = [(n, folds[n]) for n in numbers if dataset.weights[folds[n].test].any()]
    sizes = np.cumsum([len(fold.test) for _, fold in chosen])
    if not chosen or (len(folds) > _MOST_FOLDS and sizes[-1] < min(_ENOUGH_ROWS, len(dataset) // 4)):
        # Folds as small as leave-one-out's leave nothing to shuffle among.
        weighty = np.flatnonzero(dataset.weights)
        chosen = [(None, hold_out(weighty, max(1, len(weighty) // 3), dataset.facts, seed))]
    trials = []
    for number, fold in chosen[: int(np.searchsorted(sizes, _ENOUGH_ROWS)) + 1]:
        training = _part(dataset, np.sort(_sample(dataset, fold.train, _TRAINING, seed)))
        model = FoldModel(_ingredients(judge, number), judge.verdict.is_blend, training, n_jobs)
        trials.append(Trial(model, sample_of(dataset, fold.test, seed)))
        if any(part.member is None and not isinstance(part.estimator, Linear | Baseline) for part in model.ingredients):
            break  # Only the cheapest models can be fitted again more than once.
    return trials


def _ingredients(judge: Judge, fold: int | None) -> list[Ingredient]:
    verdict = judge.verdict
    if not verdict.is_blend or verdict.blend is None:
        return [Ingredient(chosen_estimator(judge, verdict.winner))]
    parts = []
    for index in np.flatnonzero(verdict.blend).tolist():
        kept = judge.cards[index].members.get(verdict.columns[index])
        member = kept[fold] if kept and fold is not None else None
        parts.append(Ingredient(chosen_estimator(judge, index), verdict.blend[index], judge.bounds(index), member))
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
