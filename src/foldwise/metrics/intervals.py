"""From the losses of each sampling unit to a score with a 95% confidence interval."""

from math import hypot, inf, nan, sqrt
from typing import NamedTuple

import numpy as np

from foldwise.arrays import Floats
from foldwise.metrics.gamma_interval import gamma_interval
from foldwise.metrics.loss_sample import LossSample
from foldwise.metrics.sampling_units import NORMAL_CRITICAL_VALUE, t_critical_value
from foldwise.metrics.score_interval import score_interval

# A test set of a few groups or blocks of time cannot show its own variance, so it borrows that of the folds. That
# counts for at most this many degrees of freedom, since the test rows may differ from the folds'.
_MAX_BORROWED_DEGREES = 30
# For the upper end, the variance should be that of a higher mean loss. The folds' mean is taken, up to this multiple.
_MAX_BORROWED_SCALE = 3.0
# A variance below the binomial one is half believed when the rarest class has this many trials.
_TRIALS_FOR_HALF_TRUST = 30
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


def single_split_score(sample: LossSample, reference: LossSample | None = None) -> Score:
    """The score of one fitted model on rows that it was not trained on.

    `reference` holds its losses on other held-out rows. They shape the interval, and never move the score.
    """
    return _score(sample, sample.mean, reference=reference)


def cv_score(sample: LossSample, corrected_mean: float | None = None, selection_error: float = 0.0) -> Score:
    """The score of one candidate, from the models of several folds. `selection_error` adds to its standard error."""
    mean = sample.mean if corrected_mean is None else corrected_mean
    return _score(sample, mean, sample.units.cv_inflation, selection_error)


class _Spread(NamedTuple):
    """A standard error, or a multiple of one."""

    error: float
    degrees_of_freedom: float

    @classmethod
    def of(cls, sample: LossSample, scale: float = 1.0) -> "_Spread":
        error, degrees_of_freedom = sample.units.serial_error(sample.sums)
        return cls(scale * error, max(1, degrees_of_freedom)) if np.isfinite(scale * error) else cls(0, 0)

    def pooled_with(self, other: "_Spread") -> "_Spread":
        borrowed = min(other.degrees_of_freedom, _MAX_BORROWED_DEGREES)
        total = self.degrees_of_freedom + borrowed
        if not borrowed:
            return self
        own_part = self.error * sqrt(self.degrees_of_freedom / total)
        return _Spread(hypot(own_part, other.error * sqrt(borrowed / total)), total)

    @property
    def critical_value(self) -> float:
        return float(t_critical_value(self.degrees_of_freedom))


def _score(
    sample: LossSample,
    mean: float,
    inflation: float = 1.0,
    selection_error: float = 0.0,
    reference: LossSample | None = None,
) -> Score:
    """`mean` is the sample's, or a correction of it. `inflation` multiplies the sample's standard error."""
    metric = sample.metric
    if not sample.is_defined:
        return UNDEFINED
    if reference is not None and not reference.is_defined:
        reference = None
    can_borrow = reference and sample.units.dependence is reference.units.dependence
    borrowed_from = reference if can_borrow and (sample.units.is_clustered or len(sample.sums) == 1) else None
    if metric.interval == "wilson":
        mean = min(1, max(0, mean))
        ends = _proportion_ends(sample, mean, inflation, selection_error, borrowed_from)
    else:
        spread = _spread_of_mean(sample, borrowed_from)
        error = hypot(inflation * spread.error, selection_error)
        if not spread.degrees_of_freedom:  # One unit says nothing about the variance.
            ends = (0 if metric.is_nonnegative else -inf, inf)
        elif metric.interval == "gamma" and mean >= 0:
            ends = gamma_interval(sample, mean, error, _z(sample, spread) / NORMAL_CRITICAL_VALUE, reference)
        else:
            ends = (mean - spread.critical_value * error, mean + spread.critical_value * error)
    low, high = sorted(float(metric.from_loss(end)) for end in ends)
    return Score(float(metric.from_loss(mean)), low, high)


def _z(sample: LossSample, spread: _Spread) -> float:
    """The gamma and score intervals allow for few rows, but need Student's t for few large units."""
    return spread.critical_value if sample.units.is_clustered and spread.degrees_of_freedom else NORMAL_CRITICAL_VALUE


def _spread_of_mean(sample: LossSample, borrowed_from: LossSample | None) -> _Spread:
    spread = _Spread.of(sample)
    if borrowed_from is None:
        return spread
    scale = sqrt(borrowed_from.units.effective_rows / sample.units.effective_rows)
    if sample.metric.is_nonnegative and borrowed_from.mean > 0:
        scale *= min(max(borrowed_from.mean, sample.mean), _MAX_BORROWED_SCALE * sample.mean) / borrowed_from.mean
    return spread.pooled_with(_Spread.of(borrowed_from, scale))


def _proportion_ends(
    sample: LossSample, mean: float, inflation: float, selection_error: float, borrowed_from: LossSample | None
) -> tuple[float, float]:
    """The score interval, for as many independent trials as would give the measured variance."""
    units = sample.units
    rates, trials = _rates_and_trials(sample)
    spread = _relative_to_binomial(sample)
    if borrowed_from is not None:
        spread = spread.pooled_with(_relative_to_binomial(borrowed_from))
    if not spread.degrees_of_freedom:
        return score_interval(rates, trials * units.independent_rows / units.effective_rows, mean)
    # A few rows of a class that happen to agree would otherwise look very precise.
    trust = trials.min() / (trials.min() + _TRIALS_FOR_HALF_TRUST)
    design_effect = max(spread.error**2, trust * spread.error**2 + 1 - trust) * inflation**2
    if binomial_error := _binomial_error(rates, trials):
        design_effect += (selection_error / binomial_error) ** 2
    return score_interval(rates, trials / design_effect, mean, _z(sample, spread))


def _rates_and_trials(sample: LossSample) -> tuple[Floats, Floats]:
    rates, trials_per_row = sample.proportions if sample.metric.is_pooled else (np.array([sample.mean]), np.ones(1))
    return rates.round(12).clip(0, 1), trials_per_row * sample.units.effective_rows


def _binomial_error(rates: Floats, trials: Floats) -> float:
    return sqrt((rates * (1 - rates) / trials).sum()) / len(rates)


def _relative_to_binomial(sample: LossSample) -> _Spread:
    """The root of the design effect. It has no degrees of freedom if the rates are all 0 or 1."""
    binomial_error = _binomial_error(*_rates_and_trials(sample))
    if not binomial_error:
        return _Spread(0, 0)
    # The binomial error lacks Bessel's correction.
    spread = _Spread.of(sample, sqrt(1 - 1 / len(sample.sums)) / binomial_error)
    return spread if spread.error > _ROUNDING else _Spread(0, 0)
