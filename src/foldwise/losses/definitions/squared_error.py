"""Squared error, with the identity link."""

from math import inf

import numpy as np

from foldwise.arrays import Floats
from foldwise.kernels.loss import fused
from foldwise.losses.definitions.base import Loss, mean_over_outputs

# How far past the training targets a plausible prediction may lie, as a fraction of their range.
_BOUNDS_MARGIN = 0.25


class SquaredError(Loss):
    name = "mean_squared_error"
    label = "squared error"
    lowest_when = "the prediction is the true mean"
    link_name = "identity"
    fused_loss = fused.SQUARED_ERROR
    default_metric = "mse"
    target_domain = "finite numbers"
    is_affine_equivariant = True
    is_least_squares = True

    def supports(self, targets: Floats) -> bool:
        return bool(np.isfinite(targets).all())

    def link(self, means: Floats) -> Floats:
        return means

    def inverse_link(self, outputs: Floats) -> Floats:
        return outputs

    def row_losses(self, targets: Floats, outputs: Floats, cap: float = inf) -> Floats:
        losses = np.square(outputs - targets)
        return mean_over_outputs(losses if cap == inf else np.minimum(losses, cap))

    def gradient_and_hessian(self, targets: Floats, outputs: Floats) -> tuple[Floats, Floats]:
        return 2 * (outputs - targets), np.full_like(outputs, 2)

    def best_constant(self, targets: Floats, weights: Floats, n_outputs: int) -> Floats:
        return np.asarray(np.average(targets, axis=0, weights=weights))

    def output_bounds(self, targets: Floats, n_outputs: int) -> Floats:
        margin = _BOUNDS_MARGIN * np.ptp(targets, axis=0)
        return np.stack([targets.min(axis=0) - margin, targets.max(axis=0) + margin])
