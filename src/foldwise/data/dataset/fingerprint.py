"""A count sketch of a model's training rows, which recognises them later without storing them.

Each distinct row adds 1 or −1, by its hash, to one of a few counters. The dot product of two tables' counters
estimates how many rows they have in common, in any order.
"""

from dataclasses import dataclass
from math import sqrt

import numpy as np

from foldwise.arrays import Array
from foldwise.data.dataset.row_hashes import RowValues
from foldwise.errors import InputError

_N_COUNTERS = 2048
# If a new row is expected to match more training rows than this by chance, a match is no evidence of leakage.
_MAX_CHANCE_MATCHES = 0.05
# An overlap is reported only if it is at least this many rows, and this many standard errors.
_MIN_OVERLAP_ROWS = 5
_MIN_Z_SCORE = 5


@dataclass(frozen=True, eq=False)
class Fingerprint:
    counters: Array

    def overlap_fraction(self, hashes: Array) -> float:
        """Estimate the fraction of these distinct rows that were training rows. 0 if it is within the noise."""
        counters, n_distinct = _count_sketch(hashes)
        trained = self.counters.astype(np.int64)
        overlap = int(trained @ counters)
        standard_error = sqrt(int(trained @ trained) * n_distinct / _N_COUNTERS)
        if overlap < max(_MIN_OVERLAP_ROWS, _MIN_Z_SCORE * standard_error):
            return 0.0
        return min(1, overlap / n_distinct)

    def check(self) -> None:
        if self.counters.shape != (_N_COUNTERS,) or self.counters.dtype != np.int16:
            raise InputError("The fingerprint of the training rows is not what foldwise writes.")


def take_fingerprint(values: RowValues) -> Fingerprint | None:
    """Returns `None` if equal rows are common by chance, as with a few categorical inputs."""
    counters, n_distinct = _count_sketch(values.hashes)
    n_rows = len(values)
    if n_distinct < (1 - _MAX_CHANCE_MATCHES / 2) * n_rows:
        chance_matches = n_rows * values.match_probabilities().prod()
        if chance_matches > _MAX_CHANCE_MATCHES or n_distinct < n_rows / 20:
            return None
    return Fingerprint(counters.astype(np.int16))


def _count_sketch(hashes: Array) -> tuple[Array, int]:
    """The counters of the distinct hashes, and how many are distinct."""
    ordered = np.sort(hashes)
    distinct = ordered[np.concatenate([[True], ordered[1:] != ordered[:-1]])]
    buckets = (distinct % np.uint64(2 * _N_COUNTERS)).astype(np.intp)
    counts = np.bincount(buckets, minlength=2 * _N_COUNTERS)
    return counts[:_N_COUNTERS] - counts[_N_COUNTERS:], len(distinct)
