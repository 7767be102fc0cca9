"""Rows that are copies of each other, and rows that are one specimen measured several times.

Few discrete inputs repeat by nature, and new rows will repeat them too. So rows count as copies only where they
agree far more often than their columns would by chance, and only in sets that are a small part of the table.
"""

from dataclasses import dataclass, replace
from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl

from foldwise.arrays import Array, Floats
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.row_hashes import RowValues, pair_count, set_sizes
from foldwise.data.table.frames import as_frame, float_columns, is_frame, is_sparse
from foldwise.data.table.sparse import band_sums, sound_rows

# Correlated columns alone make rows agree two or three times as often as independent ones.
_TIMES_CHANCE = 4
_LARGEST_SHARE = 0.04
_PROBED_COLUMNS = 3
# Specimens are worth a note when this share of the distinct rows belongs to one, and there are this many.
_SPECIMEN_SHARE, _FEWEST_SPECIMENS = 0.3, 10


def find_duplicates(inputs: RowValues, targets: Floats) -> Array | None:
    """A number from 0 for each row, which its copies share; or `None` if there are no copies.

    Equal inputs are enough. Where those repeat by nature, the targets must be equal too.
    """
    if set_sizes(inputs.hashes).max() == 1:
        return None
    for values in (inputs, RowValues((*inputs.parts, targets))):
        _, firsts, sets, sizes = np.unique(values.hashes, return_index=True, return_inverse=True, return_counts=True)
        is_small = sizes <= max(2, _LARGEST_SHARE * len(values))
        rows = np.flatnonzero(is_small[sets])
        if len(rows) and _exceeds_chance(sizes[is_small], values.match_chances(rows)):
            leaders = np.where(is_small[sets], firsts[sets], np.arange(len(values)))
            return np.asarray(np.cumsum(leaders == np.arange(len(values)))[leaders] - 1)
    return None


def copies_as_given(X: Any, targets: Array) -> Array | None:
    """`find_duplicates` for inputs that have no schema. Those that are not a plain table are not looked into."""
    if _differ_plainly(X):
        return None
    if is_frame(X):
        frame = as_frame(X)
        if not frame.width or any(series.dtype.is_nested() or series.dtype == pl.Object for series in frame):
            return None
        X = np.column_stack([(s if s.dtype.is_float() else s.rank("dense")).to_numpy() for s in frame])
    elif is_sparse(X) and X.ndim == 2 and X.shape[1]:
        X = band_sums(sound_rows(X))
    if not (isinstance(X, np.ndarray) and X.ndim == 2 and X.size and X.dtype.kind in "biuf"):
        return None
    return find_duplicates(RowValues((np.asarray(X),)), targets)


def _differ_plainly(X: Any) -> bool:
    """Whether a few of the columns are measurements that tell every row apart, so the rest need no look."""
    if isinstance(X, np.ndarray):
        columns = list(X.T[:_PROBED_COLUMNS]) if X.ndim == 2 and X.dtype.kind == "f" else []
    else:
        columns = list(islice(float_columns(X), _PROBED_COLUMNS))
    if not columns:
        return False
    mixture = np.zeros(len(columns[0]))
    with np.errstate(over="ignore", invalid="ignore"):
        for place, column in enumerate(columns):
            part = column * np.sqrt(place + 2)
            mixture += np.where(part == part, part, 0)
    mixture.sort()
    return bool((mixture[1:] > mixture[:-1]).all())


def with_copies_together(dataset: Dataset, cv: Any) -> Dataset:
    """The dataset with its copies as groups, if `cv` is a number of folds and nothing else binds the rows."""
    if not isinstance(cv, Integral) or dataset.groups is not None or dataset.times is not None:
        return dataset
    copies = copies_as_given(dataset.X, dataset.targets)
    return dataset if copies is None or copies.max() + 1 < cv else replace(dataset, groups=copies)


def _exceeds_chance(sizes: Array, chances: Floats) -> bool:
    return bool(pair_count(sizes) > _TIMES_CHANCE * pair_count(sizes.sum(keepdims=True)) * chances.prod())


@dataclass(frozen=True)
class RepeatedMeasures:
    varying: str
    """The one input in which a specimen's rows differ."""
    count: int
    share: float
    """The share of the distinct rows that match another in every other input."""


def find_repeated_measures(dataset: Dataset, inputs: RowValues) -> RepeatedMeasures | None:
    columns = (*dataset.schema.numbers, *dataset.schema.categories)
    if len(columns) < 3 or not _may_match(inputs):
        return None
    distinct = np.sort(np.unique(inputs.hashes, return_index=True)[1])
    chances, best = inputs.match_chances(distinct), None
    for place, own in enumerate(inputs.column_hashes()):
        sizes = set_sizes((inputs.hashes - own)[distinct])
        share = float(sizes[sizes > 1].sum() / len(distinct))
        is_plain = share >= _SPECIMEN_SHARE and np.count_nonzero(sizes > 1) >= _FEWEST_SPECIMENS
        if is_plain and (best is None or share > best.share) and _exceeds_chance(sizes, np.delete(chances, place)):
            best = RepeatedMeasures(columns[place].name, len(sizes), share)
    return best


def _may_match(inputs: RowValues) -> bool:
    """Two sets of columns that hardly repeat settle it, since leaving out one column leaves one of the sets whole."""
    unrepeated, together = 0, np.zeros(len(inputs), np.uint64)
    for column in inputs.column_hashes():
        sizes = set_sizes(together := together + column)
        if sizes[sizes > 1].sum() < _SPECIMEN_SHARE * len(sizes):
            unrepeated, together = unrepeated + 1, np.zeros_like(together)
        if unrepeated == 2:
            return False
    return True
