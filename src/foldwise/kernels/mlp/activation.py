"""Activations with dropout, forward and backward, on a matrix of rows by units.

ReLU and every backward step take a few instructions, so they finish a product's tiles while those are in registers.
"""

import math
from typing import Any, NamedTuple

from numba import types
from numba.core import cgutils

from foldwise.kernels.jit.decorators import inlined, intrinsic, keep_loops_rolled, subroutine
from foldwise.kernels.simd.elementary import exp, expm1, sigmoid_from, tanh_from
from foldwise.kernels.simd.memory import Pointer, emit_store, load, store
from foldwise.kernels.simd.processor import LANES
from foldwise.kernels.simd.tiles import Matrix, Tile
from foldwise.kernels.simd.vector import Vector, VectorType, emit_at_least, emit_fma, emit_splat, fma

RELU, TANH, SILU = range(3)
ACTIVATIONS = {"relu": RELU, "tanh": TANH, "silu": SILU}
_NEVER = -(2**31)


class Dropout(NamedTuple):
    """A unit is dropped from a row when the 32-bit product of the unit's salt and the row's key is below `threshold`.

    The salts are random odd numbers and the key is a hash of the row's counter, so no mask is stored.
    """

    salts: Pointer
    keys: Pointer
    threshold: int
    boost: float

    def emit_drop(self, builder: Any, values: Any, salts: Any, row: Any) -> Any:
        key = builder.load(builder.gep(self.keys, [row]))
        draws = builder.mul(salts, emit_splat(builder, key, LANES))
        is_kept = builder.icmp_signed(">=", draws, emit_splat(builder, self.threshold, LANES))
        return builder.select(is_kept, builder.fmul(values, emit_splat(builder, self.boost, LANES)), values.type(None))


@inlined
def dropout_of(rate: float, salts: Pointer, keys: Pointer) -> Dropout:
    return Dropout(salts, keys, types.int32(int(rate * 2.0**32) + _NEVER), types.float32(1 / (1 - rate)))


@intrinsic
def _drop(typing: Any, dropout: Any, values: Any, salts: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return Dropout(*cgutils.unpack_tuple(builder, arguments[0])).emit_drop(builder, *arguments[1:])

    return values(dropout, values, VectorType(types.int32), types.intp), emit


class Rectify(NamedTuple):
    """The finish that applies ReLU and dropout."""

    dropout: Dropout

    def emit(self, builder: Any, tile: Tile) -> None:
        dropout = Dropout(*cgutils.unpack_tuple(builder, self.dropout))
        for slots in tile.sums:
            for slot in slots:
                builder.store(emit_at_least(builder, builder.load(slot), slot.type.pointee(None)), slot)
        with builder.if_then(builder.icmp_signed("!=", dropout.threshold, cgutils.int32_t(_NEVER))):
            salts = tile.read(dropout.salts)
            for row, slots in zip(tile.rows, tile.sums, strict=True):
                for slot, own in zip(slots, salts, strict=True):
                    builder.store(dropout.emit_drop(builder, builder.load(slot), own, row), slot)


@inlined
def _value_and_slope(activation: int, x: Vector, exponential: Vector) -> tuple[Vector, Vector]:
    if activation == TANH:
        value = tanh_from(x, exponential)
        return value, fma(value, -value, 1)
    gate = sigmoid_from(x, exponential)
    value = x * gate
    return value, fma(value, 1 - gate, gate)


@subroutine
def activate_smoothly(
    activation: int, values: Matrix, slopes: Pointer, dropout: Dropout, rows: int, units: int
) -> None:
    """Apply tanh or SiLU and dropout in place, and leave the slopes of both together for `PassBack`."""
    keep_loops_rolled()
    # The processor overlaps more turns of two short loops than of one long one.
    for at in range(0, rows * values.stride, LANES):
        below = -abs(load(values.start + at))
        store(slopes + at, expm1(below + below) if activation == TANH else exp(below))
    for unit in range(0, units, LANES):
        salts = load(dropout.salts + unit)
        for row in range(rows):
            at = row * values.stride + unit
            value, slope = _value_and_slope(activation, load(values.start + at), load(slopes + at))
            if dropout.threshold != _NEVER:
                value, slope = _drop(dropout, value, salts, row), _drop(dropout, slope, salts, row)
            store(values.start + at, value)
            store(slopes + at, slope)


class PassBack(NamedTuple):
    """The finish that takes the gradient at a layer's output back through its activation, and on to its biases.

    The slope is `gain`·x + `level` where the number x in `records` is above `floor`, and 0 elsewhere.
    """

    records: Pointer
    floor: float
    gain: float
    level: float
    biases: Pointer

    def emit(self, builder: Any, tile: Tile) -> None:
        floor, gain, level = (emit_splat(builder, number, LANES) for number in (self.floor, self.gain, self.level))
        totals = tile.read(self.biases)
        for row, slots in zip(tile.rows, tile.sums, strict=True):
            for column, record in enumerate(tile.read(self.records, row)):
                passed = builder.fmul(builder.load(slots[column]), emit_fma(builder, record, gain, level))
                passed = builder.select(builder.fcmp_unordered(">", record, floor), passed, passed.type(None))
                builder.store(passed, slots[column])
                totals[column] = builder.fadd(totals[column], passed)
        for place, total in zip(tile.places(self.biases), totals, strict=True):
            emit_store(builder, place, total)


@inlined
def pass_back(activation: int, values: Pointer, slopes: Pointer, dropout_rate: float, biases: Pointer) -> PassBack:
    """ReLU's slope follows from its values, so it records none."""
    single = types.float32
    if activation == RELU:
        return PassBack(values, single(0), single(0), single(1 / (1 - dropout_rate)), biases)
    return PassBack(slopes, single(-math.inf), single(1), single(0), biases)
