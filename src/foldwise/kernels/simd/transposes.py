"""In-register transposes, and products with a transposed matrix.

A square of n vectors is transposed in log₂ n rounds, each of which de-interleaves pairs of vectors.
"""

from typing import Any, NamedTuple

from numba import types
from numba.core import cgutils

from foldwise.kernels.jit.decorators import disable_loop_unrolling, intrinsic, subroutine
from foldwise.kernels.simd.matmul import Matrix, store_with_epilogue
from foldwise.kernels.simd.memory import emit_load, emit_store, lanes
from foldwise.kernels.simd.vector import VectorType, emit_fma, emit_shuffle


class _ShuffleRound(NamedTuple):
    chunk: int
    """The number of adjacent lanes that move together."""
    group: int
    """The number of lanes within which they move."""


def _shuffle_rounds(vector_type: VectorType) -> list[_ShuffleRound]:
    """The rounds of a transpose: first single lanes within each 128-bit block, and then whole blocks.

    Processors have one fast instruction for each of these shuffles, and only slower ones for general permutations.
    """
    block_lanes = 128 // vector_type.dtype.bitwidth
    n_blocks = vector_type.lanes // block_lanes
    within_blocks = [_ShuffleRound(chunk=1, group=block_lanes)] * (block_lanes.bit_length() - 1)
    across_blocks = [_ShuffleRound(chunk=block_lanes, group=vector_type.lanes)] * (n_blocks.bit_length() - 1)
    return within_blocks + across_blocks


def _emit_deinterleave(builder: Any, vectors: list[Any], shuffle: _ShuffleRound) -> tuple[list[Any], list[Any]]:
    """Split each consecutive pair of vectors into its even chunks and its odd chunks. Returns (evens, odds).

    Within each group of a result's lanes, the chunks of the pair's first vector come before those of its second.
    """
    n_lanes = vectors[0].type.count
    order: list[int] = []
    for start in range(0, n_lanes, shuffle.group):
        order += range(start, start + shuffle.group)
        order += range(n_lanes + start, n_lanes + start + shuffle.group)
    even_lanes = [lane for lane in order if lane // shuffle.chunk % 2 == 0]
    odd_lanes = [lane for lane in order if lane // shuffle.chunk % 2 == 1]
    evens = []
    odds = []
    for first, second in zip(vectors[::2], vectors[1::2], strict=True):
        evens.append(emit_shuffle(builder, first, second, even_lanes))
        odds.append(emit_shuffle(builder, first, second, odd_lanes))
    return evens, odds


def _emit_address(builder: Any, matrix: Any, first_row: Any, row_offset: int, column: Any) -> Any:
    """The address of `matrix[first_row + row_offset, column]`."""
    start, stride = cgutils.unpack_tuple(builder, matrix)
    row = builder.add(first_row, first_row.type(row_offset))
    return builder.gep(builder.gep(start, [builder.mul(row, stride)]), [column])


@intrinsic
def dot_rows(typing: Any, matrix: Any, first_row: Any, operand: Any, length: Any) -> Any:
    """A vector whose lane i is the dot product of row `first_row + i` with the 1-D `operand`.

    The rows and the operand must be zero-padded from `length` up to whole vectors.
    """
    vector_type = VectorType(operand.dtype)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        matrix, first_row, operand, length = arguments
        llvm_type = context.get_value_type(vector_type)
        slots = [cgutils.alloca_once(builder, llvm_type) for _ in range(vector_type.lanes)]
        for slot in slots:
            builder.store(llvm_type(None), slot)
        with cgutils.for_range_slice(builder, length.type(0), length, length.type(vector_type.lanes)) as (column, _):
            operand_vector = emit_load(builder, builder.gep(operand, [column]), llvm_type)
            for offset, slot in enumerate(slots):
                row_vector = emit_load(builder, _emit_address(builder, matrix, first_row, offset, column), llvm_type)
                builder.store(emit_fma(builder, row_vector, operand_vector, builder.load(slot)), slot)
        # A transpose that adds the evens to the odds after each round leaves each row's total in that row's lane.
        sums = [builder.load(slot) for slot in slots]
        for shuffle in _shuffle_rounds(vector_type):
            evens, odds = _emit_deinterleave(builder, sums, shuffle)
            sums = [builder.fadd(even, odd) for even, odd in zip(evens, odds, strict=True)]
        return sums[0]

    return vector_type(matrix, types.intp, operand, types.intp), emit


@intrinsic
def _transpose_square(typing: Any, out: Any, source: Any, row: Any, column: Any) -> Any:
    """Transpose the lanes × lanes square of `source` at (row, column) into `out` at (column, row)."""
    vector_type = VectorType(out[0].dtype)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        out, source, row, column = arguments
        llvm_type = context.get_value_type(vector_type)
        vectors = [
            emit_load(builder, _emit_address(builder, source, row, offset, column), llvm_type)
            for offset in range(vector_type.lanes)
        ]
        for shuffle in _shuffle_rounds(vector_type):
            evens, odds = _emit_deinterleave(builder, vectors, shuffle)
            vectors = evens + odds
        for offset, vector in enumerate(vectors):
            emit_store(builder, _emit_address(builder, out, column, offset, row), vector)

    return types.void(out, source, types.intp, types.intp), emit


@subroutine
def transpose(out: Matrix, source: Matrix, n_rows: int, n_columns: int) -> None:
    """out = sourceᵀ, for a source of `n_rows` × `n_columns`. Both must be padded to whole vectors on both axes."""
    n_lanes = lanes(out.start)
    for row in range(0, n_rows, n_lanes):
        for column in range(0, n_columns, n_lanes):
            _transpose_square(out, source, row, column)


@subroutine
def gemm_transposed(out: Matrix, left: Matrix, right: Matrix, shape: tuple[int, int, int], epilogue: Any) -> None:
    """out = epilogue(left · rightᵀ), by dot products. For a few rows this is faster than transposing `right`."""
    disable_loop_unrolling()
    n_rows, n_columns, depth = shape
    for column in range(0, n_columns, lanes(out.start)):
        for row in range(n_rows):
            products = dot_rows(right, column, left.start + row * left.stride, depth)
            store_with_epilogue(out, (row, column), products, epilogue)
