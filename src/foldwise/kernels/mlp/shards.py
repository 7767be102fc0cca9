"""Data parallelism: the work of one shard in one round, and keeping the shards' parameters equal.

A batch is cut into a number of shards that follows from the shapes and the machine's core count, never from `n_jobs`.
Each has its own scratch memory and gradient, and the gradients are summed in a fixed order, so results do not depend
on which threads run the shards. A fit whose batches are too small to cut may have one more shard, which validates an
epoch while the next is being trained.

Each shard may also have a *replica* of the parameters. Between cores that share no cache, memory that one writes and
another only reads moves three times slower than memory that each overwrites in turn. So the all-reduce works like
this: a shard updates its slice of the parameters, and writes the new values into the other shards' gradients, which it
has just read. They collect them from there. Without replicas, all shards read the one parameter vector.
"""

from typing import Any

import numpy as np

from foldwise.kernels.encoding.design import RowChunk
from foldwise.kernels.jit.decorators import disable_loop_unrolling, inlined, subroutine
from foldwise.kernels.loss.fused import FusedLoss, loss_and_gradient_in_place
from foldwise.kernels.mlp.input_scale import backprop_lookup_table, build_lookup_table
from foldwise.kernels.mlp.layout import Network
from foldwise.kernels.mlp.optimizer_step import UpdateEpilogue, make_update
from foldwise.kernels.mlp.propagation import FusedUpdate, backward, forward, transpose_inner_weights
from foldwise.kernels.mlp.randomness import draw_dropout_keys
from foldwise.kernels.mlp.state import CURRENT, PUBLISHED, TRAIN, UPDATE, ExampleWindow, TrainContext
from foldwise.kernels.simd.matmul import Matrix, store_with_epilogue
from foldwise.kernels.simd.memory import Pointer, address, load, pointer_cast, store
from foldwise.kernels.simd.processor import LANES
from foldwise.kernels.simd.vector import splat


@subroutine
def run_shard(ctx: TrainContext, shard: int) -> None:
    """Do one shard's part of the round."""
    disable_loop_unrolling()
    round_ = ctx.rounds[PUBLISHED if shard > 0 else CURRENT]
    if round_.kind == UPDATE:
        _update_unfused_parameters(ctx, shard, round_)
    else:
        refresh_if_stale(ctx, shard)
        _run_rows(ctx, shard, round_)


@inlined
def _shard_range(count: int, shard: int, n_shards: int) -> tuple[int, int]:
    """The start and stop of a shard's slice of `count` items, cut at whole SIMD vectors."""
    if n_shards == 1:  # The asynchronous validation shard gets them all too.
        return 0, count
    per_shard = -(-count // (n_shards * LANES)) * LANES
    return min(count, shard * per_shard), min(count, (shard + 1) * per_shard)


@inlined
def _run_rows(ctx: TrainContext, shard: int, round_: Any) -> None:
    """Record the loss of the shard's rows and, in a training round, add their gradient to the shard's own."""
    network = ctx.network
    is_training = round_.kind == TRAIN
    has_table = len(ctx.input_scale.table) > 0
    examples = ctx.train if is_training else ctx.validation
    dropout = ctx.config.dropout if is_training else 0.0
    parameters, table = _parameters_and_table(ctx, shard)
    gradient = address(ctx.state.gradients) + shard * len(ctx.state.parameters)
    scratch = address(network.scratch) + shard * network.scratch.shape[1]
    if is_training:
        transpose_inner_weights(network, scratch, parameters)
    start, stop = _shard_range(round_.n_rows, shard, len(ctx.state.gradients))
    loss_sum = 0.0
    correct_sum = 0.0
    for first_row in range(start, stop, network.chunk_size):
        rows = address(examples.rows) + (round_.offset + first_row)
        chunk = RowChunk(rows, min(network.chunk_size, stop - first_row), scratch, dropout)
        if dropout > 0:
            keys = pointer_cast(scratch + network.dropout_keys, np.int32)
            draw_dropout_keys(keys, round_.random_counter + first_row, chunk.size)
        forward(network, table if has_table else parameters, parameters, examples.design, chunk)
        loss, correct = _loss_and_logit_gradient(network, ctx.config.fused_loss, examples, chunk, 1 / round_.batch_size)
        loss_sum += loss
        correct_sum += correct
        if is_training:
            backward(network, parameters, gradient, examples.design, chunk, _fused_update(ctx, round_))
    if is_training and round_.ends_batch and has_table:
        backprop_lookup_table(ctx.input_scale, parameters, gradient, network.layers[0].stride, network.layers[0].units)
    ctx.shards[shard].loss = loss_sum
    ctx.shards[shard].correct = correct_sum


@inlined
def _loss_and_logit_gradient(
    network: Network, fused_loss: FusedLoss, examples: ExampleWindow, chunk: RowChunk, scale: float
) -> tuple[float, float]:
    """Overwrite the chunk's logits with `scale` times their gradient.

    Returns the weighted sums of the losses and of the correct predictions.
    """
    columns = examples.targets.shape[1]
    targets = chunk.scratch + network.targets
    weights = chunk.scratch + network.row_weights
    all_targets = address(examples.targets)
    all_weights = address(examples.weights)
    for row in range(chunk.size):
        weights[row] = all_weights[chunk.rows[row]]
    for column in range(columns):
        for row in range(chunk.size):
            targets[column * network.logit_stride + row] = all_targets[chunk.rows[row] * columns + column]
    logits = Matrix(chunk.scratch + network.logits, network.logit_stride)
    return loss_and_gradient_in_place(fused_loss, logits, targets, weights, scale, network.layers[-1].units, chunk.size)


@inlined
def _fused_update(ctx: TrainContext, round_: Any) -> FusedUpdate:
    """The round's optimiser step, and the layers in which `backward` takes it."""
    is_one_chunk = len(ctx.state.gradients) == 1 and round_.n_rows == round_.batch_size <= ctx.network.chunk_size
    # A look-up table's gradient must be backpropagated to the first layer's weights before those can be updated.
    first_layer = int(len(ctx.input_scale.table) > 0) if is_one_chunk else len(ctx.network.layers)
    first_moments = address(ctx.state.moments)
    second_moments = first_moments + len(ctx.state.best_parameters)
    update = make_update(ctx.config.optimizer, round_.learning_rate, round_.decay, first_moments, second_moments)
    return FusedUpdate(first_layer, update)


@inlined
def _update_unfused_parameters(ctx: TrainContext, shard: int, round_: Any) -> None:
    """Update the shard's slice of the parameters, skipping the weights that `backward` has updated already."""
    layers = ctx.network.layers
    first_fused_layer, update = _fused_update(ctx, round_)
    start, stop = _shard_range(len(ctx.state.parameters), shard, len(ctx.state.gradients))
    for index in range(first_fused_layer, len(layers) - 1):
        layer = layers[index]
        _reduce_and_update(ctx, shard, update, start, layer.weights)
        dense_inputs = layer.inputs if index > 0 else ctx.train.design.dense.shape[1]
        start = layer.weights + layer.stride * dense_inputs
    _reduce_and_update(ctx, shard, update, start, stop)


@subroutine
def _reduce_and_update(ctx: TrainContext, shard: int, update: UpdateEpilogue, start: int, stop: int) -> None:
    """Sum the shards' gradients from `start` to `stop`, in order, and update those parameters.

    The gradients are left zero, except that with replicas the other shards' receive the new parameters.
    """
    disable_loop_unrolling()
    n_shards, size = ctx.state.gradients.shape
    parameters = _parameters_and_table(ctx, shard)[0]
    gradients = address(ctx.state.gradients)
    is_replicated = len(ctx.replicas) > 0
    for offset in range(start, stop, LANES):
        gradient = load(gradients + offset)
        for other in range(1, n_shards):
            gradient += load(gradients + (other * size + offset))
        store_with_epilogue(Matrix(parameters, 0), (0, offset), gradient, update)
        if n_shards > 1:
            broadcast = load(parameters + offset) if is_replicated else splat(0, parameters)
            for other in range(n_shards):
                store(gradients + (other * size + offset), broadcast)
        store(gradients + (shard * size + offset), 0)
    ctx.shards[shard].is_stale = shard == 0 or is_replicated


@inlined
def refresh_if_stale(ctx: TrainContext, shard: int) -> None:
    """After an update, collect the parameters that the other shards broadcast, and rebuild the look-up table."""
    if not ctx.shards[shard].is_stale:
        return
    ctx.shards[shard].is_stale = False
    n_shards, size = ctx.state.gradients.shape
    if len(ctx.replicas) > 0:
        parameters = _parameters_and_table(ctx, shard)[0]
        gradient = address(ctx.state.gradients) + shard * size
        start, stop = _shard_range(size, shard, n_shards)
        _copy_and_clear(parameters, gradient, start)
        _copy_and_clear(parameters + stop, gradient + stop, size - stop)
    _rebuild_table(ctx, shard)


@inlined
def replicate(ctx: TrainContext, shard: int) -> None:
    """Give a shard the parameters of shard 0, and build its look-up table from them."""
    if shard > 0:
        copy_floats(_parameters_and_table(ctx, shard)[0], address(ctx.state.parameters), len(ctx.state.parameters))
    _rebuild_table(ctx, shard)


@inlined
def _parameters_and_table(ctx: TrainContext, shard: int) -> tuple[Pointer, Pointer]:
    """The parameters and the look-up table that a shard reads: its replica's, if it has one."""
    if shard == 0 or len(ctx.replicas) == 0:
        return address(ctx.state.parameters), address(ctx.input_scale.table)
    replica = address(ctx.replicas) + (shard - 1) * ctx.replicas.shape[1]
    return replica, replica + len(ctx.state.parameters)


@inlined
def _rebuild_table(ctx: TrainContext, shard: int) -> None:
    if len(ctx.input_scale.table) > 0:
        parameters, table = _parameters_and_table(ctx, shard)
        first_layer = ctx.network.layers[0]
        build_lookup_table(ctx.input_scale, parameters, table, first_layer.stride, first_layer.units)


@inlined
def copy_floats(out: Pointer, source: Pointer, size: int) -> None:
    """`size` must be a whole number of SIMD vectors."""
    for offset in range(0, size, LANES):
        store(out + offset, load(source + offset))


@subroutine
def _copy_and_clear(out: Pointer, source: Pointer, size: int) -> None:
    disable_loop_unrolling()
    for offset in range(0, size, LANES):
        store(out + offset, load(source + offset))
        store(source + offset, 0)
