"""A trained network."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import ClassVar

import numpy as np

from foldwise.arrays import Floats
from foldwise.data.encoder import Encoder
from foldwise.errors import InputError
from foldwise.kernels.activation import ACTIVATIONS
from foldwise.kernels.layout import Layout
from foldwise.kernels.processor import aligned_zeros
from foldwise.kernels.propagation import Design, compute_outputs


@dataclass(frozen=True, eq=False)
class NetworkPredictor:
    """Holds plain matrices, free of any processor's padding, so it runs wherever it is sent."""

    precision: ClassVar[type[np.float32]] = np.float32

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
        layout, parameters = self._packed
        rows = np.arange(len(design.dense))
        values = np.empty((len(rows), len(self.scales)), np.float32)
        network = layout.network(ACTIVATIONS[self.activation], len(rows), design.dense.shape[1])
        compute_outputs(network, parameters, design, rows, values)
        return values * self.scales + self.offsets

    @cached_property
    def _packed(self) -> tuple[Layout, Floats]:
        layout = Layout(len(self.weights[0]), [len(biases) for biases in self.biases])
        parameters = aligned_zeros(layout.size)
        views = [*layout.weights(parameters), *layout.biases(parameters)]
        for view, values in zip(views, [*self.weights, *self.biases], strict=True):
            view[:] = values
        return layout, parameters

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_packed"}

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
