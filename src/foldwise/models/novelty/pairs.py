"""Pairwise novelty: common values that never co-occurred in training, though under independence they often would.

Numbers are cut into a few quantile bins, so this also covers categories against numbers, and nonlinear relations.
A *bin* is an interval of one number, or one level of a category.
"""

from dataclasses import dataclass
from itertools import pairwise
from math import isqrt

import numpy as np

from foldwise.arrays import Array, Floats
from foldwise.data.table.features import FIRST_LEVEL, Features
from foldwise.data.table.schema import Schema
from foldwise.errors import InputError
from foldwise.models.novelty.ranges import FALSE_POSITIVE_RATE

_MAX_BINS_PER_NUMBER = 6
_MAX_BINS = 256
# An empty pair of bins is evidence only if its expected count under independence is above this.
_MIN_EXPECTED_COUNT = 10


@dataclass(frozen=True, eq=False)
class UnseenPairs:
    columns: Array
    """Each bin's column index, counting the numbers and then the categories."""
    bounds: Floats
    """2 × bins: a bin holds the values in (lower, upper]."""
    unseen: Array
    """2 × pairs: the indices of bins that never co-occurred, by descending expected count."""

    def first_unseen(self, features: Features) -> Array:
        """For each row, the index of the first unseen pair that it falls in, or −1."""
        in_bin = _bin_indicators(features, self.columns, self.bounds)
        found = np.full(len(features), -1)
        for index, (first, second) in reversed(list(enumerate(self.unseen.T.tolist()))):
            found[in_bin[first] & in_bin[second]] = index
        return found

    def check(self, schema: Schema) -> None:
        if not (
            self.columns.dtype == self.unseen.dtype == np.int64
            and self.bounds.shape == (2, *self.columns.shape) == (2, self.columns.size)
            and self.unseen.shape == (2, self.unseen.size // 2)
            and ((self.columns >= 0) & (self.columns < len(schema.inputs))).all()
            and ((self.unseen >= 0) & (self.unseen < len(self.columns))).all()
        ):
            raise InputError("The summary of the training values does not match the columns.")


def fit_pairs(features: Features) -> UnseenPairs | None:
    """Returns `None` if no pair is notably absent."""
    columns, bounds = _make_bins(features)
    in_bin = _bin_indicators(features, columns, bounds).astype(np.float32)
    observed = in_bin @ in_bin.T
    expected = _expected_counts(observed, columns)
    # A pair seen once would be unseen without that row, so such pairs estimate how often new rows will be flagged
    # (Good–Turing). The threshold is raised until few enough of them pass it.
    singletons = np.sort(expected[observed == 1])[::-1]
    n_flagged = int(FALSE_POSITIVE_RATE * len(features))
    threshold = max(_MIN_EXPECTED_COUNT, singletons[n_flagged:].max(initial=0))
    pairs = np.array(np.nonzero((observed == 0) & (expected > threshold)), np.int64)
    if not pairs.size:
        return None
    pairs = pairs[:, np.argsort(-expected[*pairs], kind="stable")]
    used_bins, renumbered = np.unique(pairs, return_inverse=True)
    return UnseenPairs(columns[used_bins], bounds[:, used_bins], renumbered.reshape(2, -1).astype(np.int64))


def _expected_counts(observed: Floats, columns: Array) -> Floats:
    """Bins × bins: the counts under independence, for each pair of columns once, and 0 elsewhere.

    Each contingency table counts only the rows that are in a bin of both columns, since two columns that are never
    present together say nothing about each other's values.
    """
    distinct_columns, column_of_bin = np.unique(columns, return_inverse=True)
    membership = np.equal.outer(distinct_columns, columns).astype(np.float32)  # columns × bins
    bin_totals = observed @ membership.T  # bins × columns
    marginals = bin_totals[:, column_of_bin]
    totals = np.maximum(membership @ bin_totals, 1)[np.ix_(column_of_bin, column_of_bin)]
    return np.where(np.less.outer(columns, columns), marginals * marginals.T / totals, 0)


def _bin_indicators(features: Features, columns: Array, bounds: Floats) -> Array:
    """Bins × rows: whether each row is in each bin."""
    in_bin = np.empty((len(columns), len(features)), bool)
    n_numbers = features.numbers.shape[1]
    for column in np.unique(columns).tolist():
        source = features.numbers[:, column] if column < n_numbers else features.codes[:, column - n_numbers]
        values = np.array(source, np.float64)
        bins = np.flatnonzero(columns == column)
        in_bin[bins] = (values > bounds[0, bins, np.newaxis]) & (values <= bounds[1, bins, np.newaxis])
    return in_bin


def _make_bins(features: Features) -> tuple[Array, Floats]:
    """The bins' columns and bounds: first the categories' common levels, then the numbers, up to `_MAX_BINS`."""
    n_rows, n_numbers = features.numbers.shape
    bins: list[tuple[int, float, float]] = []
    for column, codes in enumerate(features.codes.T[: _MAX_BINS // 4], n_numbers):
        common = np.flatnonzero(np.bincount(codes) >= max(_MIN_EXPECTED_COUNT, n_rows / 50))
        bins += [(column, code - 1, code) for code in common.tolist() if code >= FIRST_LEVEL]
    bins_per_number = min(_MAX_BINS_PER_NUMBER, max(2, isqrt(n_rows // (2 * _MIN_EXPECTED_COUNT))))
    for column, values in enumerate(features.numbers.T[: _MAX_BINS // 2]):
        if len(bins) < _MAX_BINS:
            bins += [(column, lower, upper) for lower, upper in pairwise(_quantile_edges(values, bins_per_number))]
    table = np.array(bins[:_MAX_BINS], np.float64).reshape(-1, 3).T
    return table[0].astype(np.int64), table[1:]


def _quantile_edges(values: Floats, n_bins: int) -> list[float]:
    """The edges, from −∞ to ∞, of up to `n_bins` bins with equal counts. Empty if every value is missing."""
    ordered = np.sort(values)
    n_present = np.searchsorted(ordered, np.inf)
    if n_present == 0:
        return []
    quantiles = ordered[np.arange(1, n_bins) * (n_present - 1) // n_bins]
    inner_edges = set(quantiles.tolist()) - {float(ordered[n_present - 1])}
    return [-np.inf, *sorted(inner_edges), np.inf]
