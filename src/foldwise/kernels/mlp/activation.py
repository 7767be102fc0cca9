"""Activation functions with dropout, forward and backward, on a rows × units matrix.

ReLU and every backward step take only a few instructions, so they are epilogues of the matrix product: they are
applied to each tile while it is still in registers.
"""

import math
from typing import Any, NamedTuple

from numba import types
from numba.core import cgutils

from foldwise.kernels.jit.decorators import disable_loop_unrolling, inlined, intrinsic, subroutine
from foldwise.kernels.simd.elementary import exp, expm1, sigmoid_from_exp, tanh_from_expm1
from foldwise.kernels.simd.matmul import Matrix, RegisterTile
from foldwise.kernels.simd.memory import Pointer, emit_store, load, store
from foldwise.kernels.simd.processor import LANES
from foldwise.kernels.simd.vector import Vector, VectorType, emit_clamp_min, emit_fma, emit_splat, fma

RELU = 0
TANH = 1
SILU = 2
ACTIVATIONS = {"relu": RELU, "tanh": TANH, "silu": SILU}

# No int32 is below this threshold, so it drops nothing.
_NO_DROPOUT = -(2**31)


class Dropout(NamedTuple):
    """Inverted dropout by multiplicative hashing, so that no mask is stored.

    A unit is dropped from a row when the 32-bit product of the unit's salt and the row's key is below `threshold`.
    """

    salts: Pointer
    """A random odd int32 for each unit."""
    keys: Pointer
    """An int32 for each row: the hash of its random counter."""
    threshold: int
    keep_scale: float
    """1 / (1 − rate), which multiplies the units that are kept."""

    def emit_apply(self, builder: Any, values: Any, salts: Any, row: Any) -> Any:
        """Emit dropout on one vector of `row`'s units, whose salts are the vector `salts`."""
        key = builder.load(builder.gep(self.keys, [row]))
        hashes = builder.mul(salts, emit_splat(builder, key, LANES))
        is_kept = builder.icmp_signed(">=", hashes, emit_splat(builder, self.threshold, LANES))
        scaled = builder.fmul(values, emit_splat(builder, self.keep_scale, LANES))
        return builder.select(is_kept, scaled, values.type(None))


@inlined
def make_dropout(rate: float, salts: Pointer, keys: Pointer) -> Dropout:
    threshold = types.int32(int(rate * 2.0**32) + _NO_DROPOUT)
    return Dropout(salts, keys, threshold, types.float32(1 / (1 - rate)))


@intrinsic
def _apply_dropout(typing: Any, dropout: Any, values: Any, salts: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return Dropout(*cgutils.unpack_tuple(builder, arguments[0])).emit_apply(builder, *arguments[1:])

    return values(dropout, values, VectorType(types.int32), types.intp), emit


class ReluEpilogue(NamedTuple):
    """Applies ReLU and then dropout to a tile of pre-activations."""

    dropout: Dropout

    def emit(self, builder: Any, tile: RegisterTile) -> None:
        dropout = Dropout(*cgutils.unpack_tuple(builder, self.dropout))
        for accumulators in tile.sums:
            for accumulator in accumulators:
                zeros = accumulator.type.pointee(None)
                builder.store(emit_clamp_min(builder, builder.load(accumulator), zeros), accumulator)
        with builder.if_then(builder.icmp_signed("!=", dropout.threshold, cgutils.int32_t(_NO_DROPOUT))):
            salt_vectors = tile.read(dropout.salts)
            for row, accumulators in zip(tile.rows, tile.sums, strict=True):
                for accumulator, salts in zip(accumulators, salt_vectors, strict=True):
                    builder.store(dropout.emit_apply(builder, builder.load(accumulator), salts, row), accumulator)


@inlined
def _value_and_derivative(activation: int, x: Vector, exponential: Vector) -> tuple[Vector, Vector]:
    """tanh or SiLU at `x`. `exponential` is expm1(−2|x|) for tanh, and exp(−|x|) for SiLU."""
    if activation == TANH:
        value = tanh_from_expm1(x, exponential)
        return value, fma(value, -value, 1)
    gate = sigmoid_from_exp(x, exponential)
    value = x * gate
    return value, fma(value, 1 - gate, gate)


@subroutine
def apply_smooth_activation(
    activation: int, values: Matrix, derivatives: Pointer, dropout: Dropout, rows: int, units: int
) -> None:
    """Apply tanh or SiLU and then dropout in place, and save the derivative of the two for the backward pass."""
    disable_loop_unrolling()
    # The processor overlaps more iterations of two short loops than of one long one, so the exponentials come first.
    for offset in range(0, rows * values.stride, LANES):
        minus_abs = -abs(load(values.start + offset))
        store(derivatives + offset, expm1(minus_abs + minus_abs) if activation == TANH else exp(minus_abs))
    for unit in range(0, units, LANES):
        salts = load(dropout.salts + unit)
        for row in range(rows):
            offset = row * values.stride + unit
            x = load(values.start + offset)
            value, derivative = _value_and_derivative(activation, x, load(derivatives + offset))
            if dropout.threshold != _NO_DROPOUT:
                value = _apply_dropout(dropout, value, salts, row)
                derivative = _apply_dropout(dropout, derivative, salts, row)
            store(values.start + offset, value)
            store(derivatives + offset, derivative)


class BackpropEpilogue(NamedTuple):
    """Turns a tile of the gradient in a layer's activations into its deltas, and adds those to the bias gradient.

    One formula serves every activation. With x the number that the forward pass left in `saved`, the derivative is
    `multiplier`·x + `constant` where x is above `threshold`, and 0 elsewhere.
    """

    saved: Pointer
    threshold: float
    multiplier: float
    constant: float
    bias_gradient: Pointer

    def emit(self, builder: Any, tile: RegisterTile) -> None:
        threshold = emit_splat(builder, self.threshold, LANES)
        multiplier = emit_splat(builder, self.multiplier, LANES)
        constant = emit_splat(builder, self.constant, LANES)
        bias_sums = tile.read(self.bias_gradient)
        for row, accumulators in zip(tile.rows, tile.sums, strict=True):
            for column, saved in enumerate(tile.read(self.saved, row)):
                upstream = builder.load(accumulators[column])
                delta = builder.fmul(upstream, emit_fma(builder, saved, multiplier, constant))
                delta = builder.select(builder.fcmp_unordered(">", saved, threshold), delta, delta.type(None))
                builder.store(delta, accumulators[column])
                bias_sums[column] = builder.fadd(bias_sums[column], delta)
        for pointer, bias_sum in zip(tile.addresses(self.bias_gradient), bias_sums, strict=True):
            emit_store(builder, pointer, bias_sum)


@inlined
def make_backprop_epilogue(
    activation: int, activations: Pointer, derivatives: Pointer, dropout_rate: float, bias_gradient: Pointer
) -> BackpropEpilogue:
    """ReLU's derivative follows from its activations, so only tanh and SiLU read `derivatives`."""
    float32 = types.float32
    if activation == RELU:
        return BackpropEpilogue(activations, float32(0), float32(0), float32(1 / (1 - dropout_rate)), bias_gradient)
    return BackpropEpilogue(derivatives, float32(-math.inf), float32(1), float32(0), bias_gradient)
