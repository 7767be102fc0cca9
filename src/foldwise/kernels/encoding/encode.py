"""Scaling, piecewise-linear embedding, missing indicators and one-hot encoding, fused into one pass over the rows."""

import math
from typing import NamedTuple

from foldwise.arrays import Array
from foldwise.kernels.encoding.design import DesignMatrix
from foldwise.kernels.jit.decorators import inlined, kernel
from foldwise.kernels.simd.memory import Pointer, address


class EncodingTables(NamedTuple):
    """The fitted transformers' parameters. An index is a column of the design's sparse block, or −1 for none."""

    centres: Array
    inverse_scales: Array
    soft_clip: float
    """A scaled value x becomes x / √(1 + soft_clip·x²)."""
    knots: Array
    """The knots of all numeric columns, concatenated."""
    knot_starts: Array
    """Where each numeric column's knots start, then the total."""
    first_knot_index: int
    """The index of `knots[0]`. The other knots follow in order."""
    first_search_step: int
    """The largest power of two below the longest column's number of knots, or 0 if there are no knots."""
    missing_indices: Array
    """The index of each numeric column's missing indicator."""
    code_indices: Array
    """The index for each code of all categorical columns, concatenated."""
    code_starts: Array
    """Where each categorical column's codes start, then the total."""


@kernel
def encode_rows(tables: EncodingTables, numbers: Array, codes: Array, out: DesignMatrix, lower_knots: Array) -> int:
    """Fill `out`, skipping a block whose arrays are empty, and return the number of sparse entries.

    `lower_knots` is a workspace with one integer for each numeric column.
    """
    n_entries = 0
    n_numbers = numbers.shape[1]
    for row in range(len(codes)):
        values = address(numbers) + row * n_numbers
        if len(out.dense) > 0:
            _scale(tables, values, address(out.dense) + row * n_numbers, n_numbers)
        if len(out.indices) > 0:
            _search_knots(tables, values, address(lower_knots), n_numbers)
            n_entries = _append_numeric(tables, values, address(lower_knots), out, n_entries)
            n_entries = _append_one_hot(tables, codes, row, out, n_entries)
        out.starts[row + 1] = n_entries
    return n_entries


@inlined
def _scale(tables: EncodingTables, values: Pointer, out: Pointer, n_numbers: int) -> None:
    centres = address(tables.centres)
    inverse_scales = address(tables.inverse_scales)
    for column in range(n_numbers):
        x = (values[column] - centres[column]) * inverse_scales[column]
        x = min(max(x, -1e30), 1e30) if x == x else 0.0
        out[column] = x / math.sqrt(1 + tables.soft_clip * x * x)


@inlined
def _search_knots(tables: EncodingTables, values: Pointer, lower_knots: Pointer, n_numbers: int) -> None:
    """Find each column's last knot that is not above its value, or else its first knot.

    The columns' branchless binary searches advance in lockstep. Run one at a time, each would stall on its own loads.
    """
    knots = address(tables.knots)
    starts = address(tables.knot_starts)
    step = tables.first_search_step
    for column in range(n_numbers):
        lower_knots[column] = starts[column]
    while step > 0:
        for column in range(n_numbers):
            probe = max(0, min(lower_knots[column] + step, starts[column + 1] - 1))
            lower_knots[column] += (probe - lower_knots[column]) & -int(knots[probe] <= values[column])
        step >>= 1


@inlined
def _append_numeric(
    tables: EncodingTables, values: Pointer, lower_knots: Pointer, out: DesignMatrix, n_entries: int
) -> int:
    """Append each column's missing indicator, or the interpolation weights of the knots either side of its value."""
    out_indices = address(out.indices)
    out_values = address(out.values)
    knots = address(tables.knots)
    starts = address(tables.knot_starts)
    missing_indices = address(tables.missing_indices)
    for column in range(len(tables.missing_indices)):
        x = values[column]
        knot = lower_knots[column]
        last_knot = starts[column + 1] - 1
        index = tables.first_knot_index + knot
        weight = 1.0
        if x != x:
            index = missing_indices[column]
        elif last_knot < starts[column]:
            continue
        elif (knot < last_knot) & (x > knots[knot]):
            upper_weight = (x - knots[knot]) / (knots[knot + 1] - knots[knot])
            out_indices[n_entries] = index + 1
            out_values[n_entries] = upper_weight
            n_entries += 1
            weight = 1 - upper_weight
        if index >= 0:
            out_indices[n_entries] = index
            out_values[n_entries] = weight
            n_entries += 1
    return n_entries


@inlined
def _append_one_hot(tables: EncodingTables, codes: Array, row: int, out: DesignMatrix, n_entries: int) -> int:
    for column in range(codes.shape[1]):
        index = tables.code_indices[tables.code_starts[column] + codes[row, column]]
        if index >= 0:
            out.indices[n_entries] = index
            out.values[n_entries] = 1.0
            n_entries += 1
    return n_entries
