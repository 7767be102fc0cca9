"""A holdout split, for a test set or for early stopping."""

from typing import NamedTuple

import numpy as np

from foldwise.arrays import Array, Rows, unique_inverse
from foldwise.errors import InputError

# A group that is this many times the rows asked for would overshoot by itself, so it is the last to be held out.
_MAX_GROUP_TO_COUNT = 1.5


class Fold(NamedTuple):
    """Row indices. As in scikit-learn's splitters, `test` is whatever is held out: usually validation rows."""

    train: Rows
    test: Rows


class SplitConstraints(NamedTuple):
    """What a split must respect. Each is an integer for every row of the dataset, or `None`."""

    strata: Array | None = None
    groups: Array | None = None
    times: Array | None = None

    @property
    def has_independent_rows(self) -> bool:
        """Whether neither groups nor time order say which rows belong together. Duplicates are grouped only then."""
        return self.groups is None and self.times is None


def hold_out(rows: Rows, count: int, constraints: SplitConstraints, seed: int, min_groups: int = 1) -> Fold:
    """Hold out about `count` of `rows`: the latest if they have times, and otherwise a stratified random sample.

    A group, a repeated row and the rows of one time stay on one side. A random sample leaves each class a
    row for training, unless groups mix the classes.
    """
    if count == 0:
        return Fold(rows, rows[:0])
    if constraints.times is not None:
        return _hold_out_latest(rows, count, constraints.times[rows], constraints.groups)
    rng = np.random.default_rng(seed)
    group_of_row = unique_inverse(rows if constraints.groups is None else constraints.groups[rows])[1]
    sizes = np.bincount(group_of_row)
    shuffled = rng.permutation(len(sizes))
    # The groups with the lowest keys are held out.
    keys = np.arange(len(sizes))
    if constraints.strata is not None:
        strata = class_of_each_group(constraints.strata[rows], group_of_row)
        keys = _quantile_within_class(strata[shuffled], rng)
    n_groups = count
    if len(sizes) < len(rows):
        if (is_large := sizes[shuffled] > _MAX_GROUP_TO_COUNT * max(count, np.median(sizes))).any():
            keys = np.where(is_large, keys.max(), keys) + is_large
        cumulative_rows = np.cumsum(sizes[shuffled[np.argsort(keys, kind="stable")]])
        n_groups = max(min_groups, int(abs(cumulative_rows - count).argmin()) + 1)
    is_held_out = np.zeros(len(sizes), bool)
    is_held_out[shuffled[_lowest(keys, min(n_groups, len(sizes) - 1))]] = True
    return _nonempty(fold_from_mask(is_held_out[group_of_row], rows))


def class_of_each_group(strata: Array, groups: Array) -> Array:
    """The class that a group is stratified by: the rarest among its rows, which a split may run out of."""
    classes = np.empty(groups.max() + 1, np.min_scalar_type(strata.max()))
    if len(classes) == len(groups):
        classes[groups] = strata
        return classes
    rarest_first = np.argsort(np.bincount(strata), kind="stable").astype(classes.dtype)
    ranks = np.full(len(classes), len(rarest_first) - 1)
    np.minimum.at(ranks, groups, np.argsort(rarest_first)[strata])
    return rarest_first.take(ranks)


def _hold_out_latest(rows: Rows, count: int, times: Array, groups: Array | None) -> Fold:
    is_held_out = times >= max(np.sort(times)[-count], times.min() + 1)
    fold = purge_groups(_nonempty(fold_from_mask(is_held_out, rows)), groups)
    if len(fold.train) == 0:
        raise groups_span_time_error()
    return fold


def fold_from_mask(is_held_out: Array, rows: Rows | None = None) -> Fold:
    """The mask has an entry for each of `rows`, or for every row of the dataset."""
    train = np.flatnonzero(~is_held_out)
    test = np.flatnonzero(is_held_out)
    return Fold(train, test) if rows is None else Fold(rows[train], rows[test])


def _lowest(values: Array, count: int) -> Rows:
    """The indices of the `count` lowest values. Ties go to the first."""
    limit = np.partition(values, count)[count]
    below = np.flatnonzero(values < limit)
    return np.concatenate([below, np.flatnonzero(values == limit)[: count - len(below)]])


def purge_groups(fold: Fold, groups: Array | None) -> Fold:
    """Drop from training any group that also has held-out rows."""
    if groups is None:
        return fold
    return Fold(fold.train[~np.isin(groups[fold.train], groups[fold.test])], fold.test)


def groups_span_time_error() -> InputError:
    return InputError(
        "Every earlier row's group also has later rows, so groups and order_by cannot both be kept. "
        "To score later rows of the same groups, give order_by alone; to score new groups, give groups alone."
    )


def _quantile_within_class(strata: Array, rng: np.random.Generator) -> Array:
    """Spread each class evenly over 0 to 1, so that any lowest part is stratified. A class's last row gets 1."""
    sizes = np.bincount(strata)
    ends = np.cumsum(sizes)
    by_class = np.arange(len(strata), dtype=np.float64) - np.repeat(ends - sizes, sizes)
    by_class += np.repeat(rng.uniform(0.45, 0.55, len(sizes)), sizes)
    by_class /= np.repeat(sizes, sizes)
    by_class[ends[sizes > 0] - 1] = 1
    quantiles = np.empty(len(strata))
    quantiles[np.argsort(strata, kind="stable")] = by_class
    return quantiles


def _nonempty(fold: Fold) -> Fold:
    if len(fold.train) == 0 or len(fold.test) == 0:
        raise InputError("There are too few rows, groups or distinct times to put some aside and train on the rest.")
    return fold
