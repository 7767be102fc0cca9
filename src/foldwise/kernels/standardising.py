"""Chosen rows of a table of numbers, standardised as they are read, so that a fold is never a copy."""

import math
from typing import NamedTuple

from foldwise.arrays import Array
from foldwise.kernels.compilation import inlined, keep_loops_rolled, kernel, subroutine
from foldwise.kernels.memory import Pointer, address, lanes, load, store
from foldwise.kernels.streaming import load_some, store_some
from foldwise.kernels.tiles import Matrix
from foldwise.kernels.vector import Vector, at_least, fma, where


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


@inlined
def _centred(table: Standardised, row: Pointer, at: int) -> Vector:
    centres = address(table.centres)
    values = load_some(row + at, table.numbers.shape[1] - at, centres)
    return where(values == values, values - load(centres + at), 0)


@inlined
def standardised(table: Standardised, row: Pointer, at: int) -> Vector:
    """The row's values from column `at` on, with zeros past the last."""
    return _centred(table, row, at) * load(address(table.scales) + at)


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
    _read(rows[0] + at, left, centre, scale, out.start + at)
    _read(rows[1] + at, left, centre, scale, out.start + (out.stride + at))
    _read(rows[2] + at, left, centre, scale, out.start + (2 * out.stride + at))
    _read(rows[3] + at, left, centre, scale, out.start + (3 * out.stride + at))


@inlined
def _read(source: Pointer, left: int, centre: Vector, scale: Vector, out: Pointer) -> None:
    values = load_some(source, left, out)
    store(out, where(values == values, (values - centre) * scale, 0))


@kernel
def weigh_rows(table: Standardised, positions: Array, roots: Array, out: Array) -> None:
    """Each row of `out` becomes its root times a 1 and the values of the table's row at its position."""
    count = table.numbers.shape[1]
    for place in range(len(positions)):
        row, target = row_start(table, positions[place]), address(out) + place * (count + 1)
        target[0] = root = roots[place]
        for at in range(0, count, lanes(target)):
            store_some(target + (1 + at), count - at, standardised(table, row, at) * root)


@kernel
def measure_scales(table: Standardised, weights: Array, reaches: Array) -> bool:
    """Fill the table's scales with what makes each variance 1, or 0 for a constant column.

    `reaches` get each column's greatest distance from its centre. Both come as zeros, and `weights` are those of
    all the numbers' rows. Returns whether every variance is within the range of float64.
    """
    total, squares, furthest = 0.0, address(table.scales), address(reaches)
    for position in range(len(table.rows)):
        row, weight = row_start(table, position), weights[table.rows[position]]
        total += weight
        for at in range(0, table.numbers.shape[1], lanes(squares)):
            distance = _centred(table, row, at)
            store(squares + at, fma(distance * distance, weight, load(squares + at)))
            store(furthest + at, at_least(load(furthest + at), abs(distance)))
    for column in range(table.numbers.shape[1]):
        spread = math.sqrt(squares[column] / total)
        # The mean of a constant is rounded, so a small spread sends us back to the values themselves.
        is_constant = spread <= 1e-9 * abs(table.centres[column]) and _is_constant(table, column)
        if not (is_constant or 0 < spread < math.inf):
            return False
        squares[column] = 0.0 if is_constant else 1 / spread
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
