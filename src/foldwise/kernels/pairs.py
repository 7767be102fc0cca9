"""Turning rows of numbers and categories into scaled dense values and (index, value) pairs."""

import math
from typing import NamedTuple

from foldwise.arrays import Array
from foldwise.kernels.compilation import inlined, kernel
from foldwise.kernels.propagation import Design


class Slots(NamedTuple):
    """How each number is scaled, and which sparse input each kind of cell switches on. −1 is none."""

    centres: Array
    inverse_scales: Array
    bend: float
    """Values are divided by √(1 + bend·value²)."""
    knots: Array
    """Every binned number's knots, one number after another. A knot's position here is its slot."""
    knot_starts: Array
    missing: Array
    """For each number, the slot that marks it as missing."""
    levels: Array
    """The slot of each code, one category after another."""
    level_starts: Array


@kernel
def encode_rows(slots: Slots, numbers: Array, codes: Array, design: Design) -> int:
    """Fill the parts of the design that have room, and return how many pairs there are."""
    count = 0
    for row in range(len(codes)):
        if len(design.dense) > 0:
            for column in range(numbers.shape[1]):
                x = (numbers[row, column] - slots.centres[column]) * slots.inverse_scales[column]
                x = min(max(x, -1e30), 1e30) if x == x else 0.0
                design.dense[row, column] = x / math.sqrt(1 + slots.bend * x * x)
        if len(design.indices) > 0:
            count = _write_pairs(slots, numbers, codes, design, row, count)
        design.starts[row + 1] = count
    return count


@inlined
def _write_pairs(slots: Slots, numbers: Array, codes: Array, design: Design, row: int, count: int) -> int:
    """A binned number is shared between the two knots either side of it."""
    indices, values = design.indices, design.values
    for column in range(numbers.shape[1]):
        x, first, last = numbers[row, column], slots.knot_starts[column], slots.knot_starts[column + 1] - 1
        slot, share = slots.missing[column], 1.0
        if x == x:
            if last < first:
                continue
            slot, span = first, last - first + 1
            while span > 1:
                half = span >> 1
                slot += half * (slots.knots[slot + half] <= x)
                span -= half
            if slot < last and x > slots.knots[slot]:
                above = (x - slots.knots[slot]) / (slots.knots[slot + 1] - slots.knots[slot])
                indices[count], values[count], share = slot + 1, above, 1 - above
                count += 1
        if slot >= 0:
            indices[count], values[count] = slot, share
            count += 1
    for column in range(codes.shape[1]):
        slot = slots.levels[slots.level_starts[column] + codes[row, column]]
        if slot >= 0:
            indices[count], values[count] = slot, 1.0
            count += 1
    return count
