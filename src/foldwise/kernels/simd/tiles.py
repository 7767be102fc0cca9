"""Matrix products, a register tile at a time."""

from typing import Any, NamedTuple

from numba import types
from numba.core import cgutils

from foldwise.kernels.jit.decorators import intrinsic, keep_loops_rolled, subroutine
from foldwise.kernels.simd.memory import Pointer, emit_load_vector, emit_store, lanes
from foldwise.kernels.simd.processor import REGISTERS
from foldwise.kernels.simd.vector import VectorType, emit_fma, emit_splat

# A tile's sums fill at most three quarters of the registers, and the offsets of more than 8 rows would not fit theirs.
_WIDEST = REGISTERS // 8
_SUMS_A_TILE, _MOST_ROWS = 3 * REGISTERS // 4, 8
WIDE_TILE_HEIGHT = _SUMS_A_TILE // _WIDEST
_TALLEST = tuple(min(_MOST_ROWS, _SUMS_A_TILE // width) for width in range(1, _WIDEST + 1))
_EDGE_HEIGHTS = (4, 2, 1)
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


class Tile:
    """While code is emitted: the sums of a tile of `out`, which LLVM keeps in registers.

    A "finish" is a named tuple whose `emit(builder, tile)` changes the sums just before they are stored.
    """

    def __init__(self, builder: Any, vector: Any, out: Any, corner: Any, shape: tuple[int, int]) -> None:
        self._builder, self._lanes = builder, vector.count
        self.out, self._stride = cgutils.unpack_tuple(builder, out)
        top, self._edge = cgutils.unpack_tuple(builder, corner)
        self.rows = [builder.add(top, top.type(row)) for row in range(shape[0])]
        self.sums = [[cgutils.alloca_once(builder, vector) for _ in range(shape[1])] for _ in self.rows]

    def places(self, start: Any, row: Any = None, stride: Any = None) -> list[Any]:
        """The addresses of the tile's columns in a vector, or in a row of a matrix that by default lies as `out`."""
        first = self._builder.gep(start, [self._edge])
        if row is not None:
            first = self._builder.gep(first, [self._builder.mul(row, stride or self._stride)])
        return [self._builder.gep(first, [cgutils.intp_t(n * self._lanes)]) for n in range(len(self.sums[0]))]

    def read(self, start: Any, row: Any = None, stride: Any = None) -> list[Any]:
        return [emit_load_vector(self._builder, place) for place in self.places(start, row, stride)]

    def start_from(self, addend: Any) -> None:
        start, stride = cgutils.unpack_tuple(self._builder, addend)
        for row, slots in zip(self.rows, self.sums, strict=True):
            for slot, values in zip(slots, self.read(start, row, stride), strict=True):
                self._builder.store(values, slot)

    def add_product(self, left: Any, right: Any, depth: Any) -> None:
        builder = self._builder
        (start, down, across), (panel, stride) = (cgutils.unpack_tuple(builder, matrix) for matrix in (left, right))
        with cgutils.for_range(builder, depth) as step:
            loaded = self.read(panel, step.index, stride)
            factors = builder.gep(start, [builder.mul(step.index, across)])
            for row, slots in zip(self.rows, self.sums, strict=True):
                factor = emit_splat(builder, builder.load(builder.gep(factors, [builder.mul(row, down)])), self._lanes)
                for slot, values in zip(slots, loaded, strict=True):
                    builder.store(emit_fma(builder, factor, values, builder.load(slot)), slot)

    def finish(self, finish_type: Any, finish: Any) -> None:
        finish_type.instance_class(*cgutils.unpack_tuple(self._builder, finish)).emit(self._builder, self)

    def store(self) -> None:
        for row, slots in zip(self.rows, self.sums, strict=True):
            for slot, place in zip(slots, self.places(self.out, row), strict=True):
                emit_store(self._builder, place, self._builder.load(slot))


@intrinsic
def _tile(
    typing: Any, shape: Any, corner: Any, out: Any, addend: Any, left: Any, right: Any, finish: Any, is_last: Any
) -> Any:
    """One tile of `multiply`, whose `shape` is its rows, its vectors and the length of its sums."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = context.get_value_type(VectorType(out[0].dtype))
        height, width, depth = cgutils.unpack_tuple(builder, arguments[0])
        done = builder.append_basic_block()
        shapes = builder.switch(builder.add(builder.mul(height, height.type(_WIDEST)), width), done)
        for vectors, tallest in enumerate(_TALLEST, 1):
            for rows in (tallest, *_EDGE_HEIGHTS):
                builder.position_at_end(builder.append_basic_block())
                shapes.add_case(rows * _WIDEST + vectors, builder.block)
                tile = Tile(builder, vector, arguments[2], arguments[1], (rows, vectors))
                tile.start_from(arguments[3])
                tile.add_product(arguments[4], arguments[5], depth)
                if isinstance(finish, types.BaseNamedTuple):
                    with builder.if_then(arguments[7]):
                        tile.finish(finish, arguments[6])
                tile.store()
                builder.branch(done)
        builder.position_at_end(done)

    return types.void(shape, corner, out, addend, left, right, finish, types.boolean), emit


@subroutine
def multiply(
    out: Matrix, addend: Matrix, left: Strided, right: Matrix, shape: tuple[int, int, int], finish: Any = None
) -> None:
    """out = finish(addend + left · right), where `shape` is out's rows, out's columns and the length of each sum.

    Each sum runs in the same order whatever tile holds it, so a row's result does not depend on its batch.
    """
    keep_loops_rolled()
    rows, columns, depth = shape
    step = lanes(out.start)
    for done in range(0, max(1, depth), _DEEPEST):
        so_far, length = addend if done == 0 else out, min(_DEEPEST, depth - done)
        factors = Strided(left.start + done * left.across, left.down, left.across)
        panel = Matrix(right.start + done * right.stride, right.stride)
        column, is_last = 0, done + length == depth
        while column < columns:
            # One vector left over would make a tile that waits on its loads, so five are taken as three and two.
            vectors = (columns - column + step - 1) // step
            width = _WIDEST - 1 if vectors == _WIDEST + 1 > 3 else min(_WIDEST, vectors)
            row, tallest = 0, _TALLEST[width - 1]
            while row < rows:
                rest = rows - row
                height = tallest if rest >= tallest else 4 if rest >= 4 else min(2, rest)
                _tile((height, width, length), (row, column), out, so_far, factors, panel, finish, is_last)
                row += height
            column += width * step


@intrinsic
def finish_vector(typing: Any, out: Any, corner: Any, sums: Any, finish: Any) -> Any:
    """Store one vector of `out`, as `multiply` would."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        tile = Tile(builder, arguments[2].type, arguments[0], arguments[1], (1, 1))
        builder.store(arguments[2], tile.sums[0][0])
        tile.finish(finish, arguments[3])
        tile.store()

    return types.void(out, corner, sums, finish), emit
