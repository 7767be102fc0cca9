"""What a fit is made of, and the work of one shard in one round.

A batch is cut into a number of shards that follows from its shape alone. Each has its own working memory and
gradient, and the gradients are added in order, so the bits do not depend on which threads do the shards.

A fit whose batches are too light to cut has one more shard, which validates an epoch *aside* while the next is trained.
"""

from typing import NamedTuple

import numpy as np

from foldwise.arrays import Array
from foldwise.kernels.compilation import inlined, keep_loops_rolled, subroutine
from foldwise.kernels.input_scale import InputScale, pull_back
from foldwise.kernels.layout import Network
from foldwise.kernels.memory import address, pointer_as
from foldwise.kernels.objective import replace_logits_by_gradient
from foldwise.kernels.processor import LANES
from foldwise.kernels.propagation import Chunk, Design, backward, forward, transpose_inner_weights
from foldwise.kernels.randomness import draw_keys
from foldwise.kernels.tiles import Matrix
from foldwise.kernels.update import Rule, update

LEARN, WATCH, STEP = range(3)
ASIDE = 1
_ROUND_FIELDS = ("kind", "epoch", "position", "offset", "size", "counter", "batch", "ends_batch", "step")
# Its size keeps two records off each other's cache lines.
ROUND = np.dtype({"names": _ROUND_FIELDS, "formats": [np.int64] * len(_ROUND_FIELDS), "itemsize": 128}, align=True)
"""A round passes `size` rows from `offset` of the training or the validation examples, or takes a `step`."""
PROGRESS = np.dtype([("visits", np.int64), ("best_epoch", np.int64), ("first_loss", np.float64)], align=True)


class Examples(NamedTuple):
    """Rows of a design, which are those of an epoch from its position `first` on: all of them, or a window."""

    design: Design
    targets: Array
    weights: Array
    """They average 1 over the epoch. Like the targets, they are indexed by the design's rows."""
    rows: Array
    first: int


class Plan(NamedTuple):
    loss: int
    batch: int
    round_rows: int
    """A larger batch is passed in several rounds, so that Ctrl-C can be heard between them."""
    validation_rows: int
    dropout: float
    patience: int
    """How many epochs may pass without a better validation loss, or 0 for any number."""
    seed: int
    rule: Rule


class State(NamedTuple):
    parameters: Array
    gradients: Array
    """A row for each shard."""
    moments: Array
    best: Array
    """The parameters after the epoch with the lowest validation loss."""
    order: Array
    """The training rows, as this epoch visits them."""
    history: Array
    """Weighted sums over the rows of each epoch."""
    progress: Array
    """One `PROGRESS` record."""


class Fit(NamedTuple):
    network: Network
    inputs: InputScale
    plan: Plan
    state: State
    train: Examples
    validation: Examples
    round: Array
    """Two `ROUND` records: the present round, and the validation that is done aside."""
    sums: Array
    """For each shard, the round's weighted loss and right answers."""
    snapshot: Array
    """The parameters and then the table, as an epoch left them. It is empty if nothing is done aside."""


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


@inlined
def _share(count: int, shard: int, shards: int) -> tuple[int, int]:
    """Where a shard's part of `count` things starts and stops, in whole vectors."""
    each = -(-count // (shards * LANES)) * LANES
    return min(count, shard * each), min(count, (shard + 1) * each)


@subroutine
def do_shard(fit: Fit, shard: int) -> None:
    keep_loops_rolled()
    network, state, shards = fit.network, fit.state, len(fit.state.gradients)
    task = fit.round[ASIDE if shard == shards else 0]
    if task.kind == STEP:
        span = _share(len(state.parameters), shard, shards)
        update(fit.plan.rule, task.step, state.parameters, state.gradients, state.moments, span)
        return
    learns, is_scaled = task.kind == LEARN, len(fit.inputs.table) > 0
    examples, dropout = (fit.train, fit.plan.dropout) if learns else (fit.validation, 0.0)
    parameters, table = address(state.parameters), address(fit.inputs.table)
    if shard == shards:
        parameters, table = address(fit.snapshot), address(fit.snapshot) + len(state.parameters)
    gradient = address(state.gradients) + shard * len(state.parameters)
    scratch = address(network.scratch) + shard * network.scratch.shape[1]
    if learns:
        transpose_inner_weights(network, scratch, parameters)
    start, stop = _share(task.size, shard % shards, shards)
    losses = hits = 0.0
    for at in range(start, stop, network.chunk):
        chunk = Chunk(address(examples.rows) + (task.offset + at), min(network.chunk, stop - at), scratch, dropout)
        if dropout > 0:
            draw_keys(pointer_as(scratch + network.keys, np.int32), task.counter + at, chunk.size)
        forward(network, table if is_scaled else parameters, parameters, examples.design, chunk)
        loss, hit = _score(network, fit.plan.loss, examples, chunk, 1 / task.batch)
        losses, hits = losses + loss, hits + hit
        if learns:
            backward(network, parameters, gradient, examples.design, chunk)
    if learns and task.ends_batch and is_scaled:
        pull_back(fit.inputs, parameters, gradient, network.layers[0].stride, network.layers[0].units)
    fit.sums[shard, 0], fit.sums[shard, 1] = losses, hits
