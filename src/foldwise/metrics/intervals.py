"""From the losses of each sampling unit to a score with a 95% confidence interval."""

from math import hypot, inf, nan, sqrt
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaincinv

from foldwise.arrays import Array, Floats
from foldwise.metrics.metric import Metric
from foldwise.metrics.sampling_units import NORMAL_CRITICAL_VALUE, SamplingUnits, safe_norm

# E[loss²] / E[loss]² is 3 for the squares of normal errors, and about that for the log loss of a noisy label.
_HEAVY_TAIL_RATIO = 8
_ROUNDING = 1e-9


class Score(NamedTuple):
    """A metric's value, and its 95% interval."""

    value: float
    low: float
    high: float

    def __float__(self) -> float:
        return self.value

    def __str__(self) -> str:
        return f"{self.value:.4g} (95% interval {self.low:.4g} to {self.high:.4g})"


UNDEFINED = Score(nan, nan, nan)


def single_split_score(metric: Metric, units: SamplingUnits, sums: Floats) -> Score:
    """The score of one fitted model on rows that it was not trained on."""
    return _score(metric, units, sums, units.mean(sums), units.standard_error(sums))


def cv_score(metric: Metric, units: SamplingUnits, sums: Floats) -> Score:
    """The score of one candidate, from the models of several folds."""
    return _score(metric, units, sums, units.mean(sums), units.cv_standard_error(sums))


def bias_corrected_score(
    metric: Metric,
    units: SamplingUnits,
    winner_sums: Floats,
    reselected_sums: Floats,
    bootstrap_counts: Floats,
    mean_candidate_loss: float,
) -> Score:
    """The winner's score, corrected for selection by bootstrap bias-corrected cross-validation (BBC-CV).

    The selection was repeated on each resample of `bootstrap_counts`, and `reselected_sums` holds the unit sums of
    the model that each one chose. The optimism is how much worse those models do than the winner on the out-of-bag
    units. Pairing them on the same units removes most of the noise, so a few dozen resamples are enough.
    `mean_candidate_loss` is what choosing at random would get.
    """
    is_usable = (bootstrap_counts == 0).any(axis=1)
    if is_usable.sum() < 2:
        return cv_score(metric, units, winner_sums)
    is_out_of_bag = bootstrap_counts[is_usable] == 0
    out_of_bag_weights = is_out_of_bag @ units.weights
    reselected_losses = (reselected_sums[is_usable] * is_out_of_bag).sum(axis=1) / out_of_bag_weights
    winner_losses = is_out_of_bag @ winner_sums / out_of_bag_weights
    optimism = max(0, (reselected_losses - winner_losses).mean())

    # The bootstrap redraws the scored rows but not the training rows, so it measures only part of the optimism.
    measured = units.mean(winner_sums) + optimism
    inflated = units.mean(winner_sums) + optimism * units.cv_inflation
    mean = max(measured, min(inflated, mean_candidate_loss))

    selection_error = _excess_deviation(reselected_losses, winner_losses)
    return _score(metric, units, winner_sums, mean, hypot(units.cv_standard_error(winner_sums), selection_error))


def _excess_deviation(values: Floats, reference: Floats) -> float:
    """√(Var values − Var reference), or 0. The variances themselves could overflow."""
    deviation = safe_norm(values - values.mean()) / sqrt(len(values))
    reference_deviation = safe_norm(reference - reference.mean()) / sqrt(len(reference))
    return sqrt(max(0, deviation - reference_deviation)) * sqrt(deviation + reference_deviation)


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


def is_heavy_tailed(losses: Floats, weights: Array) -> bool:
    """Whether a few rows carry so much of the loss that an interval from this many rows may be too narrow."""
    mean = np.average(losses, weights=weights)
    return bool(mean > 0 and np.average(np.square(losses / mean), weights=weights) > _HEAVY_TAIL_RATIO)


def _score(metric: Metric, units: SamplingUnits, sums: Floats, mean: float, error: float) -> Score:
    """From a mean loss and its standard error."""
    if np.isnan(mean) or units.effective_rows == 0:  # No row is in the metric's support.
        return UNDEFINED
    if metric.interval == "wilson":
        mean = min(1, max(0, mean))
        ends = _effective_wilson_interval(units, mean, error)
    elif np.isnan(error):  # One unit says nothing about the variance.
        ends = (0 if metric.is_nonnegative else -inf, inf)
    elif metric.interval == "gamma" and mean >= 0:
        ends = _gamma_interval(mean, error * units.small_sample_inflation, _worst_increment(metric, units, sums, mean))
    else:
        ends = (mean - units.critical_value * error, mean + units.critical_value * error)
    low, high = sorted(float(metric.from_loss(end)) for end in ends)
    return Score(float(metric.from_loss(mean)), low, high)


def _effective_wilson_interval(units: SamplingUnits, proportion: float, error: float) -> tuple[float, float]:
    """Wilson's interval, for as many independent rows as would give this proportion this standard error."""
    n_rows = units.effective_rows
    if _ROUNDING < proportion < 1 - _ROUNDING and error > _ROUNDING:
        n_units = len(units.weights)
        n_rows = proportion * (1 - proportion) / error**2 * n_units / (n_units - 1)
    return wilson_interval(proportion, n_rows, NORMAL_CRITICAL_VALUE * units.small_sample_inflation)


def _worst_increment(metric: Metric, units: SamplingUnits, sums: Floats, mean: float) -> float:
    """How far the mean would rise with one more unit as bad as the worst, or one more row predicted at chance."""
    from_worst_unit = (sums - units.weights * units.mean(sums)).max() / units.weights.sum()
    from_chance_row = (metric.chance_loss - mean) / units.effective_rows
    return float(max(from_worst_unit, from_chance_row))


def _gamma_interval(mean: float, error: float, increment: float) -> tuple[float, float]:
    """The interval for a mean of skewed, non-negative losses, after Fay and Feuer's for a weighted sum of counts.

    A sample that happens to lack the rare large losses has both too low a mean and too low a variance. So the upper
    end adds `increment` to each.
    """
    low = _gamma_quantile(mean, error, 0.025)
    high = _gamma_quantile(mean + increment, hypot(error, increment), 0.975)
    return low, max(mean, high)


def _gamma_quantile(mean: float, deviation: float, level: float) -> float:
    if not (mean > 0 and deviation > 1e-12 * mean):
        return mean
    shape = (mean / deviation) ** 2
    return float(gammaincinv(shape, level) / shape * mean)
