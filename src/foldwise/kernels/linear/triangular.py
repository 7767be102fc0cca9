"""Triangular factors, on stacks of small float64 matrices, where LAPACK's calls would cost more than its work.

A row of zeros in a factor marks a column that depends on the columns before it.
"""

import math

from foldwise.arrays import Array
from foldwise.kernels.jit.decorators import inlined, kernel
from foldwise.kernels.simd.memory import Pointer, address, lanes, load, store
from foldwise.kernels.simd.streaming import load_some, store_some
from foldwise.kernels.simd.vector import fma


@inlined
def add_multiple(out: Pointer, factor: float, values: Pointer, count: int) -> None:
    """out += factor · values."""
    whole = count - count % lanes(out)
    for at in range(0, whole, lanes(out)):
        store(out + at, fma(load(values + at), factor, load(out + at)))
    if whole < count:
        rest, at = count - whole, out + whole
        store_some(at, rest, fma(load_some(values + whole, rest, out), factor, load_some(at, rest, out)))


@kernel
def cholesky_rows(matrices: Array, floors: Array, first: int, last: int) -> None:
    """Turn rows `first` to `last` of Gram matrices, less the earlier rows' share, into those of their factors.

    A row whose pivot is not above its floor becomes zeros.
    """
    height, width = matrices.shape[1:]
    for index in range(len(matrices)):
        matrix = address(matrices) + index * height * width
        for k in range(first, last):
            row = matrix + k * width
            for above in range(first, k):
                add_multiple(row + k, -matrix[above * width + k], matrix + (above * width + k), width - k)
            is_kept = row[k] > floors[index, k]
            scale = 1 / math.sqrt(row[k])
            for column in range(width):
                row[column] = row[column] * scale if is_kept and column >= k else 0.0


@kernel
def add_penalties(factors: Array, diagonals: Array, out: Array, scratch: Array) -> None:
    """out[f, a] becomes the factor of factors[f] stacked on the matrix with diagonals[f, a], by reflections.

    `scratch` has one row more than a factor.
    """
    height, width = factors.shape[1:]
    extra, sums = address(scratch), address(scratch) + height * width
    for index in range(len(out) * out.shape[1]):
        source, row = address(factors) + index // out.shape[1] * height * width, address(out) + index * height * width
        for at in range(height * width):
            row[at], extra[at] = source[at], 0.0
        for k in range(height):
            extra[k * width + k] = address(diagonals)[index * height + k]
            squares = 0.0
            for i in range(k + 1):
                squares += extra[i * width + k] ** 2
            if squares > 0:
                pivot = math.copysign(math.sqrt(row[k] ** 2 + squares), -row[k])
                lead, rest = row[k] - pivot, width - k - 1
                for column in range(k + 1, width):
                    sums[column] = row[column] * lead
                for i in range(k + 1):
                    add_multiple(sums + k + 1, extra[i * width + k], extra + (i * width + k + 1), rest)
                scale = 1 / (pivot * lead)
                for i in range(k + 1):
                    add_multiple(extra + (i * width + k + 1), extra[i * width + k] * scale, sums + k + 1, rest)
                add_multiple(row + k + 1, lead * scale, sums + k + 1, rest)
                row[k] = pivot
            row = row + width


@kernel
def back_substitute(factors: Array, sides: Array) -> None:
    """Replace each of `sides` by its product with its factor's inverse. A dependent column's row becomes zeros."""
    height, count = sides.shape[1:]
    for index in range(len(factors)):
        side = address(sides) + index * height * count
        for k in range(height - 1, -1, -1):
            row = side + k * count
            for below in range(k + 1, height):
                add_multiple(row, -factors[index, k, below], side + below * count, count)
            scale = 1 / factors[index, k, k] if factors[index, k, k] != 0 else 0.0
            for column in range(count):
                row[column] *= scale


@kernel
def shear(matrices: Array, into: Array, out_of: Array, factors: Array) -> None:
    """For each step in turn, add a multiple of one row of a matrix to another."""
    height, width = matrices.shape[1:]
    for index in range(len(matrices)):
        matrix = address(matrices) + index * height * width
        for step in range(len(into)):
            add_multiple(matrix + into[step] * width, factors[index, step], matrix + out_of[step] * width, width)
