"""Minimising a smooth convex function: limited-memory BFGS on top of an approximate inverse Hessian."""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg.blas import dgemv
from scipy.linalg.lapack import dtrtri

from foldwise.arrays import Floats
from foldwise.errors import FitError
from foldwise.models.linear.steps import Steps

# Past the cache, reading a long memory costs more than the steps that it saves.
_MOST_REMEMBERED, _FEWEST_REMEMBERED, _MEMORY_CELLS = 32, 5, 2**19
_MOST_STEPS = 20_000
_MOST_CUTS = 60
# Two values of the objective that differ by less than this share are equal but for rounding.
_NOISE = 1e-13


class Point(NamedTuple):
    position: Floats
    value: float
    gradient: Floats


class Objective(Protocol):
    def at(self, position: Floats) -> Point: ...

    def precondition(self, gradient: Floats) -> Floats:
        """An approximation of the inverse Hessian times `gradient`."""

    def refresh(self, position: Floats, steps_left: float) -> Steps[bool]:
        """Improve the approximation if that would pay, and say whether it changed."""

    def fall_back(self) -> bool:
        """Change to the most cautious approximation, and say whether that is a change."""


class Memory:
    """The latest steps and changes of gradient, in the compact form of Byrd, Nocedal and Schnabel."""

    def __init__(self, size: int) -> None:
        self._room = min(max(_MEMORY_CELLS // size, _FEWEST_REMEMBERED), _MOST_REMEMBERED)
        self._steps, self._changes, self._preconditioned = np.empty((3, self._room, size))
        self._inverse, self._curvatures = np.zeros((self._room, self._room)), np.zeros(self._room)
        self.count, self._scale = 0, 1.0

    def add(self, step: Floats, change: Floats, preconditioned: Floats) -> None:
        curvature, length = float(step @ change), float(change @ preconditioned)
        if not (curvature > 0 and length > 0):
            return
        slot, held = self.count % self._room, min(self.count + 1, self._room)
        self._steps[slot], self._changes[slot], self._preconditioned[slot] = step, change, preconditioned
        inverse = self._inverse[:held, :held]
        inverse[slot] = inverse[:, slot] = 0
        inverse[:, slot] = inverse @ (self._steps[:held] @ change) / -curvature
        inverse[slot, slot], self._curvatures[slot] = 1 / curvature, curvature
        self.count, self._scale = self.count + 1, curvature / length

    def shifted(self, curvature: float, precondition: Callable[[Floats], Floats]) -> "Memory":
        """The same steps, for a function with this much more curvature everywhere and another preconditioner."""
        memory, ages = Memory(self._steps.shape[1]), np.arange(max(self.count - self._room, 0), self.count)
        slots = ages % self._room
        steps = self._steps[slots]
        changes = self._changes[slots] + curvature * steps
        products, held = steps @ changes.T, len(slots)
        if not held or not (products.diagonal() > 0).all():
            return memory
        memory._steps[:held], memory._changes[:held] = steps, changes
        memory._preconditioned[:held], memory._curvatures[:held] = precondition(changes), products.diagonal()
        memory._inverse[:held, :held], memory.count = np.triu(dtrtri(products)[0]), held
        return memory

    def descent(self, gradient: Floats, preconditioned: Floats) -> Floats:
        if not (held := min(self.count, self._room)):
            return -preconditioned
        steps, inverse = self._steps[:held], self._inverse[:held, :held]
        along = inverse @ (steps @ gradient)
        # BLAS adds to a vector in place. A wide model's temporary vectors cost more to make than to fill.
        rest = dgemv(self._scale, self._preconditioned[:held].T, along, -self._scale, preconditioned)
        back = (self._curvatures[:held] * along + self._changes[:held] @ rest) @ inverse
        descent: Floats = dgemv(-1.0, steps.T, back, 1.0, rest, overwrite_y=True)
        return descent


def minimise(objective: Objective, point: Point, memory: Memory, tolerance: float) -> Steps[Floats]:
    """Descend until the gain that remains is about `tolerance` times the objective's value."""
    preconditioned, gains = objective.precondition(point.gradient), []
    for _ in range(_MOST_STEPS):
        descent = memory.descent(point.gradient, preconditioned)
        gains.append(-float(descent @ point.gradient))
        enough = tolerance * point.value
        if abs(gains[-1]) <= enough:
            return point.position + descent
        if not (yield from objective.refresh(point.position, _steps_left(gains, enough))):
            if (reached := _search_line(objective, point, descent)) is not None:
                ahead = objective.precondition(reached.gradient)
                step = np.subtract(reached.position, point.position, out=descent)
                change = np.subtract(reached.gradient, point.gradient, out=point.gradient)
                memory.add(step, change, np.subtract(ahead, preconditioned, out=preconditioned))
                point, preconditioned = reached, ahead
                continue
            if not memory.count and not objective.fall_back():
                if abs(gains[-1]) > _NOISE * point.value:
                    break
                return point.position
        memory.count, preconditioned, gains = 0, objective.precondition(point.gradient), []
    raise FitError("The fit could not reach its optimum, because the classes are all but separable. Raise alpha.")


def _steps_left(gains: list[float], enough: float) -> float:
    """How many more steps the recent rate of progress would need."""
    recent = gains[-5:]
    if len(recent) < 3 or min(*recent, enough) <= 0:
        return 0
    rate = math.log(recent[0] / recent[-1]) / (len(recent) - 1)
    return math.log(recent[-1] / enough) / max(rate, 0.02)


def _search_line(objective: Objective, point: Point, descent: Floats) -> Point | None:
    """The whole step if it gains enough, else a shorter one."""
    slope, length = float(descent @ point.gradient), 1.0
    for _ in range(_MOST_CUTS if slope < 0 else 0):
        trial = objective.at(point.position + (descent if length == 1 else length * descent))
        rise = trial.value - point.value
        if rise <= 1e-4 * length * slope:
            return trial
        if rise <= _NOISE * point.value and descent @ trial.gradient <= -0.8 * slope:
            return trial
        lowest = -slope * length / (2 * (rise - slope * length)) if math.isfinite(rise) else 0
        length *= min(max(lowest, 0.1), 0.5)
    return None
