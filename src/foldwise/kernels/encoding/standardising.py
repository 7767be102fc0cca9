"""Chosen rows of a table of numbers, standardised as they are read, so that a fold is never a copy."""

import math
from typing import NamedTuple

from foldwise.arrays import Array
from foldwise.kernels.jit.decorators import inlined, keep_loops_rolled, kernel, subroutine
from foldwise.kernels.simd.memory import Pointer, address, lanes, load, store
from foldwise.kernels.simd.streaming import load_some, store_some
from foldwise.kernels.simd.tiles import Matrix
from foldwise.kernels.simd.vector import Vector, at_least, fma, splat, where

# Rows whose sums stay in registers.
_RUN = 8


class Standardised(NamedTuple):
    """(numbers[rows] − centres)·scales in float64, where a missing number gives 0."""

    numbers: Array
    """Read-only, in either precision."""
    rows: Array
    centres: Array
    """Like `scales`, it is padded with zeros to whole vectors."""
    scales: Array


@inlined
def row_start(table: Standardised, position: int) -> Pointer:
    return address(table.numbers) + table.rows[position] * table.numbers.shape[1]


@subroutine
def read_rows(table: Standardised, start: int, count: int, out: Matrix) -> None:
    """Fill `out` with so many rows from position `start`. Four share each load of the centres and scales."""
    keep_loops_rolled()
    step, last, columns = lanes(out.start), start + count - 1, table.numbers.shape[1]
    whole = columns & -step
    for first in range(start, start + count, 4):
        rows = (
            row_start(table, first),
            row_start(table, min(first + 1, last)),
            row_start(table, min(first + 2, last)),
            row_start(table, min(first + 3, last)),
        )
        target = Matrix(out.start + (first - start) * out.stride, out.stride)
        for at in range(0, whole, step):
            _read_four(table, rows, at, step, target)
        if whole < columns:
            _read_four(table, rows, whole, columns - whole, target)


@inlined
def _read_four(table: Standardised, rows: tuple[Pointer, ...], at: int, left: int, out: Matrix) -> None:
    centre, scale = load(address(table.centres) + at), load(address(table.scales) + at)
    store(out.start + at, _standardised(rows[0] + at, left, centre, scale, out.start))
    store(out.start + (out.stride + at), _standardised(rows[1] + at, left, centre, scale, out.start))
    store(out.start + (2 * out.stride + at), _standardised(rows[2] + at, left, centre, scale, out.start))
    store(out.start + (3 * out.stride + at), _standardised(rows[3] + at, left, centre, scale, out.start))


@inlined
def _standardised(source: Pointer, left: int, centre: Vector, scale: Vector, like: Pointer) -> Vector:
    values = load_some(source, left, like)
    return where(values == values, (values - centre) * scale, 0)


@kernel
def weigh_rows(table: Standardised, positions: Array, roots: Array, out: Array) -> None:
    """Each row of `out` becomes its root times a 1 and the values of the table's row at its position."""
    count = table.numbers.shape[1]
    for place in range(len(positions)):
        row, target = row_start(table, positions[place]), address(out) + place * (count + 1)
        target[0] = root = roots[place]
        for at in range(0, count, lanes(target)):
            centre, scale = load(address(table.centres) + at), load(address(table.scales) + at)
            store_some(target + (1 + at), count - at, _standardised(row + at, count - at, centre, scale, target) * root)


@kernel
def fill_gaps(numbers: Array, fills: Array, out: Array) -> None:
    """out = numbers, in its own precision, with `fills` for the missing ones."""
    count, like = numbers.shape[1], address(out)
    for position in range(len(numbers)):
        row = address(numbers) + position * count
        for at in range(0, count, lanes(like)):
            values, fill = load_some(row + at, count - at, like), load_some(address(fills) + at, count - at, like)
            store_some(like + (position * count + at), count - at, where(values == values, values, fill))


class Moments(NamedTuple):
    """For each column, padded to whole vectors. Distances are from the centres, and sums are weighted."""

    distances: Array
    squares: Array
    present: Array
    """The weight of the rows that have a number."""
    absent: Array
    furthest: Array


@kernel
def add_moments(table: Standardised, weights: Array, moments: Moments) -> None:
    count, like = table.numbers.shape[1], address(table.centres)
    for first in range(0, len(table.rows), _RUN):
        for at in range(0, count, lanes(like)):
            distances = squares = present = absent = splat(0, like)
            centre, furthest = load(like + at), load(address(moments.furthest) + at)
            for position in range(first, min(first + _RUN, len(table.rows))):
                values, weight = (
                    load_some(row_start(table, position) + at, count - at, like),
                    weights[table.rows[position]],
                )
                distance = where(values == values, values - centre, 0)
                distances, squares = fma(distance, weight, distances), fma(distance * distance, weight, squares)
                present += where(values == values, weight, 0)
                absent += where(values == values, 0, weight)
                furthest = at_least(furthest, abs(distance))
            _add(address(moments.distances) + at, distances)
            _add(address(moments.squares) + at, squares)
            _add(address(moments.present) + at, present)
            _add(address(moments.absent) + at, absent)
            store(address(moments.furthest) + at, furthest)


@inlined
def _add(sums: Pointer, more: Vector) -> None:
    store(sums, load(sums) + more)


@kernel
def fill_scales(table: Standardised, moments: Moments) -> bool:
    """Set the table's scales to what makes each variance 1, or to 0 for a constant column.

    Returns whether every variance is within the range of float64.
    """
    for column in range(table.numbers.shape[1]):
        spread = math.sqrt(moments.squares[column] / (moments.present[column] + moments.absent[column]))
        # The mean of a constant is rounded, so a small spread sends us back to the values themselves.
        is_constant = spread <= 1e-9 * abs(table.centres[column]) and _is_constant(table, column)
        if not (is_constant or 0 < spread < math.inf):
            return False
        table.scales[column] = 0.0 if is_constant else 1 / spread
    return True


@inlined
def _is_constant(table: Standardised, column: int) -> bool:
    first = math.nan
    for position in range(len(table.rows)):
        value = float(row_start(table, position)[column])
        first = first if first == first else value
        if abs(value - first) > 1e-15 * abs(table.centres[column]):
            return False
    return True
