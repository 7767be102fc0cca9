"""Preconditioned L-BFGS with a backtracking line search, for a smooth convex objective."""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg.blas import dgemv
from scipy.linalg.lapack import dtrtri

from foldwise.arrays import Floats
from foldwise.models.linear.chunking import Interruptible

# Once a history outgrows the cache, reading it costs more than the iterations that it saves.
_HISTORY_VALUES = 2**19
_MIN_HISTORY = 5
_MAX_HISTORY = 32
_MAX_ITERATIONS = 20_000
_MAX_BACKTRACKS = 60
_ARMIJO_CONSTANT = 1e-4
# Two values of the objective whose relative difference is below this are equal but for rounding.
_ROUNDING_TOLERANCE = 1e-13


class Iterate(NamedTuple):
    position: Floats
    value: float
    gradient: Floats


class Objective(Protocol):
    def evaluate(self, position: Floats) -> Iterate: ...

    def precondition(self, gradient: Floats) -> Floats:
        """An approximate inverse Hessian times `gradient`."""

    def update_preconditioner(self, position: Floats, iterations_left: float) -> Interruptible[bool]:
        """Improve the preconditioner if that would save time. Returns whether it changed."""

    def reset_preconditioner(self) -> bool:
        """Go back to the most robust preconditioner. Returns whether that is a change."""


class History:
    """The latest curvature pairs (s, y), in the compact representation of Byrd, Nocedal and Schnabel.

    s is a step and y the change of gradient over it. They are kept in a ring buffer with H₀y, where H₀ is the
    preconditioner, and with the inverse of R, the upper triangle of SYᵀ.
    """

    def __init__(self, n_parameters: int) -> None:
        self._capacity = min(max(_HISTORY_VALUES // n_parameters, _MIN_HISTORY), _MAX_HISTORY)
        self._s, self._y, self._preconditioned_y = np.empty((3, self._capacity, n_parameters))
        self._r_inverse = np.zeros((self._capacity, self._capacity))
        self._s_dot_y = np.zeros(self._capacity)
        self._initial_scale = 1.0
        self._n_added = 0

    def __len__(self) -> int:
        return min(self._n_added, self._capacity)

    def clear(self) -> None:
        self._n_added = 0

    def add(self, s: Floats, y: Floats, preconditioned_y: Floats) -> None:
        """Add a pair, unless its curvature is not positive."""
        s_dot_y = float(s @ y)
        y_squared_norm = float(y @ preconditioned_y)
        if not (s_dot_y > 0 and y_squared_norm > 0):
            return
        slot = self._n_added % self._capacity
        self._n_added += 1
        size = len(self)
        self._s[slot] = s
        self._y[slot] = y
        self._preconditioned_y[slot] = preconditioned_y
        self._s_dot_y[slot] = s_dot_y
        self._initial_scale = s_dot_y / y_squared_norm
        r_inverse = self._r_inverse[:size, :size]
        r_inverse[slot] = 0
        r_inverse[:, slot] = 0
        r_inverse[:, slot] = r_inverse @ (self._s[:size] @ y) / -s_dot_y
        r_inverse[slot, slot] = 1 / s_dot_y

    def shifted(self, shift: float, precondition: Callable[[Floats], Floats]) -> "History":
        """The same steps, for an objective whose Hessian is greater by `shift` · I and has another preconditioner."""
        history = History(self._s.shape[1])
        size = len(self)
        oldest_first = np.arange(self._n_added - size, self._n_added) % self._capacity
        s = self._s[oldest_first]
        y = self._y[oldest_first] + shift * s
        products = s @ y.T
        if not size or not (products.diagonal() > 0).all():
            return history
        history._s[:size] = s
        history._y[:size] = y
        history._preconditioned_y[:size] = precondition(y)
        history._s_dot_y[:size] = products.diagonal()
        history._r_inverse[:size, :size] = np.triu(dtrtri(products)[0])
        history._n_added = size
        return history

    def direction(self, gradient: Floats, preconditioned_gradient: Floats) -> Floats:
        """The quasi-Newton direction: the two-loop recursion, as matrix products."""
        size = len(self)
        if not size:
            return -preconditioned_gradient
        s = self._s[:size]
        r_inverse = self._r_inverse[:size, :size]
        scale = self._initial_scale
        first_loop = r_inverse @ (s @ gradient)
        # BLAS accumulates in place. For a wide model, temporary vectors cost more to allocate than to fill.
        partial = dgemv(scale, self._preconditioned_y[:size].T, first_loop, -scale, preconditioned_gradient)
        second_loop = (self._s_dot_y[:size] * first_loop + self._y[:size] @ partial) @ r_inverse
        direction: Floats = dgemv(-1.0, s.T, second_loop, 1.0, partial, overwrite_y=True)
        return direction


def minimise(objective: Objective, start: Iterate, history: History, tolerance: float) -> Interruptible[Floats | None]:
    """The minimiser, or `None` if the iteration stalls. `history` is updated in place.

    It stops when the decrement gᵀHg, an estimate of the decrease that remains, is below `tolerance` times the value.
    """
    current = start
    preconditioned = objective.precondition(current.gradient)
    decrements = []
    for _ in range(_MAX_ITERATIONS):
        direction = history.direction(current.gradient, preconditioned)
        decrement = -float(direction @ current.gradient)
        threshold = tolerance * current.value
        if abs(decrement) <= threshold:
            return current.position + direction
        decrements.append(decrement)

        iterations_left = _estimate_iterations_left(decrements, threshold)
        has_new_preconditioner = yield from objective.update_preconditioner(current.position, iterations_left)
        if not has_new_preconditioner:
            accepted = _line_search(objective, current, direction)
            if accepted is not None:
                next_preconditioned = objective.precondition(accepted.gradient)
                # The differences overwrite vectors that are no longer needed.
                s = np.subtract(accepted.position, current.position, out=direction)
                y = np.subtract(accepted.gradient, current.gradient, out=current.gradient)
                history.add(s, y, np.subtract(next_preconditioned, preconditioned, out=preconditioned))
                current = accepted
                preconditioned = next_preconditioned
                continue
            if len(history) == 0 and not objective.reset_preconditioner():
                is_converged = abs(decrement) <= _ROUNDING_TOLERANCE * current.value  # False for NaN.
                return current.position if is_converged else None

        # Restart, after a new preconditioner or a failed line search.
        history.clear()
        decrements.clear()
        preconditioned = objective.precondition(current.gradient)
    return None


def _estimate_iterations_left(decrements: list[float], threshold: float) -> float:
    """Extrapolate the recent rate of linear convergence. Returns 0 if there is too little to go on."""
    recent = decrements[-5:]
    if len(recent) < 3 or min(*recent, threshold) <= 0:
        return 0
    rate = math.log(recent[0] / recent[-1]) / (len(recent) - 1)
    return math.log(recent[-1] / threshold) / max(rate, 0.02)


def _line_search(objective: Objective, start: Iterate, direction: Floats) -> Iterate | None:
    """Backtrack from the full step by quadratic interpolation, until the Armijo condition holds."""
    derivative = float(direction @ start.gradient)
    if not derivative < 0:
        return None
    step_size = 1.0
    for _ in range(_MAX_BACKTRACKS):
        step = direction if step_size == 1 else step_size * direction
        trial = objective.evaluate(start.position + step)
        increase = trial.value - start.value
        if increase <= _ARMIJO_CONSTANT * step_size * derivative:
            return trial
        # Where rounding hides the decrease, judge by the derivative, as in the approximate Wolfe conditions.
        if increase <= _ROUNDING_TOLERANCE * start.value and direction @ trial.gradient <= -0.8 * derivative:
            return trial
        linear_change = derivative * step_size
        shrinkage = -linear_change / (2 * (increase - linear_change)) if math.isfinite(increase) else 0
        step_size *= min(max(shrinkage, 0.1), 0.5)
    return None
