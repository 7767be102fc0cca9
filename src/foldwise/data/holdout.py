"""Putting a share of the rows aside, for a test set or for early stopping."""

from typing import NamedTuple

import numpy as np

from foldwise.arrays import Array, Rows
from foldwise.errors import InputError


class Fold(NamedTuple):
    train: Rows
    test: Rows


class RowFacts(NamedTuple):
    """What a split must respect. Each is a whole number for every row of the dataset, if it is known."""

    strata: Array | None = None
    groups: Array | None = None
    times: Array | None = None


def hold_out(rows: Rows, count: int, facts: RowFacts, seed: int) -> Fold:
    """Put about `count` of `rows` aside: the latest if they have times, else a random, stratified choice.

    Groups stay whole, and so do the repeats of a row and the rows of one moment. The rarest class keeps
    at least one row for training.
    """
    random = np.random.default_rng(seed)
    units = np.unique(rows if facts.groups is None else facts.groups[rows], return_inverse=True)[1]
    if facts.times is not None:
        times = facts.times[rows]
        aside = times >= max(np.sort(times)[-count], times.min() + 1)
        fold = purge_groups(_checked(Fold(rows[~aside], rows[aside])), facts.groups)
        if len(fold.train) == 0:
            raise groups_span_time()
        return fold
    sizes = np.bincount(units)
    order = random.permutation(len(sizes))
    if facts.strata is not None:
        strata = np.empty(len(sizes), np.intp)
        strata[units] = facts.strata[rows]
        order = order[np.argsort(_place_in_class(strata[order], random), kind="stable")]
    taken = int(abs(np.cumsum(sizes[order]) - count).argmin()) + 1
    aside = np.isin(units, order[: min(taken, len(order) - 1)])
    return _checked(Fold(rows[~aside], rows[aside]))


def purge_groups(fold: Fold, groups: Array | None) -> Fold:
    """Drop from training any group that also has held-out rows."""
    if groups is None:
        return fold
    return Fold(fold.train[~np.isin(groups[fold.train], groups[fold.test])], fold.test)


def groups_span_time() -> InputError:
    return InputError(
        "Every earlier row's group also has later rows, so groups and order_by cannot both be kept. "
        "To score later rows of the same groups, give order_by alone; to score new groups, give groups alone."
    )


def _place_in_class(strata: Array, random: np.random.Generator) -> Array:
    """Spread each class evenly over 0 to 1, so that any first part has the classes' shares."""
    sizes = np.bincount(strata)
    ranks = np.empty(len(strata))
    ranks[np.argsort(strata, kind="stable")] = np.arange(len(strata)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    places = (ranks + random.uniform(0.45, 0.55, len(sizes))[strata]) / sizes[strata]
    return np.where(ranks == sizes[strata] - 1, 1, places)


def _checked(fold: Fold) -> Fold:
    if len(fold.train) == 0 or len(fold.test) == 0:
        raise InputError("There are too few rows, groups or distinct times to put some aside and train on the rest.")
    return fold
