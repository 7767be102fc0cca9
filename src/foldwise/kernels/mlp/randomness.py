"""Counter-based random numbers, so that results do not depend on how a fit is cut into kernel calls or threads."""

import numpy as np

from foldwise.arrays import Array
from foldwise.kernels.jit.decorators import inlined, subroutine
from foldwise.kernels.simd.memory import Pointer


@inlined
def _random_bits(counter: int) -> int:
    """32 random bits: the top half of SplitMix64's output number `counter`."""
    state = np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(state >> np.uint64(32))  # type: ignore[return-value]


@subroutine
def draw_dropout_keys(keys: Pointer, counter: int, rows: int) -> None:
    """Write a random int32 for each row, using the counters from `counter` on."""
    for row in range(rows):
        keys[row] = _random_bits(counter + row)


@subroutine
def shuffle(rows: Array, counter: int) -> None:
    """Fisher-Yates shuffle in place, using the counters from `counter` on."""
    for last in range(len(rows) - 1, 0, -1):
        other = (_random_bits(counter + last) * (last + 1)) >> 32
        rows[last], rows[other] = rows[other], rows[last]
