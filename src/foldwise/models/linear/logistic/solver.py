"""Solving one problem at one alpha: L-BFGS from a warm start, and then Newton's method if there is no penalty."""

from typing import NamedTuple

import numpy as np

from foldwise.arrays import Floats
from foldwise.data.table.limits import require_memory
from foldwise.errors import FitError
from foldwise.models.linear.chunking import Interruptible
from foldwise.models.linear.logistic.lbfgs import History, Iterate, minimise
from foldwise.models.linear.logistic.loss import LinearModelLoss
from foldwise.models.linear.logistic.objective import PenalisedObjective, perfect_separation_error
from foldwise.models.linear.logistic.preconditioners import NewtonPreconditioner, Preconditioner

# Without a penalty, L-BFGS only has to come near enough for Newton's method.
_TOLERANCE_BEFORE_NEWTON = 1e-10
# With outliers, the tolerance is at most this multiple of alpha per unit of sample weight.
_OUTLIER_TOLERANCE_FACTOR = 1e-4
_MIN_TOLERANCE = 1e-18
# A Hessian computed with an alpha this many times too large would make a fit look converged too soon.
_MAX_ALPHA_RATIO = 30
_MAX_NEWTON_STEPS = 30
# Newton's method has converged when no output changes by more than this, relative to 1 + its magnitude.
_NEWTON_TOLERANCE = 1e-7
# Curvature below this is a rounding error, relative to the inputs' variance or to the terms that cancelled in it.
# Every row that varies in such a direction is predicted with certainty.
_MIN_CURVATURE = 1e-13
# Newton's method holds about this many float64 matrices of the Hessian's size.
_HESSIANS_HELD = 6


class SolverState(NamedTuple):
    """What L-BFGS learnt about the Hessian at one alpha."""

    alpha: float
    preconditioner: Preconditioner
    history: History


class Solution(NamedTuple):
    """One problem's weights. It also serves as a warm start for a neighbouring alpha or fold."""

    weights: Floats
    mean_loss: float
    state: SolverState | None
    covariance_roots: Floats | None
    """Without a penalty, a matrix square root of each output's covariance. A softmax's are relative to class 0."""


def solve(
    data_term: LinearModelLoss, alpha: float, tolerance: float, warm_start: Solution | None = None
) -> Interruptible[Solution]:
    """Minimise the penalised loss, until about the fraction `tolerance` of it is left to gain."""
    if alpha == 0:
        _check_hessian_size(data_term.inputs.width * data_term.n_outputs)
    objective = PenalisedObjective(data_term, alpha)
    start, history = _initialise(objective, warm_start)
    position = yield from minimise(objective, start, history, _adjusted_tolerance(data_term, alpha, tolerance))
    if position is None:
        raise FitError("The fit could not reach its optimum, because the classes are all but separable. Raise alpha.")
    weights = position.reshape(data_term.inputs.width, data_term.n_outputs)
    covariance_roots = None
    if alpha == 0:
        weights, covariance_roots = yield from _newton(data_term, weights)
    assert objective.preconditioner is not None
    state = SolverState(alpha, objective.preconditioner, history)
    return Solution(data_term.centred(weights), objective.latest_mean_loss, state, covariance_roots)


def _check_hessian_size(n_parameters: int) -> None:
    n_bytes = 8 * _HESSIANS_HELD * n_parameters**2
    task = f"Fitting {n_parameters:,} coefficients without a penalty"
    require_memory(n_bytes, task, "Give a penalty, such as alpha=1.")


def _adjusted_tolerance(data_term: LinearModelLoss, alpha: float, tolerance: float) -> float:
    if alpha == 0:
        return _TOLERANCE_BEFORE_NEWTON
    if not data_term.inputs.has_outliers:
        return tolerance
    # An outlier makes a nearly flat direction. The smaller alpha is, the more the decrement underestimates along it.
    return min(tolerance, max(_OUTLIER_TOLERANCE_FACTOR * alpha / data_term.inputs.total_weight, _MIN_TOLERANCE))


def _initialise(objective: PenalisedObjective, warm_start: Solution | None) -> tuple[Iterate, History]:
    """Start from `warm_start`, unless that is worse than the intercept-only model."""
    data_term = objective.data_term
    if warm_start is not None:
        weights = warm_start.weights
        if objective.alpha == 0:
            # Without a penalty, nothing else would remove its component in this fold's null space.
            weights = data_term.inputs.principal_axes.without_null_component(weights)
        start = objective.evaluate(weights.ravel())
        if start.value < data_term.targets.null_loss * data_term.inputs.total_weight:
            return start, _reuse_state(objective, warm_start.state, weights.size)
    weights = data_term.null_coef()
    return objective.evaluate(weights.ravel()), History(weights.size)


def _reuse_state(objective: PenalisedObjective, state: SolverState | None, n_parameters: int) -> History:
    """Give `objective` a neighbour's preconditioner if that will help, and return the history to go with it."""
    if state is None or not 0 < state.alpha <= _MAX_ALPHA_RATIO * objective.alpha:
        return History(n_parameters)
    if state.alpha == objective.alpha:
        objective.preconditioner = state.preconditioner
        return state.history
    if isinstance(state.preconditioner, NewtonPreconditioner):
        objective.preconditioner = state.preconditioner
        return History(n_parameters)
    return state.history.shifted(objective.alpha - state.alpha, objective.precondition)


def _newton(data_term: LinearModelLoss, weights: Floats) -> Interruptible[tuple[Floats, Floats]]:
    """The maximum-likelihood weights and their covariance roots, by Newton's method from nearby.

    The steps vanish at once if the optimum exists, and never if the classes are even partly separable.
    """
    axes = data_term.inputs.principal_axes
    varies = axes.sums_of_squares > 0
    whitening = axes.weights_from_axes(np.eye(len(varies))[:, varies] / np.sqrt(axes.sums_of_squares[varies]))
    # A softmax's first class is the reference, whose weights are held fixed.
    free = slice(1, None) if data_term.n_outputs > 1 else slice(None)
    for _ in range(_MAX_NEWTON_STEPS):
        hessian = yield from data_term.hessian(weights)
        roots = _inverse_square_root(hessian[free, :, free], whitening)
        if roots is None:
            break
        gradient = data_term.loss_and_gradient(weights).gradient
        step = np.zeros_like(weights)
        step[:, free] = -(roots @ np.tensordot(gradient[:, free].T, roots)).T
        weights = weights + step
        output_changes = abs(data_term.inputs.outputs(step))
        if (output_changes <= _NEWTON_TOLERANCE * (1 + abs(data_term.inputs.outputs(weights)))).all():
            # QR reduces each output's root to no more columns than it has rows.
            reduced = np.asarray(np.linalg.qr(roots.mT, mode="r")).mT
            covariance_roots = np.zeros((data_term.n_outputs, *reduced.shape[1:]))
            covariance_roots[free] = reduced
            return weights, covariance_roots
    raise perfect_separation_error()


def _inverse_square_root(hessian: Floats, whitening: Floats) -> Floats | None:
    """L, as outputs × columns × directions, such that L·Lᵀ inverts the Hessian outside the inputs' null space.

    Returns `None` if the Hessian is singular to rounding. `whitening` is columns × the axes along which inputs vary.
    """
    blocks = hessian.transpose(0, 2, 1, 3)
    n_outputs = len(blocks)
    size = n_outputs * whitening.shape[1]
    whitened = (whitening.T @ blocks @ whitening).transpose(0, 2, 1, 3).reshape(size, size)
    eigenvalues, eigenvectors = np.linalg.eigh(whitened)
    if eigenvalues[0] < _MIN_CURVATURE:
        return None
    roots: Floats = whitening @ (eigenvectors / np.sqrt(eigenvalues)).reshape(n_outputs, -1, size)
    # Each direction's curvature is now 1. Its diagonal terms alone show how much cancelled to leave that.
    cancellation = np.einsum("jjcc,jcd,jcd->d", blocks, roots, roots).max()
    return None if cancellation * _MIN_CURVATURE > 10 else roots
