"""The most float32 arithmetic that this machine can do, measured with multiply-adds that never leave the registers."""

import os
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

from benchmarks.timing import best_time
from foldwise.kernels.simd.memory import address, load
from foldwise.kernels.simd.processor import LANES
from foldwise.kernels.simd.vector import fma, reduce_sum

TURNS, CHAINS = 20_000_000, 12


@numba.njit(nogil=True)
def multiply_and_add(values, turns):
    """Twelve sums that do not wait on each other keep every unit busy."""
    x = load(address(values))
    a, b, c, d, e, f, g, h, i, j, k, m = x, x + 1, x + 2, x + 3, x + 4, x + 5, x + 6, x + 7, x + 8, x + 9, -x, x - 1
    for _ in range(turns):
        a, b, c, d, e, f = fma(x, x, a), fma(x, x, b), fma(x, x, c), fma(x, x, d), fma(x, x, e), fma(x, x, f)
        g, h, i, j, k, m = fma(x, x, g), fma(x, x, h), fma(x, x, i), fma(x, x, j), fma(x, x, k), fma(x, x, m)
    return reduce_sum(a + b + c + d + e + f + g + h + i + j + k + m)


def peak_gigaflops():
    cores, values = os.cpu_count(), np.random.default_rng(0).random(LANES, np.float32) / 1000
    with ThreadPoolExecutor(cores) as pool:
        timed = best_time(lambda: list(pool.map(multiply_and_add, [values] * cores, [TURNS] * cores)))
    return 2 * CHAINS * LANES * TURNS * cores / timed.seconds / 1e9
