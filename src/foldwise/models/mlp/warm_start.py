"""What `partial_fit` keeps of one training for the next."""

from dataclasses import dataclass, replace

import numpy as np

from foldwise.arrays import Array, Floats
from foldwise.data.preprocessing.encoder import Encoder
from foldwise.kernels.mlp.layout import Layout
from foldwise.models.mlp.config import SCALE_GAIN, MLPConfig, first_scale
from foldwise.models.mlp.feed import TargetScaling


@dataclass(frozen=True, eq=False)
class WarmStart:
    """Where a training stood, for another to go on from."""

    setup: MLPConfig
    encoder: Encoder
    scaling: TargetScaling
    ramp_means: Floats
    vectors: Floats
    """As rows: the parameters, and then the optimiser's two moments if they were kept."""
    steps: int
    moment_steps: int
    """Fewer than `steps` if the moments were started again on the way."""

    def widened(self, encoder: Encoder, places: Array) -> "WarmStart":
        """For an encoder with more inputs, among which the old ones have `places`. A new one starts with no effect."""
        inputs, widths = encoder.dense_width + encoder.sparse_width, (*self.setup.hidden, len(self.scaling.scales))
        if inputs == len(places):
            return replace(self, encoder=encoder)
        old, new, means = Layout(len(places), widths), Layout(inputs, widths), np.zeros(inputs, np.float32)
        means[places] = self.ramp_means
        vectors = np.zeros((len(self.vectors), self.setup.parameter_count(new, inputs)), np.float32)
        vectors[0, new.size :][:inputs] = first_scale(inputs) / SCALE_GAIN
        for before, after in zip(self.vectors, vectors, strict=True):
            sources, targets = ([*form.weights(v), *form.biases(v)] for form, v in ((old, before), (new, after)))
            for layer, (source, target) in enumerate(zip(sources, targets, strict=True)):
                target[places if layer == 0 else ...] = source
            if self.setup.learns_scale:
                after[new.size + places] = before[old.size :][: len(places)]
        return replace(self, encoder=encoder, ramp_means=means, vectors=vectors)
