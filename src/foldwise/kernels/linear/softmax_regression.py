"""One pass of a linear classifier over its rows: logits, loss and gradient, a batch at a time in cache."""

from typing import NamedTuple

from foldwise.arrays import Array
from foldwise.kernels.encoding.design import Design
from foldwise.kernels.encoding.standardising import Standardised, read_rows, row_start
from foldwise.kernels.jit.decorators import inlined, keep_loops_rolled, kernel, subroutine
from foldwise.kernels.loss.fused import replace_logits_by_gradient
from foldwise.kernels.simd.memory import Pointer, address, lanes, load, store
from foldwise.kernels.simd.processor import VECTOR_BYTES
from foldwise.kernels.simd.streaming import load_some, prefetch
from foldwise.kernels.simd.tiles import Matrix, Strided, multiply
from foldwise.kernels.simd.transposes import dot_rows, transpose
from foldwise.kernels.simd.vector import fma, splat, total

BATCH = 32
_FEW_UNITS = 6
_VECTORS_A_LINE = 64 // VECTOR_BYTES


class Batches(NamedTuple):
    """Targets as batches × columns × `BATCH`, and weights as batches × `BATCH` with zeros after the last row."""

    loss: int
    targets: Array
    weights: Array


class Weights(NamedTuple):
    """A model's weights, or their gradient. Last axes are padded with zeros to whole vectors."""

    of_pairs: Array
    """The constant and the indicators × units. It has no padding if there is only one unit."""
    of_numbers: Array
    """Units × numbers."""


class Workspace(NamedTuple):
    """One thread's sums and scratch, padded in the same way."""

    gradient: Weights
    logits: Array
    """Two batches of them, which lie either way round."""
    inputs: Array
    """Two batches of standardised numbers, which lie either way round."""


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


@subroutine
def _fetch_quarter(table: Standardised, batch: int, quarter: int) -> None:
    """Ask for part of a batch. Spread between the stages of the batch before, the wait for memory is hidden."""
    keep_loops_rolled()
    first = batch * BATCH + quarter * (BATCH // 4)
    for position in range(first, min(first + BATCH // 4, len(table.rows))):
        row = row_start(table, position)
        for at in range(0, table.numbers.shape[1], lanes(row) * _VECTORS_A_LINE):
            prefetch(row + at)


@inlined
def _add_dense_logits(
    logits: Matrix, dense: Matrix, slopes: Matrix, spare: Pointer, shape: tuple[int, int, int]
) -> None:
    """`shape` is units, rows and inputs. Turning the batch round pays only if enough units then read it."""
    units, rows, inputs = shape
    if units > _FEW_UNITS:
        transpose(Matrix(spare, BATCH), dense, rows, inputs)
        multiply(logits, logits, Strided(slopes.start, slopes.stride, 1), Matrix(spare, BATCH), shape)
        return
    for row in range(0, rows, lanes(spare)):
        for unit in range(units):
            place = logits.start + (unit * BATCH + row)
            store(place, load(place) + dot_rows(dense, row, slopes.start + unit * slopes.stride, inputs))


@kernel
def add_loss_gradient(
    table: Standardised, pairs: Design, batches: Batches, span: tuple[int, int], weights: Weights, work: Workspace
) -> tuple[float, float]:
    """Add the gradient of the loss of a range of batches. Returns the sums of the losses and the right answers."""
    inputs, padded, (units, room) = table.numbers.shape[1], weights.of_pairs.shape[1], weights.of_numbers.shape
    by_row, by_unit = Matrix(address(work.logits), padded), Matrix(address(work.logits) + BATCH * padded, BATCH)
    dense, slopes = Matrix(address(work.inputs), room), Matrix(address(weights.of_numbers), room)
    gradient, pair_gradient = Matrix(address(work.gradient.of_numbers), room), address(work.gradient.of_pairs)
    losses = hits = 0.0
    for batch in range(span[0], span[1]):
        start = batch * BATCH
        rows = min(BATCH, len(table.rows) - start)
        read_rows(table, start, rows, dense)
        _fetch_quarter(table, batch + 1, 0)
        _start_logits(pairs, start, rows, address(weights.of_pairs), by_row, by_unit, units)
        _add_dense_logits(by_unit, dense, slopes, dense.start + BATCH * room, (units, rows, inputs))
        _fetch_quarter(table, batch + 1, 1)
        targets = address(batches.targets) + start * batches.targets.shape[1]
        loss, hit = replace_logits_by_gradient(
            batches.loss, by_unit, targets, address(batches.weights) + start, 1.0, units, rows
        )
        losses, hits = losses + loss, hits + hit
        _fetch_quarter(table, batch + 1, 2)
        multiply(gradient, gradient, Strided(by_unit.start, BATCH, 1), dense, (units, inputs, rows))
        _fetch_quarter(table, batch + 1, 3)
        _add_constant_gradient(by_unit, units, rows, pair_gradient)
        if len(pairs.indices):
            _add_pair_gradient(pairs, start, rows, pair_gradient, by_row, by_unit, units)
    return losses, hits
