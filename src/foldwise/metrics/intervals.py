"""From losses to scores with 95% intervals, and the correction for having chosen."""

from dataclasses import dataclass
from math import hypot, inf, nan, sqrt
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaincinv, ndtri, stdtrit

from foldwise.arrays import Array, Floats
from foldwise.metrics.definitions import Metric

_NORMAL_CRITICAL = float(ndtri(0.975))
# Folds share training rows, so their errors are not independent and the plain variance is too small. In
# simulation this surplus covers that up to this many units; it fades from there, as the folds' models grow alike.
_SHARED_ROWS_SURPLUS, _FEW_UNITS = 0.72, 80
_LEAST_SAFE_LENGTH = 1e-140


class Score(NamedTuple):
    """A metric's value, and its 95% interval."""

    value: float
    low: float
    high: float

    def __float__(self) -> float:
        return self.value

    def __str__(self) -> str:
        return f"{self.value:.4g} (95% interval {self.low:.4g} to {self.high:.4g})"


@dataclass(frozen=True, eq=False)
class SamplingUnits:
    """The bundles of rows that are taken as independent: rows, groups or blocks of time.

    Losses come as weighted sums, one for each unit, along their first axis.
    """

    weights: Array
    effective_rows: float
    """How many equal rows a flawless score rests on."""
    are_bundles: bool

    def mean(self, sums: Floats) -> Any:
        return sums.sum(axis=0) / self.weights.sum()

    def standard_error(self, sums: Floats) -> Any:
        count = len(self.weights)
        residuals = np.multiply.outer(self.weights, -self.mean(sums))
        residuals += sums
        scale = count / (count - 1) if count > 1 else np.nan
        return _length(residuals) * np.sqrt(scale) / self.weights.sum()

    @property
    def shared_rows_factor(self) -> float:
        """How much further chance moves a score whose losses come from the models of several folds."""
        return sqrt(1 + _SHARED_ROWS_SURPLUS * min(1, sqrt(_FEW_UNITS / len(self.weights))))

    @property
    def allowance_for_few(self) -> float:
        """Student's widening. The gamma and Wilson intervals already allow for few rows, but not for few bundles."""
        return self.critical_value / _NORMAL_CRITICAL if self.are_bundles else 1.0

    def resampled_error(self, sums: Floats) -> float:
        return float(self.shared_rows_factor * self.standard_error(sums))

    def excess(self, sums: Floats, reference: Floats) -> tuple[Any, Any]:
        """How much worse each column of `sums` is than `reference`, and the paired standard error of that."""
        differences = (sums.T - reference).T
        return self.mean(differences), self.standard_error(differences)

    def is_tied(self, sums: Floats, reference: Floats) -> Any:
        """Whether paired differences, at 95%, leave it open that each column is as good as `reference`."""
        excess, error = self.excess(sums, reference)
        return ~(excess > self.critical_value * error) & np.isfinite(excess)

    @property
    def critical_value(self) -> float:
        return float(stdtrit(max(1, len(self.weights) - 1), 0.975))

    def bags(self, count: int, seed: int) -> Floats:
        """How often each unit is drawn, for each of `count` bootstrap resamples."""
        size = len(self.weights)
        draws = np.random.default_rng(seed).integers(size, size=(count, size)) + size * np.arange(count)[:, np.newaxis]
        return np.bincount(draws.ravel(), minlength=count * size).reshape(count, size).astype(np.float64)


def _length(values: Floats) -> Any:
    """The root of the sum of squares along the first axis. Losses may be vast or tiny squares already."""
    lengths = np.sqrt(np.einsum("u...,u...->...", values, values))
    if not values[:, (lengths < _LEAST_SAFE_LENGTH) | (lengths == inf)].any():
        return lengths
    size = abs(values).max(axis=0)
    shares = values / np.where((size > 0) & (size < inf), size, 1)
    return np.sqrt(np.einsum("u...,u...->...", shares, shares)) * size


def held_out_score(metric: Metric, units: SamplingUnits, sums: Floats) -> Score:
    """The score of one fixed model on fresh rows."""
    return _score(metric, units, sums, units.mean(sums), units.standard_error(sums))


def resampled_score(metric: Metric, units: SamplingUnits, sums: Floats) -> Score:
    """The score of one candidate, from the models of several folds."""
    return _score(metric, units, sums, units.mean(sums), units.resampled_error(sums))


def corrected_score(
    metric: Metric, units: SamplingUnits, winner: Floats, choices: Floats, bags: Floats, typical: float
) -> Score:
    """The winner's score, plus what choosing again in each bag loses on the units left out of it.

    `choices` holds, for each bag, the unit sums of the model that the bag picked. Measuring against the winner
    on the same units removes most of the noise, so a few dozen bags are enough. `typical` is the mean loss of the
    candidates, which is what choosing blindly would get.
    """
    usable = (bags == 0).any(axis=1)
    if usable.sum() < 2:
        return resampled_score(metric, units, winner)
    left_out = bags[usable] == 0
    weights = left_out @ units.weights
    chosen, fixed = (choices[usable] * left_out).sum(axis=1) / weights, left_out @ winner / weights
    flattery = max(0, (chosen - fixed).mean())
    # Bags redraw the rows that are scored but not the rows that were trained on, so they see only part of the luck.
    seen, whole = units.mean(winner) + flattery * np.array([1, units.shared_rows_factor])
    mean = max(seen, min(whole, typical))
    wider, narrower = (_length(losses - losses.mean()) / sqrt(len(losses)) for losses in (chosen, fixed))
    from_choosing = sqrt(max(0, wider - narrower)) * sqrt(wider + narrower)
    return _score(metric, units, winner, mean, hypot(units.resampled_error(winner), from_choosing))


def _score(metric: Metric, units: SamplingUnits, sums: Floats, mean: float, error: float) -> Score:
    if np.isnan(mean):
        return Score(nan, nan, nan)
    if metric.bounds == "share":
        share = min(1, max(0, mean))
        return _reported(metric, share, *_wilson(units, share, error))
    if np.isnan(error):  # One unit shows nothing of the spread.
        return _reported(metric, mean, 0 if metric.bounds == "positive" else -inf, inf)
    if metric.bounds == "positive" and mean >= 0:
        worst = (sums - units.weights * units.mean(sums)).max() / units.weights.sum()
        error *= units.allowance_for_few
        return _reported(metric, mean, *_gamma(mean, error, max(worst, (metric.miss - mean) / units.effective_rows)))
    return _reported(metric, mean, mean - units.critical_value * error, mean + units.critical_value * error)


def _gamma(mean: float, error: float, one_more: float) -> tuple[float, float]:
    """The interval for a mean of skewed, positive losses, after Fay and Feuer's for a sum of weighted counts.

    A sample that happens to lack the rare large losses looks both better and surer than it is. So the upper
    end allows for `one_more` unit as bad as the worst.
    """

    def quantile(centre: float, spread: float, level: float) -> float:
        if not (centre > 0 and spread > 1e-12 * centre):
            return centre
        shape = (centre / spread) ** 2
        return float(gammaincinv(shape, level) / shape * centre)

    return quantile(mean, error, 0.025), max(mean, quantile(mean + one_more, hypot(error, one_more), 0.975))


def _wilson(units: SamplingUnits, share: float, error: float) -> tuple[float, float]:
    """Wilson's interval, for as many rows as would give this share this standard error."""
    count, rows = len(units.weights), units.effective_rows
    if 1e-9 < share < 1 - 1e-9 and error > 1e-9:
        rows = share * (1 - share) / error**2 * count / (count - 1)
    pull = (_NORMAL_CRITICAL * units.allowance_for_few) ** 2 / rows
    centre, reach = share + pull / 2, sqrt(pull * share * (1 - share) + pull**2 / 4)
    return max(0, min(share, (centre - reach) / (1 + pull))), min(1, max(share, (centre + reach) / (1 + pull)))


def _reported(metric: Metric, mean: float, low: float, high: float) -> Score:
    return Score(float(metric.report(mean)), *sorted(float(metric.report(end)) for end in (low, high)))


def is_heavy_tailed(losses: Floats, weights: Array) -> bool:
    """Whether a few rows carry so much of the loss that an interval from this many rows may be too narrow.

    The ratio below is 3 for the squares of normal errors, and about that for the log loss of a noisy label.
    """
    mean = np.average(losses, weights=weights)
    return bool(mean > 0 and np.average(np.square(losses / mean), weights=weights) > 8)
