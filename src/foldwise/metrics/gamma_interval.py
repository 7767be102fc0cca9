"""The confidence interval for a mean of skewed, non-negative losses.

It follows Fay and Feuer's for a weighted sum of counts. A sample that happens to lack the rare large losses has both
too low a mean and too low a variance, so the upper end allows for one more large loss. The constants were set by
simulation.
"""

from math import hypot, sqrt

import numpy as np
from scipy.special import gammaincinv

from foldwise.metrics.loss_sample import LossSample

# With light tails, a whole unit as bad as the worst is more than is needed.
_WORST_UNIT_FRACTION = 0.8
# E[loss²] / E[loss]² for squared errors is the errors' kurtosis. Tails count as heavy by degrees between these two.
_NORMAL_KURTOSIS = 3.0
_HEAVY_KURTOSIS = 4.5
# Past this many rows both grow as √rows, since a moderate tail is then well sampled, and a log-normal one shows more.
_FEW_ROWS = 80
# With heavy tails the unseen loss is this many times the worst that was seen. That worst may be a freak already, so
# it is at most 8.5 n^0.4 times the mean, which is what the squares of n log-normal errors need.
_UNSEEN_TO_WORST = 4.0
_UNSEEN_TO_MEAN = 8.5
_UNSEEN_GROWTH = 0.4
_NEGLIGIBLE = 1e-6


def gamma_interval(
    sample: LossSample, mean: float, error: float, t_to_z: float, reference: LossSample | None
) -> tuple[float, float]:
    """`t_to_z` widens it for few large units. A larger `reference` sample of like losses shows the tail better."""
    n_rows = sample.units.independent_rows
    from_chance_row = (sample.metric.chance_loss - mean) / n_rows
    light = _WORST_UNIT_FRACTION * max(_worst_increment(sample) * t_to_z**2, from_chance_row)
    has_larger = reference is not None and reference.units.independent_rows > n_rows
    heavy = mean * _unseen_loss(reference if reference and has_larger else sample, n_rows) / n_rows
    increment = max(light, heavy)
    low = _gamma_quantile(mean, error * t_to_z, 0.025)
    high = _gamma_quantile(mean + increment, hypot(error * t_to_z, increment), 0.975)
    return low if low > _NEGLIGIBLE * mean else 0.0, max(mean, high)


def _worst_increment(sample: LossSample) -> float:
    """How far the mean would rise with one more unit as bad as the worst."""
    weights = sample.units.weights
    return float((sample.sums - weights * sample.mean).max() / weights.sum())


def _unseen_loss(sample: LossSample, n_scored: float) -> float:
    """The loss, in means, that `n_scored` rows with this sample's tail may be lacking. It is 0 for a light tail."""
    n_rows = sample.units.independent_rows
    if not sample.mean > 0 or len(sample.sums) < 2:
        return 0.0
    kurtosis = 1 + (n_rows - 1) * (sample.units.standard_error(sample.sums) / sample.mean) ** 2
    heaviness = np.interp(kurtosis / sqrt(max(1, n_rows / _FEW_ROWS)), [_NORMAL_KURTOSIS, _HEAVY_KURTOSIS], [0, 1])
    worst = n_rows * _worst_increment(sample) / sample.mean
    return float(heaviness * min(_UNSEEN_TO_WORST * worst, _UNSEEN_TO_MEAN * n_scored**_UNSEEN_GROWTH))


def _gamma_quantile(mean: float, deviation: float, level: float) -> float:
    if not (mean > 0 and deviation > 1e-12 * mean):
        return mean
    shape = (mean / deviation) ** 2
    return float(gammaincinv(shape, level) / shape * mean)
