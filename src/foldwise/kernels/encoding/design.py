"""Encoded rows, and how a network's first layer reads a chunk of them by row number."""

from typing import NamedTuple

from foldwise.arrays import Array
from foldwise.kernels.jit.decorators import inlined
from foldwise.kernels.simd.memory import Pointer, address, load, load_where, store
from foldwise.kernels.simd.processor import LANES
from foldwise.kernels.simd.tiles import Matrix
from foldwise.kernels.simd.vector import Vector, first_lanes, fma, splat

Four = tuple[Vector, Vector, Vector, Vector]


class Design(NamedTuple):
    """Encoded rows: dense values, and (index, value) pairs for the inputs that are mostly zero.

    Row r's pairs are `indices[starts[r]:starts[r + 1]]` with the same stretch of `values`, as in a CSR matrix.
    Index 0 is the input after the last dense one.
    """

    dense: Array
    starts: Array
    indices: Array
    values: Array


class Chunk(NamedTuple):
    rows: Pointer
    size: int
    scratch: Pointer
    dropout_rate: float


@inlined
def gather_dense(design: Design, chunk: Chunk, out: Pointer) -> None:
    """Copy the chunk's rows next to each other. Each row's last vector spills onto the place of the next."""
    columns = design.dense.shape[1]
    if columns <= LANES // 4:
        for column in range(columns):
            for row in range(chunk.size):
                out[row * columns + column] = address(design.dense)[chunk.rows[row] * columns + column]
        return
    for row in range(chunk.size):
        source = address(design.dense) + chunk.rows[row] * columns
        for at in range(0, columns, LANES):
            store(out + (row * columns + at), load_where(first_lanes(columns - at, out), source + at))


@inlined
def look_up(design: Design, chunk: Chunk, table: Matrix, biases: Pointer, out: Pointer, units: int) -> Matrix:
    """The biases plus, for each row, the rows of `table` that its pairs name. If there are pairs, it is in `out`."""
    if len(design.indices) == 0:
        return Matrix(biases, 0)
    indices, values = address(design.indices), address(design.values)
    for row in range(chunk.size):
        first, last = design.starts[chunk.rows[row]], design.starts[chunk.rows[row] + 1]
        sums, unit = out + row * table.stride, 0
        while unit + 3 * LANES < units:
            four = _load_four(biases + unit)
            for pair in range(first, last):
                entry = table.start + (indices[pair] * table.stride + unit)
                four = _add_four(four, _load_four(entry), splat(values[pair], out))
            _store_four(sums + unit, four)
            unit += 4 * LANES
        for rest in range(unit, units, LANES):
            a = load(biases + rest)
            for pair in range(first, last):
                a = fma(load(table.start + (indices[pair] * table.stride + rest)), values[pair], a)
            store(sums + rest, a)
    return Matrix(out, table.stride)


@inlined
def scatter_lookups(design: Design, chunk: Chunk, table: Matrix, errors: Pointer, units: int) -> None:
    """The adjoint of `look_up`: add each row's errors to the rows of `table` that it read."""
    indices, values = address(design.indices), address(design.values)
    for row in range(chunk.size):
        first, last = design.starts[chunk.rows[row]], design.starts[chunk.rows[row] + 1]
        own, unit = errors + row * table.stride, 0
        while unit + 3 * LANES < units:
            four = _load_four(own + unit)
            for pair in range(first, last):
                entry, value = table.start + (indices[pair] * table.stride + unit), splat(values[pair], errors)
                _store_four(entry, _add_four(_load_four(entry), four, value))
            unit += 4 * LANES
        for rest in range(unit, units, LANES):
            for pair in range(first, last):
                entry = table.start + (indices[pair] * table.stride + rest)
                store(entry, fma(load(own + rest), values[pair], load(entry)))


@inlined
def _load_four(at: Pointer) -> Four:
    return load(at), load(at + LANES), load(at + 2 * LANES), load(at + 3 * LANES)


@inlined
def _store_four(at: Pointer, vectors: Four) -> None:
    store(at, vectors[0])
    store(at + LANES, vectors[1])
    store(at + 2 * LANES, vectors[2])
    store(at + 3 * LANES, vectors[3])


@inlined
def _add_four(sums: Four, terms: Four, factor: Vector) -> Four:
    (a, b, c, d), (w, x, y, z) = sums, terms
    return fma(w, factor, a), fma(x, factor, b), fma(y, factor, c), fma(z, factor, d)
