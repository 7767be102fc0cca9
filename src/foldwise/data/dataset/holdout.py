"""Putting a share of the rows aside, for a test set or for early stopping."""

from typing import NamedTuple

import numpy as np

from foldwise.arrays import Array, Rows, distinct_values
from foldwise.errors import InputError


class Fold(NamedTuple):
    train: Rows
    test: Rows


class SplitConstraints(NamedTuple):
    """What a split must respect. Each is a whole number for every row of the dataset, if it is known."""

    strata: Array | None = None
    groups: Array | None = None
    times: Array | None = None


def hold_out(rows: Rows, count: int, facts: SplitConstraints, seed: int) -> Fold:
    """Put about `count` of `rows` aside: the latest if they have times, else a random, stratified choice.

    Groups stay whole, and so do the repeats of a row and the rows of one moment. The rarest class keeps
    at least one row for training.
    """
    if facts.times is not None:
        times = facts.times[rows]
        aside = times >= max(np.sort(times)[-count], times.min() + 1)
        fold = purge_groups(_checked(Fold(rows[~aside], rows[aside])), facts.groups)
        if len(fold.train) == 0:
            raise groups_span_time()
        return fold
    random, units = (
        np.random.default_rng(seed),
        distinct_values(rows if facts.groups is None else facts.groups[rows])[1],
    )
    sizes = np.bincount(units)
    order = random.permutation(len(sizes))
    places = np.arange(len(sizes))
    if facts.strata is not None:
        strata = np.empty(len(sizes), np.min_scalar_type(facts.strata.max()))
        strata[units] = facts.strata[rows]
        places = _place_in_class(strata[order], random)
    taken = max(1, count)
    if len(sizes) < len(rows):
        taken = int(abs(np.cumsum(sizes[order[np.argsort(places, kind="stable")]]) - count).argmin()) + 1
    is_aside = np.zeros(len(sizes), bool)
    is_aside[order[_lowest(places, min(taken, len(sizes) - 1))]] = True
    return _checked(fold_of(is_aside[units], rows))


def fold_of(held_out: Array, rows: Rows | None = None) -> Fold:
    """From whether each of `rows`, or of all rows, is held out."""
    train, test = np.flatnonzero(~held_out), np.flatnonzero(held_out)
    return Fold(train, test) if rows is None else Fold(rows[train], rows[test])


def _lowest(values: Array, count: int) -> Rows:
    """The places of so many of the lowest values. Of equal ones, the first are taken."""
    limit = np.partition(values, count)[count]
    below = np.flatnonzero(values < limit)
    return np.concatenate([below, np.flatnonzero(values == limit)[: count - len(below)]])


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
    sizes, places = np.bincount(strata), np.empty(len(strata))
    ends = np.cumsum(sizes)
    in_order = np.arange(len(strata), dtype=np.float64) - np.repeat(ends - sizes, sizes)
    in_order += np.repeat(random.uniform(0.45, 0.55, len(sizes)), sizes)
    in_order /= np.repeat(sizes, sizes)
    in_order[ends[sizes > 0] - 1] = 1
    places[np.argsort(strata, kind="stable")] = in_order
    return places


def _checked(fold: Fold) -> Fold:
    if len(fold.train) == 0 or len(fold.test) == 0:
        raise InputError("There are too few rows, groups or distinct times to put some aside and train on the rest.")
    return fold
