"""A polynomial's residuals r, and XᵀWr, in double-double arithmetic, for iterative refinement.

A double-double number is a pair (high, low) of float64 whose sum is its value. The error-free transformations are
Knuth's and Dekker's, and work on scalars and vectors alike.
"""

from typing import Any, NamedTuple

from foldwise.arrays import Array
from foldwise.kernels.encoding.design import DesignMatrix
from foldwise.kernels.jit.decorators import inlined, kernel
from foldwise.kernels.linear.polynomial import Recurrence
from foldwise.kernels.simd.memory import Pointer, address, lanes, load, store
from foldwise.kernels.simd.vector import splat

DoubleDouble = tuple[Any, Any]
_VELTKAMP_SPLITTER = 2.0**27 + 1


class ResidualSums(NamedTuple):
    """Accumulators and scratch of double-double numbers, as items × 2 × lanes. Each lane serves a different row."""

    terms: Array
    """Scratch for the current rows' terms."""
    term_sums: Array
    """XᵀWr for the constant and the other terms."""
    indicator_sums: Array
    """XᵀWr for the indicators. It is items × 2, without lanes."""
    residuals: Array
    """Two items: the current rows' residuals, and the running weighted sum of squared residuals."""


@inlined
def _two_sum(a: Any, b: Any) -> DoubleDouble:
    """a + b, and its rounding error."""
    high = a + b
    b_rounded = high - a
    return high, (a - (high - b_rounded)) + (b - b_rounded)


@inlined
def _split(a: Any) -> DoubleDouble:
    """Veltkamp's splitting into two halves of 26 bits, whose products are exact."""
    scaled = a * _VELTKAMP_SPLITTER
    high = scaled - (scaled - a)
    return high, a - high


@inlined
def _add(a: DoubleDouble, b: DoubleDouble) -> DoubleDouble:
    high, low = _two_sum(a[0], b[0])
    return high, low + (a[1] + b[1])


@inlined
def _multiply(a: DoubleDouble, b: DoubleDouble) -> DoubleDouble:
    high = a[0] * b[0]
    a_high, a_low = _split(a[0])
    b_high, b_low = _split(b[0])
    low = ((a_high * b_high - high) + a_high * b_low + a_low * b_high) + a_low * b_low
    return high, low + (a[0] * b[1] + a[1] * b[0])


@inlined
def _load_item(items: Pointer, index: int) -> DoubleDouble:
    return load(items + 2 * index * lanes(items)), load(items + (2 * index + 1) * lanes(items))


@inlined
def _store_item(items: Pointer, index: int, value: DoubleDouble) -> None:
    store(items + 2 * index * lanes(items), value[0])
    store(items + (2 * index + 1) * lanes(items), value[1])


@kernel
def add_residual_sums(
    recurrence: Recurrence, design: DesignMatrix, table: Array, weights: Array, sums: ResidualSums
) -> None:
    """Add these rows' XᵀWr and rᵀWr to `sums`.

    `table` is transposed: it has a row for each input, then the target, then the sample weights, each padded to whole
    vectors. The padding has a sample weight of zero. `weights` is columns × 2: the double-double weights of the
    constant, the indicators and then the other terms.
    """
    terms = address(sums.terms)
    term_sums = address(sums.term_sums)
    residuals = address(sums.residuals)
    n_lanes = lanes(terms)
    stride = table.shape[1]
    n_indicators = len(sums.indicator_sums)
    n_rows = len(design.dense)
    zero = splat(0, terms)
    _store_item(terms, 0, (zero + 1, zero))
    for first in range(0, n_rows, n_lanes):
        cells = address(table) + first
        high, low = _two_sum(load(cells + (len(table) - 2) * stride), zero - weights[0, 0])
        residual = (high, low - weights[0, 1])
        for term in range(len(recurrence.parents)):
            high, low = _two_sum(load(cells + recurrence.inputs[term] * stride), zero - recurrence.nodes[term])
            scale = recurrence.scales[term]
            column = 1 + n_indicators + term
            value = _multiply(_load_item(terms, recurrence.parents[term]), (high * scale, low * scale))
            _store_item(terms, term + 1, value)
            residual = _add(residual, _multiply(value, (zero - weights[column, 0], zero - weights[column, 1])))
        _store_item(residuals, 0, residual)

        # Each row has its own indicators, so they are handled a lane at a time.
        for lane in range(min(n_lanes, n_rows - first)):
            entries = range(design.starts[first + lane], design.starts[first + lane + 1])
            row_residual = (residuals[lane], residuals[n_lanes + lane])
            for entry in entries:
                indicator = 1 + design.indices[entry]
                row_residual = _add(row_residual, (-weights[indicator, 0], -weights[indicator, 1]))
            row_residual = _two_sum(row_residual[0], row_residual[1])
            residuals[lane] = row_residual[0]
            residuals[n_lanes + lane] = row_residual[1]
            row_weighted = _multiply(row_residual, (table[-1, first + lane], 0.0))
            for entry in entries:
                total = sums.indicator_sums[design.indices[entry]]
                total[0], total[1] = _add((total[0], total[1]), row_weighted)

        residual = _load_item(residuals, 0)
        weighted = _multiply(residual, (load(cells + (len(table) - 1) * stride), zero))
        _store_item(residuals, 1, _add(_load_item(residuals, 1), (weighted[0] * residual[0], zero)))
        for term in range(len(sums.terms)):
            product = _multiply(_load_item(terms, term), weighted)
            _store_item(term_sums, term, _add(_load_item(term_sums, term), product))
