"""A network's settings, and the parameters that follow from them."""

from dataclasses import dataclass
from math import sqrt

from foldwise.data.preprocessing.encoder import EncoderConfig
from foldwise.kernels.mlp.layout import Layout
from foldwise.kernels.simd.processor import whole_vectors
from foldwise.models.mlp.optimizers import Optimizer

SCALE_GAIN = 30.0
"""The input scales learn this many times faster than the weights."""
# The first layer learns as fast as a layer with this many inputs would, however many it has.
_REFERENCE_FAN_IN = 16


@dataclass(frozen=True)
class MLPConfig:
    """A network's settings, checked, and with every "auto" settled for the table at hand."""

    recipe: EncoderConfig
    hidden: tuple[int, ...]
    activation: str
    init: str
    dropout: float
    optimizer: Optimizer
    epochs: int
    batch: int
    patience: int
    keeps_best: bool
    seed: int
    is_shared: bool = True
    """Whether its work is cut up so that several threads could share it."""

    @property
    def learns_scale(self) -> bool:
        return self.recipe.scaling == "robust"

    def parameter_count(self, layout: Layout, inputs: int) -> int:
        """The input scales, if there are any, follow the layout's parameters."""
        return layout.size + (whole_vectors(inputs) if self.learns_scale else 0)


def first_scale(inputs: int) -> float:
    return sqrt(_REFERENCE_FAN_IN / max(1, inputs))
