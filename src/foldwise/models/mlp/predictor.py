"""A trained network's weights, and inference with them."""

import sys
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import ClassVar, NamedTuple

import numpy as np

from foldwise.arrays import Floats
from foldwise.data.preprocessing.encoder import Encoder
from foldwise.errors import InputError
from foldwise.kernels.encoding.design import DesignMatrix
from foldwise.kernels.mlp.activation import ACTIVATIONS
from foldwise.kernels.mlp.layout import MLPLayout, Network
from foldwise.kernels.mlp.propagation import compute_outputs
from foldwise.kernels.simd.processor import aligned_zeros


class _PackedWeights(NamedTuple):
    """A predictor's arrays, as the inference kernel takes them."""

    layout: MLPLayout
    parameters: Floats
    output_scaling: Floats
    """2 × outputs: the scales and the offsets."""


@lru_cache(maxsize=16)
def _scratch_pool(activation: str, dense_width: int, n_inputs: int, widths: tuple[int, ...]) -> list[Network]:
    """The idle scratch memory for networks of one shape. Allocating it can take longer than the prediction itself."""
    return []


@dataclass(frozen=True, eq=False)
class NetworkPredictor:
    """Holds plain matrices without SIMD padding, so that a saved or pickled one runs on any processor."""

    precision: ClassVar[type[np.float32]] = np.float32
    is_cheap: ClassVar[bool] = False

    activation: str
    weights: tuple[Floats, ...]
    """Each layer's weights, as inputs × units."""
    biases: tuple[Floats, ...]
    offsets: Floats
    scales: Floats
    """The last layer's values are multiplied by `scales`, and then `offsets` are added."""
    epochs: int
    """How many epochs these weights were trained for."""
    history: dict[str, Floats] = field(default_factory=dict)

    def outputs(self, design: DesignMatrix) -> Floats:
        layout, parameters, output_scaling = self._packed
        n_rows, dense_width = design.dense.shape
        outputs = np.empty((n_rows, len(self.scales)))
        pool = _scratch_pool(self.activation, dense_width, layout.n_inputs, layout.widths)
        try:
            network = pool.pop()  # Atomic, so no two threads get the same scratch memory.
        except IndexError:
            network = layout.allocate_network(ACTIVATIONS[self.activation], sys.maxsize, dense_width)
        compute_outputs(network, parameters, design, output_scaling, outputs)
        pool.append(network)
        return outputs

    @cached_property
    def _packed(self) -> _PackedWeights:
        layout = MLPLayout(len(self.weights[0]), [len(biases) for biases in self.biases])
        parameters = aligned_zeros(layout.size)
        views = [*layout.weights(parameters), *layout.biases(parameters)]
        for view, values in zip(views, [*self.weights, *self.biases], strict=True):
            view[:] = values
        return _PackedWeights(layout, parameters, np.array([self.scales, self.offsets], np.float64))

    def __getstate__(self) -> dict[str, object]:
        """Leaves out the packed weights, whose layout is specific to this processor."""
        return {name: value for name, value in vars(self).items() if name != "_packed"}

    def check(self, encoder: Encoder, outputs: int) -> None:
        widths = [encoder.width, *(len(biases) for biases in self.biases)]
        is_consistent = (
            self.activation in ACTIVATIONS
            and self.weights
            and [weights.shape for weights in self.weights] == list(pairwise(widths))
            and all(biases.ndim == 1 and len(biases) for biases in self.biases)
            and self.scales.shape == self.offsets.shape == (outputs,) == (widths[-1],)
        )
        if not is_consistent:
            raise InputError("The network's layers do not fit each other, its inputs or its target.")
