"""The optimum without a penalty: whether there is one, and how well the rows determine it."""

from typing import NamedTuple

import numpy as np

from foldwise.arrays import Floats
from foldwise.data.table.limits import require_memory
from foldwise.models.linear.logistic.loss import CrossEntropy
from foldwise.models.linear.logistic.objective import separable_classes
from foldwise.models.linear.steps import Steps

_MOST_STEPS = 30
# Beside the inputs' own spread, or the sums that it is the difference of, curvature below this is rounding:
# the rows in that direction are all certain.
_LEAST_CURVATURE = 1e-13


class Optimum(NamedTuple):
    weights: Floats
    roots: Floats
    """For each unit, a root of its weights' covariance. In a softmax, they are measured from the first unit's."""


def check_hessian_size(width: int, units: int) -> None:
    task = f"Fitting {width * units:,} coefficients without a penalty"
    if (size := 8 * 6 * (width * units) ** 2) > 2**27:
        require_memory(size, task, "Give a penalty, such as alpha=1.")


def polish(loss: CrossEntropy, weights: Floats) -> Steps[Optimum]:
    """Take Newton's steps from near the optimum. They vanish at once if it exists, and never if classes separate."""
    axes, free = loss.inputs.axes, slice(1, None) if loss.units > 1 else slice(None)
    varies = axes.squares > 0
    whitening = axes.to_weights(np.eye(len(varies))[:, varies] / np.sqrt(axes.squares[varies]))
    for _ in range(_MOST_STEPS):
        blocks = (yield from loss.hessian(weights))[free, :, free].transpose(0, 2, 1, 3)
        units, size = len(blocks), len(blocks) * whitening.shape[1]
        whitened = (whitening.T @ blocks @ whitening).transpose(0, 2, 1, 3).reshape(size, size)
        curvatures, directions = np.linalg.eigh(whitened)
        if curvatures[0] < _LEAST_CURVATURE:
            break
        roots = whitening @ (directions / np.sqrt(curvatures)).reshape(units, -1, size)
        if np.einsum("uucc,ucd,ucd->d", blocks, roots, roots).max() * _LEAST_CURVATURE > 10:
            break
        step = np.zeros_like(weights)
        step[:, free] = -(roots @ np.tensordot(loss.evaluate(weights).gradient[:, free].T, roots)).T
        weights = weights + step
        if (abs(loss.inputs.logits(step)) <= 1e-7 * (1 + abs(loss.inputs.logits(weights)))).all():
            # A class's covariance needs no more columns than it has rows.
            square = np.zeros((loss.units, len(weights), min(size, len(weights))))
            square[free] = np.asarray(np.linalg.qr(roots.mT, mode="r")).mT
            return Optimum(weights, square)
    raise separable_classes()
