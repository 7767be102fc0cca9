"""Initialising a network's weights and input scales."""

from collections.abc import Callable
from math import sqrt
from typing import NamedTuple

import numpy as np

from foldwise.arrays import Floats
from foldwise.kernels.mlp.layout import MLPLayout
from foldwise.models.mlp.config import MLPConfig

INPUT_SCALE_GAIN = 30.0
"""The input scales are stored divided by this, so they learn this many times faster than the weights."""
# The input scales start so that the first layer learns as fast as one with this many inputs, however many it has.
_REFERENCE_FAN_IN = 16

Variance = Callable[[int, int], float]
"""The variance of a layer's weights, from its fan-in and fan-out."""
Initializer = Callable[[np.random.Generator, int, int], Floats]
"""Draws a fan-in × fan-out matrix."""


def _uniform(variance: Variance) -> Initializer:
    def draw(rng: np.random.Generator, fan_in: int, fan_out: int) -> Floats:
        limit = sqrt(3 * variance(fan_in, fan_out))
        return (rng.random((fan_in, fan_out), np.float32) * 2 - 1) * limit

    return draw


def _normal(variance: Variance) -> Initializer:
    def draw(rng: np.random.Generator, fan_in: int, fan_out: int) -> Floats:
        return rng.standard_normal((fan_in, fan_out), np.float32) * sqrt(variance(fan_in, fan_out))

    return draw


def _zeros(rng: np.random.Generator, fan_in: int, fan_out: int) -> Floats:
    return np.zeros((fan_in, fan_out), np.float32)


def _lecun(fan_in: int, fan_out: int) -> float:
    return 1 / max(1, fan_in)


def _he(fan_in: int, fan_out: int) -> float:
    return 2 / max(1, fan_in)


def _glorot(fan_in: int, fan_out: int) -> float:
    return 2 / (fan_in + fan_out)


def _unit_variance(fan_in: int, fan_out: int) -> float:
    return 1


class _InitScheme(NamedTuple):
    hidden: Initializer
    output: Initializer


# He's variance suits only ReLU-like layers, so the output layer then gets Glorot's.
INITIALIZERS = {
    "auto": _InitScheme(_normal(_lecun), _zeros),
    "he_uniform": _InitScheme(_uniform(_he), _uniform(_glorot)),
    "he_normal": _InitScheme(_normal(_he), _uniform(_glorot)),
    "glorot_uniform": _InitScheme(_uniform(_glorot), _uniform(_glorot)),
    "glorot_normal": _InitScheme(_normal(_glorot), _normal(_glorot)),
    "normal": _InitScheme(_normal(_unit_variance), _normal(_unit_variance)),
    "zeros": _InitScheme(_zeros, _zeros),
}


def initialize_parameters(parameters: Floats, layout: MLPLayout, config: MLPConfig, rng: np.random.Generator) -> None:
    """Fill in the weights and the input scales of a zeroed parameter vector. The biases stay 0."""
    scheme = INITIALIZERS[config.init]
    layers = layout.weights(parameters)
    for weights in layers:
        draw = scheme.output if weights is layers[-1] else scheme.hidden
        weights[:] = draw(rng, *weights.shape)
    if config.has_input_scales:
        # The product of scale and weight is then what the scheme drew.
        layers[0] /= _initial_input_scale(layout)
        reset_input_scales(parameters, layout)


def reset_input_scales(parameters: Floats, layout: MLPLayout) -> None:
    layout.input_scales(parameters)[:] = _initial_input_scale(layout) / INPUT_SCALE_GAIN


def _initial_input_scale(layout: MLPLayout) -> float:
    return sqrt(_REFERENCE_FAN_IN / max(1, layout.n_inputs))
