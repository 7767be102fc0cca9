"""Approximate inverse Hessians of a linear model's objective. Each maps a gradient, columns × outputs, to a step."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg.blas import dtrsv

from foldwise.arrays import Floats

_MIN_OUTPUT_CURVATURE = 1e-15


class Preconditioner(Protocol):
    def __call__(self, gradient: Floats) -> Floats: ...


@dataclass(frozen=True, eq=False)
class InputAxes:
    """Coordinates in which the columns are centred and, if there are `eigenvectors`, uncorrelated."""

    means: Floats
    eigenvectors: Floats | None
    """The principal axes of the columns' covariance, or `None` for the columns themselves."""
    sums_of_squares: Floats
    """Weighted, along the constant and then along each axis. It is 0 where nothing varies."""

    @cached_property
    def null_space(self) -> Floats:
        """Columns × directions: the changes of the weights that change no row's output."""
        null_axes = np.flatnonzero(self.sums_of_squares == 0)
        unit_vectors = np.arange(len(self.sums_of_squares))[:, None] == null_axes
        return self.weights_from_axes(unit_vectors.astype(np.float64))

    def without_null_component(self, weights: Floats) -> Floats:
        return weights - self.null_space @ (self.null_space[1:].T @ weights[1:])

    def gradient_to_axes(self, gradient: Floats) -> Floats:
        """Overwrites `gradient`, whose last two axes are columns × outputs."""
        intercept = gradient[..., :1, :]
        rest = gradient[..., 1:, :]
        rest -= np.dot(self.means[:, None], intercept) if gradient.ndim == 2 else self.means[:, None] * intercept
        if self.eigenvectors is not None:
            rest[:] = self.eigenvectors.T @ rest
        return gradient

    def weights_from_axes(self, coordinates: Floats) -> Floats:
        """The transpose of `gradient_to_axes`. It too overwrites its argument."""
        intercept = coordinates[..., :1, :]
        rest = coordinates[..., 1:, :]
        if self.eigenvectors is not None:
            rest[:] = self.eigenvectors @ rest
        intercept -= self.means[None] @ rest
        return coordinates


class OutputCurvature(NamedTuple):
    """The mean Hessian of a row's loss in its outputs."""

    eigenvalues: Floats
    eigenvectors: Floats | None = None
    """`None` if the Hessian is taken to be diagonal."""


@dataclass(frozen=True, eq=False)
class KroneckerPreconditioner:
    """The inverse of XᵀWX ⊗ C + αI, which would be the Hessian if every row had the mean curvature C, as in K-FAC.

    It also accepts a stack of gradients.
    """

    input_axes: InputAxes
    output_axes: Floats | None
    inverse_eigenvalues: Floats

    @classmethod
    def of(cls, input_axes: InputAxes, curvature: OutputCurvature, alpha: float) -> "KroneckerPreconditioner":
        eigenvalues = input_axes.sums_of_squares[:, None] * np.maximum(curvature.eigenvalues, _MIN_OUTPUT_CURVATURE)
        eigenvalues[1:] += alpha
        return cls(input_axes, curvature.eigenvectors, 1 / np.where(eigenvalues > 0, eigenvalues, np.inf))

    def __call__(self, gradient: Floats) -> Floats:
        rotated = gradient.copy() if self.output_axes is None else gradient @ self.output_axes
        coordinates = self.input_axes.gradient_to_axes(rotated)
        coordinates *= self.inverse_eigenvalues
        step = self.input_axes.weights_from_axes(coordinates)
        return step if self.output_axes is None else step @ np.ascontiguousarray(self.output_axes.T)


@dataclass(frozen=True, eq=False)
class NewtonPreconditioner:
    """The inverse of a full Hessian, whose parameters are ordered by output and then by column."""

    upper_cholesky: Floats

    def __call__(self, gradient: Floats) -> Floats:
        forward_solved = dtrsv(self.upper_cholesky, gradient.T.ravel(), trans=1)
        step: Floats = dtrsv(self.upper_cholesky, forward_solved, overwrite_x=True)
        return step.reshape(gradient.shape[::-1]).T
