"""Activations with dropout, forward and backward, in place on a matrix of rows by units."""

from typing import NamedTuple

from foldwise.kernels.compilation import inlined, keep_loops_rolled, subroutine
from foldwise.kernels.elementary import sigmoid, tanh
from foldwise.kernels.memory import Pointer, load, store
from foldwise.kernels.processor import LANES
from foldwise.kernels.randomness import random_bits
from foldwise.kernels.tiles import Matrix
from foldwise.kernels.vector import Vector, at_least, fma, splat, where

RELU, TANH, SILU = range(3)
ACTIVATIONS = {"relu": RELU, "tanh": TANH, "silu": SILU}


class Dropout(NamedTuple):
    """A unit is dropped from a row when the 32-bit product of the unit's salt and the row's key is low.

    The salts are random odd numbers and the key is a hash of the row's counter, so no mask is stored.
    """

    rate: float
    salts: Pointer
    counter: int


@inlined
def _value_and_slope(activation: int, x: Vector) -> tuple[Vector, Vector]:
    if activation == TANH:
        value = tanh(x)
        return value, fma(value, -value, 1)
    gate = sigmoid(x)[0]
    value = x * gate
    return value, fma(value, 1 - gate, gate)


@subroutine
def activate(activation: int, values: Matrix, slopes: Pointer, dropout: Dropout, rows: int, units: int) -> None:
    """Apply the activation and dropout. `slopes` gets what `pass_back` needs; ReLU needs nothing."""
    keep_loops_rolled()
    if activation == RELU and dropout.rate == 0:
        for at in range(0, rows * values.stride, LANES):
            store(values.start + at, at_least(load(values.start + at), 0))
        return
    threshold = int(dropout.rate * 2.0**32) - 2**31
    boost = splat(1 / (1 - dropout.rate), slopes)
    for row in range(rows):
        key = random_bits(dropout.counter + row) if dropout.rate > 0 else 0
        for unit in range(0, units, LANES):
            at = row * values.stride + unit
            factor = where(load(dropout.salts + unit) * key >= threshold, boost, 0)
            if activation == RELU:
                value = at_least(load(values.start + at), 0)
            else:
                value, slope = _value_and_slope(activation, load(values.start + at))
                store(slopes + at, slope * factor)
            store(values.start + at, value * factor)


@subroutine
def pass_back(
    activation: int, gradient: Pointer, values: Pointer, slopes: Pointer, dropout_rate: float, size: int
) -> None:
    """Turn the gradient at a layer's output into the gradient before its activation."""
    keep_loops_rolled()
    boost = splat(1 / (1 - dropout_rate), slopes)
    for at in range(0, size, LANES):
        slope = where(load(values + at) > 0, boost, 0) if activation == RELU else load(slopes + at)
        store(gradient + at, load(gradient + at) * slope)
