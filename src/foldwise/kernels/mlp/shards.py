"""The work of one shard in one round.

A batch is cut into a number of shards that follows from its shape alone. Each has its own working memory and
gradient, and the gradients are added in order, so the bits do not depend on which threads do the shards.

A fit whose batches are too light to cut has one more shard, which validates an epoch *aside* while the next is trained.
"""

from typing import Any

import numpy as np

from foldwise.kernels.encoding.design import Chunk
from foldwise.kernels.jit.decorators import inlined, keep_loops_rolled, subroutine
from foldwise.kernels.loss.fused import replace_logits_by_gradient
from foldwise.kernels.mlp.input_scale import pull_back
from foldwise.kernels.mlp.layout import Network
from foldwise.kernels.mlp.optimizer_step import step_of
from foldwise.kernels.mlp.propagation import EarlyStep, backward, forward, transpose_inner_weights
from foldwise.kernels.mlp.randomness import draw_keys
from foldwise.kernels.mlp.replicas import catch_up, parameters_and_table, share, take_step
from foldwise.kernels.mlp.state import LEARN, POSTED, STEP, Examples, Fit
from foldwise.kernels.simd.memory import address, pointer_as
from foldwise.kernels.simd.tiles import Matrix


@subroutine
def do_shard(fit: Fit, shard: int) -> None:
    keep_loops_rolled()
    task = fit.rounds[POSTED if shard > 0 else 0]
    if task.kind == STEP:
        _step_the_rest(fit, shard, task)
    else:
        catch_up(fit, shard)
        _pass_rows(fit, shard, task)


@inlined
def _early_step(fit: Fit, task: Any) -> EarlyStep:
    is_one_chunk = len(fit.state.gradients) == 1 and task.size == task.batch <= fit.network.chunk
    # The gradient of a table must be pulled back to the first layer's weights before they can step.
    first_layer = int(len(fit.inputs.table) > 0) if is_one_chunk else len(fit.network.layers)
    moments = address(fit.state.moments)
    return EarlyStep(first_layer, step_of(fit.plan.rule, task.rate, task.decay, moments, moments + len(fit.state.best)))


@inlined
def _step_the_rest(fit: Fit, shard: int, task: Any) -> None:
    """Step on the shard's part of the parameters, less those that `backward` has stepped."""
    layers, (first_layer, step) = fit.network.layers, _early_step(fit, task)
    start, stop = share(len(fit.state.parameters), shard, len(fit.state.gradients))
    for index in range(first_layer, len(layers) - 1):
        layer = layers[index]
        take_step(fit, shard, step, start, layer.weights)
        start = layer.weights + layer.stride * (layer.inputs if index > 0 else fit.train.design.dense.shape[1])
    take_step(fit, shard, step, start, stop)


@inlined
def _pass_rows(fit: Fit, shard: int, task: Any) -> None:
    network, learns, is_scaled = fit.network, task.kind == LEARN, len(fit.inputs.table) > 0
    examples, dropout = (fit.train, fit.plan.dropout) if learns else (fit.validation, 0.0)
    parameters, table = parameters_and_table(fit, shard)
    gradient = address(fit.state.gradients) + shard * len(fit.state.parameters)
    scratch = address(network.scratch) + shard * network.scratch.shape[1]
    if learns:
        transpose_inner_weights(network, scratch, parameters)
    start, stop = share(task.size, shard, len(fit.state.gradients))
    losses = hits = 0.0
    for at in range(start, stop, network.chunk):
        chunk = Chunk(address(examples.rows) + (task.offset + at), min(network.chunk, stop - at), scratch, dropout)
        if dropout > 0:
            draw_keys(pointer_as(scratch + network.keys, np.int32), task.counter + at, chunk.size)
        forward(network, table if is_scaled else parameters, parameters, examples.design, chunk)
        loss, hit = _score(network, fit.plan.loss, examples, chunk, 1 / task.batch)
        losses, hits = losses + loss, hits + hit
        if learns:
            backward(network, parameters, gradient, examples.design, chunk, _early_step(fit, task))
    if learns and task.ends_batch and is_scaled:
        pull_back(fit.inputs, parameters, gradient, network.layers[0].stride, network.layers[0].units)
    fit.shards[shard].loss, fit.shards[shard].hits = losses, hits


@inlined
def _score(network: Network, loss: int, examples: Examples, chunk: Chunk, scale: float) -> tuple[float, float]:
    columns = examples.targets.shape[1]
    targets, weights = chunk.scratch + network.targets, chunk.scratch + network.row_weights
    given_targets, given_weights = address(examples.targets), address(examples.weights)
    for row in range(chunk.size):
        weights[row] = given_weights[chunk.rows[row]]
    for column in range(columns):
        for row in range(chunk.size):
            targets[column * network.logit_stride + row] = given_targets[chunk.rows[row] * columns + column]
    logits = Matrix(chunk.scratch + network.logits, network.logit_stride)
    return replace_logits_by_gradient(loss, logits, targets, weights, scale, network.layers[-1].units, chunk.size)
