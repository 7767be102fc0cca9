"""Single-pass statistics of numeric columns: weighted moments, minima and maxima."""

import math
from typing import NamedTuple

from foldwise.arrays import Array
from foldwise.kernels.encoding.standardising import StandardisedRows, row_start
from foldwise.kernels.jit.decorators import inlined, kernel
from foldwise.kernels.simd.memory import Pointer, address, lanes, load, load_partial, store
from foldwise.kernels.simd.vector import Vector, clamp_min, fma, splat, where

# This many rows are summed in registers before the totals in memory are updated.
_ROWS_IN_REGISTERS = 8


class ColumnMoments(NamedTuple):
    """Weighted sums for each column, padded to whole SIMD vectors. A deviation is a value minus its column's centre."""

    deviations: Array
    squared_deviations: Array
    observed_weight: Array
    missing_weight: Array
    max_deviations: Array
    """The largest absolute deviation, unweighted."""


@kernel
def accumulate_moments(view: StandardisedRows, weights: Array, moments: ColumnMoments) -> None:
    """Add the view's rows to `moments`. The view's scales are ignored, and `weights` is indexed like its numbers."""
    n_columns = view.numbers.shape[1]
    centres = address(view.centres)
    for first in range(0, len(view.rows), _ROWS_IN_REGISTERS):
        for column in range(0, n_columns, lanes(centres)):
            deviations = squared_deviations = observed_weight = missing_weight = splat(0, centres)
            centre = load(centres + column)
            max_deviation = load(address(moments.max_deviations) + column)
            for position in range(first, min(first + _ROWS_IN_REGISTERS, len(view.rows))):
                values = load_partial(row_start(view, position) + column, n_columns - column, centres)
                weight = weights[view.rows[position]]
                deviation = where(values == values, values - centre, 0)
                deviations = fma(deviation, weight, deviations)
                squared_deviations = fma(deviation * deviation, weight, squared_deviations)
                observed_weight += where(values == values, weight, 0)
                missing_weight += where(values == values, 0, weight)
                max_deviation = clamp_min(max_deviation, abs(deviation))
            _add(address(moments.deviations) + column, deviations)
            _add(address(moments.squared_deviations) + column, squared_deviations)
            _add(address(moments.observed_weight) + column, observed_weight)
            _add(address(moments.missing_weight) + column, missing_weight)
            store(address(moments.max_deviations) + column, max_deviation)


@inlined
def _add(totals: Pointer, increment: Vector) -> None:
    store(totals, load(totals) + increment)


@kernel
def set_unit_variance_scales(view: StandardisedRows, moments: ColumnMoments) -> bool:
    """Set the view's scales to 1 / standard deviation, or to 0 for a constant column.

    Returns False if a variance overflows or underflows float64.
    """
    for column in range(view.numbers.shape[1]):
        total_weight = moments.observed_weight[column] + moments.missing_weight[column]
        std = math.sqrt(moments.squared_deviations[column] / total_weight)
        # Rounding in the mean gives a constant column a tiny variance, so the values themselves decide.
        is_constant = std <= 1e-9 * abs(view.centres[column]) and _is_constant(view, column)
        if not (is_constant or 0 < std < math.inf):
            return False
        view.scales[column] = 0.0 if is_constant else 1 / std
    return True


@inlined
def _is_constant(view: StandardisedRows, column: int) -> bool:
    first_observed = math.nan
    for position in range(len(view.rows)):
        value = float(row_start(view, position)[column])
        first_observed = first_observed if first_observed == first_observed else value
        if abs(value - first_observed) > 1e-15 * abs(view.centres[column]):
            return False
    return True


@kernel
def update_min_max(values: Array, minima: Array, maxima: Array) -> None:
    """Update running column minima and maxima from `values`, read as rows of `len(minima)`. NaN is ignored."""
    for start in range(0, len(values), len(minima)):
        row = values[start : start + len(minima)]
        for column in range(len(row)):
            value = row[column]
            minimum = minima[column]
            maximum = maxima[column]
            minima[column] = value if value < minimum else minimum
            maxima[column] = value if value > maximum else maximum
