"""Upper triangular factors of stacks of small float64 matrices, where LAPACK's call overhead would exceed its work.

A row of zeros in a factor means that its column is linearly dependent on the columns before it.
"""

import math

from foldwise.arrays import Array
from foldwise.kernels.jit.decorators import inlined, kernel
from foldwise.kernels.simd.memory import Pointer, address, lanes, load, load_partial, store, store_partial
from foldwise.kernels.simd.vector import fma


@inlined
def axpy(y: Pointer, a: float, x: Pointer, count: int) -> None:
    """y += a · x, over `count` values."""
    whole = count - count % lanes(y)
    for at in range(0, whole, lanes(y)):
        store(y + at, fma(load(x + at), a, load(y + at)))
    if whole < count:
        rest = count - whole
        tail = y + whole
        store_partial(tail, rest, fma(load_partial(x + whole, rest, y), a, load_partial(tail, rest, y)))


@kernel
def cholesky_panel(matrices: Array, min_pivots: Array, first: int, last: int) -> None:
    """One panel of a blocked Cholesky factorisation: factor rows `first:last` of each Gram matrix in place.

    The earlier panels' contribution must already be subtracted. A row whose pivot is not above its entry in
    `min_pivots` becomes zeros.
    """
    height, width = matrices.shape[1:]
    for index in range(len(matrices)):
        matrix = address(matrices) + index * height * width
        for k in range(first, last):
            row = matrix + k * width
            for above in range(first, k):
                axpy(row + k, -matrix[above * width + k], matrix + (above * width + k), width - k)
            is_independent = row[k] > min_pivots[index, k]
            scale = 1 / math.sqrt(row[k])
            for column in range(width):
                row[column] = row[column] * scale if is_independent and column >= k else 0.0


@kernel
def qr_append_diagonals(factors: Array, diagonals: Array, out: Array, scratch: Array) -> None:
    """Set out[f, a] to the R factor of factors[f] stacked on diag(diagonals[f, a]), by Householder reflections.

    This adds a ridge penalty without forming a Gram matrix. `scratch` has one row more than a factor.
    """
    height, width = factors.shape[1:]
    appended = address(scratch)
    dots = address(scratch) + height * width
    for index in range(len(out) * out.shape[1]):
        source = address(factors) + index // out.shape[1] * height * width
        row = address(out) + index * height * width
        for at in range(height * width):
            row[at] = source[at]
            appended[at] = 0.0
        for k in range(height):
            appended[k * width + k] = address(diagonals)[index * height + k]
            squared_norm = 0.0
            for i in range(k + 1):
                squared_norm += appended[i * width + k] ** 2
            if squared_norm > 0:
                # The Householder vector is `head` followed by column k of the appended rows.
                pivot = math.copysign(math.sqrt(row[k] ** 2 + squared_norm), -row[k])
                head = row[k] - pivot
                rest = width - k - 1
                for column in range(k + 1, width):
                    dots[column] = row[column] * head
                for i in range(k + 1):
                    axpy(dots + k + 1, appended[i * width + k], appended + (i * width + k + 1), rest)
                scale = 1 / (pivot * head)
                for i in range(k + 1):
                    axpy(appended + (i * width + k + 1), appended[i * width + k] * scale, dots + k + 1, rest)
                axpy(row + k + 1, head * scale, dots + k + 1, rest)
                row[k] = pivot
            row = row + width


@kernel
def back_substitute(factors: Array, right_hand_sides: Array) -> None:
    """Solve R · x = b in place, for each factor and its right-hand sides. A dependent column's row becomes zeros."""
    height, n_sides = right_hand_sides.shape[1:]
    for index in range(len(factors)):
        solution = address(right_hand_sides) + index * height * n_sides
        for k in range(height - 1, -1, -1):
            row = solution + k * n_sides
            for below in range(k + 1, height):
                axpy(row, -factors[index, k, below], solution + below * n_sides, n_sides)
            scale = 1 / factors[index, k, k] if factors[index, k, k] != 0 else 0.0
            for column in range(n_sides):
                row[column] *= scale


@kernel
def apply_row_operations(matrices: Array, destinations: Array, sources: Array, multipliers: Array) -> None:
    """For each step s in turn, matrices[m, destinations[s]] += multipliers[m, s] · matrices[m, sources[s]]."""
    height, width = matrices.shape[1:]
    for index in range(len(matrices)):
        matrix = address(matrices) + index * height * width
        for step in range(len(destinations)):
            axpy(matrix + destinations[step] * width, multipliers[index, step], matrix + sources[step] * width, width)
