"""Score intervals: Wilson's for one proportion, and its extension to a mean of several."""

from collections.abc import Callable
from math import exp
from typing import Any

import numpy as np

from foldwise.arrays import Floats
from foldwise.metrics.sampling_units import NORMAL_CRITICAL_VALUE

_ROUNDING = 1e-9
_MAX_LOG_MULTIPLIER = 40


def wilson_interval(proportion: Any, n: Any, z: float = NORMAL_CRITICAL_VALUE) -> tuple[Any, Any]:
    """Wilson's score interval for a proportion of `n` trials, at 95% by default. It takes numbers or arrays.

    Unlike the normal approximation, it stays wide where a few trials all agree.

    >>> [round(float(end), 3) for end in wilson_interval(1.0, 20)]
    [0.839, 1.0]
    """
    proportion = np.clip(proportion, 0, 1)
    shrinkage = z**2 / n
    centre = proportion + shrinkage / 2
    half_width = np.sqrt(shrinkage * proportion * (1 - proportion) + shrinkage**2 / 4)
    low = (centre - half_width) / (1 + shrinkage)
    high = (centre + half_width) / (1 + shrinkage)
    return np.clip(low, 0, proportion), np.clip(high, proportion, 1)


def score_interval(rates: Floats, trials: Floats, mean: float, z: float = NORMAL_CRITICAL_VALUE) -> tuple[float, float]:
    """The score interval for the mean of independent proportions. For one of them it is Wilson's.

    If `mean` is not that of `rates`, they are first moved to the likeliest rates that have it.

    >>> [round(end, 2) for end in score_interval(np.array([0.0, 1.0]), np.array([1.0, 500.0]), 0.5)]
    [0.5, 0.9]
    """
    if len(rates) == 1:
        return wilson_interval(mean, trials[0], z)
    if abs(shift := mean - rates.mean()) > _ROUNDING:
        rates = _moved_until(lambda moved, _: abs(moved.mean() - rates.mean()) - abs(shift), rates, trials, shift > 0)

    def excess(moved: Floats, multiplier: float) -> float:
        """The score statistic, Σ trials · (rate − moved)² / (moved · (1 − moved)), less its critical value."""
        return float(multiplier * abs(moved - rates).sum() - z**2)

    low, high = (float(_moved_until(excess, rates, trials, is_upward).mean()) for is_upward in (False, True))
    return min(low, mean), max(high, mean)


def _moved_until(excess: Callable[[Floats, float], float], rates: Floats, trials: Floats, is_upward: bool) -> Floats:
    """Follow the likeliest rates under a constraint on their mean, until `excess` of them reaches 0.

    Each solves trials · |rate − moved| = multiplier · moved · (1 − moved), for the constraint's Lagrange multiplier.
    """
    from scipy.optimize import brentq  # Predicting should not wait for it.

    room = 1 - rates if is_upward else rates

    def moved(log_multiplier: float) -> Floats:
        ratio = exp(log_multiplier) / trials
        left = 2 * room / (1 + ratio + np.sqrt((1 - ratio) ** 2 + 4 * ratio * (1 - room)))
        return np.asarray(1 - left if is_upward else left)

    def excess_at(log_multiplier: float) -> float:
        return excess(moved(log_multiplier), exp(log_multiplier))

    if excess_at(_MAX_LOG_MULTIPLIER) <= 0:  # The rates have no more room.
        return moved(_MAX_LOG_MULTIPLIER)
    return moved(brentq(excess_at, -_MAX_LOG_MULTIPLIER, _MAX_LOG_MULTIPLIER, xtol=_ROUNDING))
