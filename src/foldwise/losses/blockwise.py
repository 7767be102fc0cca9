"""Running a loss kernel over a user's arrays: in blocks, on several threads, with weights, and with no full copy."""

import math
from typing import Any, Literal, get_args

import numpy as np

from foldwise.arguments import check_choice
from foldwise.arrays import Array
from foldwise.errors import InputError
from foldwise.kernels.loss.accumulate import weighted_sum
from foldwise.kernels.loss.interface import LossKernel
from foldwise.losses.inputs import FLOAT32, FLOAT64, LossInputs
from foldwise.losses.invalid_rows import invalid_row_error
from foldwise.threads import map_blocks, thread_count

Reduction = Literal["mean", "sum", "none"]
_REDUCTIONS = get_args(Reduction)

# These sizes count values. A block is large enough to be worth a thread, and small enough to keep Ctrl-C responsive.
_SMALL_INPUT_SIZE = 2**13
_MIN_BLOCK_SIZE = 2**19
_MAX_BLOCK_SIZE = 2**24
_PREFERRED_BLOCK_COUNT = 8
# If blocks need temporary arrays, each is shrunk until those fit in this fraction of the input, and few run at once.
_MAX_TEMPORARY_FRACTION = 0.01
_MAX_THREADS_WITH_TEMPORARIES = 4
# With smaller blocks than this, threads would only contend for the GIL.
_MIN_THREADED_BLOCK_SIZE = _MIN_BLOCK_SIZE // 4

_NO_OUTPUT = {dtype: np.empty(0, dtype) for dtype in (FLOAT32, FLOAT64)}


def compute_loss(kernel: LossKernel, inputs: LossInputs, reduction: Reduction, n_jobs: int | None) -> Any:
    """The weighted losses: an array for the reduction "none", and otherwise a float."""
    divisor = _divisor(inputs, reduction)
    if reduction != "none":
        return _run(kernel, inputs, n_jobs) / divisor
    losses = np.empty(inputs.loss_shape, inputs.dtype)
    _run(kernel, inputs, n_jobs, losses=losses.reshape(-1))
    return losses


def compute_per_value(kernel: LossKernel, inputs: LossInputs, reduction: Reduction, n_jobs: int | None) -> Array:
    """The kernel's `out`, such as a gradient, in the shape of the values. It is weighted and scaled as the loss is."""
    out = np.empty(inputs.values.shape, inputs.dtype)
    _run(kernel, inputs, n_jobs, out=out.reshape(-1), scale=1 / _divisor(inputs, reduction))
    return out


def _divisor(inputs: LossInputs, reduction: Reduction) -> float:
    """The total weight for the reduction "mean", and otherwise 1."""
    if check_choice("reduction", reduction, _REDUCTIONS) != "mean":
        return 1
    total_weight: float = inputs.n_rows
    if inputs.is_weighted:
        total_weight = math.fsum(inputs.read_weights(rows).sum() for rows in _split_into_blocks(inputs))
    if total_weight == 0:
        cause = "every row is ignored or has weight 0" if inputs.values.size else "there are no rows"
        raise InputError(f'The mean loss is undefined, because {cause}. reduction="sum" gives 0.')
    return total_weight


def _split_into_blocks(inputs: LossInputs) -> list[range]:
    """Ranges of rows. They do not depend on the number of threads, so neither does the sum's rounding."""
    n_rows = inputs.n_rows
    if inputs.values.size <= _SMALL_INPUT_SIZE:
        return [range(n_rows)]
    block_size = min(max(_MIN_BLOCK_SIZE, inputs.values.size // _PREFERRED_BLOCK_COUNT), _MAX_BLOCK_SIZE)
    temporary_bytes = inputs.temporary_bytes_per_row()
    if temporary_bytes:
        input_bytes = sum(array.nbytes for array in inputs.arrays)
        max_rows = int(_MAX_TEMPORARY_FRACTION * input_bytes / temporary_bytes)
        block_size = min(block_size, max(max_rows * inputs.row_size, _SMALL_INPUT_SIZE))
    block_rows = math.ceil(block_size / inputs.row_size)
    return [range(start, min(start + block_rows, n_rows)) for start in range(0, n_rows, block_rows)]


def _run(
    kernel: LossKernel,
    inputs: LossInputs,
    n_jobs: int | None,
    *,
    losses: Array | None = None,
    out: Array | None = None,
    scale: float = 1.0,
) -> float:
    """Fill the flat array `losses` or `out`, if one is given, and return the weighted sum of the losses."""
    nothing = _NO_OUTPUT[inputs.dtype]
    row_size = inputs.row_size
    run_kernel = _run_weighted_block if inputs.is_weighted else _run_block

    def run_rows(rows: range) -> float:
        block_losses = nothing if losses is None else losses[rows.start : rows.stop]
        block_out = nothing if out is None else out[rows.start * row_size : rows.stop * row_size]
        return run_kernel(kernel, inputs, rows, block_losses, block_out, scale)

    blocks = _split_into_blocks(inputs)
    n_threads = thread_count(n_jobs)
    if len(blocks) == 1:
        return run_rows(blocks[0])
    if inputs.temporary_bytes_per_row():
        is_worth_threads = len(blocks[0]) * row_size >= _MIN_THREADED_BLOCK_SIZE
        n_threads = min(n_threads, _MAX_THREADS_WITH_TEMPORARIES) if is_worth_threads else 1
    return sum(map_blocks(run_rows, blocks, n_threads))


def _run_block(kernel: LossKernel, inputs: LossInputs, rows: range, losses: Array, out: Array, scale: float) -> float:
    total = _call_kernel(kernel, inputs, rows, losses, out, scale)
    if math.isnan(total):
        raise _first_invalid_row_error(kernel, inputs, rows)
    return total


def _run_weighted_block(
    kernel: LossKernel, inputs: LossInputs, rows: range, losses: Array, out: Array, scale: float
) -> float:
    """Kernels know nothing of weights, so their results are weighted afterwards."""
    weights = inputs.read_weights(rows)
    unweighted = losses if losses.size else np.empty(len(rows), inputs.dtype)
    _call_kernel(kernel, inputs, rows, unweighted, out, 1.0)
    total = weighted_sum(unweighted, weights)
    if math.isnan(total):
        raise _first_invalid_row_error(kernel, inputs, rows)
    for result in (losses, out):
        if result.size:
            by_row = result.reshape(len(rows), -1)
            by_row[weights == 0] = 0  # An ignored row may hold NaN, which multiplying would not clear.
            by_row *= weights[:, np.newaxis] * scale
    return total


def _call_kernel(kernel: LossKernel, inputs: LossInputs, rows: range, losses: Array, out: Array, scale: float) -> float:
    options = inputs.options if scale == 1 else inputs.options._replace(gradient_scale=scale)
    return kernel(*inputs.read(rows), losses, out, inputs.row_size, tuple(options))


def _first_invalid_row_error(kernel: LossKernel, inputs: LossInputs, rows: range) -> InputError:
    """Run the block again to find the first row whose loss is NaN, and say what is wrong with it."""
    losses = np.empty(len(rows), inputs.dtype)
    out = np.empty(len(rows) * inputs.row_size, inputs.dtype)
    _call_kernel(kernel, inputs, rows, losses, out, 1.0)
    is_invalid = np.isnan(losses)
    if inputs.is_weighted:
        is_invalid &= inputs.read_weights(rows) != 0
    index = np.unravel_index(rows.start + int(is_invalid.argmax()), inputs.loss_shape)
    y_true = inputs.targets if inputs.labels is None else inputs.labels
    return invalid_row_error(inputs.checks, index, inputs.values, y_true)
