"""One optimiser step over the flat parameter vector, by Keras's rules."""

import math
from typing import NamedTuple

from foldwise.arrays import Array
from foldwise.kernels.compilation import inlined, subroutine
from foldwise.kernels.memory import address, load, store
from foldwise.kernels.processor import LANES
from foldwise.kernels.vector import fma, sqrt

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
def _scheduled_rate(rule: Rule, step: int) -> float:
    if step < rule.warmup_steps:
        return rule.rate * (step + 1) / rule.warmup_steps
    if rule.cosine_steps == 0:
        return rule.rate
    return rule.rate * 0.5 * (1 + math.cos(math.pi * (step - rule.warmup_steps) / rule.cosine_steps))


@subroutine
def update(rule: Rule, step: int, parameters: Array, gradients: Array, moments: Array, span: tuple[int, int]) -> None:
    """Take step number `step`, from 0, on a `span` of the parameters. The rows of `gradients` are added and cleared."""
    rate = _scheduled_rate(rule, step)
    decay = -rate * rule.weight_decay
    if rule.method == ADAM:
        count = rule.earlier_steps + step + 1.0
        rate *= math.sqrt(1 - rule.beta2**count) / (1 - rule.momentum**count)
    values, slopes, means = address(parameters), address(gradients), address(moments)
    squares = means + len(parameters)
    for at in range(span[0], span[1], LANES):
        value, slope, mean = load(values + at), load(slopes + at), load(means + at)
        for other in range(at + len(parameters), gradients.size, len(parameters)):
            slope += load(slopes + other)
            store(slopes + other, 0)
        if rule.method == ADAM:
            mean = fma(slope - mean, 1 - rule.momentum, mean)
            square = load(squares + at)
            square = fma(fma(slope, slope, -square), 1 - rule.beta2, square)
            store(squares + at, square)
            change = mean * -rate / (sqrt(square) + _ADAM_EPSILON)
        else:
            mean = fma(mean, rule.momentum, slope * -rate)
            change = fma(mean, rule.momentum, slope * -rate) if rule.method == NESTEROV else mean
        store(means + at, mean)
        store(values + at, fma(value, decay, value) + change)
        store(slopes + at, 0)
