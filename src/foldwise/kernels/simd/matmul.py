"""Matrix multiplication (GEMM) with a register-tiled micro-kernel and a fused epilogue.

An *epilogue* is a named tuple with a method `emit(builder, tile)`. It emits code that changes a `RegisterTile`'s sums
just before they are stored, so that an activation or an optimiser step needs no second pass over memory.
"""

from typing import Any, NamedTuple

from numba import types
from numba.core import cgutils

from foldwise.kernels.jit.decorators import disable_loop_unrolling, inlined, intrinsic, subroutine
from foldwise.kernels.simd.memory import Pointer, emit_load_vector, emit_store, lanes
from foldwise.kernels.simd.processor import REGISTERS
from foldwise.kernels.simd.vector import VectorType, emit_fma, emit_splat

# A tile's height is counted in rows, and its width in vectors.
_MAX_TILE_WIDTH = REGISTERS // 8
# The offsets of more rows would not fit in the general-purpose registers.
_MAX_TILE_HEIGHT = 8
# A quarter of the vector registers are left for the operands.
_MAX_ACCUMULATORS = 3 * REGISTERS // 4
_HEIGHT_BY_WIDTH = tuple(min(_MAX_TILE_HEIGHT, _MAX_ACCUMULATORS // width) for width in range(1, _MAX_TILE_WIDTH + 1))
# The rows below the last full tile are covered by tiles of these heights.
_EDGE_HEIGHTS = (4, 2, 1)
# A longer inner dimension is split into blocks, so that the panel of `right` that every tile reads stays in cache.
_DEPTH_BLOCK = 512

WIDE_TILE_HEIGHT = _MAX_ACCUMULATORS // _MAX_TILE_WIDTH
"""The number of rows in a tile of the maximum width."""


class Matrix(NamedTuple):
    """A row-major matrix whose rows are padded to whole vectors. A stride of 0 broadcasts one row."""

    start: Pointer
    stride: int


class StridedMatrix(NamedTuple):
    """A matrix that is read one scalar at a time, and so may be row-major or column-major."""

    start: Pointer
    row_stride: int
    column_stride: int


class RegisterTile:
    """Emits the code for one tile of `out`. It exists only at compile time.

    `rows` holds the tile's row indices in `out`. `sums[i][j]` is the stack slot of the accumulator for row i and
    vector j, which LLVM promotes to a register.
    """

    def __init__(self, builder: Any, llvm_type: Any, out: Any, corner: Any, shape: tuple[int, int]) -> None:
        height, width = shape
        first_row, first_column = cgutils.unpack_tuple(builder, corner)
        self._builder = builder
        self._lanes = llvm_type.count
        self._width = width
        self._first_column = first_column
        self.out, self._out_stride = cgutils.unpack_tuple(builder, out)
        self.rows = [builder.add(first_row, first_row.type(offset)) for offset in range(height)]
        self.sums = [[cgutils.alloca_once(builder, llvm_type) for _ in range(width)] for _ in range(height)]

    def addresses(self, start: Any, row: Any = None, stride: Any = None) -> list[Any]:
        """The address of each of the tile's column vectors, in a 1-D array or in one row of a matrix.

        The matrix has the stride of `out` unless `stride` is given.
        """
        builder = self._builder
        first = builder.gep(start, [self._first_column])
        if row is not None:
            first = builder.gep(first, [builder.mul(row, stride or self._out_stride)])
        return [builder.gep(first, [cgutils.intp_t(index * self._lanes)]) for index in range(self._width)]

    def read(self, start: Any, row: Any = None, stride: Any = None) -> list[Any]:
        """Load the vectors at `addresses(start, row, stride)`."""
        return [emit_load_vector(self._builder, pointer) for pointer in self.addresses(start, row, stride)]

    def initialise(self, addend: Any) -> None:
        start, stride = cgutils.unpack_tuple(self._builder, addend)
        for row, slots in zip(self.rows, self.sums, strict=True):
            for slot, vector in zip(slots, self.read(start, row, stride), strict=True):
                self._builder.store(vector, slot)

    def add_product(self, left: Any, right: Any, depth: Any) -> None:
        """For each k below `depth`, add the outer product of column k of `left` and row k of `right`."""
        builder = self._builder
        left_start, row_stride, column_stride = cgutils.unpack_tuple(builder, left)
        right_start, right_stride = cgutils.unpack_tuple(builder, right)
        with cgutils.for_range(builder, depth) as loop:
            right_vectors = self.read(right_start, loop.index, right_stride)
            left_column = builder.gep(left_start, [builder.mul(loop.index, column_stride)])
            for row, slots in zip(self.rows, self.sums, strict=True):
                left_scalar = builder.load(builder.gep(left_column, [builder.mul(row, row_stride)]))
                left_vector = emit_splat(builder, left_scalar, self._lanes)
                for slot, right_vector in zip(slots, right_vectors, strict=True):
                    builder.store(emit_fma(builder, left_vector, right_vector, builder.load(slot)), slot)

    def apply_epilogue(self, epilogue_type: Any, epilogue: Any) -> None:
        fields = cgutils.unpack_tuple(self._builder, epilogue)
        epilogue_type.instance_class(*fields).emit(self._builder, self)

    def store(self) -> None:
        for row, slots in zip(self.rows, self.sums, strict=True):
            for slot, pointer in zip(slots, self.addresses(self.out, row), strict=True):
                emit_store(self._builder, pointer, self._builder.load(slot))


@intrinsic
def _micro_kernel(
    typing: Any, shape: Any, corner: Any, out: Any, addend: Any, left: Any, right: Any, epilogue: Any, is_last: Any
) -> Any:
    """Compute one tile of `gemm`. `shape` is its (height, width, depth), and `corner` its first (row, column).

    Every possible height and width gets its own unrolled code, and a switch picks one at run time. The epilogue runs
    only if `is_last` says that this is the last block of the inner dimension.
    """
    vector_type = VectorType(out[0].dtype)
    epilogue_type = epilogue

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        height, width, depth = cgutils.unpack_tuple(builder, arguments[0])
        corner, out, addend, left, right, epilogue, is_last = arguments[1:]
        end = builder.append_basic_block()
        switch = builder.switch(builder.add(builder.mul(height, height.type(_MAX_TILE_WIDTH)), width), end)
        for n_vectors, full_height in enumerate(_HEIGHT_BY_WIDTH, 1):
            for n_rows in (full_height, *_EDGE_HEIGHTS):
                builder.position_at_end(builder.append_basic_block())
                switch.add_case(n_rows * _MAX_TILE_WIDTH + n_vectors, builder.block)
                tile = RegisterTile(builder, context.get_value_type(vector_type), out, corner, (n_rows, n_vectors))
                tile.initialise(addend)
                tile.add_product(left, right, depth)
                if isinstance(epilogue_type, types.BaseNamedTuple):
                    with builder.if_then(is_last):
                        tile.apply_epilogue(epilogue_type, epilogue)
                tile.store()
                builder.branch(end)
        builder.position_at_end(end)

    return types.void(shape, corner, out, addend, left, right, epilogue, types.boolean), emit


@inlined
def _next_tile_width(vectors_left: int) -> int:
    # A tile that is one vector wide stalls on its loads, so five vectors are split into three and two.
    if _MAX_TILE_WIDTH > 2 and vectors_left == _MAX_TILE_WIDTH + 1:
        return _MAX_TILE_WIDTH - 1
    return min(_MAX_TILE_WIDTH, vectors_left)


@inlined
def _next_tile_height(rows_left: int, full_height: int) -> int:
    """`full_height` if it fits, or else the largest of `_EDGE_HEIGHTS` that does."""
    if rows_left >= full_height:
        return full_height
    return 4 if rows_left >= 4 else min(2, rows_left)


@subroutine
def gemm(
    out: Matrix, addend: Matrix, left: StridedMatrix, right: Matrix, shape: tuple[int, int, int], epilogue: Any = None
) -> None:
    """out = epilogue(addend + left · right), where `shape` is out's rows, out's columns and the inner dimension.

    Each element is summed in the same order whatever tile holds it, so a row's result does not depend on its batch.
    """
    disable_loop_unrolling()
    n_rows, n_columns, depth = shape
    n_lanes = lanes(out.start)
    for block_start in range(0, max(1, depth), _DEPTH_BLOCK):
        block_depth = min(_DEPTH_BLOCK, depth - block_start)
        is_last = block_start + block_depth == depth
        initial = addend if block_start == 0 else out
        left_block = StridedMatrix(left.start + block_start * left.column_stride, left.row_stride, left.column_stride)
        right_block = Matrix(right.start + block_start * right.stride, right.stride)
        column = 0
        while column < n_columns:
            width = _next_tile_width((n_columns - column + n_lanes - 1) // n_lanes)
            full_height = _HEIGHT_BY_WIDTH[width - 1]
            row = 0
            while row < n_rows:
                height = _next_tile_height(n_rows - row, full_height)
                tile_shape = (height, width, block_depth)
                _micro_kernel(tile_shape, (row, column), out, initial, left_block, right_block, epilogue, is_last)
                row += height
            column += width * n_lanes


@intrinsic
def store_with_epilogue(typing: Any, out: Any, corner: Any, vector: Any, epilogue: Any) -> Any:
    """Apply the epilogue to one vector and store it at `corner`, a (row, column) of `out`, as `gemm` would."""
    epilogue_type = epilogue

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        out, corner, vector, epilogue = arguments
        tile = RegisterTile(builder, vector.type, out, corner, (1, 1))
        builder.store(vector, tile.sums[0][0])
        tile.apply_epilogue(epilogue_type, epilogue)
        tile.store()

    return types.void(out, corner, vector, epilogue), emit
