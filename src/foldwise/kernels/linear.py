"""Products with a linear model's columns: the constant, then the design's pairs, then its dense values."""

import math
from typing import NamedTuple

from foldwise.arrays import Array
from foldwise.kernels.compilation import kernel
from foldwise.kernels.memory import address, lanes
from foldwise.kernels.objective import replace_logits_by_gradient
from foldwise.kernels.propagation import Design
from foldwise.kernels.streaming import load_some, store_some
from foldwise.kernels.tiles import Matrix, Strided, multiply, transpose
from foldwise.kernels.triangular import add_multiple

BATCH = 64
"""How many rows pass through the loss at a time."""


class Batches(NamedTuple):
    """Targets as batches × columns × `BATCH`, and weights as batches × `BATCH` with zeros after the last row."""

    loss: int
    units: int
    targets: Array
    weights: Array


@kernel
def add_pair_outputs(design: Design, weights: Array, out: Array) -> None:
    """out += pairs · weights, where row 0 of `weights` belongs to the constant and is not used."""
    count = out.shape[1]
    for row in range(len(out)):
        for pair in range(design.starts[row], design.starts[row + 1]):
            source = address(weights) + (1 + design.indices[pair]) * count
            add_multiple(address(out) + row * count, float(design.values[pair]), source, count)


@kernel
def add_pair_products(design: Design, rows: Array, dense: Array, with_pairs: Array, with_dense: Array) -> None:
    """Add the weighted products of the pairs of `rows` with each other, one way round, and with `dense`.

    Each row of `dense` has been multiplied by the root of its weight, which is thus its first value.
    """
    count = dense.shape[1]
    for position in range(len(rows)):
        root, first = dense[position, 0], design.starts[rows[position]]
        for pair in range(first, design.starts[rows[position] + 1]):
            index, value = design.indices[pair], design.values[pair] * root
            add_multiple(address(with_dense) + index * count, value, address(dense) + position * count, count)
            products = address(with_pairs) + index * len(with_pairs)
            for other in range(first, pair + 1):
                products[design.indices[other]] += value * root * design.values[other]


@kernel
def weigh_rows(dense: Array, rows: Array, roots: Array, out: Array) -> None:
    """Each row of `out` becomes its root times a 1 and the values of its row of `dense`."""
    count = dense.shape[1]
    for position in range(len(rows)):
        source, target = address(dense) + rows[position] * count, address(out) + position * (count + 1)
        target[0] = root = roots[position]
        for column in range(count):
            target[column + 1] = source[column] * root


@kernel
def measure_scales(dense: Array, weights: Array, centres: Array, scales: Array) -> bool:
    """Fill `scales`, given as zeros, with what makes each column's variance 1, or 0 for a constant column.

    Returns whether every variance is within the range of float64.
    """
    total, count = 0.0, len(centres)
    for row in range(len(dense)):
        values, weight = address(dense) + row * count, weights[row]
        total += weight
        for column in range(count):
            scales[column] += weight * (values[column] - centres[column]) ** 2
    for column in range(count):
        spread = math.sqrt(scales[column] / total)
        # The mean of a constant is rounded, so a small spread sends us back to the values themselves.
        is_constant = spread <= 1e-9 * abs(centres[column])
        for row in range(len(dense) if is_constant else 0):
            is_constant &= abs(dense[row, column] - dense[0, column]) <= 1e-15 * abs(centres[column])
        if not (is_constant or 0 < spread < math.inf):
            return False
        scales[column] = 0.0 if is_constant else 1 / spread
    return True


@kernel
def standardise(dense: Array, centres: Array, scales: Array, out: Array) -> None:
    """out = (dense − centres)·scales. `out` may be `dense` itself."""
    count = len(centres)
    for row in range(len(dense)):
        values, target = address(dense) + row * count, address(out) + row * count
        for at in range(0, count, lanes(values)):
            rest = count - at
            centred = load_some(values + at, rest, values) - load_some(address(centres) + at, rest, values)
            store_some(target + at, rest, centred * load_some(address(scales) + at, rest, values))


@kernel
def add_loss_gradient(
    design: Design, batches: Batches, first: int, last: int, weights: Array, gradient: Array, scratch: Array
) -> tuple[float, float]:
    """Add the gradient of the loss of a range of batches. Returns the sums of the losses and the right answers.

    `weights` and `gradient` are columns × units, padded to whole vectors. `scratch` holds two batches of logits.
    """
    inputs, padded = design.dense.shape[1], weights.shape[1]
    by_row, by_unit = Matrix(address(scratch), padded), Matrix(address(scratch) + BATCH * padded, BATCH)
    skip = (len(weights) - inputs) * padded
    slopes, dense_gradient = Matrix(address(weights) + skip, padded), Matrix(address(gradient) + skip, padded)
    losses = hits = 0.0
    for batch in range(first, last):
        start = batch * BATCH
        rows, dense = min(BATCH, len(design.dense) - start), address(design.dense) + start * inputs
        multiply(by_row, Matrix(address(weights), 0), Strided(dense, inputs, 1), slopes, (rows, padded, inputs))
        for row in range(rows):
            for pair in range(design.starts[start + row], design.starts[start + row + 1]):
                source = address(weights) + (1 + design.indices[pair]) * padded
                add_multiple(by_row.start + row * padded, float(design.values[pair]), source, padded)
        transpose(by_unit, by_row, rows, padded)
        targets = address(batches.targets) + start * batches.targets.shape[1]
        loss, hit = replace_logits_by_gradient(
            batches.loss, by_unit, targets, address(batches.weights) + start, 1.0, batches.units, rows
        )
        losses, hits = losses + loss, hits + hit
        transpose(by_row, by_unit, padded, rows)
        multiply(dense_gradient, dense_gradient, Strided(dense, 1, inputs), by_row, (inputs, padded, rows))
        for row in range(rows):
            add_multiple(address(gradient), 1.0, by_row.start + row * padded, padded)
            for pair in range(design.starts[start + row], design.starts[start + row + 1]):
                target = address(gradient) + (1 + design.indices[pair]) * padded
                add_multiple(target, float(design.values[pair]), by_row.start + row * padded, padded)
    return losses, hits
