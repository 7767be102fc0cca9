"""How a pass over the rows is cut up: into vectors, cache-sized blocks, threads' chunks and interruptible steps.

A *cost* is a count of multiplications. No size depends on a clock or on the number of threads, so neither do results.
"""

from collections.abc import Generator, Iterator
from math import ceil
from typing import TypeAlias, TypeVar

import numpy as np

from foldwise.arrays import Floats
from foldwise.kernels.simd.processor import VECTOR_BYTES, aligned_zeros
from foldwise.models.jobs import Progress

FLOAT64_LANES = VECTOR_BYTES // 8
"""How many float64 values fill a vector."""
CHUNK_COST = 2**25
"""The cost of one thread's chunk: enough to hide the Python overhead around it."""
# A block of this many float64 values stays in a core's cache.
_BLOCK_VALUES = 2**16

T = TypeVar("T")
Interruptible: TypeAlias = Generator[None, None, T]
"""A long computation that yields often, so that a job can report progress and be stopped, and then returns a `T`."""


def aligned_matrix(n_rows: int, n_columns: int) -> Floats:
    """Zeros, with each row padded to whole vectors."""
    stride = ceil(n_columns / FLOAT64_LANES) * FLOAT64_LANES
    return aligned_zeros(n_rows * stride, np.float64).reshape(n_rows, stride)


def cache_blocks(n_rows: int, width: int, min_rows: int = 64) -> Iterator[slice]:
    """Slices of rows that stay in cache at `width` values a row."""
    size = max(min_rows, _BLOCK_VALUES // max(1, width))
    return (slice(start, start + size) for start in range(0, n_rows, size))


def chunk_count(cost: float, chunk_cost: float = CHUNK_COST) -> int:
    """How many chunks to cut a pass into: one, or an even number, so that two cores finish together."""
    if cost <= chunk_cost / 4:
        return 1
    return 2 * ceil(cost / chunk_cost / 2)


def split_evenly(n_items: int, n_chunks: int) -> list[tuple[int, int]]:
    """The start and stop of each chunk.

    >>> split_evenly(7, 2)
    [(0, 3), (3, 7)]
    """
    return [(n_items * chunk // n_chunks, n_items * (chunk + 1) // n_chunks) for chunk in range(n_chunks)]


def run_to_completion(computation: Interruptible[T]) -> T:
    while True:
        try:
            next(computation)
        except StopIteration as stop:
            result: T = stop.value
            return result


def with_progress(computation: Interruptible[T], fraction_done: float) -> Generator[Progress, None, T]:
    """Run `computation` inside a job, which reports `fraction_done` at each pause."""
    while True:
        try:
            next(computation)
        except StopIteration as stop:
            result: T = stop.value
            return result
        yield Progress(fraction_done)
