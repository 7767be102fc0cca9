"""Pairs of common values that never came together in training, though by chance they often would have.

Numbers are cut into a few bins of equal counts, so this also sees categories against numbers, and curved shapes.
"""

from dataclasses import dataclass
from itertools import pairwise
from math import isqrt

import numpy as np

from foldwise.arrays import Array, Floats
from foldwise.data.table.features import FIRST_LEVEL, Features
from foldwise.data.table.schema import Schema
from foldwise.errors import InputError
from foldwise.models.novelty.ranges import MARKED_SHARE

_MOST_BINS, _MOST_CELLS = 6, 256
# An empty pair means something only if independence would have put this many rows in it.
_FEWEST_EXPECTED = 10


@dataclass(frozen=True, eq=False)
class Pairs:
    """A *cell* is a range of one number, or one code of a category."""

    columns: Array
    """Each cell's column, counting the numbers and then the categories."""
    bounds: Floats
    """Two rows: a cell holds the values above the first, up to the second."""
    unseen: Array
    """Two rows of cells that never came together, the most surprising first."""

    def first_unseen(self, features: Features) -> Array:
        """For each row, the first unseen pair that it holds, or −1."""
        inside = _in_cells(features, self.columns, self.bounds)
        found = np.full(len(features), -1)
        for number, (one, other) in reversed(list(enumerate(self.unseen.T.tolist()))):
            found[inside[one] & inside[other]] = number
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


def _in_cells(features: Features, columns: Array, bounds: Floats) -> Array:
    """Cells × rows."""
    inside, numbers = np.empty((len(columns), len(features)), bool), features.numbers.shape[1]
    for column in np.unique(columns).tolist():
        source = features.numbers[:, column] if column < numbers else features.codes[:, column - numbers]
        values, cells = np.array(source, np.float64), np.flatnonzero(columns == column)
        inside[cells] = (values > bounds[0, cells, np.newaxis]) & (values <= bounds[1, cells, np.newaxis])
    return inside


def fit_pairs(features: Features) -> Pairs | None:
    columns, bounds = _cells(features)
    inside = _in_cells(features, columns, bounds).astype(np.float32)
    together = inside @ inside.T
    # Two columns that are never filled together say nothing about each other's values.
    owners = np.equal.outer(np.unique(columns), columns).astype(np.float32)
    beside = together @ owners.T
    place = np.unique(columns, return_inverse=True)[1]
    both = np.maximum(owners @ beside, 1)[np.ix_(place, place)]
    expected = np.where(np.less.outer(columns, columns), beside[:, place] * beside[:, place].T / both, 0)
    # A pair that one row holds would be unseen without that row, which tells how often new rows will be marked.
    lonely = np.sort(expected[together == 1])[::-1]
    least = max(_FEWEST_EXPECTED, lonely[int(MARKED_SHARE * len(features)) :].max(initial=0))
    unseen = np.array(np.nonzero((together == 0) & (expected > least)), np.int64)
    if not unseen.size:
        return None
    cells, unseen = np.unique(unseen[:, np.argsort(-expected[*unseen], kind="stable")], return_inverse=True)
    return Pairs(columns[cells], bounds[:, cells], unseen.reshape(2, -1).astype(np.int64))


def _cells(features: Features) -> tuple[Array, Floats]:
    """The common levels of the categories, and then the bins of the numbers, until there are enough."""
    rows, numbers = features.numbers.shape
    cells: list[tuple[int, float, float]] = []
    for column, codes in enumerate(features.codes.T[: _MOST_CELLS // 4], numbers):
        counts = np.bincount(codes)
        common = np.flatnonzero(counts >= max(_FEWEST_EXPECTED, rows / 50))
        cells += [(column, code - 1, code) for code in common.tolist() if code >= FIRST_LEVEL]
    bins = min(_MOST_BINS, max(2, isqrt(rows // (2 * _FEWEST_EXPECTED))))
    for column, values in enumerate(features.numbers.T[: _MOST_CELLS // 2]):
        ordered = np.sort(values)
        if len(cells) < _MOST_CELLS and (count := np.searchsorted(ordered, np.inf)):
            edges = set(ordered[np.arange(1, bins) * (count - 1) // bins].tolist()) - {float(ordered[count - 1])}
            ends = [-np.inf, *sorted(edges), np.inf]
            cells += [(column, low, high) for low, high in pairwise(ends)]
    table = np.array(cells[:_MOST_CELLS], np.float64).reshape(-1, 3).T
    return table[0].astype(np.int64), table[1:]
