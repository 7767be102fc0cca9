"""A `Loss` of a linear model's outputs, summed over a fold's rows, with its gradient and Hessian in the coefficients.

With one output, any smooth convex `Loss` will do. Several outputs are the classes of a softmax.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import combinations
from math import ceil
from typing import NamedTuple

import numpy as np

from foldwise.arrays import Floats
from foldwise.kernels.linear.glm import TILE_ROWS, BatchedTargets, GradientWorkspace, PaddedWeights, add_loss_gradient
from foldwise.losses.definitions import Loss
from foldwise.models.linear.chunking import Interruptible, aligned_matrix, chunk_count, split_evenly
from foldwise.models.linear.logistic.inputs import StandardisedInputs
from foldwise.models.linear.logistic.preconditioners import OutputCurvature
from foldwise.threads import map_blocks

# Each chunk has a gradient of its own to clear and add, so it must do this many multiplications for each entry of it.
_COST_PER_GRADIENT_VALUE = 400
_MAX_GRADIENT_VALUES = 6 * 2**20
_MAX_CHUNKS = 16
# The Hessian's subsample keeps about this many rows of the rarest class for each column of the inputs, and as many
# among the non-zero rows of the rarest sparse column.
_HESSIAN_ROWS_PER_COEF = 100
# Rows are not subsampled if one has over this many times the mean sample weight.
_MAX_WEIGHT_RATIO = 10
# The size of the sample from which the mean curvature is estimated.
_CURVATURE_SAMPLE_ROWS = 1024
_CURVATURE_SAMPLE_VALUES = 2**20
# With more classes, the mean curvature is taken to be diagonal.
_MAX_CLASSES_TO_DECOMPOSE = 256
_MIN_ROWS_FOR_RAW_COPY = 1000


class SolverTargets(NamedTuple):
    """What one optimisation problem predicts."""

    loss: Loss
    values: Floats
    """A row for each row of the inputs, in the form that `loss` takes."""
    n_outputs: int
    null_loss: float
    """The mean loss of the intercept-only model."""
    class_frequencies: Floats
    """The weighted fraction of the rows in each class."""
    has_hard_labels: bool
    """Whether each row has one class, so that the classes can be perfectly separated."""


class LossAndGradient(NamedTuple):
    """Weighted sums over the rows."""

    loss: float
    correct_weight: float
    """The weight of the rows that are classified correctly."""
    gradient: Floats


class LinearModelLoss:
    """The objective's data term, which leaves out the penalty. `coef` is columns × outputs, intercepts first."""

    def __init__(self, inputs: StandardisedInputs, targets: SolverTargets) -> None:
        self.inputs = inputs
        self.targets = targets
        self.n_outputs = targets.n_outputs
        self.pass_cost = self._estimate_pass_cost()
        sample_weights = _in_batches(inputs.sample_weights[:, None])
        self._batches = BatchedTargets(targets.loss.fused_loss, _in_batches(targets.values), sample_weights)
        self._padded_coef = self._padded_zeros()
        batch_ranges = split_evenly(len(sample_weights), self._chunk_count())
        self._chunks = [(batch_range, self._new_workspace()) for batch_range in batch_ranges]

    def _estimate_pass_cost(self) -> int:
        """Roughly how many multiplications `loss_and_gradient` takes."""
        row_cost = self.inputs.n_dense * (2 * self.n_outputs + 12) + 60 * self.n_outputs + 200
        sparse_entry_cost = 4 * self.n_outputs + 40
        return self.inputs.n_rows * row_cost + len(self.inputs.sparse.indices) * sparse_entry_cost

    def _chunk_count(self) -> int:
        gradient_size = sum(part.size for part in self._padded_coef)
        affordable = min(self.pass_cost // _COST_PER_GRADIENT_VALUE, _MAX_GRADIENT_VALUES) // gradient_size
        affordable_even = max(2, affordable - affordable % 2)
        return min(chunk_count(self.pass_cost), len(self._batches.sample_weights), _MAX_CHUNKS, affordable_even)

    def _new_workspace(self) -> GradientWorkspace:
        logits = aligned_matrix(2 * TILE_ROWS, self.n_outputs)
        inputs = aligned_matrix(2 * TILE_ROWS, self.inputs.n_dense)
        return GradientWorkspace(self._padded_zeros(), logits, inputs)

    def _padded_zeros(self) -> PaddedWeights:
        n_rows = 1 + self.inputs.n_sparse
        # Padding a single output would push a wide model's coefficients out of the cache.
        sparse = np.zeros((n_rows, 1)) if self.n_outputs == 1 else aligned_matrix(n_rows, self.n_outputs)
        return PaddedWeights(sparse, aligned_matrix(self.n_outputs, self.inputs.n_dense))

    def null_coef(self) -> Floats:
        """The coefficients of the best intercept-only model."""
        coef = np.zeros((self.inputs.width, self.n_outputs))
        coef[0] = self.targets.loss.best_constant(self.targets.values, self.inputs.sample_weights, self.n_outputs)
        return self.centred(coef)

    def centred(self, coef: Floats) -> Floats:
        """A softmax is unchanged by adding the same to every logit. Centred coefficients have the least penalty."""
        return coef if self.n_outputs == 1 else coef - coef.mean(axis=1, keepdims=True)

    def loss_and_gradient(self, coef: Floats) -> LossAndGradient:
        inputs = self.inputs
        first_dense = 1 + inputs.n_sparse
        padded = self._padded_coef
        _copy_leading_columns(np.ascontiguousarray(coef[:first_dense]), padded.sparse, self.n_outputs)
        padded.dense[:, : inputs.n_dense] = coef[first_dense:].T

        def run_chunk(chunk: tuple[tuple[int, int], GradientWorkspace]) -> tuple[float, float]:
            batch_range, workspace = chunk
            for part in workspace.gradient:
                part.fill(0)
            return add_loss_gradient(inputs.dense, inputs.sparse, self._batches, batch_range, padded, workspace)

        losses, correct_weights = zip(*map_blocks(run_chunk, self._chunks, inputs.n_jobs), strict=True)
        sparse_total, dense_total = self._chunks[0][1].gradient
        for _, workspace in self._chunks[1:]:
            sparse_total += workspace.gradient.sparse
            dense_total += workspace.gradient.dense
        gradient = np.empty(coef.shape)
        _copy_leading_columns(sparse_total, gradient[:first_dense], self.n_outputs)
        gradient[first_dense:] = dense_total[:, : inputs.n_dense].T
        return LossAndGradient(sum(losses), sum(correct_weights), gradient)

    def mean_curvature(self, coef: Floats) -> OutputCurvature:
        """Estimated from evenly spaced rows."""
        row_step = 1 + self.inputs.n_rows // min(_CURVATURE_SAMPLE_ROWS, _CURVATURE_SAMPLE_VALUES // self.n_outputs)
        sample_weights = self.inputs.sample_weights[::row_step]
        sample_weights = sample_weights / sample_weights.sum()
        if self.n_outputs == 1:
            return OutputCurvature(np.array([self._second_derivatives(coef, row_step) @ sample_weights]))
        probabilities = self._class_probabilities(coef, row_step)
        diagonal = probabilities * (1 - probabilities) @ sample_weights
        if self.n_outputs > _MAX_CLASSES_TO_DECOMPOSE:
            # The sample may have no row of most classes, so only its total curvature is trusted.
            return OutputCurvature(self.targets.class_frequencies * diagonal.sum())
        hessian = -(probabilities * sample_weights) @ probabilities.T
        np.fill_diagonal(hessian, diagonal)
        eigenvalues, eigenvectors = np.linalg.eigh(hessian)
        # The first eigenvector adds the same to every logit, which changes nothing.
        return OutputCurvature(eigenvalues[1:], eigenvectors[:, 1:].copy())

    @cached_property
    def hessian_row_step(self) -> int:
        """The widest spacing at which a sample of rows still represents every column and class. It is odd."""
        inputs = self.inputs
        if inputs.n_rows < 2 * _HESSIAN_ROWS_PER_COEF * inputs.width or inputs.has_outliers:
            return 1
        if inputs.sample_weights.max() > _MAX_WEIGHT_RATIO * inputs.total_weight / inputs.n_rows:
            return 1
        rarest_column_rows = np.bincount(inputs.sparse.indices).min(initial=inputs.n_rows)
        rows_per_coef = min(inputs.n_rows / inputs.width, rarest_column_rows) * self.targets.class_frequencies.min()
        return max(1, int(rows_per_coef / _HESSIAN_ROWS_PER_COEF)) | 1

    def hessian(self, coef: Floats, cutoff: float = 0.0, row_step: int = 1) -> Interruptible[Floats]:
        """Outputs × columns × outputs × columns, from every `row_step`th row.

        Rows whose curvature is not above `cutoff` times the mean are skipped. A softmax's Hessian is a sum of one
        Gram matrix for each pair of classes, and with many classes most rows add little to any one of them.
        """
        inputs = self.inputs
        hessian = np.zeros((self.n_outputs, inputs.width, self.n_outputs, inputs.width))
        for first, second, curvatures in self._hessian_terms(coef, row_step):
            kept = np.flatnonzero(curvatures > cutoff * curvatures.mean())
            gram = inputs.gram(kept * row_step, curvatures[kept])
            hessian[first, :, first] += gram
            if second != first:
                hessian[second, :, second] += gram
                hessian[first, :, second] = -gram
                hessian[second, :, first] = -gram
            yield
        return hessian

    def _hessian_terms(self, coef: Floats, row_step: int) -> Iterator[tuple[int, int, Floats]]:
        """Each pair of classes j < k with its row weights w·pⱼ·pₖ, or for a single output (0, 0) with w·ℓ''."""
        sample_weights = self.inputs.sample_weights[::row_step]
        sample_weights = sample_weights * (self.inputs.total_weight / sample_weights.sum())
        if self.n_outputs == 1:
            yield 0, 0, sample_weights * self._second_derivatives(coef, row_step)
            return
        probabilities = self._class_probabilities(coef, row_step)
        for first, second in combinations(range(self.n_outputs), 2):
            yield first, second, sample_weights * probabilities[first] * probabilities[second]

    def _second_derivatives(self, coef: Floats, row_step: int) -> Floats:
        """Those of each row's loss in its single output."""
        outputs = self.inputs.outputs(coef, row_step)
        _, second_derivatives = self.targets.loss.gradient_and_hessian(self.targets.values[::row_step], outputs)
        return second_derivatives[:, 0]

    def _class_probabilities(self, coef: Floats, row_step: int) -> Floats:
        """Classes × rows."""
        return np.ascontiguousarray(self.targets.loss.inverse_link(self.inputs.outputs(coef, row_step)).T)


def _copy_leading_columns(source: Floats, out: Floats, n_columns: int) -> None:
    """Copy between C-ordered matrices. NumPy is slow on many short rows, unless each is viewed as one raw item."""
    if len(source) < _MIN_ROWS_FOR_RAW_COPY:
        out[:, :n_columns] = source[:, :n_columns]
    else:
        raw_row = f"V{8 * n_columns}"
        out[:, :n_columns].view(raw_row)[:] = source[:, :n_columns].view(raw_row)


def _in_batches(matrix: Floats) -> Floats:
    """From rows × columns to batches × columns × `TILE_ROWS`, padded with zeros."""
    n_rows, n_columns = matrix.shape
    padded = np.zeros((ceil(n_rows / TILE_ROWS) * TILE_ROWS, n_columns))
    padded[:n_rows] = matrix
    return np.ascontiguousarray(padded.reshape(-1, TILE_ROWS, n_columns).mT)
