"""The cross-entropy of a linear model on a fold's rows, with its gradient and its Hessian."""

from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from foldwise.arrays import Floats
from foldwise.kernels.linear.softmax_regression import BATCH, Batches, Weights, Workspace, add_loss_gradient
from foldwise.kernels.loss.fused import BINARY, CATEGORICAL, SPARSE
from foldwise.models.linear.basis import aligned_matrix
from foldwise.models.linear.logistic.inputs import Inputs
from foldwise.models.linear.sample import share_count
from foldwise.models.linear.steps import Steps
from foldwise.threads import map_blocks

# Each share clears and adds a gradient of its own. These are the work that repays a cell of it, and the most cells.
_WORK_A_CELL, _GRADIENT_CELLS = 400, 6 * 2**20
# A sample for the Hessian has this many rows of the rarest class for each column, and on each indicator.
_ROWS_A_WEIGHT, _MOST_UNEVEN = 100, 10
_MANY_ROWS = 1000
_SAMPLE_ROWS, _SAMPLE_CELLS = 1024, 2**20


class Evaluation(NamedTuple):
    """Weighted sums over the rows."""

    loss: float
    hits: float
    gradient: Floats


class CrossEntropy:
    """Weights are columns × units. One unit is a sigmoid, and more are a softmax."""

    def __init__(self, inputs: Inputs, targets: Floats, totals: Floats) -> None:
        """`targets` has one column of labels, or one for each unit. `totals` is each class's weight."""
        self.inputs, self.shares = inputs, totals / totals.sum()
        self.entropy = -float(self.shares @ np.log(self.shares))
        """The mean loss of the best weights that ignore the inputs."""
        self.units = 1 if len(totals) == 2 else len(totals)
        self.has_labels = targets.shape[1] == 1 and (self.units > 1 or not (targets * (1 - targets)).any())
        kind = BINARY if self.units == 1 else SPARSE if self.has_labels else CATEGORICAL
        self._batches = Batches(kind, _in_batches(targets), _in_batches(inputs.weights[:, None]))
        self._padded = self._blank_weights()
        self.work = len(inputs.weights) * inputs.numbers * (2 * self.units + 12) + 40 * len(inputs.pairs.indices)
        """About what a pass costs, in multiplications."""
        self.work += len(inputs.weights) * (60 * self.units + 200) + 4 * self.units * len(inputs.pairs.indices)
        count = len(self._batches.weights)
        affordable = min(self.work // _WORK_A_CELL, _GRADIENT_CELLS) // sum(part.size for part in self._padded)
        shares = min(share_count(self.work), count, 16, max(2, affordable - affordable % 2))
        self._shares = [((count * i // shares, count * (i + 1) // shares), self._workspace()) for i in range(shares)]

    def _workspace(self) -> Workspace:
        batches = (aligned_matrix(2 * BATCH, width) for width in (self.units, self.inputs.numbers))
        return Workspace(self._blank_weights(), *batches)

    def _blank_weights(self) -> Weights:
        marks = 1 + self.inputs.indicators
        # Padding a lone unit would push a wide model's weights out of the cache.
        of_pairs = np.zeros((marks, 1)) if self.units == 1 else aligned_matrix(marks, self.units)
        return Weights(of_pairs, aligned_matrix(self.units, self.inputs.numbers))

    def start(self) -> Floats:
        """The best weights that ignore the inputs."""
        weights, logs = np.zeros((self.inputs.width, self.units)), np.log(self.shares)
        weights[0] = logs[1] - logs[0] if self.units == 1 else logs - logs.mean()
        return weights

    def evaluate(self, weights: Floats) -> Evaluation:
        inputs, units, padded, marks = self.inputs, self.units, self._padded, 1 + self.inputs.indicators
        _copy_columns(np.ascontiguousarray(weights[:marks]), padded.of_pairs, units)
        padded.of_numbers[:, : inputs.numbers] = weights[marks:].T

        def of_share(share: tuple[tuple[int, int], Workspace]) -> tuple[float, float]:
            span, work = share
            for part in work.gradient:
                part.fill(0)
            return add_loss_gradient(inputs.table, inputs.pairs, self._batches, span, padded, work)

        losses, hits = zip(*map_blocks(of_share, self._shares, inputs.n_jobs), strict=True)
        (of_pairs, of_numbers), *others = (work.gradient for _, work in self._shares)
        for other in others:
            of_pairs += other.of_pairs
            of_numbers += other.of_numbers
        gradient = np.empty(weights.shape)
        _copy_columns(of_pairs, gradient[:marks], units)
        gradient[marks:] = of_numbers[:, : inputs.numbers].T
        return Evaluation(sum(losses), sum(hits), gradient)

    @cached_property
    def sampling_step(self) -> int:
        """How far apart the rows of a sample may lie that still shows every column and class well."""
        inputs = self.inputs
        if len(inputs.weights) < 2 * _ROWS_A_WEIGHT * inputs.width or inputs.has_outliers:
            return 1
        if inputs.weights.max() > _MOST_UNEVEN * inputs.total / len(inputs.weights):
            return 1
        rarest = np.bincount(inputs.pairs.indices).min(initial=len(inputs.weights))
        affordable = min(len(inputs.weights) * self.shares.min() / inputs.width, rarest * self.shares.min())
        return max(1, int(affordable / _ROWS_A_WEIGHT)) | 1

    def sampled_chances(self, weights: Floats) -> tuple[Floats, Floats]:
        """The probabilities of some evenly spaced rows, as classes × rows, and each row's share of their weight."""
        step = 1 + len(self.inputs.weights) // min(_SAMPLE_ROWS, _SAMPLE_CELLS // self.units)
        return self._chances(weights, step), self.inputs.weights[::step] / self.inputs.weights[::step].sum()

    def _chances(self, weights: Floats, step: int = 1) -> Floats:
        """Classes × rows."""
        logits = np.ascontiguousarray(self.inputs.logits(weights, step).T)
        chances: Floats = expit([logits[0], -logits[0]]) if self.units == 1 else softmax(logits, axis=0)
        return chances

    def hessian(self, weights: Floats, neglect: float = 0.0, step: int = 1) -> Steps[Floats]:
        """Units × columns × units × columns, from every `step`th row that has over `neglect` of the mean curvature.

        Each pair of classes adds a Gram matrix of its own, to which most rows matter little if classes are many.
        """
        inputs, units = self.inputs, self.units
        chances, row_weights = self._chances(weights, step), inputs.weights[::step]
        row_weights = row_weights * (inputs.total / row_weights.sum())
        hessian = np.zeros((units, inputs.width) * 2)
        for first, second in combinations(range(len(chances)), 2):
            curvatures = row_weights * chances[first] * chances[second]
            rows = np.flatnonzero(curvatures > neglect * curvatures.mean())
            block = inputs.gram(rows * step, curvatures[rows])
            hessian[first, :, first] += block
            if units > 1:
                hessian[second, :, second] += block
                hessian[first, :, second] = hessian[second, :, first] = -block
            yield
        return hessian


def _copy_columns(source: Floats, out: Floats, count: int) -> None:
    """The first columns of C-ordered matrices. NumPy is slow to start on each short row, unless it is one item."""
    if len(source) < _MANY_ROWS:
        out[:, :count] = source[:, :count]
    else:
        out[:, :count].view(f"V{8 * count}")[:] = source[:, :count].view(f"V{8 * count}")


def _in_batches(columns: Floats) -> Floats:
    padded = np.zeros((-(-len(columns) // BATCH) * BATCH, columns.shape[1]))
    padded[: len(columns)] = columns
    return np.ascontiguousarray(padded.reshape(-1, BATCH, columns.shape[1]).mT)
