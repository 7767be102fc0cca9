"""From the losses of each sampling unit to a score with a 95% confidence interval."""

from dataclasses import dataclass
from math import hypot, inf, nan, sqrt
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import gammaincinv

from foldwise.arrays import Array, Floats
from foldwise.metrics.metric import Metric
from foldwise.metrics.predictions import NO_PROPORTIONS, Batches, Proportions
from foldwise.metrics.sampling_units import NORMAL_CRITICAL_VALUE, SamplingUnits, safe_norm

_ROUNDING = 1e-9
_PRIOR_TRIALS = 30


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


@dataclass(frozen=True, eq=False)
class LossSample:
    """One model's losses under one metric."""

    metric: Metric
    units: SamplingUnits
    sums: Floats
    """The weighted sum of the losses in each unit."""
    proportions: Proportions = NO_PROPORTIONS

    @classmethod
    def of(cls, metric: Metric, units: SamplingUnits, batches: Batches, is_used: Array | None = None) -> "LossSample":
        """`is_used` says which of the batches' unit numbers are among `units`, if not all are."""
        losses_of, proportions = metric.accumulate(batches)
        sums = np.zeros(len(units.weights if is_used is None else is_used))
        for batch in batches:
            sums += np.bincount(batch.units, losses_of(batch) * batch.weights, len(sums))
        return cls(metric, units, sums if is_used is None else sums[is_used], proportions)

    @property
    def mean(self) -> float:
        return float(self.units.mean(self.sums))


def single_split_score(sample: LossSample) -> Score:
    """The score of one fitted model on rows that it was not trained on."""
    return _score(sample, sample.mean)


def cv_score(sample: LossSample, corrected_mean: float | None = None) -> Score:
    """The score of one candidate, from the models of several folds."""
    return _score(sample, sample.mean if corrected_mean is None else corrected_mean, sample.units.cv_inflation)


def bias_corrected_score(
    winner: LossSample, reselected_sums: Floats, bootstrap_counts: Floats, mean_candidate_loss: float = inf
) -> Score:
    """The winner's score, corrected for selection by bootstrap bias-corrected cross-validation (BBC-CV).

    The selection was repeated on each resample of `bootstrap_counts`, and `reselected_sums` holds the unit sums of
    the model that each one chose, or NaN. The optimism is how much worse those models do than the winner on the
    out-of-bag units. Pairing them on the same units removes most of the noise, so a few dozen resamples are enough.
    `mean_candidate_loss` is what choosing at random would get.
    """
    units = winner.units
    is_usable = (bootstrap_counts == 0).any(axis=1) & np.isfinite(reselected_sums).all(axis=1)
    if is_usable.sum() < 2:
        return cv_score(winner)
    is_out_of_bag = bootstrap_counts[is_usable] == 0
    out_of_bag_weights = is_out_of_bag @ units.weights
    reselected_losses = (reselected_sums[is_usable] * is_out_of_bag).sum(axis=1) / out_of_bag_weights
    winner_losses = np.einsum("ru,u->r", is_out_of_bag, winner.sums) / out_of_bag_weights
    optimism = max(0, (reselected_losses - winner_losses).mean())

    # The bootstrap redraws the scored rows but not the training rows, so it measures only part of the optimism.
    measured = winner.mean + optimism
    inflated = winner.mean + optimism * units.cv_inflation
    mean = max(measured, min(inflated, mean_candidate_loss))
    return _score(winner, mean, units.cv_inflation, _excess_deviation(reselected_losses, winner_losses))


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


def _score(sample: LossSample, mean: float, inflation: float = 1.0, selection_error: float = 0.0) -> Score:
    """`mean` is the sample's, or a correction of it. `inflation` multiplies the sample's standard error."""
    metric = sample.metric
    units = sample.units
    if np.isnan(mean) or (metric.interval == "wilson" and metric.is_pooled and not len(sample.proportions.rates)):
        return UNDEFINED
    error = hypot(inflation * units.standard_error(sample.sums), selection_error)
    if metric.interval == "wilson":
        mean = min(1, max(0, mean))
        ends = _proportion_interval(sample, mean, inflation, selection_error)
    elif np.isnan(error):  # One unit says nothing about the variance.
        ends = (0 if metric.is_nonnegative else -inf, inf)
    elif metric.interval == "gamma" and mean >= 0:
        increment = _worst_increment(metric, units, sample.sums, mean)
        ends = _gamma_interval(mean, error * units.small_sample_inflation, increment)
    else:
        ends = (mean - units.critical_value * error, mean + units.critical_value * error)
    low, high = sorted(float(metric.from_loss(end)) for end in ends)
    return Score(float(metric.from_loss(mean)), low, high)


def _proportion_interval(sample: LossSample, mean: float, inflation: float, extra: float) -> tuple[float, float]:
    units = sample.units
    rates, per_row = sample.proportions if sample.metric.is_pooled else (np.array([sample.mean]), np.ones(1))
    rates = rates.round(12).clip(0, 1)
    trials = per_row * units.effective_rows
    binomial = float((rates * (1 - rates) / trials).sum()) / len(rates) ** 2
    n_units = len(units.weights)
    measured = units.standard_error(sample.sums) ** 2 * (n_units - 1) / n_units
    if binomial > _ROUNDING**2 and measured > _ROUNDING**2:
        effect = measured / binomial
        trust = trials.min() / (trials.min() + _PRIOR_TRIALS)
        effect = max(effect, trust * effect + 1 - trust) * inflation**2 + extra**2 / binomial
    else:
        effect = units.effective_rows / units.independent_rows
    return score_interval(rates, trials / effect, mean, NORMAL_CRITICAL_VALUE * units.small_sample_inflation)


def score_interval(rates: Floats, trials: Floats, centre: float, z: float) -> tuple[float, float]:
    if len(rates) == 1:
        return wilson_interval(centre, trials[0], z)
    if abs(centre - rates.mean()) > _ROUNDING:
        sign = np.sign(centre - rates.mean())
        rates = _solve(rates, trials, sign, lambda moved, _: sign * (moved.mean() - centre))

    def excess(moved: Floats, pull: float) -> float:
        return float(pull * (moved - rates).sum() - z**2)

    return min(centre, _solve(rates, trials, -1, excess).mean()), max(centre, _solve(rates, trials, 1, excess).mean())


def _solve(rates: Floats, trials: Floats, sign: float, excess: Any) -> Floats:
    def moved(log_pull: float) -> Floats:
        a = np.exp(log_pull) / trials
        towards = rates if sign < 0 else 1 - rates
        lowered = 2 * towards / (1 + a + np.sqrt((1 - a) ** 2 + 4 * a * (1 - towards)))
        return np.asarray(lowered if sign < 0 else 1 - lowered)

    def f(log_pull: float) -> float:
        return float(excess(moved(log_pull), sign * np.exp(log_pull)))

    if f(40) <= 0:
        return moved(40)
    return moved(brentq(f, -40, 40, xtol=1e-9))


def _worst_increment(metric: Metric, units: SamplingUnits, sums: Floats, mean: float) -> float:
    """How far the mean would rise with one more unit as bad as the worst, or one more row predicted at chance."""
    from_worst_unit = (sums - units.weights * units.mean(sums)).max() / units.weights.sum()
    from_chance_row = (metric.chance_loss - mean) / units.independent_rows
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
