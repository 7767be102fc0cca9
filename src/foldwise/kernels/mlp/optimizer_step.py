"""One optimiser step, by Keras's rules."""

import math
from typing import Any, NamedTuple

from numba import types
from numba.core import cgutils

from foldwise.kernels.jit.decorators import inlined
from foldwise.kernels.simd.memory import Pointer, emit_load_vector, emit_store
from foldwise.kernels.simd.processor import LANES
from foldwise.kernels.simd.tiles import Tile
from foldwise.kernels.simd.vector import emit_fma, emit_splat, emit_sqrt

MOMENTUM, NESTEROV, ADAM = range(3)
_ADAM_EPSILON = 1e-7


class Rule(NamedTuple):
    method: int
    rate: float
    momentum: float
    """SGD's momentum, or Adam's β₁."""
    beta2: float
    weight_decay: float
    warmup_steps: int
    cosine_steps: int
    """The steps after the warm-up over which the rate falls to 0, or 0 for a constant rate."""
    earlier_steps: int = 0
    """Those that the moments have already been through."""


@inlined
def rate_and_decay(rule: Rule, step: int) -> tuple[float, float]:
    """For step number `step`, from 0. Adam's rate includes its correction for moments that start at zero."""
    rate = rule.rate
    if step < rule.warmup_steps:
        rate *= (step + 1) / rule.warmup_steps
    elif rule.cosine_steps > 0:
        rate *= 0.5 * (1 + math.cos(math.pi * (step - rule.warmup_steps) / rule.cosine_steps))
    decay = rate * rule.weight_decay
    if rule.method == ADAM:
        count = rule.earlier_steps + step + 1.0
        rate *= math.sqrt(1 - rule.beta2**count) / (1 - rule.momentum**count)
    return rate, decay


class Step(NamedTuple):
    """The finish that takes sums for the gradient of the parameters in `out`, and makes them the new parameters.

    `means` and `squares` are the optimiser's moments, which lie as `out` does.
    """

    method: int
    factors: tuple[float, float, float, float]
    """The rate and the decay, both negated; then SGD's momentum, or Adam's 1 − β₁ and 1 − β₂."""
    means: Pointer
    squares: Pointer

    def emit(self, builder: Any, tile: Tile) -> None:
        factors = [emit_splat(builder, factor, LANES) for factor in cgutils.unpack_tuple(builder, self.factors)]
        with builder.if_else(self._emit_is(builder, ADAM)) as branches:
            for branch, emit_change in zip(branches, (self._emit_adam, self._emit_momentum), strict=True):
                with branch:
                    for row, slots in zip(tile.rows, tile.sums, strict=True):
                        places = (tile.places(start, row) for start in (tile.out, self.means, self.squares))
                        for slot, place, *moments in zip(slots, *places, strict=True):
                            change, value = (
                                emit_change(builder, factors, builder.load(slot), moments),
                                emit_load_vector(builder, place),
                            )
                            builder.store(builder.fadd(emit_fma(builder, value, factors[1], value), change), slot)

    def _emit_adam(self, builder: Any, factors: list[Any], slope: Any, moments: list[Any]) -> Any:
        rate, _, first_pull, second_pull = factors
        mean, square = (emit_load_vector(builder, place) for place in moments)
        mean = emit_fma(builder, builder.fsub(slope, mean), first_pull, mean)
        square = emit_fma(builder, emit_fma(builder, slope, slope, builder.fneg(square)), second_pull, square)
        emit_store(builder, moments[0], mean)
        emit_store(builder, moments[1], square)
        spread = builder.fadd(emit_sqrt(builder, square), slope.type(_ADAM_EPSILON))
        return builder.fdiv(builder.fmul(mean, rate), spread)

    def _emit_momentum(self, builder: Any, factors: list[Any], slope: Any, moments: list[Any]) -> Any:
        push, momentum = builder.fmul(slope, factors[0]), factors[2]
        velocity = emit_fma(builder, emit_load_vector(builder, moments[0]), momentum, push)
        emit_store(builder, moments[0], velocity)
        looks_ahead = emit_splat(builder, self._emit_is(builder, NESTEROV), LANES)
        return builder.select(looks_ahead, emit_fma(builder, velocity, momentum, push), velocity)

    def _emit_is(self, builder: Any, method: int) -> Any:
        return builder.icmp_signed("==", self.method, cgutils.intp_t(method))


@inlined
def step_of(rule: Rule, rate: float, decay: float, means: Pointer, squares: Pointer) -> Step:
    single, first = types.float32, 1 - rule.momentum if rule.method == ADAM else rule.momentum
    return Step(rule.method, (single(-rate), single(-decay), single(first), single(1 - rule.beta2)), means, squares)


@inlined
def step_from(step: Step, offset: int) -> Step:
    """The same step, for parameters that start `offset` further on."""
    return Step(step.method, step.factors, step.means + offset, step.squares + offset)
