"""Polynomials in Newton's form: each term is an earlier one times (x − node)·scale."""

import math
from typing import NamedTuple

from foldwise.arrays import Array
from foldwise.kernels.compilation import kernel
from foldwise.kernels.memory import address, lanes, load, store, store_where
from foldwise.kernels.vector import first_lanes, fma, splat


class Recurrence(NamedTuple):
    """For each term after the constant: the term that it extends, and the factor that it does so by."""

    parents: Array
    inputs: Array
    nodes: Array
    scales: Array


@kernel
def choose_nodes(values: Array, nodes: Array, products: Array) -> float:
    """Fill `nodes` after the first in Leja's order: each is where the product of the factors so far is largest.

    Returns the power of two that keeps the products near 1.
    """
    least = greatest = nodes[0]
    for row in range(len(values)):
        least, greatest, products[row] = min(least, values[row]), max(greatest, values[row]), 1.0
    scale = math.ldexp(1.0, -math.frexp((greatest - least) * 0.18)[1])
    for k in range(1, len(nodes)):
        largest, node = 0.0, nodes[k - 1]
        nodes[k] = node
        for row in range(len(values)):
            products[row] *= abs(values[row] - node) * scale
        for row in range(len(values)):
            if products[row] > largest:
                largest, nodes[k] = products[row], values[row]
    return scale


@kernel
def expand_terms(recurrence: Recurrence, numbers: Array, roots: Array, out: Array) -> None:
    """Start each row of `out` with its terms, the constant first, multiplied by the row's entry of `roots`."""
    parents, inputs, nodes, scales = recurrence
    count = numbers.shape[1]
    for row in range(len(numbers)):
        x, terms, root = address(numbers) + row * count, address(out) + row * out.shape[1] + 1, roots[row]
        terms[-1] = root
        # The first degree needs no look-ups, so this loop runs on vectors.
        for term in range(count):
            terms[term] = (x[term] - nodes[term]) * scales[term] * root
        for term in range(count, len(parents)):
            terms[term] = (x[inputs[term]] - nodes[term]) * scales[term] * terms[parents[term] - 1]


@kernel
def leave_each_out(coordinates: Array, projections: Array, ends: Array, facts: Array, out: Array, slack: Array) -> None:
    """One target's leave-one-out predictions for every degree and penalty, as running sums over the columns.

    Args:
        coordinates: Rows × columns × penalties, in coordinates that each penalised fit makes orthonormal.
            The penalties are padded to whole vectors.
        projections: The target in those coordinates, as columns × padded penalties.
        ends: How many columns each degree has.
        facts: For each row, its target, its weight, and the origin that the projected target was measured from.
        out: Rows × degrees × penalties.
        slack: Rows × padded penalties: one minus the leverage at the highest degree.
    """
    rows, width, padded = coordinates.shape
    step, penalties = lanes(address(out)), out.shape[2]
    for row in range(rows):
        target, weight, origin = facts[row, 0], facts[row, 1], facts[row, 2]
        for first in range(0, penalties, step):
            values, known = address(coordinates) + (row * width * padded + first), address(projections) + first
            squares = fitted = splat(0, values)
            column, real = 0, first_lanes(penalties - first, values)
            for degree in range(len(ends)):
                while column < ends[degree]:
                    value = load(values + column * padded)
                    squares, fitted = fma(value, value, squares), fma(value, load(known + column * padded), fitted)
                    column += 1
                leverage = squares * weight
                place = address(out) + ((row * len(ends) + degree) * penalties + first)
                store_where(real, place, fma(leverage, origin - target, fitted) / (1 - leverage) + origin)
            store(address(slack) + (row * padded + first), 1 - squares * weight)
