"""Hashing rows, to find equal ones in linear time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from foldwise.arrays import Array, Floats, Rows
from foldwise.data.table.features import Features
from foldwise.data.table.sparse import random_projection

# Saved fingerprints depend on these two, so they are part of the model file's format.
_STRIDE = np.uint64(0x9E3779B97F4A7C15)
_MULTIPLIER = np.uint64(0xD6E8FEB86659FD93)
_BLOCK_CELLS = 2**15
_SAMPLE_ROWS = 2048


@dataclass(frozen=True, eq=False)
class RowValues:
    """Matrices side by side. A row's hash is the sum of its cells' hashes, so a column's can be subtracted."""

    parts: tuple[Array, ...]

    @classmethod
    def of(cls, features: Features, *targets: Floats) -> "RowValues":
        """The numbers, then the categories, then any targets."""
        numbers = features.numbers if features.sparse is None else random_projection(features.sparse)
        return cls((numbers, features.codes, *targets))

    def __len__(self) -> int:
        return len(self.parts[0])

    def take(self, rows: Rows) -> "RowValues":
        return RowValues(tuple(part[rows] for part in self.parts))

    @cached_property
    def hashes(self) -> Array:
        sums = np.zeros(len(self), np.uint64)
        first = 0
        for part in self.parts:
            size = max(1, _BLOCK_CELLS // max(1, part.shape[1]))
            for start in range(0, len(part), size):
                sums[start : start + size] += np.einsum("rc->r", _hashed(part[start : start + size], first))
            first += part.shape[1]
        return sums

    def column_hashes(self) -> Iterator[Array]:
        columns = (column for part in self.parts for column in part.T)
        return (_hashed(column[:, np.newaxis], index)[:, 0] for index, column in enumerate(columns))

    def match_probabilities(self, rows: Rows | None = None) -> Floats:
        """For each column, the probability that two random rows (of `rows`, if given) are equal in it."""
        rows = np.arange(len(self)) if rows is None else rows
        if len(rows) > _SAMPLE_ROWS:
            rows = np.random.default_rng(0).choice(rows, _SAMPLE_ROWS, replace=False)
        pairs = max(1, pair_count(np.array([len(rows)])))
        return np.array([pair_count(value_counts(column)) / pairs for column in self.take(rows).column_hashes()])


def _hashed(values: Array, first_column: int) -> Array:
    """Equal values hash alike whatever their type, the sign of their zero or the bits of their NaN."""
    numbers = np.add(values, 0.0, dtype=np.float64)
    numbers[np.isnan(numbers)] = np.inf
    bits = numbers.view(np.uint64)
    bits += np.arange(first_column + 1, first_column + 1 + values.shape[1], dtype=np.uint64) * _STRIDE
    for _ in range(2):
        bits ^= bits >> np.uint64(32)
        bits *= _MULTIPLIER
    bits ^= bits >> np.uint64(32)
    return bits


def value_counts(values: Array) -> Array:
    """How often each distinct value occurs."""
    ordered = np.sort(values)
    return np.diff(np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1], [True]])))


def pair_count(sizes: Array) -> int:
    """The number of pairs within sets of these sizes."""
    return int(sizes @ (sizes - 1)) // 2
