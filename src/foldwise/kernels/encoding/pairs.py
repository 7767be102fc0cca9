"""Turning rows of numbers and categories into scaled dense values and (index, value) pairs."""

import math
from typing import NamedTuple

from foldwise.arrays import Array
from foldwise.kernels.encoding.design import Design
from foldwise.kernels.jit.decorators import inlined, kernel
from foldwise.kernels.simd.memory import Pointer, address


class Slots(NamedTuple):
    """How each number is scaled, and which sparse input each kind of cell switches on. −1 is none."""

    centres: Array
    inverse_scales: Array
    bend: float
    """Values are divided by √(1 + bend·value²)."""
    knots: Array
    """Every binned number's knots, one number after another. A knot's position here is its slot."""
    knot_starts: Array
    first_step: int
    """The largest power of two below the most knots that a number has, or 0 without any."""
    missing: Array
    """For each number, the slot that marks it as missing."""
    levels: Array
    """The slot of each code, one category after another."""
    level_starts: Array


@kernel
def encode_rows(slots: Slots, numbers: Array, codes: Array, design: Design, below: Array) -> int:
    """Fill the parts of the design that have room, and return how many pairs there are.

    `below` is working memory, with an integer for each number of a row.
    """
    count, width = 0, numbers.shape[1]
    for row in range(len(codes)):
        values = address(numbers) + row * width
        if len(design.dense) > 0:
            _scale(slots, values, address(design.dense) + row * width, width)
        if len(design.indices) > 0:
            _find_knots(slots, values, address(below), width)
            count = _write_numbers(slots, values, address(below), design, count)
            count = _write_levels(slots, codes, row, design, count)
        design.starts[row + 1] = count
    return count


@inlined
def _scale(slots: Slots, values: Pointer, dense: Pointer, width: int) -> None:
    centres, inverse_scales = address(slots.centres), address(slots.inverse_scales)
    for column in range(width):
        x = (values[column] - centres[column]) * inverse_scales[column]
        x = min(max(x, -1e30), 1e30) if x == x else 0.0
        dense[column] = x / math.sqrt(1 + slots.bend * x * x)


@inlined
def _find_knots(slots: Slots, values: Pointer, below: Pointer, width: int) -> None:
    """Each number's last knot that is not above it, or else its first.

    The columns' binary searches take each step together. One at a time, each would wait on its own loads and branches.
    """
    knots, starts, step = address(slots.knots), address(slots.knot_starts), slots.first_step
    for column in range(width):
        below[column] = starts[column]
    while step > 0:
        for column in range(width):
            probe = max(0, min(below[column] + step, starts[column + 1] - 1))
            below[column] += (probe - below[column]) & -int(knots[probe] <= values[column])
        step >>= 1


@inlined
def _write_numbers(slots: Slots, values: Pointer, below: Pointer, design: Design, count: int) -> int:
    """A binned number is shared between the two knots either side of it."""
    indices, shares = address(design.indices), address(design.values)
    knots, starts, missing = address(slots.knots), address(slots.knot_starts), address(slots.missing)
    for column in range(len(slots.missing)):
        x, slot, last, share = values[column], below[column], starts[column + 1] - 1, 1.0
        if x != x:
            slot = missing[column]
        elif last < starts[column]:
            continue
        elif (slot < last) & (x > knots[slot]):
            above = (x - knots[slot]) / (knots[slot + 1] - knots[slot])
            indices[count], shares[count], share = slot + 1, above, 1 - above
            count += 1
        if slot >= 0:
            indices[count], shares[count] = slot, share
            count += 1
    return count


@inlined
def _write_levels(slots: Slots, codes: Array, row: int, design: Design, count: int) -> int:
    for column in range(codes.shape[1]):
        slot = slots.levels[slots.level_starts[column] + codes[row, column]]
        if slot >= 0:
            design.indices[count], design.values[count] = slot, 1.0
            count += 1
    return count
