"""One fused pass of a linear classifier over its rows: logits, loss and gradient, a cache-sized batch at a time.

A batch's outputs are held in two layouts. `by_output` is outputs × `TILE_ROWS`, for the loss and the dense products.
`by_row` is its transpose, which suits sparse entries, since each of those reads or updates one row of weights.
"""

from typing import NamedTuple

from foldwise.arrays import Array
from foldwise.kernels.encoding.design import DesignMatrix
from foldwise.kernels.encoding.standardising import StandardisedRows, read_rows, row_start
from foldwise.kernels.jit.decorators import disable_loop_unrolling, inlined, kernel, subroutine
from foldwise.kernels.loss.fused import FusedLoss, loss_and_gradient_in_place
from foldwise.kernels.simd.matmul import Matrix, StridedMatrix, gemm
from foldwise.kernels.simd.memory import Pointer, address, lanes, load, load_partial, prefetch, store
from foldwise.kernels.simd.processor import VECTOR_BYTES
from foldwise.kernels.simd.transposes import dot_rows, transpose
from foldwise.kernels.simd.vector import fma, reduce_sum, splat

TILE_ROWS = 32
# Transposing a batch of inputs pays only if more logits than this then read it.
_MAX_LOGITS_UNTRANSPOSED = 6
_VECTORS_PER_CACHE_LINE = 64 // VECTOR_BYTES


class BatchedTargets(NamedTuple):
    fused_loss: FusedLoss
    """The `fused_loss` of the loss."""
    targets: Array
    """Batches × target columns × `TILE_ROWS`."""
    sample_weights: Array
    """Batches × `TILE_ROWS`, with zeros after the last row."""


class PaddedWeights(NamedTuple):
    """A model's weights, or their gradient. Last axes are padded with zeros to whole vectors."""

    sparse: Array
    """(The intercept and the sparse columns) × logits. It has no padding if there is only one logit."""
    dense: Array
    """Logits × numeric columns."""


class GradientWorkspace(NamedTuple):
    """One thread's gradient accumulator and scratch, with last axes padded to whole vectors."""

    gradient: PaddedWeights
    logits: Array
    """Space for a batch's logits and their transpose."""
    inputs: Array
    """Space for a batch's standardised numbers and their transpose."""


@inlined
def _set_sparse_logits(
    design: DesignMatrix, start: int, n_rows: int, weights: Pointer, by_row: Matrix, by_output: Matrix, n_logits: int
) -> None:
    """Set `by_output` to the intercept plus the sparse columns' contribution."""
    if len(design.indices) == 0:
        for k in range(n_logits):
            for at in range(0, TILE_ROWS, lanes(weights)):
                store(by_output.start + (k * TILE_ROWS + at), weights[k])
        return
    if n_logits == 1:
        indices = address(design.indices)
        values = address(design.values)
        for row in range(n_rows):
            logit = weights[0]
            for entry in range(design.starts[start + row], design.starts[start + row + 1]):
                logit += weights[1 + indices[entry]] * values[entry]
            by_output.start[row] = logit
        return
    for row in range(n_rows):
        for at in range(0, by_row.stride, lanes(weights)):
            logits = load(weights + at)
            for entry in range(design.starts[start + row], design.starts[start + row + 1]):
                column_weights = weights + ((1 + design.indices[entry]) * by_row.stride + at)
                logits = fma(load(column_weights), design.values[entry], logits)
            store(by_row.start + (row * by_row.stride + at), logits)
    transpose(by_output, by_row, n_rows, n_logits)


@inlined
def _add_intercept_gradient(logit_gradients: Matrix, n_logits: int, n_rows: int, gradient: Pointer) -> None:
    for k in range(n_logits):
        sums = splat(0, gradient)
        for at in range(0, n_rows, lanes(gradient)):
            sums += load_partial(logit_gradients.start + (k * TILE_ROWS + at), n_rows - at, gradient)
        gradient[k] += reduce_sum(sums)


@inlined
def _add_sparse_gradient(
    design: DesignMatrix, start: int, n_rows: int, gradient: Pointer, by_row: Matrix, by_output: Matrix, n_logits: int
) -> None:
    """`by_output` holds the gradient in the logits."""
    indices = address(design.indices)
    values = address(design.values)
    if n_logits == 1:
        for row in range(n_rows):
            logit_gradient = by_output.start[row]
            for entry in range(design.starts[start + row], design.starts[start + row + 1]):
                gradient[1 + indices[entry]] += logit_gradient * values[entry]
        return
    transpose(by_row, by_output, n_logits, n_rows)
    for at in range(0, by_row.stride, lanes(gradient)):
        for row in range(n_rows):
            logit_gradients = load(by_row.start + (row * by_row.stride + at))
            for entry in range(design.starts[start + row], design.starts[start + row + 1]):
                column_gradient = gradient + ((1 + indices[entry]) * by_row.stride + at)
                store(column_gradient, fma(logit_gradients, values[entry], load(column_gradient)))


@subroutine
def _prefetch_quarter(table: StandardisedRows, batch: int, quarter: int) -> None:
    """Prefetch a quarter of a batch. Calls spread between the previous batch's stages hide the memory latency."""
    disable_loop_unrolling()
    first = batch * TILE_ROWS + quarter * (TILE_ROWS // 4)
    for position in range(first, min(first + TILE_ROWS // 4, len(table.rows))):
        row = row_start(table, position)
        for at in range(0, table.numbers.shape[1], lanes(row) * _VECTORS_PER_CACHE_LINE):
            prefetch(row + at)


@inlined
def _add_dense_logits(
    logits: Matrix, dense: Matrix, weights: Matrix, scratch: Pointer, shape: tuple[int, int, int]
) -> None:
    """logits += weights · denseᵀ, where `shape` counts the logits, the rows and the inputs."""
    n_logits, n_rows, n_inputs = shape
    if n_logits > _MAX_LOGITS_UNTRANSPOSED:
        transpose(Matrix(scratch, TILE_ROWS), dense, n_rows, n_inputs)
        gemm(logits, logits, StridedMatrix(weights.start, weights.stride, 1), Matrix(scratch, TILE_ROWS), shape)
        return
    for row in range(0, n_rows, lanes(scratch)):
        for k in range(n_logits):
            out = logits.start + (k * TILE_ROWS + row)
            store(out, load(out) + dot_rows(dense, row, weights.start + k * weights.stride, n_inputs))


@kernel
def add_loss_gradient(
    table: StandardisedRows,
    sparse: DesignMatrix,
    batches: BatchedTargets,
    batch_range: tuple[int, int],
    weights: PaddedWeights,
    workspace: GradientWorkspace,
) -> tuple[float, float]:
    """Add a range of batches' gradient to the workspace's. Returns the weighted loss and weight of correct rows."""
    n_inputs = table.numbers.shape[1]
    logit_stride = weights.sparse.shape[1]
    n_logits, input_stride = weights.dense.shape
    by_row = Matrix(address(workspace.logits), logit_stride)
    by_output = Matrix(address(workspace.logits) + TILE_ROWS * logit_stride, TILE_ROWS)
    dense = Matrix(address(workspace.inputs), input_stride)
    dense_weights = Matrix(address(weights.dense), input_stride)
    dense_gradient = Matrix(address(workspace.gradient.dense), input_stride)
    sparse_gradient = address(workspace.gradient.sparse)
    total_loss = 0.0
    total_correct = 0.0
    for batch in range(batch_range[0], batch_range[1]):
        start = batch * TILE_ROWS
        n_rows = min(TILE_ROWS, len(table.rows) - start)
        read_rows(table, start, n_rows, dense)
        _prefetch_quarter(table, batch + 1, 0)
        _set_sparse_logits(sparse, start, n_rows, address(weights.sparse), by_row, by_output, n_logits)
        scratch = dense.start + TILE_ROWS * input_stride
        _add_dense_logits(by_output, dense, dense_weights, scratch, (n_logits, n_rows, n_inputs))
        _prefetch_quarter(table, batch + 1, 1)
        targets = address(batches.targets) + start * batches.targets.shape[1]
        loss, correct = loss_and_gradient_in_place(
            batches.fused_loss, by_output, targets, address(batches.sample_weights) + start, 1.0, n_logits, n_rows
        )
        total_loss += loss
        total_correct += correct
        _prefetch_quarter(table, batch + 1, 2)
        gemm(
            dense_gradient,
            dense_gradient,
            StridedMatrix(by_output.start, TILE_ROWS, 1),
            dense,
            (n_logits, n_inputs, n_rows),
        )
        _prefetch_quarter(table, batch + 1, 3)
        _add_intercept_gradient(by_output, n_logits, n_rows, sparse_gradient)
        if len(sparse.indices):
            _add_sparse_gradient(sparse, start, n_rows, sparse_gradient, by_row, by_output, n_logits)
    return total_loss, total_correct
