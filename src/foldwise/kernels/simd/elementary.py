"""Vectorised exp, log and functions built on them, in float32 and float64.

Each is a range reduction followed by a polynomial. Unlike a call to libm, that keeps the values in registers.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from foldwise.kernels.jit.decorators import inlined, intrinsic
from foldwise.kernels.simd.vector import Vector, clamp_min, emit_fma, fma, splat, where

# ln 2 in two parts (Cody and Waite). The first has so few bits that its product with an exponent is exact.
_LN2_HIGH = 0.693359375
_LN2_LOW = -2.1219444005469058e-4
_LOG2_E = 1 / math.log(2)
# Multiplying by 2 to this power makes any denormal number normal, in either precision.
_DENORMAL_SHIFT = 64


def _polynomial(for_float32: Sequence[float], for_float64: Sequence[float]) -> Callable[..., Any]:
    """A function that evaluates a polynomial by Horner's rule. Coefficients are given lowest power first."""

    @intrinsic
    def evaluate(typing: Any, x: Any) -> Any:
        coefficients = for_float32 if x.dtype == types.float32 else for_float64

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            constant = arguments[0].type
            value = constant(coefficients[-1])
            for coefficient in reversed(coefficients[:-1]):
                value = emit_fma(builder, value, arguments[0], constant(coefficient))
            return value

        return x(x), emit

    return evaluate


def _constant_by_dtype(from_finfo: Callable[[Any], float]) -> Callable[..., Any]:
    """A function that returns a constant vector, computed from the `np.finfo` of its argument's dtype."""
    return _polynomial([float(from_finfo(np.finfo(np.float32)))], [float(from_finfo(np.finfo(np.float64)))])


def _expm1_coefficients(n_terms: int) -> list[float]:
    """The Taylor series of (eˣ − 1)/x."""
    return [1 / math.factorial(k + 1) for k in range(n_terms)]


def _atanh_coefficients(n_terms: int) -> list[float]:
    """The Taylor series of 2·atanh(x)/x, in powers of x²."""
    return [2 / (2 * k + 1) for k in range(n_terms)]


# Each series is truncated where its next term, on the reduced range, falls below the dtype's precision.
_expm1_series = _polynomial(_expm1_coefficients(7), _expm1_coefficients(13))
_atanh_series = _polynomial(_atanh_coefficients(5), _atanh_coefficients(11))
_exp_underflow_limit = _constant_by_dtype(lambda finfo: (finfo.minexp - 1) * math.log(2))
# Adding this rounds a float to an integer, and leaves that integer plus the exponent bias in the lowest bits.
_rounding_constant = _constant_by_dtype(lambda finfo: 1.5 * 2.0**finfo.nmant + finfo.maxexp - 1)


def _bit_layout(vector_type: Any) -> tuple[Any, int]:
    """The LLVM integer vector type of the same width as a float vector type, and the number of mantissa bits."""
    integer_type = ir.VectorType(ir.IntType(vector_type.dtype.bitwidth), vector_type.lanes)
    return integer_type, np.finfo(vector_type.dtype.name).nmant


@intrinsic
def _shift_into_exponent(typing: Any, x: Any) -> Any:
    """The power of two whose biased exponent is in the lowest bits of `x`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        integer_type, mantissa_bits = _bit_layout(x)
        shifted = builder.shl(builder.bitcast(arguments[0], integer_type), integer_type(mantissa_bits))
        return builder.bitcast(shifted, arguments[0].type)

    return x(x), emit


@intrinsic
def _split_exponent(typing: Any, x: Any) -> Any:
    """(n, m) such that x = 2ⁿ·m and √½ ≤ m < √2."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        float_type = arguments[0].type
        integer_type, mantissa_bits = _bit_layout(x)
        bits = builder.bitcast(arguments[0], integer_type)
        sqrt_half_bits = builder.bitcast(float_type(math.sqrt(0.5)), integer_type)
        exponent = builder.ashr(builder.sub(bits, sqrt_half_bits), integer_type(mantissa_bits))
        mantissa = builder.sub(bits, builder.shl(exponent, integer_type(mantissa_bits)))
        results = [builder.sitofp(exponent, float_type), builder.bitcast(mantissa, float_type)]
        return context.make_tuple(builder, signature.return_type, results)

    return types.UniTuple(x, 2)(x), emit


@inlined
def _exp_parts(x: Vector) -> tuple[Vector, Vector]:
    """(p, q) such that eˣ = p·(1 + q), where p is a power of two, or 0 if it would be denormal."""
    x = clamp_min(x, _exp_underflow_limit(x))
    rounded = fma(x, _LOG2_E, _rounding_constant(x))
    exponent = rounded - _rounding_constant(x)
    remainder = fma(exponent, -_LN2_LOW, fma(exponent, -_LN2_HIGH, x))
    return _shift_into_exponent(rounded), remainder * _expm1_series(remainder)


@inlined
def exp(x: Vector) -> Vector:
    """eˣ for x up to 88 in float32 and 709 in float64. Overflow is not handled. −inf gives 0."""
    power, fraction = _exp_parts(x)
    return fma(power, fraction, power)


@inlined
def expm1(x: Vector) -> Vector:
    """eˣ − 1 for x ≤ 0."""
    power, fraction = _exp_parts(x)
    return fma(power, fraction, power - 1)


@inlined
def _log_from_parts(exponent: Vector, fraction: Vector) -> Vector:
    """ln(2ⁿ·(1 + fraction)), where n is `exponent` and √½ ≤ 1 + fraction < √2."""
    ratio = fraction / (fraction + 2)
    log_mantissa = ratio * _atanh_series(ratio * ratio)
    return fma(exponent, _LN2_HIGH, fma(exponent, _LN2_LOW, log_mantissa))


@inlined
def log(x: Vector) -> Vector:
    """ln x for 0 ≤ x ≤ 1, denormal numbers included. 0 gives −inf, and NaN stays NaN."""
    exponent, mantissa = _split_exponent(x * 2.0**_DENORMAL_SHIFT)
    return where(x > 0, _log_from_parts(exponent - _DENORMAL_SHIFT, mantissa - 1), x - math.inf)


@inlined
def log1p(x: Vector) -> Vector:
    """ln(1 + x) for finite x > −1. NaN stays NaN."""
    exponent, mantissa = _split_exponent(x + 1)
    # With an exponent of 0 the fraction is x itself, which still has the digits that adding 1 rounded away.
    fraction = where(exponent == 0, x, mantissa - 1)
    return where(x == x, _log_from_parts(exponent, fraction), x)


@inlined
def sigmoid(x: Vector) -> tuple[Vector, Vector]:
    """1/(1 + e⁻ˣ), and the intermediate exp(−|x|), which the cross-entropy reuses."""
    exponential = exp(-abs(x))
    return sigmoid_from_exp(x, exponential), exponential


@inlined
def sigmoid_from_exp(x: Vector, exponential: Vector) -> Vector:
    """The sigmoid of x, given `exponential` = exp(−|x|)."""
    return where(x < 0, exponential, splat(1, x)) / (exponential + 1)


@inlined
def tanh_from_expm1(x: Vector, exponential: Vector) -> Vector:
    """tanh x, given `exponential` = expm1(−2|x|)."""
    return where(x < 0, exponential, -exponential) / (exponential + 2)
