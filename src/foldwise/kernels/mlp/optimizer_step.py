"""The learning-rate schedule and the parameter update of SGD and Adam, by Keras's rules."""

import math
from typing import Any, NamedTuple

from numba import types
from numba.core import cgutils

from foldwise.kernels.jit.decorators import inlined
from foldwise.kernels.simd.matmul import RegisterTile
from foldwise.kernels.simd.memory import Pointer, emit_load_vector, emit_store
from foldwise.kernels.simd.processor import LANES
from foldwise.kernels.simd.vector import emit_fma, emit_splat, emit_sqrt

MOMENTUM = 0
NESTEROV = 1
ADAM = 2

_ADAM_EPSILON = 1e-7


class OptimizerConfig(NamedTuple):
    """An optimiser's hyperparameters, as the kernels take them."""

    method: int
    learning_rate: float
    momentum: float
    """SGD's momentum, or Adam's β₁."""
    beta2: float
    weight_decay: float
    warmup_steps: int
    cosine_steps: int
    """The steps after the warm-up over which the learning rate falls to 0, or 0 for a constant rate."""
    previous_steps: int = 0
    """The steps that warm-started moments have already been through, for Adam's bias correction."""


@inlined
def learning_rate_and_decay(optimizer: OptimizerConfig, step: int) -> tuple[float, float]:
    """The learning rate at `step`, counted from 0, and the fraction by which weight decay then shrinks a parameter.

    Adam's learning rate includes its bias correction.
    """
    learning_rate = optimizer.learning_rate
    if step < optimizer.warmup_steps:
        learning_rate *= (step + 1) / optimizer.warmup_steps
    elif optimizer.cosine_steps > 0:
        learning_rate *= 0.5 * (1 + math.cos(math.pi * (step - optimizer.warmup_steps) / optimizer.cosine_steps))
    decay = learning_rate * optimizer.weight_decay
    if optimizer.method == ADAM:
        n_steps = optimizer.previous_steps + step + 1.0
        learning_rate *= math.sqrt(1 - optimizer.beta2**n_steps) / (1 - optimizer.momentum**n_steps)
    return learning_rate, decay


class UpdateEpilogue(NamedTuple):
    """One optimiser step: turns a tile of the gradient of the parameters in `out` into their new values."""

    method: int
    coefficients: tuple[float, float, float, float]
    """The learning rate and the decay, both negated; then SGD's momentum, or Adam's 1 − β₁ and 1 − β₂."""
    first_moments: Pointer
    """Adam's m or SGD's velocity, with the layout of `out`."""
    second_moments: Pointer
    """Adam's v, with the layout of `out`."""

    def emit(self, builder: Any, tile: RegisterTile) -> None:
        coefficients = [emit_splat(builder, value, LANES) for value in cgutils.unpack_tuple(builder, self.coefficients)]
        with builder.if_else(self._emit_method_is(builder, ADAM)) as (if_adam, if_sgd):
            with if_adam:
                self._emit_update(builder, tile, coefficients, self._emit_adam_change)
            with if_sgd:
                self._emit_update(builder, tile, coefficients, self._emit_sgd_change)

    def _emit_update(self, builder: Any, tile: RegisterTile, coefficients: list[Any], emit_change: Any) -> None:
        """Emit θ − decay·θ + change for each vector of the tile."""
        minus_decay = coefficients[1]
        for row, accumulators in zip(tile.rows, tile.sums, strict=True):
            pointers = [tile.addresses(start, row) for start in (tile.out, self.first_moments, self.second_moments)]
            for accumulator, parameter_pointer, *moment_pointers in zip(accumulators, *pointers, strict=True):
                change = emit_change(builder, coefficients, builder.load(accumulator), moment_pointers)
                parameter = emit_load_vector(builder, parameter_pointer)
                decayed = emit_fma(builder, parameter, minus_decay, parameter)
                builder.store(builder.fadd(decayed, change), accumulator)

    def _emit_adam_change(self, builder: Any, coefficients: list[Any], gradient: Any, moments: list[Any]) -> Any:
        """Update m and v at the pointers `moments`, and return −rate·m / (√v + ε)."""
        minus_rate, _, one_minus_beta1, one_minus_beta2 = coefficients
        m = emit_load_vector(builder, moments[0])
        v = emit_load_vector(builder, moments[1])
        m = emit_fma(builder, builder.fsub(gradient, m), one_minus_beta1, m)
        v = emit_fma(builder, emit_fma(builder, gradient, gradient, builder.fneg(v)), one_minus_beta2, v)
        emit_store(builder, moments[0], m)
        emit_store(builder, moments[1], v)
        denominator = builder.fadd(emit_sqrt(builder, v), gradient.type(_ADAM_EPSILON))
        return builder.fdiv(builder.fmul(m, minus_rate), denominator)

    def _emit_sgd_change(self, builder: Any, coefficients: list[Any], gradient: Any, moments: list[Any]) -> Any:
        """Update the velocity at the pointer `moments[0]`, and return it or Nesterov's look-ahead."""
        minus_rate, _, momentum, _ = coefficients
        plain_step = builder.fmul(gradient, minus_rate)
        velocity = emit_fma(builder, emit_load_vector(builder, moments[0]), momentum, plain_step)
        emit_store(builder, moments[0], velocity)
        is_nesterov = emit_splat(builder, self._emit_method_is(builder, NESTEROV), LANES)
        return builder.select(is_nesterov, emit_fma(builder, velocity, momentum, plain_step), velocity)

    def _emit_method_is(self, builder: Any, method: int) -> Any:
        return builder.icmp_signed("==", self.method, cgutils.intp_t(method))


@inlined
def make_update(
    optimizer: OptimizerConfig, learning_rate: float, decay: float, first_moments: Pointer, second_moments: Pointer
) -> UpdateEpilogue:
    float32 = types.float32
    momentum_term = 1 - optimizer.momentum if optimizer.method == ADAM else optimizer.momentum
    coefficients = (float32(-learning_rate), float32(-decay), float32(momentum_term), float32(1 - optimizer.beta2))
    return UpdateEpilogue(optimizer.method, coefficients, first_moments, second_moments)


@inlined
def offset_update(update: UpdateEpilogue, offset: int) -> UpdateEpilogue:
    """`update`, for a matrix that starts at `offset` in the parameter vector."""
    first_moments = update.first_moments + offset
    second_moments = update.second_moments + offset
    return UpdateEpilogue(update.method, update.coefficients, first_moments, second_moments)
