"""The design matrix, and the routines with which a network's first layer reads its rows by index."""

from typing import NamedTuple

from foldwise.arrays import Array
from foldwise.kernels.jit.decorators import inlined
from foldwise.kernels.simd.matmul import Matrix
from foldwise.kernels.simd.memory import Pointer, address, load, masked_load, store
from foldwise.kernels.simd.processor import LANES
from foldwise.kernels.simd.vector import Vector, fma, prefix_mask, splat

FourVectors = tuple[Vector, Vector, Vector, Vector]


class DesignMatrix(NamedTuple):
    """Encoded rows: a dense block of columns, then a sparse block in CSR form.

    Row r's sparse entries are `indices[starts[r]:starts[r + 1]]`, with the same slice of `values`. Index 0 is the
    column after the last dense one.
    """

    dense: Array
    starts: Array
    """SciPy's `indptr`."""
    indices: Array
    values: Array


class RowChunk(NamedTuple):
    """The rows that go through a network together."""

    rows: Pointer
    """Their indices in the design matrix."""
    size: int
    scratch: Pointer
    """The thread's workspace."""
    dropout_rate: float


@inlined
def gather_dense(design: DesignMatrix, chunk: RowChunk, out: Pointer) -> None:
    """Copy the chunk's dense rows into `out`, contiguously. Up to one vector is written past the last row."""
    n_columns = design.dense.shape[1]
    if n_columns <= LANES // 4:
        for column in range(n_columns):
            for row in range(chunk.size):
                out[row * n_columns + column] = address(design.dense)[chunk.rows[row] * n_columns + column]
        return
    for row in range(chunk.size):
        source = address(design.dense) + chunk.rows[row] * n_columns
        for column in range(0, n_columns, LANES):
            store(out + (row * n_columns + column), masked_load(prefix_mask(n_columns - column, out), source + column))


@inlined
def embedding_bag(
    design: DesignMatrix, chunk: RowChunk, table: Matrix, biases: Pointer, out: Pointer, units: int
) -> Matrix:
    """Return biases + sparse block · `table` for the chunk's rows, written to `out`.

    If the design has no sparse entries, `out` is left alone and the result is the biases with a row stride of 0.
    """
    if len(design.indices) == 0:
        return Matrix(biases, 0)
    indices = address(design.indices)
    values = address(design.values)
    for row in range(chunk.size):
        start = design.starts[chunk.rows[row]]
        stop = design.starts[chunk.rows[row] + 1]
        out_row = out + row * table.stride
        unit = 0
        while unit + 3 * LANES < units:
            sums = _load_four(biases + unit)
            for entry in range(start, stop):
                embedding = table.start + (indices[entry] * table.stride + unit)
                sums = _fma_four(_load_four(embedding), splat(values[entry], out), sums)
            _store_four(out_row + unit, sums)
            unit += 4 * LANES
        for tail in range(unit, units, LANES):
            tail_sum = load(biases + tail)
            for entry in range(start, stop):
                tail_sum = fma(load(table.start + (indices[entry] * table.stride + tail)), values[entry], tail_sum)
            store(out_row + tail, tail_sum)
    return Matrix(out, table.stride)


@inlined
def embedding_bag_backward(design: DesignMatrix, chunk: RowChunk, table: Matrix, deltas: Pointer, units: int) -> None:
    """Add sparse blockᵀ · `deltas` to `table`. `deltas` is the gradient of the loss in `embedding_bag`'s output."""
    indices = address(design.indices)
    values = address(design.values)
    for row in range(chunk.size):
        start = design.starts[chunk.rows[row]]
        stop = design.starts[chunk.rows[row] + 1]
        delta_row = deltas + row * table.stride
        unit = 0
        while unit + 3 * LANES < units:
            delta = _load_four(delta_row + unit)
            for entry in range(start, stop):
                embedding = table.start + (indices[entry] * table.stride + unit)
                value = splat(values[entry], deltas)
                _store_four(embedding, _fma_four(delta, value, _load_four(embedding)))
            unit += 4 * LANES
        for tail in range(unit, units, LANES):
            for entry in range(start, stop):
                embedding = table.start + (indices[entry] * table.stride + tail)
                store(embedding, fma(load(delta_row + tail), values[entry], load(embedding)))


@inlined
def _load_four(source: Pointer) -> FourVectors:
    return load(source), load(source + LANES), load(source + 2 * LANES), load(source + 3 * LANES)


@inlined
def _store_four(target: Pointer, vectors: FourVectors) -> None:
    store(target, vectors[0])
    store(target + LANES, vectors[1])
    store(target + 2 * LANES, vectors[2])
    store(target + 3 * LANES, vectors[3])


@inlined
def _fma_four(terms: FourVectors, factor: Vector, sums: FourVectors) -> FourVectors:
    return (
        fma(terms[0], factor, sums[0]),
        fma(terms[1], factor, sums[1]),
        fma(terms[2], factor, sums[2]),
        fma(terms[3], factor, sums[3]),
    )
