"""Polynomials in Newton's form: each term is an earlier one times (x − node)·scale."""

import math
from typing import NamedTuple

from foldwise.arrays import Array
from foldwise.kernels.jit.decorators import inlined, keep_loops_rolled, kernel
from foldwise.kernels.simd.memory import Pointer, address, lanes, load
from foldwise.kernels.simd.streaming import load_some, store_some
from foldwise.kernels.simd.tiles import Matrix, Strided, multiply
from foldwise.kernels.simd.vector import fma, splat

LEVERAGE_BATCH = 12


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
def expand_terms(recurrence: Recurrence, numbers: Array, extra: Array, roots: Array, out: Array) -> None:
    """Each row of `out` becomes its root times the constant, its other terms and its row of `extra`."""
    keep_loops_rolled()
    parents, inputs, nodes, scales = recurrence
    # A straight fit needs no look-ups, so it runs on vectors. Higher terms would stall on reading those back.
    count = numbers.shape[1] if len(parents) == numbers.shape[1] else 0
    for row in range(len(numbers)):
        x, terms, root = address(numbers) + row * numbers.shape[1], address(out) + row * out.shape[1] + 1, roots[row]
        terms[-1] = root
        for at in range(0, count, lanes(terms)):
            offsets = load_some(x + at, count - at, terms) - load_some(address(nodes) + at, count - at, terms)
            store_some(terms + at, count - at, offsets * load_some(address(scales) + at, count - at, terms) * root)
        for term in range(count, len(parents)):
            terms[term] = (x[inputs[term]] - nodes[term]) * scales[term] * terms[parents[term] - 1]
        for column in range(extra.shape[1]):
            terms[len(parents) + column] = extra[row, column] * root


class Sweep(NamedTuple):
    """One fit for each penalty. The penalties lie along the last axes, padded to whole vectors."""

    inverses: Array
    """Coordinates × columns × penalties: the lower triangles that make each fit's columns orthonormal."""
    projections: Array
    """Targets × coordinates × penalties, for targets that are measured from `origins`."""
    origins: Array
    ends: Array
    """How many columns each degree has."""
    scratch: Array
    """A row of zeros for the penalties, and room for a batch of rows' coordinates."""


@kernel
def leave_each_out(sweep: Sweep, table: Array, targets: Array, weights: Array, out: Array, slack: Array) -> None:
    """Each row's prediction from the fit without it. Fits and leverages are running sums over the coordinates.

    `table` has the rows' columns, and `out` is targets × rows × degrees × penalties. `slack`, rows × penalties,
    gets one minus the leverage at the highest degree.
    """
    width, padded = sweep.inverses.shape[1:]
    zeros, coordinates = Matrix(address(sweep.scratch), 0), address(sweep.scratch) + padded
    for first in range(0, len(table), LEVERAGE_BATCH):
        rows = min(LEVERAGE_BATCH, len(table) - first)
        batch = Strided(address(table) + first * width, width, 1)
        for k in range(sweep.ends[-1]):
            inverse = Matrix(address(sweep.inverses) + k * width * padded, padded)
            multiply(Matrix(coordinates + k * padded, width * padded), zeros, batch, inverse, (rows, padded, k + 1))
        for row in range(first, first + rows):
            own = coordinates + (row - first) * width * padded
            for target in range(len(out)):
                _sweep_row(sweep, own, target, targets[row, target], weights[row], out[target, row], slack[row])


@inlined
def _sweep_row(sweep: Sweep, own: Pointer, target: int, truth: float, weight: float, out: Array, slack: Array) -> None:
    width, padded = sweep.inverses.shape[1:]
    known, origin, penalties = address(sweep.projections) + target * width * padded, sweep.origins[target], len(slack)
    for first in range(0, penalties, lanes(own)):
        squares = fitted = splat(0, own)
        at = first
        for degree in range(len(out)):
            while at < sweep.ends[degree] * padded:
                value = load(own + at)
                squares, fitted = fma(value, value, squares), fma(value, load(known + at), fitted)
                at += padded
            leverage = squares * weight
            prediction = fma(leverage, origin - truth, fitted) / (1 - leverage) + origin
            store_some(address(out) + (degree * penalties + first), penalties - first, prediction)
        store_some(address(slack) + first, penalties - first, 1 - squares * weight)
