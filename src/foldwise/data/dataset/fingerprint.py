"""Recognising a model's training rows without keeping them.

Each distinct row adds 1 or −1, by its hash, to one of a few counters. The dot product of two tables' counters
estimates how many rows they share, in any order (a count sketch).
"""

from dataclasses import dataclass
from math import sqrt

import numpy as np

from foldwise.arrays import Array
from foldwise.data.dataset.row_hashes import RowValues
from foldwise.errors import InputError

_COUNTERS = 2048
# Where a fresh row would have more twins than this by chance, finding its twin shows nothing.
_MOST_CHANCE_TWINS = 0.05
_STANDARD_ERRORS, _FEWEST_SHARED = 5, 5


@dataclass(frozen=True, eq=False)
class Fingerprint:
    counters: Array

    def share_of(self, hashes: Array) -> float:
        """About what share of these distinct rows were among the fingerprint's; 0 if that is lost in the noise."""
        counters, rows = _counted(hashes)
        own = self.counters.astype(np.int64)
        shared, error = int(own @ counters), sqrt(int(own @ own) * rows / _COUNTERS)
        return min(1, shared / rows) if shared >= max(_FEWEST_SHARED, _STANDARD_ERRORS * error) else 0.0

    def check(self) -> None:
        if self.counters.shape != (_COUNTERS,) or self.counters.dtype != np.int16:
            raise InputError("The fingerprint of the training rows is not what foldwise writes.")


def take_fingerprint(values: RowValues) -> Fingerprint | None:
    """`None` if the rows repeat by nature."""
    counters, distinct = _counted(values.hashes)
    if distinct < (1 - _MOST_CHANCE_TWINS / 2) * len(values):
        chance_twins = len(values) * values.match_probabilities().prod()
        if chance_twins > _MOST_CHANCE_TWINS or distinct < len(values) / 20:
            return None
    return Fingerprint(counters.astype(np.int16))


def _counted(hashes: Array) -> tuple[Array, int]:
    ordered = np.sort(hashes)
    distinct = ordered[np.concatenate([[True], ordered[1:] != ordered[:-1]])]
    counts = np.bincount((distinct % np.uint64(2 * _COUNTERS)).astype(np.intp), minlength=2 * _COUNTERS)
    return counts[:_COUNTERS] - counts[_COUNTERS:], len(distinct)
