"""The weighted sums of each column of numbers over some rows, which are read where they lie."""

import numpy as np

from foldwise.arrays import Array, read_only
from foldwise.kernels.encoding.standardising import Moments, Standardised, add_moments
from foldwise.kernels.simd.processor import whole_vectors
from foldwise.threads import map_blocks

_SHARE_CELLS = 2**19


def unscaled(numbers: Array, rows: Array) -> Standardised:
    """A table whose centres and scales are zeros, to be filled in."""
    return Standardised(read_only(numbers), rows, *np.zeros((2, whole_vectors(numbers.shape[1]))))


def measure(table: Standardised, weights: Array, n_jobs: int | None) -> Moments:
    """`weights` are those of all the numbers' rows. The table's scales are not used."""

    def of_share(start: int) -> Array:
        sums = np.zeros((len(Moments._fields), len(table.centres)))
        if sums.size:
            add_moments(table._replace(rows=table.rows[start : start + step]), weights, Moments(*sums))
        return sums

    step = 64 + _SHARE_CELLS // max(1, len(table.centres))
    sums, *others = map_blocks(of_share, range(0, max(1, len(table.rows)), step), n_jobs)
    for other in others:
        sums[:-1] += other[:-1]
        np.maximum(sums[-1], other[-1], out=sums[-1])
    return Moments(*sums)
