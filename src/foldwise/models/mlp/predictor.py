"""A trained network."""

import sys
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import ClassVar

import numpy as np

from foldwise.arrays import Floats
from foldwise.data.preprocessing.encoder import Encoder
from foldwise.errors import InputError
from foldwise.kernels.encoding.design import Design
from foldwise.kernels.mlp.activation import ACTIVATIONS
from foldwise.kernels.mlp.layout import Layout, Network
from foldwise.kernels.mlp.propagation import compute_outputs
from foldwise.kernels.simd.processor import aligned_zeros


@lru_cache(maxsize=16)
def _spare_memory(*shape: object) -> list[Network]:
    """Working memory can take longer to make than to use, so networks of one shape borrow it in turn."""
    return []


@dataclass(frozen=True, eq=False)
class NetworkPredictor:
    """Holds plain matrices, free of any processor's padding, so it runs wherever it is sent."""

    precision: ClassVar[type[np.float32]] = np.float32
    is_cheap: ClassVar[bool] = False

    activation: str
    weights: tuple[Floats, ...]
    """Each layer's weights, as inputs by units."""
    biases: tuple[Floats, ...]
    offsets: Floats
    scales: Floats
    """The last layer's values are multiplied by these, and then `offsets` are added."""
    epochs: int
    """How many epochs these weights were trained for."""
    history: dict[str, Floats] = field(default_factory=dict)

    def outputs(self, design: Design) -> Floats:
        (layout, parameters, scaling), (rows, dense) = self._packed, design.dense.shape
        outputs = np.empty((rows, len(self.scales)))
        spare = _spare_memory(self.activation, dense, len(self.weights[0]), layout.widths)
        try:
            network = spare.pop()
        except IndexError:
            network = layout.network(ACTIVATIONS[self.activation], sys.maxsize, dense)
        compute_outputs(network, parameters, design, scaling, outputs)
        spare.append(network)
        return outputs

    @cached_property
    def _packed(self) -> tuple[Layout, Floats, Floats]:
        layout = Layout(len(self.weights[0]), [len(biases) for biases in self.biases])
        parameters = aligned_zeros(layout.size)
        views = [*layout.weights(parameters), *layout.biases(parameters)]
        for view, values in zip(views, [*self.weights, *self.biases], strict=True):
            view[:] = values
        return layout, parameters, np.array([self.scales, self.offsets], np.float64)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def check(self, encoder: Encoder, outputs: int) -> None:
        widths = [encoder.dense_width + encoder.sparse_width, *(len(biases) for biases in self.biases)]
        if not (
            self.activation in ACTIVATIONS
            and self.weights
            and [weights.shape for weights in self.weights] == list(pairwise(widths))
            and all(biases.ndim == 1 and len(biases) for biases in self.biases)
            and self.scales.shape == self.offsets.shape == (outputs,) == (widths[-1],)
        ):
            raise InputError("The network's layers do not fit each other, its inputs or its target.")
