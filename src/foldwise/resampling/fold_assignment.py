"""Dealing rows, or whole groups, into shuffled folds of about equal size and mix of classes."""

import numpy as np
from scipy.sparse import csr_array
from sklearn import model_selection

from foldwise.arrays import Array
from foldwise.data.dataset.holdout import SplitConstraints, class_of_each_group

# Chance balances the groups that hold less than this fraction of a fold's rows, and of its rows of each class.
_MAX_LIGHT_FRACTION = 0.1
# Groups whose sizes are within this factor may be placed in either order, so that repeats cut different folds.
_ORDER_JITTER = 1.5


def assign_folds(count: int, n_rows: int, constraints: SplitConstraints, seed: int) -> Array:
    """Each row's fold. There must be at least `count` rows, or groups."""
    strata = constraints.strata
    groups = constraints.groups
    if groups is None:
        return _deal(count, n_rows, strata, seed)
    classes = None if strata is None else class_of_each_group(strata, groups)
    fold_of_group = _deal(count, int(groups.max()) + 1, classes, seed)
    return _rebalance(fold_of_group, count, groups, strata, seed)[groups]


def _deal(count: int, n_units: int, strata: Array | None, seed: int) -> Array:
    """Each unit's fold, with as many units in one as in another."""
    folds = np.empty(n_units, np.min_scalar_type(count))
    if strata is not None and np.unique_counts(strata).counts.min() < count:
        # scikit-learn warns of, or refuses, a class with fewer rows than folds. Dealing them in turn spreads it evenly.
        folds[np.lexsort((np.random.default_rng(seed).random(n_units), strata))] = np.arange(n_units) % count
        return folds
    splitter = model_selection.KFold if strata is None else model_selection.StratifiedKFold
    for fold, (_, test) in enumerate(splitter(count, shuffle=True, random_state=seed % 2**32).split(folds, strata)):
        folds[test] = fold
    return folds


def _rebalance(fold_of_group: Array, count: int, groups: Array, strata: Array | None, seed: int) -> Array:
    """Place the heavy groups again, heaviest first, each in the fold that has least of what it brings.

    An empty fold has least of everything, so none stays empty.
    """
    fractions = _fractions(groups, strata)
    heaviness = np.maximum.reduceat(fractions.data, fractions.indptr[:-1])
    is_heavy = (heaviness > _MAX_LIGHT_FRACTION / count) & (np.bincount(groups) > 1)
    heavy = np.flatnonzero(is_heavy)
    if not len(heavy):
        return fold_of_group
    loads = np.array([fractions.T @ (~is_heavy & (fold_of_group == fold)) for fold in range(count)])
    jitter = np.random.default_rng(seed).uniform(1, _ORDER_JITTER, len(heavy))
    for group in heavy[np.argsort(-heaviness[heavy] * jitter)]:
        cells = slice(fractions.indptr[group], fractions.indptr[group + 1])
        columns = fractions.indices[cells]
        fold = (loads[:, columns] @ fractions.data[cells]).argmin()
        loads[fold, columns] += fractions.data[cells]
        fold_of_group[group] = fold
    return fold_of_group


def _fractions(groups: Array, strata: Array | None) -> csr_array:
    """For each group, its fraction of all the rows, and then of each class's."""
    columns = np.zeros(len(groups), np.intp)
    if strata is not None:
        columns = np.concatenate([columns, 1 + strata])
        groups = np.tile(groups, 2)
    return csr_array((1 / np.bincount(columns)[columns], (groups, columns)))
