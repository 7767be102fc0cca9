"""The resolved hyperparameters of one fit."""

from dataclasses import dataclass

from foldwise.data.preprocessing.config import EncoderConfig
from foldwise.kernels.mlp.layout import MLPLayout
from foldwise.kernels.simd.processor import round_up_to_lanes
from foldwise.models.mlp.optimizers import Optimizer


@dataclass(frozen=True)
class MLPConfig:
    """An MLP's hyperparameters, validated, and with every "auto" resolved for the training table."""

    encoder_config: EncoderConfig
    hidden: tuple[int, ...]
    activation: str
    init: str
    dropout: float
    optimizer: Optimizer
    epochs: int
    batch_size: int
    patience: int
    """0 turns early stopping off."""
    keep_best: bool
    seed: int
    allow_sharding: bool = True
    """Whether the work may be cut into shards, so that several threads can run it."""

    @property
    def has_input_scales(self) -> bool:
        """Whether the network learns a scale for each input."""
        return self.encoder_config.scaling == "robust"

    def parameter_count(self, layout: MLPLayout) -> int:
        """The length of the parameter vector: the layers, followed by the input scales if there are any."""
        return layout.size + (round_up_to_lanes(layout.n_inputs) if self.has_input_scales else 0)

    def steps_per_epoch(self, n_rows: int) -> int:
        return -(-n_rows // self.batch_size)
