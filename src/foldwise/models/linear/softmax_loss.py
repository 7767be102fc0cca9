"""The cross-entropy of a linear model on a fold's rows, with its gradient and its Hessian."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from foldwise.arrays import Floats
from foldwise.kernels.linear import BATCH, Batches, add_loss_gradient
from foldwise.kernels.objective import BINARY, CATEGORICAL, SPARSE
from foldwise.kernels.processor import aligned_zeros
from foldwise.models.linear.basis import LANES
from foldwise.models.linear.softmax_inputs import Inputs
from foldwise.models.linear.steps import Steps
from foldwise.threads import map_blocks

# The multiplications in one thread's share of a pass: enough to pay for starting it.
_SHARE_WORK = 2**23


class Evaluation(NamedTuple):
    """Weighted sums over the rows."""

    loss: float
    hits: float
    gradient: Floats


class CrossEntropy:
    """Weights are columns × units. One unit is a sigmoid, and more are a softmax."""

    def __init__(self, inputs: Inputs, targets: Floats, totals: Floats, n_jobs: int | None) -> None:
        """`targets` has one column of labels, or one for each unit. `totals` is each class's weight."""
        self.inputs, self.shares, self._n_jobs = inputs, totals / totals.sum(), n_jobs
        self.entropy = -float(self.shares @ np.log(self.shares))
        """The mean loss of the best weights that ignore the inputs."""
        self.units = 1 if len(totals) == 2 else len(totals)
        self.has_labels = targets.shape[1] == 1 and (self.units > 1 or not (targets * (1 - targets)).any())
        kind = BINARY if self.units == 1 else SPARSE if self.has_labels else CATEGORICAL
        self._batches = Batches(kind, self.units, _in_batches(targets), _in_batches(inputs.weights[:, None]))
        self._padded = _aligned(inputs.width, -(-self.units // LANES) * LANES)
        self.work = (inputs.design.dense.size + 4 * len(inputs.design.indices)) * self._padded.shape[1]
        """How many multiplications the logits take."""
        count = len(self._batches.weights)
        shares = min(max(self.work // _SHARE_WORK, 1), count, 16)
        self._shares = [
            (count * i // shares, count * (i + 1) // shares, _aligned(*self._padded.shape), self._scratch())
            for i in range(shares)
        ]

    def _scratch(self) -> Floats:
        return _aligned(2 * BATCH, self._padded.shape[1])

    def start(self) -> Floats:
        """The best weights that ignore the inputs."""
        weights, logs = np.zeros((self.inputs.width, self.units)), np.log(self.shares)
        weights[0] = logs[1] - logs[0] if self.units == 1 else logs - logs.mean()
        return weights

    def evaluate(self, weights: Floats) -> Evaluation:
        self._padded[:, : self.units] = weights

        def of_share(share: tuple[int, int, Floats, Floats]) -> tuple[float, float]:
            first, last, gradient, scratch = share
            gradient.fill(0)
            return add_loss_gradient(self.inputs.design, self._batches, first, last, self._padded, gradient, scratch)

        losses, hits = zip(*map_blocks(of_share, self._shares, self._n_jobs), strict=True)
        gradient = self._shares[0][2][:, : self.units].copy()
        for share in self._shares[1:]:
            gradient += share[2][:, : self.units]
        return Evaluation(sum(losses), sum(hits), gradient)

    def hessian(self, weights: Floats, neglect: float = 0.0) -> Steps[Floats]:
        """Units × columns × units × columns, without the rows that have under `neglect` of the mean curvature.

        Each pair of classes adds a Gram matrix of its own, to which most rows matter little if classes are many.
        """
        inputs, units = self.inputs, self.units
        logits = inputs.logits(weights).T
        chances = expit([logits[0], -logits[0]]) if units == 1 else softmax(np.ascontiguousarray(logits), axis=0)
        floors = neglect / units * ((chances * (1 - chances)) @ inputs.weights) / len(inputs.weights)
        hessian = np.zeros((units, inputs.width) * 2)
        for first, second in combinations(range(len(chances)), 2):
            curvatures = inputs.weights * chances[first] * chances[second]
            rows = np.flatnonzero(curvatures > min(floors[first], floors[second]))
            block = inputs.gram(rows, curvatures[rows])
            hessian[first, :, first] += block
            if units > 1:
                hessian[second, :, second] += block
                hessian[first, :, second] = hessian[second, :, first] = -block
            yield
        return hessian


def _aligned(rows: int, columns: int) -> Floats:
    return aligned_zeros(rows * columns, np.float64).reshape(rows, columns)


def _in_batches(columns: Floats) -> Floats:
    padded = np.zeros((-(-len(columns) // BATCH) * BATCH, columns.shape[1]))
    padded[: len(columns)] = columns
    return np.ascontiguousarray(padded.reshape(-1, BATCH, columns.shape[1]).mT)
