"""exp and log on vectors of either precision, as polynomials, so that they stay in registers."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from foldwise.kernels.jit.decorators import inlined, intrinsic
from foldwise.kernels.simd.vector import Vector, at_least, emit_fma, fma, splat, where

# ln 2 in two parts. The first has few enough bits that its product with an exponent is exact.
_LN2_HIGH = 0.693359375
_LN2_LOW = -2.1219444005469058e-4
_LOG2_E = 1 / math.log(2)
# A shift by this many bits makes a normal number of any denormal one, in either precision.
_DENORMAL_BITS = 64


def _polynomial(single: Sequence[float], double: Sequence[float]) -> Callable[..., Any]:
    """The polynomial with these coefficients, lowest power first, for float32 and for float64 vectors."""

    @intrinsic
    def evaluate(typing: Any, x: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            vector = arguments[0].type
            *lower, highest = single if x.dtype == types.float32 else double
            value = vector(highest)
            for coefficient in reversed(lower):
                value = emit_fma(builder, value, arguments[0], vector(coefficient))
            return value

        return x(x), emit

    return evaluate


def _by_precision(value: Callable[[Any], float]) -> Callable[..., Any]:
    """A constant vector, computed from the `np.finfo` of the vector that it is called with."""
    return _polynomial([float(value(np.finfo(np.float32)))], [float(value(np.finfo(np.float64)))])


# Each series is cut where its next term falls below the precision, on the reduced range.
_expm1_series = _polynomial(*([1 / math.factorial(k + 1) for k in range(terms)] for terms in (7, 13)))
_atanh_series = _polynomial(*([2 / (2 * k + 1) for k in range(terms)] for terms in (5, 11)))
_lowest_exponent = _by_precision(lambda limits: (limits.minexp - 1) * math.log(2))
# Adding this pushes the fraction out of a float, and leaves the biased exponent in its last bits.
_rounder = _by_precision(lambda limits: 1.5 * 2.0**limits.nmant + limits.maxexp - 1)


def _bits(vector: Any) -> tuple[Any, int]:
    """The LLVM integer vector as wide as a Numba vector type, and the length of its floats' fraction."""
    return ir.VectorType(ir.IntType(vector.dtype.bitwidth), vector.lanes), np.finfo(vector.dtype.name).nmant


@intrinsic
def _last_bits_as_exponent(typing: Any, x: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        integers, fraction = _bits(x)
        shifted = builder.shl(builder.bitcast(arguments[0], integers), integers(fraction))
        return builder.bitcast(shifted, arguments[0].type)

    return x(x), emit


@intrinsic
def _split_exponent(typing: Any, x: Any) -> Any:
    """(n, m) such that x = 2ⁿ·m and √½ ≤ m < √2."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        floats = arguments[0].type
        integers, fraction = _bits(x)
        bits = builder.bitcast(arguments[0], integers)
        above = builder.sub(bits, builder.bitcast(floats(math.sqrt(0.5)), integers))
        exponent = builder.ashr(above, integers(fraction))
        mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, integers(fraction))), floats)
        return context.make_tuple(builder, signature.return_type, [builder.sitofp(exponent, floats), mantissa])

    return types.UniTuple(x, 2)(x), emit


@inlined
def _exp_parts(x: Vector) -> tuple[Vector, Vector]:
    """(p, q) such that eˣ = p·(1 + q), where p is a power of two, or 0 if it would be denormal."""
    x = at_least(x, _lowest_exponent(x))
    rounded = fma(x, _LOG2_E, _rounder(x))
    exponent = rounded - _rounder(x)
    rest = fma(exponent, -_LN2_LOW, fma(exponent, -_LN2_HIGH, x))
    return _last_bits_as_exponent(rounded), rest * _expm1_series(rest)


@inlined
def exp(x: Vector) -> Vector:
    """eˣ for x ≤ 0, which is all that a stable formula needs. −inf gives 0."""
    power, rest = _exp_parts(x)
    return fma(power, rest, power)


@inlined
def expm1(x: Vector) -> Vector:
    """eˣ − 1 for x ≤ 0."""
    power, rest = _exp_parts(x)
    return fma(power, rest, power - 1)


@inlined
def _log_of_parts(exponent: Vector, excess: Vector) -> Vector:
    """ln(2ⁿ·(1 + excess)), where n is `exponent` and √½ ≤ 1 + excess < √2."""
    ratio = excess / (excess + 2)
    return fma(exponent, _LN2_HIGH, fma(exponent, _LN2_LOW, ratio * _atanh_series(ratio * ratio)))


@inlined
def log(x: Vector) -> Vector:
    """ln x for 0 ≤ x ≤ 1, denormal numbers included. 0 gives −inf."""
    exponent, mantissa = _split_exponent(x * 2.0**_DENORMAL_BITS)
    return where(x > 0, _log_of_parts(exponent - _DENORMAL_BITS, mantissa - 1), x - math.inf)


@inlined
def log1p(x: Vector) -> Vector:
    """ln(1 + x) for finite x > −1."""
    exponent, mantissa = _split_exponent(x + 1)
    # While 1 + x is its own mantissa, x holds the digits that the addition lost.
    return where(x == x, _log_of_parts(exponent, where(exponent == 0, x, mantissa - 1)), x)


@inlined
def sigmoid(x: Vector) -> tuple[Vector, Vector]:
    """1/(1 + e⁻ˣ), and the e^−|x| that it is made from."""
    decay = exp(-abs(x))
    return sigmoid_from(x, decay), decay


@inlined
def sigmoid_from(x: Vector, decay: Vector) -> Vector:
    return where(x < 0, decay, splat(1, x)) / (decay + 1)


@inlined
def tanh_from(x: Vector, fall: Vector) -> Vector:
    """tanh x, where `fall` is `expm1` of −2|x|."""
    return where(x < 0, fall, -fall) / (fall + 2)
