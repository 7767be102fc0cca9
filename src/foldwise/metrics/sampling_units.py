"""Sampling units: the sets of rows that are taken as independent when a score's uncertainty is estimated.

A unit is a row, a group, a block of time, or several of those merged at random. Standard errors are cluster-robust,
with the units as clusters.
"""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from math import cbrt, inf, isqrt, sqrt
from typing import Any

import numpy as np
from scipy.special import ndtri, stdtrit

from foldwise.arrays import Array, Floats

NORMAL_CRITICAL_VALUE = float(ndtri(0.975))

# Folds share training rows, so their errors are correlated and the plain variance is too small. In simulation, this
# relative excess variance covers that up to so many units. Beyond them it fades, as the folds' models grow alike.
_CV_EXCESS_VARIANCE = 0.72
_CV_EXCESS_FULL_UNITS = 36
# Below this, the squares in a norm may have underflowed.
_MIN_SAFE_NORM = 1e-140
_MIN_TIME_BLOCKS = 8
_MAX_AUTOCORRELATION = 0.8


class RowDependence(Enum):
    """Why the rows of a unit may not be independent."""

    NONE = auto()
    GROUPS = auto()
    """Groups or duplicates."""
    TIME = auto()
    """The units are consecutive blocks of time, in order."""

    @classmethod
    def of(cls, has_groups: bool, has_times: bool) -> "RowDependence":
        return cls.GROUPS if has_groups else cls.TIME if has_times else cls.NONE


@dataclass(frozen=True, eq=False)
class SamplingUnits:
    """The methods take `sums`: the weighted sum of the losses in each unit, with units along the first axis."""

    weights: Array
    """Each unit's total weight."""
    effective_rows: float
    """Kish's effective sample size of the rows, (Σw)² / Σw², as if they were independent."""
    dependence: RowDependence

    @classmethod
    def from_totals(
        cls, weights: Array, sum_of_squared_row_weights: float, dependence: RowDependence
    ) -> "SamplingUnits":
        return cls(weights, float(weights.sum() ** 2 / sum_of_squared_row_weights), dependence)

    @property
    def is_clustered(self) -> bool:
        return self.dependence is not RowDependence.NONE

    @property
    def independent_rows(self) -> float:
        """The sample size to assume where a score's variance cannot be measured, as for an accuracy of 1."""
        return len(self.weights) if self.is_clustered else self.effective_rows

    def mean(self, sums: Floats) -> Any:
        return sums.sum(axis=0) / self.weights.sum()

    def standard_error(self, sums: Floats) -> Any:
        """A heavy unit pulls the mean towards itself, so its residual is scaled up (Bell and McCaffrey's CR2)."""
        remainders = 1 - self.weights / self.weights.sum()
        scaled = self._residuals(sums).T / np.sqrt(np.where(remainders > 0, remainders, np.nan))
        return safe_norm(scaled.T) / self.weights.sum()

    def serial_error(self, sums: Floats) -> tuple[Any, Any]:
        """The standard error and its degrees of freedom, allowing for any correlation between blocks of time."""
        inflation = self._serial_inflation(sums)
        return self.standard_error(sums) * np.sqrt(inflation), self.degrees_of_freedom / inflation

    def _serial_inflation(self, sums: Floats) -> Any:
        """The factor by which the variance grows because neighbouring blocks of time are alike: (1 + ρ) / (1 − ρ)."""
        if self.dependence is not RowDependence.TIME:
            return 1.0
        residuals = self._residuals(sums)
        norms = safe_norm(residuals)
        residuals /= np.where(norms > 0, norms, 1)
        # The sample autocorrelation of n independent values averages −1/n.
        correlation = (residuals[1:] * residuals[:-1]).sum(axis=0) + 1 / len(residuals)
        correlation = correlation.clip(0, _MAX_AUTOCORRELATION)
        return (1 + correlation) / (1 - correlation)

    @property
    def cv_inflation(self) -> float:
        """The factor by which a standard error grows when the losses come from the models of several folds."""
        size = self.effective_rows if self.dependence is RowDependence.TIME else len(self.weights)
        return sqrt(1 + _CV_EXCESS_VARIANCE * min(1, cbrt(_CV_EXCESS_FULL_UNITS / size)))

    @cached_property
    def degrees_of_freedom(self) -> float:
        """One less than the effective number of units, which is small if a few hold most of the weight."""
        return float(1 / np.square(self.weights / self.weights.sum()).sum() - 1)

    @property
    def critical_value(self) -> float:
        return float(t_critical_value(self.degrees_of_freedom))

    def paired_difference(self, sums: Floats, reference: Floats) -> tuple[Any, Any]:
        """How much greater the mean loss of each column of `sums` is than `reference`'s, and its standard error."""
        differences = (sums.T - reference).T
        return self.mean(differences), self.standard_error(differences)

    def is_tied(self, sums: Floats, reference: Floats) -> Any:
        """Whether each column is not significantly worse than `reference`, by a paired t-test at 95%."""
        differences = (sums.T - reference).T
        difference = self.mean(differences)
        error, degrees_of_freedom = self.serial_error(differences)
        return ~(difference > t_critical_value(degrees_of_freedom) * error) & np.isfinite(difference)

    def bootstrap_counts(self, n_resamples: int, seed: int) -> Floats:
        """How often each unit is drawn in each bootstrap resample, as resamples × units."""
        n_units = len(self.weights)
        draws = np.random.default_rng(seed).integers(n_units, size=(n_resamples, n_units))
        cells = draws + n_units * np.arange(n_resamples)[:, np.newaxis]
        counts = np.bincount(cells.ravel(), minlength=n_resamples * n_units)
        return counts.reshape(n_resamples, n_units).astype(np.float64)

    def _residuals(self, sums: Floats) -> Floats:
        residuals: Floats = np.multiply.outer(self.weights, -self.mean(sums))
        residuals += sums
        return residuals


def t_critical_value(degrees_of_freedom: Any) -> Any:
    """Student's t, for a two-sided 95% interval."""
    return stdtrit(np.maximum(1, degrees_of_freedom), 0.975)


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
