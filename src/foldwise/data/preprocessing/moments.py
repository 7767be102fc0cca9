"""Weighted moments of numeric columns over a subset of the rows, without copying those rows."""

import numpy as np

from foldwise.arrays import Array, read_only
from foldwise.kernels.encoding.column_stats import ColumnMoments, accumulate_moments
from foldwise.kernels.encoding.standardising import StandardisedRows
from foldwise.kernels.simd.processor import round_up_to_lanes
from foldwise.threads import map_blocks

_BLOCK_CELLS = 2**19


def select_rows(numbers: Array, rows: Array) -> StandardisedRows:
    """A view of `numbers[rows]` whose centres and scales are zeros, for the caller to set."""
    return StandardisedRows(read_only(numbers), rows, *np.zeros((2, round_up_to_lanes(numbers.shape[1]))))


def weighted_moments(view: StandardisedRows, weights: Array, n_jobs: int | None) -> ColumnMoments:
    """The moments about the view's centres. Its scales are ignored, and `weights` is indexed like its numbers."""
    block_rows = 64 + _BLOCK_CELLS // max(1, len(view.centres))

    def block_moments(start: int) -> Array:
        moments = np.zeros((len(ColumnMoments._fields), len(view.centres)))
        if moments.size:
            block = view._replace(rows=view.rows[start : start + block_rows])
            accumulate_moments(block, weights, ColumnMoments(*moments))
        return moments

    total, *others = map_blocks(block_moments, range(0, max(1, len(view.rows)), block_rows), n_jobs)
    for other in others:
        # The last field is a maximum, and the rest are sums.
        total[:-1] += other[:-1]
        np.maximum(total[-1], other[-1], out=total[-1])
    return ColumnMoments(*total)
