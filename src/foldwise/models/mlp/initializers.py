"""A network's starting weights."""

from collections.abc import Callable, Sequence
from math import sqrt

import numpy as np

from foldwise.arrays import Floats

Shape = tuple[int, int]
Draw = Callable[[np.random.Generator, Shape], Floats]


def _uniform(variance: Callable[[int, int], float]) -> Draw:
    return lambda random, shape: (random.random(shape, np.float32) * 2 - 1) * sqrt(3 * variance(*shape))


def _normal(variance: Callable[[int, int], float]) -> Draw:
    return lambda random, shape: random.standard_normal(shape, np.float32) * sqrt(variance(*shape))


def _he(inputs: int, units: int) -> float:
    return 2 / max(1, inputs)


def _glorot(inputs: int, units: int) -> float:
    return 2 / (inputs + units)


def _zeros(random: np.random.Generator, shape: Shape) -> Floats:
    return np.zeros(shape, np.float32)


_unit_normal = _normal(lambda inputs, units: 1)

INITS: dict[str, tuple[Draw, Draw]] = {
    "auto": (_normal(lambda inputs, units: 1 / max(1, inputs)), _zeros),
    "he_uniform": (_uniform(_he), _uniform(_glorot)),
    "he_normal": (_normal(_he), _uniform(_glorot)),
    "glorot_uniform": (_uniform(_glorot), _uniform(_glorot)),
    "glorot_normal": (_normal(_glorot), _normal(_glorot)),
    "normal": (_unit_normal, _unit_normal),
    "zeros": (_zeros, _zeros),
}
"""How each `init` draws the hidden layers and the output layer. He's variance suits only ReLU-like layers."""


def initialise(weights: Sequence[Floats], init: str, random: np.random.Generator) -> None:
    """Fill each layer's inputs-by-units matrix."""
    hidden, output = INITS[init]
    for layer in weights:
        layer[:] = (output if layer is weights[-1] else hidden)(random, (layer.shape[0], layer.shape[1]))
