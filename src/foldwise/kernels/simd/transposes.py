"""Moving numbers across the lanes of vectors: transposes, and products with a transposed matrix."""

from typing import Any

from numba import types
from numba.core import cgutils

from foldwise.kernels.jit.decorators import intrinsic, keep_loops_rolled, subroutine
from foldwise.kernels.simd.memory import emit_load, emit_store, lanes
from foldwise.kernels.simd.tiles import Matrix, finish_vector
from foldwise.kernels.simd.vector import VectorType, emit_fma, emit_shuffle


def _element(builder: Any, matrix: Any, row: Any, column: Any) -> Any:
    start, stride = cgutils.unpack_tuple(builder, matrix)
    return builder.gep(builder.gep(start, [builder.mul(row, stride)]), [column])


def _deals(vector: VectorType) -> list[tuple[int, int]]:
    """The `hand` and `group` of each round of a transpose: within stretches of 128 bits, and then among them.

    Processors have one quick instruction for each of these, and only slower ones for other shuffles.
    """
    stretch = 128 // vector.dtype.bitwidth
    levels = ((1, stretch), (stretch, vector.lanes))
    return [(hand, group) for hand, group in levels for _ in range((group // hand).bit_length() - 1)]


def _deal(builder: Any, first: Any, second: Any, hand: int, group: int) -> tuple[Any, Any]:
    """Within each group of lanes, deal the first vector and then the second into two piles, `hand` lanes at a time."""
    size = first.type.count
    lanes_dealt = [side + start + n for start in range(0, size, group) for side in (0, size) for n in range(group)]
    even, odd = ([lane for lane in lanes_dealt if lane // hand % 2 == pile] for pile in (0, 1))
    return emit_shuffle(builder, first, second, even), emit_shuffle(builder, first, second, odd)


@intrinsic
def dot_rows(typing: Any, matrix: Any, top: Any, factors: Any, columns: Any) -> Any:
    """A lane for each row from `top` on: its dot product with `factors`. Both must be padded with zeros."""
    result = VectorType(factors.dtype)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rows, first, others, count = arguments
        vector = context.get_value_type(result)
        slots = [cgutils.alloca_once(builder, vector) for _ in range(vector.count)]
        for slot in slots:
            builder.store(vector(None), slot)
        with cgutils.for_range_slice(builder, count.type(0), count, count.type(vector.count)) as (column, _):
            factor = emit_load(builder, builder.gep(others, [column]), vector)
            for row, slot in enumerate(slots):
                values = emit_load(
                    builder, _element(builder, rows, builder.add(first, first.type(row)), column), vector
                )
                builder.store(emit_fma(builder, values, factor, builder.load(slot)), slot)
        # A transpose that adds the two halves of each deal leaves every row's total in that row's lane.
        sums = [builder.load(slot) for slot in slots]
        for hand, group in _deals(result):
            sums = [
                builder.fadd(*_deal(builder, *pair, hand, group)) for pair in zip(sums[::2], sums[1::2], strict=True)
            ]
        return sums[0]

    return result(matrix, types.intp, factors, types.intp), emit


@intrinsic
def _transpose_square(typing: Any, out: Any, source: Any, row: Any, column: Any) -> Any:
    """Transpose the square of vectors at (row, column), by dealing out pairs of them until each holds one column."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target, origin, top, edge = arguments
        numbers = VectorType(out[0].dtype)
        vector = context.get_value_type(numbers)
        size = vector.count
        square = [
            emit_load(builder, _element(builder, origin, builder.add(top, top.type(i)), edge), vector)
            for i in range(size)
        ]
        for hand, group in _deals(numbers):
            dealt = [_deal(builder, *pair, hand, group) for pair in zip(square[::2], square[1::2], strict=True)]
            square = [halves[odd] for odd in (0, 1) for halves in dealt]
        for i, values in enumerate(square):
            emit_store(builder, _element(builder, target, builder.add(edge, edge.type(i)), top), values)

    return types.void(out, source, types.intp, types.intp), emit


@subroutine
def transpose(out: Matrix, source: Matrix, rows: int, columns: int) -> None:
    """out = sourceᵀ for a source of `rows` × `columns`. Both must have room for whole squares of vectors."""
    step = lanes(out.start)
    for row in range(0, rows, step):
        for column in range(0, columns, step):
            _transpose_square(out, source, row, column)


@subroutine
def multiply_by_transposed(out: Matrix, left: Matrix, right: Matrix, shape: tuple[int, int, int], finish: Any) -> None:
    """out = finish(left · rightᵀ) by dot products, which for a few rows is quicker than transposing `right`."""
    keep_loops_rolled()
    rows, columns, depth = shape
    for column in range(0, columns, lanes(out.start)):
        for row in range(rows):
            finish_vector(out, (row, column), dot_rows(right, column, left.start + row * left.stride, depth), finish)
