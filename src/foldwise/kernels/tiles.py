"""Matrix products and transposes, a register tile at a time."""

from itertools import product
from typing import Any, NamedTuple

from numba import types
from numba.core import cgutils

from foldwise.kernels.compilation import intrinsic, keep_loops_rolled, subroutine
from foldwise.kernels.memory import Pointer, emit_load, emit_store, lanes
from foldwise.kernels.processor import REGISTERS
from foldwise.kernels.vector import VectorType, emit_fma, emit_shuffle, emit_splat

# The largest tile's sums fill three quarters of the registers; the smaller tiles finish the edges.
TILE_HEIGHTS = (6, 4, 2, 1)
TILE_WIDTHS = (4, 2, 1) if REGISTERS == 32 else (2, 1)
_TALLEST, _WIDEST = TILE_HEIGHTS[0], TILE_WIDTHS[0]
# A longer sum is taken in parts, so that the panel that every tile reads stays in the cache.
_DEEPEST = 512


class Matrix(NamedTuple):
    """Rows of contiguous values, each padded to whole vectors. A stride of 0 repeats one row."""

    start: Pointer
    stride: int


class Strided(NamedTuple):
    """A matrix that is read one value at a time, and so may lie either way round."""

    start: Pointer
    down: int
    across: int


def _element(builder: Any, matrix: Any, row: Any, column: Any) -> Any:
    """The address of an element of a `Matrix` or a `Strided`."""
    start, down, *across = cgutils.unpack_tuple(builder, matrix)
    along = builder.mul(column, across[0]) if across else column
    return builder.gep(builder.gep(start, [builder.mul(row, down)]), [along])


def _emit_tile(builder: Any, vector: Any, height: int, width: int, operands: Any) -> None:
    out, addend, left, right, depth, top, edge = operands
    rows = [builder.add(top, top.type(row)) for row in range(height)]
    columns = [builder.add(edge, edge.type(column * vector.count)) for column in range(width)]
    sums = {
        (row, column): cgutils.alloca_once_value(
            builder, emit_load(builder, _element(builder, addend, row, column), vector)
        )
        for row, column in product(rows, columns)
    }
    with cgutils.for_range(builder, depth) as step:
        loaded = [emit_load(builder, _element(builder, right, step.index, at), vector) for at in columns]
        for row in rows:
            factor = emit_splat(builder, builder.load(_element(builder, left, row, step.index)), vector.count)
            for column, values in zip(columns, loaded, strict=True):
                slot = sums[row, column]
                builder.store(emit_fma(builder, factor, values, builder.load(slot)), slot)
    for (row, column), slot in sums.items():
        emit_store(builder, _element(builder, out, row, column), builder.load(slot))


@intrinsic
def _tile(
    typing: Any,
    height: Any,
    width: Any,
    out: Any,
    addend: Any,
    left: Any,
    right: Any,
    depth: Any,
    corner: Any,
) -> Any:
    """One tile of `multiply`, `height` rows by `width` vectors, with its sums held in registers."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = context.get_value_type(VectorType(out[0].dtype))
        operands = [*arguments[2:-1], *cgutils.unpack_tuple(builder, arguments[-1])]
        done = builder.append_basic_block()
        shapes = builder.switch(builder.add(builder.mul(arguments[0], cgutils.intp_t(8)), arguments[1]), done)
        for rows, vectors in product(TILE_HEIGHTS, TILE_WIDTHS):
            builder.position_at_end(builder.append_basic_block())
            shapes.add_case(rows * 8 + vectors, builder.block)
            _emit_tile(builder, vector, rows, vectors, operands)
            builder.branch(done)
        builder.position_at_end(done)

    return types.void(types.intp, types.intp, out, addend, left, right, types.intp, corner), emit


@subroutine
def multiply(out: Matrix, addend: Matrix, left: Strided, right: Matrix, shape: tuple[int, int, int]) -> None:
    """out = addend + left · right, where `shape` is out's rows, out's columns and the length of each sum.

    Each sum runs in the same order whatever tile holds it, so a row's result does not depend on its batch.
    """
    keep_loops_rolled()
    rows, columns, depth = shape
    step = lanes(out.start)
    for done in range(0, max(1, depth), _DEEPEST):
        so_far = addend if done == 0 else out
        factors = Strided(left.start + done * left.across, left.down, left.across)
        panel = Matrix(right.start + done * right.stride, right.stride)
        column = 0
        while column < columns:
            width = _WIDEST
            while column + (width - 1) * step >= columns:
                width >>= 1
            row = 0
            while row < rows:
                remaining = rows - row
                height = _TALLEST if remaining >= _TALLEST else 1 if remaining == 1 else remaining & ~1
                _tile(height, width, out, so_far, factors, panel, min(_DEEPEST, depth - done), (row, column))
                row += height
            column += width * step


def _halving(size: int) -> list[int]:
    return [size >> level for level in range(1, size.bit_length())]


def _swap_blocks(builder: Any, first: Any, second: Any, block: int) -> tuple[Any, Any]:
    """The two vectors with the odd blocks of lanes of the first and the even blocks of the second exchanged."""
    size = first.type.count
    evens = [size + lane - block if lane & block else lane for lane in range(size)]
    odds = [pick + block for pick in evens]
    return emit_shuffle(builder, first, second, evens), emit_shuffle(builder, first, second, odds)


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
        # A transpose that adds each exchanged pair leaves every row's total in that row's lane.
        sums = [builder.load(slot) for slot in slots]
        for block in _halving(vector.count):
            sums = [builder.fadd(*_swap_blocks(builder, sums[i], sums[i + block], block)) for i in range(block)]
        return sums[0]

    return result(matrix, types.intp, factors, types.intp), emit


@intrinsic
def _transpose_square(typing: Any, out: Any, source: Any, row: Any, column: Any) -> Any:
    """Transpose the square of vectors at (row, column), by swapping ever smaller off-diagonal blocks."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target, origin, top, edge = arguments
        vector = context.get_value_type(VectorType(out[0].dtype))
        size = vector.count
        square = [
            emit_load(builder, _element(builder, origin, builder.add(top, top.type(i)), edge), vector)
            for i in range(size)
        ]
        for block in _halving(size):
            square = [
                _swap_blocks(builder, square[i & ~block], square[i | block], block)[bool(i & block)]
                for i in range(size)
            ]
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
