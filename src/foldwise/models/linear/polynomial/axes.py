"""The directions in which a fold's columns vary."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from foldwise.arrays import Floats


@dataclass(frozen=True, eq=False)
class Axes:
    """Coordinates in which the columns are centred and uncorrelated, or only centred if `vectors` is `None`."""

    means: Floats
    vectors: Floats | None
    squares: Floats
    """The weighted sum of squares along the constant and then along each axis. It is 0 where nothing varies."""

    @cached_property
    def idle(self) -> Floats:
        """Columns × directions: the changes of the weights that change no row's logit."""
        positions = np.flatnonzero(self.squares == 0)
        return self.to_weights((np.arange(len(self.squares))[:, None] == positions).astype(np.float64))

    def without_idle(self, weights: Floats) -> Floats:
        return weights - self.idle @ (self.idle[1:].T @ weights[1:])

    def from_gradient(self, gradient: Floats) -> Floats:
        """Both ways, the last two axes are columns × units, and the argument is overwritten with the result."""
        first, rest = gradient[..., :1, :], gradient[..., 1:, :]
        rest -= np.dot(self.means[:, None], first) if first.ndim == 2 else self.means[:, None] * first
        if self.vectors is not None:
            rest[:] = self.vectors.T @ rest
        return gradient

    def to_weights(self, coordinates: Floats) -> Floats:
        first, rest = coordinates[..., :1, :], coordinates[..., 1:, :]
        if self.vectors is not None:
            rest[:] = self.vectors @ rest
        first -= self.means[None] @ rest
        return coordinates
