"""The training state that `partial_fit` continues from."""

from dataclasses import dataclass, replace

import numpy as np

from foldwise.arrays import Array, Floats
from foldwise.data.preprocessing.encoder import Encoder
from foldwise.kernels.mlp.layout import MLPLayout
from foldwise.models.mlp.batch_loader import TargetScaler
from foldwise.models.mlp.config import MLPConfig
from foldwise.models.mlp.initializers import reset_input_scales


@dataclass(frozen=True, eq=False)
class WarmStart:
    """A network's preprocessing, parameters and optimiser state at the end of a `fit` or `partial_fit`."""

    config: MLPConfig
    encoder: Encoder
    target_scaler: TargetScaler
    ramp_means: Floats
    parameters: Floats
    moments: Floats | None
    """2 × parameters: the optimiser's first and second moments, if they were kept."""
    steps: int
    """The optimiser steps so far, over all calls."""
    moment_steps: int
    """The steps since the moments were last reset, for Adam's bias correction."""

    def widened(self, encoder: Encoder, positions: Array) -> "WarmStart":
        """The same network for an encoder with more inputs. A new input starts with weights of 0.

        `positions` gives each old input's index among the new ones.
        """
        n_inputs = encoder.width
        if n_inputs == len(positions):
            return replace(self, encoder=encoder)
        layout = MLPLayout(n_inputs, (*self.config.hidden, len(self.target_scaler.scales)))
        size = self.config.parameter_count(layout)

        ramp_means = np.zeros(n_inputs, np.float32)
        ramp_means[positions] = self.ramp_means

        parameters = np.zeros(size, np.float32)
        if self.config.has_input_scales:
            reset_input_scales(parameters, layout)
        self._copy_to_wider(self.parameters, parameters, layout, positions)

        moments = None
        if self.moments is not None:
            moments = np.zeros((2, size), np.float32)
            for source, out in zip(self.moments, moments, strict=True):
                self._copy_to_wider(source, out, layout, positions)
        return replace(self, encoder=encoder, ramp_means=ramp_means, parameters=parameters, moments=moments)

    def _copy_to_wider(self, source: Floats, out: Floats, layout: MLPLayout, positions: Array) -> None:
        """Copy a vector that is laid out like the old parameters into `out`, which has the wider `layout`."""
        old_layout = MLPLayout(len(positions), layout.widths)
        old_first_weights, *old_rest = [*old_layout.weights(source), *old_layout.biases(source)]
        first_weights, *rest = [*layout.weights(out), *layout.biases(out)]
        first_weights[positions] = old_first_weights
        for view, values in zip(rest, old_rest, strict=True):
            view[:] = values
        if self.config.has_input_scales:
            layout.input_scales(out)[positions] = old_layout.input_scales(source)
