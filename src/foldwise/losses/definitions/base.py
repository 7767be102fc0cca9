"""The interface through which the rest of foldwise uses a loss."""

from abc import ABC, abstractmethod
from math import inf
from typing import ClassVar

import numpy as np

from foldwise.arrays import Floats
from foldwise.kernels.loss.fused import FusedLoss


class Loss(ABC):
    """A training loss with its link function.

    A model's *outputs* are on the link's scale, as logits are, and the inverse link turns them into *means*, such as
    probabilities. Both lie along the last axis. `targets` are as `TargetCoding.encode` gives them, and broadcast
    against the outputs' other axes.
    """

    name: ClassVar[str]
    label: ClassVar[str]
    """Its name in a sentence."""
    lowest_when: ClassVar[str]
    """Completes "It is lowest when", for the report."""
    link_name: ClassVar[str]
    """The link function, by which a linear model's formula is written out."""
    fused_loss: ClassVar[FusedLoss]
    """Selects its formula in the compiled training loops."""
    default_metric: ClassVar[str]
    """A pointwise entry of `METRICS` with the values of `row_losses`, since a solver's loss may stand in for it."""
    target_domain: ClassVar[str]
    """The targets that `supports` accepts, in words."""
    has_temperature: ClassVar[bool] = False
    """Whether dividing the outputs by a constant only changes the model's confidence, as with logits."""
    is_affine_equivariant: ClassVar[bool] = False
    """Whether shifting and scaling the target does the same to the best outputs, so that it can be standardised."""
    is_least_squares: ClassVar[bool] = False
    """Whether it is the squared error with the identity link, as closed-form fits and t intervals assume."""

    @abstractmethod
    def supports(self, targets: Floats) -> bool:
        """Whether the loss is defined for all these targets."""

    @abstractmethod
    def link(self, means: Floats) -> Floats:
        """The outputs that predict these means. They are finite even for a mean at the edge of the support."""

    @abstractmethod
    def inverse_link(self, outputs: Floats) -> Floats:
        """The means that these outputs predict. NaN stays NaN."""

    @abstractmethod
    def row_losses(self, targets: Floats, outputs: Floats, cap: float = inf) -> Floats:
        """Each row's loss. Independent outputs' losses are averaged, after each has been clipped at `cap`.

        It must never be negative, and must be 0 for a perfect prediction: the gamma confidence interval needs
        that, and so do the checks that compare losses by their ratio. So use the deviance, and not the negative
        log-likelihood. Soft labels are the one exception: their least cross-entropy is their entropy, and not 0.
        """

    @abstractmethod
    def gradient_and_hessian(self, targets: Floats, outputs: Floats) -> tuple[Floats, Floats]:
        """The gradient and the Hessian's diagonal with respect to the outputs.

        Unlike in `row_losses`, independent outputs' losses are summed.

        The diagonal must be positive, because stacking divides by it. A loss without curvature returns a positive
        surrogate. Only with `has_temperature`, which stacking solves another way, may it round to 0.
        """

    @abstractmethod
    def best_constant(self, targets: Floats, weights: Floats, n_outputs: int) -> Floats:
        """The constant outputs that minimise the weighted loss, as in an intercept-only model."""

    @abstractmethod
    def output_bounds(self, targets: Floats, n_outputs: int) -> Floats:
        """The lowest and the highest plausible outputs, as two rows, for clipping a model that extrapolates."""

    def dense_targets(self, targets: Floats, n_outputs: int) -> Floats:
        """The targets with a column for each output, so that they can be compared with means."""
        return targets

    def derivatives_along(
        self, directions: Floats, targets: Floats, outputs: Floats, weights: Floats
    ) -> tuple[Floats, Floats]:
        """The gradient and the full Hessian in c of the weighted loss of `outputs` + Σ cᵢ·directionsᵢ, at c = 0.

        `directions` is directions × outputs × rows, so that NumPy's loops run along the rows.
        """
        gradient, hessian = self.gradient_and_hessian(targets, outputs)
        flat = directions.reshape(len(directions), -1)
        weighted_gradient = (gradient.T * weights).ravel()
        weighted_hessian = (hessian.T * weights).ravel()
        return flat @ weighted_gradient, (flat * weighted_hessian) @ flat.T


def mean_over_outputs(losses: Floats) -> Floats:
    return losses[..., 0] if losses.shape[-1] == 1 else np.asarray(losses.mean(axis=-1))
