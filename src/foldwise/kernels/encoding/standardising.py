"""Standardising and imputing rows of numbers as they are read, so that a fold never needs a copy of the table."""

from typing import NamedTuple

from foldwise.arrays import Array
from foldwise.kernels.jit.decorators import disable_loop_unrolling, inlined, kernel, subroutine
from foldwise.kernels.simd.matmul import Matrix
from foldwise.kernels.simd.memory import Pointer, address, lanes, load, load_partial, store, store_partial
from foldwise.kernels.simd.vector import Vector, where


class StandardisedRows(NamedTuple):
    """A lazy view of (numbers[rows] − centres)·scales in float64, with 0 for a missing number."""

    numbers: Array
    """Read-only, float32 or float64."""
    rows: Array
    centres: Array
    """Padded with zeros to a whole number of SIMD vectors, as is `scales`."""
    scales: Array


@inlined
def row_start(view: StandardisedRows, position: int) -> Pointer:
    """The address of the raw row `view.rows[position]`."""
    return address(view.numbers) + view.rows[position] * view.numbers.shape[1]


@subroutine
def read_rows(view: StandardisedRows, start: int, count: int, out: Matrix) -> None:
    """Write `count` standardised rows, from position `start`, to `out`.

    Rows go four at a time, to reuse each load of the centres and scales. The last row is repeated to fill its group.
    """
    disable_loop_unrolling()
    step = lanes(out.start)
    last = start + count - 1
    n_columns = view.numbers.shape[1]
    tail = n_columns & -step
    for first in range(start, start + count, 4):
        rows = (
            row_start(view, first),
            row_start(view, min(first + 1, last)),
            row_start(view, min(first + 2, last)),
            row_start(view, min(first + 3, last)),
        )
        target = Matrix(out.start + (first - start) * out.stride, out.stride)
        for column in range(0, tail, step):
            _read_four_rows(view, rows, column, step, target)
        if tail < n_columns:
            _read_four_rows(view, rows, tail, n_columns - tail, target)


@inlined
def _read_four_rows(view: StandardisedRows, rows: tuple[Pointer, ...], column: int, count: int, out: Matrix) -> None:
    centre = load(address(view.centres) + column)
    scale = load(address(view.scales) + column)
    store(out.start + column, _standardise(rows[0] + column, count, centre, scale, out.start))
    store(out.start + (out.stride + column), _standardise(rows[1] + column, count, centre, scale, out.start))
    store(out.start + (2 * out.stride + column), _standardise(rows[2] + column, count, centre, scale, out.start))
    store(out.start + (3 * out.stride + column), _standardise(rows[3] + column, count, centre, scale, out.start))


@inlined
def _standardise(source: Pointer, count: int, centre: Vector, scale: Vector, like: Pointer) -> Vector:
    """Load and standardise up to `count` values, as a vector of the type that `like` points to."""
    values = load_partial(source, count, like)
    return where(values == values, (values - centre) * scale, 0)


@kernel
def read_weighted_rows(view: StandardisedRows, positions: Array, sqrt_weights: Array, out: Array) -> None:
    """out[i] = sqrt_weights[i] · [1, *standardised row at positions[i]]."""
    n_columns = view.numbers.shape[1]
    for row in range(len(positions)):
        source = row_start(view, positions[row])
        target = address(out) + row * (n_columns + 1)
        sqrt_weight = sqrt_weights[row]
        target[0] = sqrt_weight
        for column in range(0, n_columns, lanes(target)):
            centre = load(address(view.centres) + column)
            scale = load(address(view.scales) + column)
            values = _standardise(source + column, n_columns - column, centre, scale, target)
            store_partial(target + (1 + column), n_columns - column, values * sqrt_weight)


@kernel
def impute_missing(numbers: Array, fill_values: Array, out: Array) -> None:
    """Copy `numbers` to `out`, converting to its type and replacing each NaN with its column's fill value."""
    n_columns = numbers.shape[1]
    target = address(out)
    for row in range(len(numbers)):
        source = address(numbers) + row * n_columns
        for column in range(0, n_columns, lanes(target)):
            count = n_columns - column
            values = load_partial(source + column, count, target)
            fills = load_partial(address(fill_values) + column, count, target)
            store_partial(target + (row * n_columns + column), count, where(values == values, values, fills))
