"""One pass of a linear classifier over its rows: logits, loss and gradient, a batch at a time in cache."""

from typing import NamedTuple

from foldwise.arrays import Array
from foldwise.kernels.compilation import inlined, kernel
from foldwise.kernels.memory import Pointer, address, lanes, load, store
from foldwise.kernels.objective import replace_logits_by_gradient
from foldwise.kernels.propagation import Design
from foldwise.kernels.streaming import load_some, prefetch
from foldwise.kernels.tiles import Matrix, Strided, multiply, transpose
from foldwise.kernels.vector import fma, splat, total

BATCH = 32


class Batches(NamedTuple):
    """Targets as batches × columns × `BATCH`, and weights as batches × `BATCH` with zeros after the last row."""

    loss: int
    targets: Array
    weights: Array


class Workspace(NamedTuple):
    """One thread's sums and scratch. Every last axis is padded to whole vectors, but see `pair_gradient`."""

    pair_gradient: Array
    """The constant and the indicators × units. Like the weights, it has no padding if there is only one unit."""
    dense_gradient: Array
    """Units × dense inputs."""
    logits: Array
    """Two batches of them, which lie either way round."""
    inputs: Array
    """Two batches of dense inputs, with a column and a row more."""


@inlined
def _start_logits(
    design: Design, start: int, rows: int, weights: Pointer, by_row: Matrix, by_unit: Matrix, units: int
) -> None:
    """The share of the constant and the pairs. A pair reads a row of weights, so those are summed by row."""
    if len(design.indices) == 0:
        for unit in range(units):
            for at in range(0, BATCH, lanes(weights)):
                store(by_unit.start + (unit * BATCH + at), weights[unit])
        return
    if units == 1:
        indices, values = address(design.indices), address(design.values)
        for row in range(rows):
            logit = weights[0]
            for pair in range(design.starts[start + row], design.starts[start + row + 1]):
                logit += weights[1 + indices[pair]] * values[pair]
            by_unit.start[row] = logit
        return
    for row in range(rows):
        for at in range(0, by_row.stride, lanes(weights)):
            logits = load(weights + at)
            for pair in range(design.starts[start + row], design.starts[start + row + 1]):
                place = weights + ((1 + design.indices[pair]) * by_row.stride + at)
                logits = fma(load(place), design.values[pair], logits)
            store(by_row.start + (row * by_row.stride + at), logits)
    transpose(by_unit, by_row, rows, units)


@inlined
def _add_constant_gradient(slopes: Matrix, units: int, rows: int, gradient: Pointer) -> None:
    for unit in range(units):
        sums = splat(0, gradient)
        for at in range(0, rows, lanes(gradient)):
            sums += load_some(slopes.start + (unit * BATCH + at), rows - at, gradient)
        gradient[unit] += total(sums)


@inlined
def _add_pair_gradient(
    design: Design, start: int, rows: int, gradient: Pointer, by_row: Matrix, by_unit: Matrix, units: int
) -> None:
    indices, values = address(design.indices), address(design.values)
    if units == 1:
        for row in range(rows):
            only_slope = by_unit.start[row]
            for pair in range(design.starts[start + row], design.starts[start + row + 1]):
                gradient[1 + indices[pair]] += only_slope * values[pair]
        return
    transpose(by_row, by_unit, units, rows)
    for at in range(0, by_row.stride, lanes(gradient)):
        for row in range(rows):
            slope = load(by_row.start + (row * by_row.stride + at))
            for pair in range(design.starts[start + row], design.starts[start + row + 1]):
                place = gradient + ((1 + indices[pair]) * by_row.stride + at)
                store(place, fma(slope, values[pair], load(place)))


@inlined
def _dense_rows(dense: Array, start: int, rows: int, spare: Pointer) -> Matrix:
    """A batch that may be read in whole vectors: in place, or from a copy if that would overrun the array."""
    inputs, values = dense.shape[1], address(dense) + start * dense.shape[1]
    if (start + BATCH) * inputs + lanes(spare) <= dense.size:
        return Matrix(values, inputs)
    for at in range(rows * inputs):
        spare[at] = values[at]
    return Matrix(spare, inputs)


@inlined
def _fetch_quarter(dense: Array, batch: int, quarter: int) -> None:
    """Ask for part of a batch. Spread between the stages of the batch before, the wait for memory is hidden."""
    size = BATCH // 4 * dense.shape[1]
    for at in range((4 * batch + quarter) * size, (4 * batch + quarter + 1) * size, 8):
        prefetch(address(dense) + at)


@kernel
def add_loss_gradient(
    design: Design, batches: Batches, first: int, last: int, weights: Array, work: Workspace
) -> tuple[float, float]:
    """Add the gradient of the loss of a range of batches. Returns the sums of the losses and the right answers.

    `weights` is columns × units, laid out like the gradient of the pairs.
    """
    inputs, padded, (units, room) = design.dense.shape[1], weights.shape[1], work.dense_gradient.shape
    by_row, by_unit = Matrix(address(work.logits), padded), Matrix(address(work.logits) + BATCH * padded, BATCH)
    by_input, gradient = Matrix(address(work.inputs), BATCH), Matrix(address(work.dense_gradient), room)
    slopes = Strided(address(weights) + len(work.pair_gradient) * padded, 1, padded)
    losses = hits = 0.0
    for batch in range(first, last):
        start = batch * BATCH
        rows = min(BATCH, len(design.dense) - start)
        dense = _dense_rows(design.dense, start, rows, by_input.start + BATCH * room)
        _start_logits(design, start, rows, address(weights), by_row, by_unit, units)
        transpose(by_input, dense, rows, inputs)
        _fetch_quarter(design.dense, batch + 1, 0)
        multiply(by_unit, by_unit, slopes, by_input, (units, rows, inputs))
        _fetch_quarter(design.dense, batch + 1, 1)
        targets = address(batches.targets) + start * batches.targets.shape[1]
        loss, hit = replace_logits_by_gradient(
            batches.loss, by_unit, targets, address(batches.weights) + start, 1.0, units, rows
        )
        losses, hits = losses + loss, hits + hit
        _fetch_quarter(design.dense, batch + 1, 2)
        multiply(gradient, gradient, Strided(by_unit.start, BATCH, 1), dense, (units, inputs, rows))
        _fetch_quarter(design.dense, batch + 1, 3)
        _add_constant_gradient(by_unit, units, rows, address(work.pair_gradient))
        if len(design.indices):
            _add_pair_gradient(design, start, rows, address(work.pair_gradient), by_row, by_unit, units)
    return losses, hits
