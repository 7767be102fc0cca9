"""A polynomial's residuals, and their products with its columns, in twice the precision of float64.

A wide number is a pair (high, low) whose sum is its value. The formulas are Knuth's and Dekker's, and
serve scalars and vectors alike.
"""

from typing import Any, NamedTuple

from foldwise.arrays import Array
from foldwise.kernels.encoding.design import Design
from foldwise.kernels.jit.decorators import inlined, kernel
from foldwise.kernels.linear.polynomial import Recurrence
from foldwise.kernels.simd.memory import Pointer, address, lanes, load, store
from foldwise.kernels.simd.vector import splat

Wide = tuple[Any, Any]
_SPLITTER = 2.0**27 + 1


class Tally(NamedTuple):
    """Wide numbers, as items × 2 × lanes. Each lane serves a different row."""

    terms: Array
    term_sums: Array
    level_sums: Array
    residuals: Array
    """The rows in hand's residuals, and then the running sum of their weighted squares."""


@inlined
def _sum(a: Any, b: Any) -> Wide:
    high = a + b
    part = high - a
    return high, (a - (high - part)) + (b - part)


@inlined
def _halves(a: Any) -> Wide:
    spread = a * _SPLITTER
    high = spread - (spread - a)
    return high, a - high


@inlined
def _add(a: Wide, b: Wide) -> Wide:
    high, low = _sum(a[0], b[0])
    return high, low + (a[1] + b[1])


@inlined
def _multiply(a: Wide, b: Wide) -> Wide:
    high, (a_top, a_rest), (b_top, b_rest) = a[0] * b[0], _halves(a[0]), _halves(b[0])
    low = ((a_top * b_top - high) + a_top * b_rest + a_rest * b_top) + a_rest * b_rest
    return high, low + (a[0] * b[1] + a[1] * b[0])


@inlined
def _get(items: Pointer, index: int) -> Wide:
    return load(items + 2 * index * lanes(items)), load(items + (2 * index + 1) * lanes(items))


@inlined
def _put(items: Pointer, index: int, value: Wide) -> None:
    store(items + 2 * index * lanes(items), value[0])
    store(items + (2 * index + 1) * lanes(items), value[1])


@kernel
def tally_residuals(recurrence: Recurrence, design: Design, table: Array, weights: Array, tally: Tally) -> None:
    """Add the weighted residuals' products with each column to `tally`.

    `table` has a row for each input, the target and the rows' weights, padded with zeros to whole vectors.
    `weights` is columns × 2: the wide weights of the constant, the indicators and then the other terms.
    """
    terms, sums, residuals = address(tally.terms), address(tally.term_sums), address(tally.residuals)
    step, stride, levels = lanes(terms), table.shape[1], len(tally.level_sums)
    zero, rows = splat(0, terms), len(design.dense)
    _put(terms, 0, (zero + 1, zero))
    for first in range(0, rows, step):
        cells = address(table) + first
        residual = _sum(load(cells + (len(table) - 2) * stride), zero - weights[0, 0])
        residual = residual[0], residual[1] - weights[0, 1]
        for term in range(len(recurrence.parents)):
            high, low = _sum(load(cells + recurrence.inputs[term] * stride), zero - recurrence.nodes[term])
            scale, column = recurrence.scales[term], 1 + levels + term
            value = _multiply(_get(terms, recurrence.parents[term]), (high * scale, low * scale))
            _put(terms, term + 1, value)
            residual = _add(residual, _multiply(value, (zero - weights[column, 0], zero - weights[column, 1])))
        _put(residuals, 0, residual)
        for lane in range(min(step, rows - first)):
            pairs = range(design.starts[first + lane], design.starts[first + lane + 1])
            own = residuals[lane], residuals[step + lane]
            for pair in pairs:
                own = _add(own, (-weights[1 + design.indices[pair], 0], -weights[1 + design.indices[pair], 1]))
            residuals[lane], residuals[step + lane] = own = _sum(own[0], own[1])
            own = _multiply(own, (table[-1, first + lane], 0.0))
            for pair in pairs:
                total = tally.level_sums[design.indices[pair]]
                total[0], total[1] = _add((total[0], total[1]), own)
        residual = _get(residuals, 0)
        pull = _multiply(residual, (load(cells + (len(table) - 1) * stride), zero))
        _put(residuals, 1, _add(_get(residuals, 1), (pull[0] * residual[0], zero)))
        for term in range(len(tally.terms)):
            _put(sums, term, _add(_get(sums, term), _multiply(_get(terms, term), pull)))
