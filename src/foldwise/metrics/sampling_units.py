"""Sampling units: the sets of rows that are taken as independent when a score's uncertainty is estimated.

A unit is a row, a group, a block of time, or several of those merged at random. Standard errors are cluster-robust,
with the units as clusters.
"""

from dataclasses import dataclass
from math import inf, isqrt, sqrt
from typing import Any

import numpy as np
from scipy.special import ndtri, stdtrit

from foldwise.arrays import Array, Floats

NORMAL_CRITICAL_VALUE = float(ndtri(0.975))

# Folds share training rows, so their errors are correlated and the plain variance is too small. In simulation, this
# relative excess variance covers that up to so many units. Beyond them it fades, as the folds' models grow alike.
_CV_EXCESS_VARIANCE = 0.72
_CV_EXCESS_FULL_UNITS = 80
# Below this, the squares in a norm may have underflowed.
_MIN_SAFE_NORM = 1e-140
_MIN_TIME_BLOCKS = 8


@dataclass(frozen=True, eq=False)
class SamplingUnits:
    """The methods take `sums`: the weighted sum of the losses in each unit, with units along the first axis."""

    weights: Array
    """Each unit's total weight."""
    effective_rows: float
    """Kish's effective sample size of the rows, (Σw)² / Σw², as if they were independent."""
    has_multirow_units: bool
    is_clustered: bool
    """Whether the units follow groups, time or duplicates, so that the rows in one are not independent."""

    @classmethod
    def of(cls, weights: Array, n_rows: int, sum_of_squared_weights: float, is_clustered: bool) -> "SamplingUnits":
        """From the units' weights, and totals over the scored rows. Rows of weight 0 do not count."""
        return cls(weights, float(weights.sum() ** 2 / sum_of_squared_weights), len(weights) < n_rows, is_clustered)

    @property
    def independent_rows(self) -> float:
        """The sample size to assume where a score's variance cannot be measured, as for an accuracy of 1."""
        return len(self.weights) if self.is_clustered else self.effective_rows

    def mean(self, sums: Floats) -> Any:
        return sums.sum(axis=0) / self.weights.sum()

    def standard_error(self, sums: Floats) -> Any:
        n_units = len(self.weights)
        residuals = np.multiply.outer(self.weights, -self.mean(sums))
        residuals += sums
        bessel_correction = n_units / (n_units - 1) if n_units > 1 else np.nan
        return safe_norm(residuals) * np.sqrt(bessel_correction) / self.weights.sum()

    @property
    def cv_inflation(self) -> float:
        """The factor by which a standard error grows when the losses come from the models of several folds."""
        fading = min(1, sqrt(_CV_EXCESS_FULL_UNITS / len(self.weights)))
        return sqrt(1 + _CV_EXCESS_VARIANCE * fading)

    def cv_standard_error(self, sums: Floats) -> float:
        return float(self.cv_inflation * self.standard_error(sums))

    @property
    def critical_value(self) -> float:
        """Student's t, for a two-sided 95% interval."""
        return float(stdtrit(max(1, len(self.weights) - 1), 0.975))

    @property
    def small_sample_inflation(self) -> float:
        """The ratio of t to z. The gamma and Wilson intervals allow for few rows, but not for few large units."""
        return self.critical_value / NORMAL_CRITICAL_VALUE if self.has_multirow_units else 1.0

    def paired_difference(self, sums: Floats, reference: Floats) -> tuple[Any, Any]:
        """How much greater the mean loss of each column of `sums` is than `reference`'s, and its standard error."""
        differences = (sums.T - reference).T
        return self.mean(differences), self.standard_error(differences)

    def is_tied(self, sums: Floats, reference: Floats) -> Any:
        """Whether each column is not significantly worse than `reference`, by a paired t-test at 95%."""
        difference, error = self.paired_difference(sums, reference)
        return ~(difference > self.critical_value * error) & np.isfinite(difference)

    def bootstrap_counts(self, n_resamples: int, seed: int) -> Floats:
        """How often each unit is drawn in each bootstrap resample, as resamples × units."""
        n_units = len(self.weights)
        draws = np.random.default_rng(seed).integers(n_units, size=(n_resamples, n_units))
        cells = draws + n_units * np.arange(n_resamples)[:, np.newaxis]
        counts = np.bincount(cells.ravel(), minlength=n_resamples * n_units)
        return counts.reshape(n_resamples, n_units).astype(np.float64)


def time_blocks(time_ranks: Array, n_times: int, max_blocks: int) -> Array:
    """Each row's block of time. Neighbours in time have similar errors, and √n blocks grow both long and many."""
    n_blocks = min(max_blocks, max(isqrt(n_times), min(n_times, _MIN_TIME_BLOCKS)))
    return np.asarray(time_ranks * n_blocks // n_times)


def safe_norm(values: Floats) -> Any:
    """The Euclidean norm along the first axis. It rescales if squaring would overflow or underflow."""
    norms = np.sqrt(np.einsum("u...,u...->...", values, values))
    is_unsafe = (norms < _MIN_SAFE_NORM) | (norms == inf)
    if not values[:, is_unsafe].any():
        return norms
    largest = abs(values).max(axis=0)
    scaled = values / np.where((largest > 0) & (largest < inf), largest, 1)
    return np.sqrt(np.einsum("u...,u...->...", scaled, scaled)) * largest
