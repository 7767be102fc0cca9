"""The L2-penalised objective, with a preconditioner that is only as accurate as is worth its cost.

The preconditioner starts as a Kronecker product with the inputs' variances, which is free. Whenever the iterations
that are forecast would cost more than a better one, it is replaced: first by one with the inputs' full covariance,
then by the true Hessian, which is renewed by the same rule. Narrow tables thus get Newton's method, and the widest
never build a matrix. Costs are counts of multiplications, so that no choice depends on a clock.
"""

import numpy as np
from scipy.linalg.blas import daxpy

from foldwise.arrays import Floats
from foldwise.errors import FitError
from foldwise.models.linear.chunking import Interruptible
from foldwise.models.linear.logistic.lbfgs import Iterate
from foldwise.models.linear.logistic.loss import LinearModelLoss
from foldwise.models.linear.logistic.preconditioners import (
    InputAxes,
    KroneckerPreconditioner,
    NewtonPreconditioner,
    Preconditioner,
)

# No matrix with more rows than this is factorised.
_MAX_MATRIX_SIZE = 4096
# Python's overheads, as costs.
_ITERATION_OVERHEAD = 1e6
_GRAM_OVERHEAD = 6e5
_TYPICAL_ITERATIONS = 6
_ITERATIONS_AFTER_NEW_HESSIAN = 4
_COST_BETWEEN_PAUSES = 1e9
# The first Hessian skips rows with less than this fraction of the mean curvature.
_INITIAL_HESSIAN_CUTOFF = 0.03


class PenalisedObjective:
    """The weighted sum of the rows' losses, plus α/2 times the squares of all weights but the intercepts."""

    def __init__(self, data_term: LinearModelLoss, alpha: float) -> None:
        inputs = data_term.inputs
        self.data_term = data_term
        self.alpha = alpha
        self.preconditioner: Preconditioner | None = None
        self.latest_mean_loss = 0.0
        self._shape = (inputs.width, data_term.n_outputs)
        self._hessian_cutoff = _INITIAL_HESSIAN_CUTOFF
        self._hessian_row_step = data_term.hessian_row_step
        self._iteration_cost = _ITERATION_OVERHEAD + data_term.pass_cost
        self._principal_axes_cost = _GRAM_OVERHEAD + inputs.gram_cost(inputs.n_rows) + 10 * inputs.width**3
        self._hessian_cost = self._estimate_hessian_cost()
        self._cost_since_hessian = 0.0
        self._cost_since_pause = 0.0

    def _estimate_hessian_cost(self) -> float:
        width, n_outputs = self._shape
        size = width * n_outputs
        if size > _MAX_MATRIX_SIZE:
            return np.inf
        inputs = self.data_term.inputs
        n_grams = max(1, n_outputs * (n_outputs - 1) // 2)
        rows_per_gram = inputs.n_rows / self._hessian_row_step * min(1, 5 / n_outputs)
        grams_cost = n_grams * (_GRAM_OVERHEAD + inputs.gram_cost(rows_per_gram))
        outputs_cost = 2 * self.data_term.pass_cost / self._hessian_row_step
        return grams_cost + outputs_cost + size**3 / 4 + 100 * size**2

    def evaluate(self, position: Floats) -> Iterate:
        """`position` is the flattened weights, so the intercepts come first."""
        self._latest_weights = position.reshape(self._shape)
        total_loss, correct_weight, gradient = self.data_term.loss_and_gradient(self._latest_weights)
        if self.alpha == 0 and self._classifies_every_row(correct_weight):
            raise perfect_separation_error()
        self.latest_mean_loss = total_loss / self.data_term.inputs.total_weight
        self._cost_since_hessian += self._iteration_cost
        self._cost_since_pause += self._iteration_cost
        n_intercepts = self.data_term.n_outputs
        coefficients = position[n_intercepts:]
        if coefficients.size:
            daxpy(coefficients, gradient.reshape(-1), a=self.alpha, offy=n_intercepts)  # In place, with no temporary.
        penalty = self.alpha / 2 * float(coefficients @ coefficients)
        return Iterate(position, total_loss + penalty, gradient.ravel())

    def _classifies_every_row(self, correct_weight: float) -> bool:
        if not self.data_term.targets.has_hard_labels:
            return False
        inputs = self.data_term.inputs
        return bool(correct_weight > inputs.total_weight - inputs.sample_weights.min() / 2)

    def precondition(self, gradient: Floats) -> Floats:
        if self.preconditioner is None:
            self.preconditioner = self._kronecker(self._initial_axes())
        matrices = gradient.reshape(gradient.shape[:-1] + self._shape)
        return self.preconditioner(matrices).reshape(gradient.shape)

    def _initial_axes(self) -> InputAxes:
        are_cheap = self._principal_axes_cost < min(_TYPICAL_ITERATIONS * self._iteration_cost, self._hessian_cost)
        # Without a penalty, only the principal axes keep the weights out of the inputs' null space.
        if self.alpha == 0 or are_cheap:
            return self.data_term.inputs.principal_axes
        return self.data_term.inputs.column_axes

    def _kronecker(self, axes: InputAxes) -> KroneckerPreconditioner:
        return KroneckerPreconditioner.of(axes, self.data_term.mean_curvature(self._latest_weights), self.alpha)

    def update_preconditioner(self, position: Floats, iterations_left: float) -> Interruptible[bool]:
        if self._cost_since_pause > _COST_BETWEEN_PAUSES:
            self._cost_since_pause = 0
            yield
        forecast_saving = (iterations_left - _ITERATIONS_AFTER_NEW_HESSIAN) * self._iteration_cost
        # A forecast that is large beside the work done so far is unreliable.
        saving = min(forecast_saving, 4 * self._cost_since_hessian)
        if self._principal_axes_would_pay(saving):
            self.preconditioner = self._kronecker(self.data_term.inputs.principal_axes)
            return True
        if saving < self._hessian_cost:
            return False
        return (yield from self._renew_hessian(position.reshape(self._shape)))

    def _principal_axes_would_pay(self, saving: float) -> bool:
        return (
            isinstance(self.preconditioner, KroneckerPreconditioner)
            and self.preconditioner.input_axes.eigenvectors is None
            and self._principal_axes_cost < min(saving, self._hessian_cost / 2)
            and self.data_term.inputs.width <= _MAX_MATRIX_SIZE
        )

    def _renew_hessian(self, weights: Floats) -> Interruptible[bool]:
        """Precondition with the Hessian at `weights`. Returns `False` if it is not positive definite."""
        self._cost_since_hessian = 0
        hessian = yield from self.data_term.hessian(weights, self._hessian_cutoff, self._hessian_row_step)
        # If this Hessian has to be renewed too, the rows that it skipped may be why, so the next skips fewer.
        self._hessian_cutoff /= 10
        self._hessian_row_step = (self._hessian_row_step // 4) | 1
        self._hessian_cost = self._estimate_hessian_cost()
        try:
            self.preconditioner = NewtonPreconditioner(np.linalg.cholesky(self._regularised(hessian)).T)
        except np.linalg.LinAlgError:
            return False
        return True

    def reset_preconditioner(self) -> bool:
        was_newton = isinstance(self.preconditioner, NewtonPreconditioner)
        self.preconditioner = None
        return was_newton

    def _regularised(self, hessian: Floats) -> Floats:
        """The square Hessian with the penalty, and with curvature along the directions that change no prediction.

        Each `einsum` here is a writable view of a diagonal, over outputs (j, k) or columns (c, d).
        """
        width, n_outputs = self._shape
        diagonal = np.einsum("jcjc->jc", hessian)
        column_curvatures = diagonal.mean(axis=0)
        if n_outputs > 1:
            np.einsum("jckc->jkc", hessian)[:] += column_curvatures / n_outputs
        diagonal += 1e-12 * column_curvatures.max()
        diagonal[:, 1:] += self.alpha
        if self.alpha == 0:
            null_space = self.data_term.inputs.principal_axes.null_space[1:]
            np.einsum("jcjd->jcd", hessian)[:, 1:, 1:] += column_curvatures.max() * null_space @ null_space.T
        return hessian.reshape(width * n_outputs, -1)


def perfect_separation_error() -> FitError:
    return FitError(
        "The inputs separate some classes perfectly, so without a penalty the coefficients grow without limit. "
        "Give a penalty, such as alpha=1."
    )
