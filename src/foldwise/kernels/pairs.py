"""Turning categories, missing values and binned numbers into (index, value) pairs."""

from typing import NamedTuple

from foldwise.arrays import Array
from foldwise.kernels.compilation import kernel


class Slots(NamedTuple):
    """Which sparse input each kind of cell switches on. −1 is none."""

    knots: Array
    """Every binned number's knots, one number after another. A knot's position here is its slot."""
    knot_starts: Array
    missing: Array
    """For each number, the slot that marks it as missing."""
    levels: Array
    """The slot of each code, one category after another."""
    level_starts: Array


@kernel
def write_pairs(slots: Slots, numbers: Array, codes: Array, starts: Array, indices: Array, values: Array) -> None:
    """Fill a design's pairs. A binned number is shared between the two knots either side of it."""
    count = 0
    for row in range(len(codes)):
        starts[row] = count
        for column in range(numbers.shape[1]):
            x, first, last = (
                numbers[row, column],
                slots.knot_starts[column],
                slots.knot_starts[column + 1] - 1,
            )
            slot, share = slots.missing[column], 1.0
            if x == x:
                if last < first:
                    continue
                slot, span = first, last - first + 1
                while span > 1:
                    half = span >> 1
                    slot += half if slots.knots[slot + half] <= x else 0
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
    starts[len(codes)] = count
