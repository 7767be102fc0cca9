"""Penalised cross-entropy, with an inverse Hessian that is only as exact as is worth its cost.

It starts as the product of the inputs' variances and the classes' covariance, which is free. Whenever the
steps foreseen would cost more than something better, that replaces it: first the inputs' full covariance, then
the true Hessian, which is renewed by the same rule. Narrow tables thus get Newton's method, and the widest
never build a matrix.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.linalg.blas import daxpy, dtrsv

from foldwise.arrays import Floats
from foldwise.errors import FitError
from foldwise.models.linear.logistic.loss import CrossEntropy
from foldwise.models.linear.logistic.quasi_newton import Point
from foldwise.models.linear.polynomial.axes import Axes
from foldwise.models.linear.steps import Steps

_MOST_HESSIAN_ROWS, _MOST_CLASS_AXES = 4096, 256
# Costs are counted in multiplications, so that no choice depends on a clock. These are Python's overheads.
_STEP_OVERHEAD = 1e6
_GRAM_OVERHEAD = 6e5
_USUAL_STEPS = 6
_PAUSE_WORK = 1e9


class Preconditioner(Protocol):
    def __call__(self, gradient: Floats) -> Floats: ...


@dataclass(frozen=True, eq=False)
class Separable:
    """The inverse of the Hessian that the loss would have if every row had the same probabilities.

    It also takes a stack of gradients.
    """

    axes: Axes
    class_axes: Floats | None
    """The principal axes of the classes' covariance, or `None` for the classes themselves."""
    gains: Floats

    @classmethod
    def of(cls, loss: CrossEntropy, axes: Axes, alpha: float, weights: Floats) -> "Separable":
        chances, shares = loss.sampled_chances(weights)
        curvatures, class_axes = (chances * (1 - chances) @ shares)[: loss.units], None
        if 1 < loss.units <= _MOST_CLASS_AXES:
            covariance = -(chances * shares) @ chances.T
            np.fill_diagonal(covariance, curvatures)
            # The least of the axes raises every logit alike, which changes nothing.
            curvatures, class_axes = (part[..., 1:].copy() for part in np.linalg.eigh(covariance))
        elif loss.units > 1:
            # The sample may hold no row of most classes, so it says only how much curvature there is in all.
            curvatures = loss.shares * curvatures.sum()
        totals = axes.squares[:, None] * np.maximum(curvatures, 1e-15)
        totals[1:] += alpha
        return cls(axes, class_axes, 1 / np.where(totals > 0, totals, np.inf))

    def __call__(self, gradient: Floats) -> Floats:
        turn = self.class_axes
        coordinates = self.axes.from_gradient(gradient.copy() if turn is None else gradient @ turn)
        coordinates *= self.gains
        weights = self.axes.to_weights(coordinates)
        return weights if turn is None else weights @ np.ascontiguousarray(turn.T)


@dataclass(frozen=True, eq=False)
class Newton:
    """The inverse of a Hessian, by its Cholesky factor."""

    upper: Floats

    def __call__(self, gradient: Floats) -> Floats:
        step: Floats = dtrsv(self.upper, dtrsv(self.upper, gradient.T.ravel(), trans=1), overwrite_x=True)
        return step.reshape(gradient.shape[::-1]).T


class Penalised:
    """The weighted sum of the rows' losses, plus α/2 times the squares of all weights but the intercepts."""

    def __init__(self, loss: CrossEntropy, alpha: float) -> None:
        self.loss, self.alpha = loss, alpha
        self.preconditioner: Preconditioner | None = None
        self._shape, self._total = (loss.inputs.width, loss.units), loss.inputs.total
        self.mean_loss = self._spent = self._unpaused = 0.0
        self._neglect, self._sampling_step = 0.03, loss.sampling_step
        inputs = loss.inputs
        self._step_cost = _STEP_OVERHEAD + loss.work
        self._axes_cost = _GRAM_OVERHEAD + inputs.gram_work(len(inputs.weights)) + 10 * inputs.width**3
        self._hessian_cost = self._cost_of_hessian()

    def _cost_of_hessian(self) -> float:
        (width, units), inputs, step = self._shape, self.loss.inputs, self._sampling_step
        if (size := width * units) > _MOST_HESSIAN_ROWS:
            return np.inf
        of_pair = _GRAM_OVERHEAD + inputs.gram_work(len(inputs.weights) / step * min(1, 5 / units))
        return max(1, units * (units - 1) // 2) * of_pair + 2 * self.loss.work / step + size**3 / 4 + 100 * size**2

    def at(self, position: Floats) -> Point:
        weights = self._weights = position.reshape(self._shape)
        value, hits, gradient = self.loss.evaluate(weights)
        if self.alpha == 0 and self.loss.has_labels and hits > self._total - self.loss.inputs.weights.min() / 2:
            raise separable_classes()
        self.mean_loss = value / self._total
        self._spent, self._unpaused = self._spent + self._step_cost, self._unpaused + self._step_cost
        slopes = position[self.loss.units :]
        if slopes.size:
            daxpy(slopes, gradient.reshape(-1), a=self.alpha, offy=self.loss.units)  # In place, without a product.
        return Point(position, value + self.alpha / 2 * float(slopes @ slopes), gradient.ravel())

    def precondition(self, gradient: Floats) -> Floats:
        if self.preconditioner is None:
            # Without a penalty, only the principal axes keep the weights out of the idle directions.
            is_worth_it = self.alpha == 0 or self._axes_cost < min(_USUAL_STEPS * self._step_cost, self._hessian_cost)
            axes = self.loss.inputs.axes if is_worth_it else self.loss.inputs.plain_axes
            self.preconditioner = Separable.of(self.loss, axes, self.alpha, self._weights)
        return self.preconditioner(gradient.reshape(gradient.shape[:-1] + self._shape)).reshape(gradient.shape)

    def refresh(self, position: Floats, steps_left: float) -> Steps[bool]:
        if self._unpaused > _PAUSE_WORK:
            self._unpaused = 0
            yield
        # A fresh Hessian still needs a few steps, and a forecast from far away is not to be trusted.
        saving = min((steps_left - 4) * self._step_cost, 4 * self._spent)
        is_plain = isinstance(self.preconditioner, Separable) and self.preconditioner.axes.vectors is None
        if is_plain and self._axes_cost < min(saving, self._hessian_cost / 2) and self._shape[0] <= _MOST_HESSIAN_ROWS:
            self.preconditioner = Separable.of(self.loss, self.loss.inputs.axes, self.alpha, self._weights)
            return True
        if saving < self._hessian_cost:
            return False
        self._spent = 0
        hessian = yield from self.loss.hessian(position.reshape(self._shape), self._neglect, self._sampling_step)
        # If this one has to be renewed as well, the rows that it left out may be why.
        self._neglect, self._sampling_step = self._neglect / 10, self._sampling_step // 4 | 1
        self._hessian_cost = self._cost_of_hessian()
        try:
            self.preconditioner = Newton(np.linalg.cholesky(self._made_definite(hessian)).T)
        except np.linalg.LinAlgError:
            return False
        return True

    def fall_back(self) -> bool:
        was_newton, self.preconditioner = isinstance(self.preconditioner, Newton), None
        return was_newton

    def _made_definite(self, hessian: Floats) -> Floats:
        """Add the penalty, and curvature along the directions that change no probability."""
        width, units = self._shape
        matrix = hessian.reshape(width * units, -1)
        diagonals = np.einsum("ucuc->uc", hessian)
        typical = diagonals.mean(axis=0)
        if units > 1:
            np.einsum("ucvc->uvc", hessian)[:] += typical / units
        diagonals += 1e-12 * typical.max()
        diagonals[:, 1:] += self.alpha
        if self.alpha == 0:
            idle = self.loss.inputs.axes.idle[1:]
            np.einsum("ucud->ucd", hessian)[:, 1:, 1:] += typical.max() * idle @ idle.T
        return matrix


def separable_classes() -> FitError:
    return FitError(
        "The inputs separate some classes perfectly, so without a penalty the coefficients grow without limit. "
        "Give a penalty, such as alpha=1."
    )
