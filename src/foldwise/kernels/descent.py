"""The training loop: forward, loss, backward and update, in one call and without leaving the cache.

An epoch visits every training row and then every validation row. Progress is one count of visits, so
Python can ask for any amount of work, even part of a batch, and carry on later with the same bits.
"""

import math
from typing import NamedTuple

import numpy as np

from foldwise.arrays import Array
from foldwise.kernels.compilation import inlined, kernel
from foldwise.kernels.input_scale import InputScale, build_table, pull_back
from foldwise.kernels.layout import Network
from foldwise.kernels.memory import Pointer, address, load, store
from foldwise.kernels.objective import replace_logits_by_gradient
from foldwise.kernels.processor import FLUSH_DENORMALS, LANES, swap_float_mode
from foldwise.kernels.propagation import Chunk, Design, backward, forward, transpose_inner_weights
from foldwise.kernels.randomness import shuffle
from foldwise.kernels.tiles import Matrix
from foldwise.kernels.update import Rule, update

RUNNING, OUT_OF_PATIENCE, DIVERGED = range(3)
LOSS, HITS, VALIDATION_LOSS, VALIDATION_HITS = range(4)
"""The columns of the history."""

PROGRESS = np.dtype([("visits", np.int64), ("best_epoch", np.int64), ("first_loss", np.float64)], align=True)
# Shuffling draws on counters this far from dropout's.
_SHUFFLE_STREAM = 2**62


class Examples(NamedTuple):
    """Some rows of a design. Targets and weights are indexed by row, like the design itself."""

    design: Design
    targets: Array
    weights: Array
    """They average 1 over `rows`."""
    rows: Array


class Plan(NamedTuple):
    loss: int
    batch: int
    dropout: float
    patience: int
    """How many epochs may pass without a better validation loss, or 0 for any number."""
    seed: int
    rule: Rule


class State(NamedTuple):
    parameters: Array
    gradient: Array
    moments: Array
    best: Array
    """The parameters after the epoch with the lowest validation loss."""
    history: Array
    """Weighted sums over the rows of each epoch."""
    progress: Array
    """One `PROGRESS` record."""


@inlined
def _score(network: Network, loss: int, examples: Examples, chunk: Chunk, scale: float) -> tuple[float, float]:
    scratch, columns = address(network.scratch), examples.targets.shape[1]
    targets, weights = scratch + network.targets, scratch + network.row_weights
    given_targets, given_weights = address(examples.targets), address(examples.weights)
    for row in range(chunk.size):
        weights[row] = given_weights[chunk.rows[row]]
    for column in range(columns):
        for row in range(chunk.size):
            targets[column * network.logit_stride + row] = given_targets[chunk.rows[row] * columns + column]
    logits = Matrix(scratch + network.logits, network.logit_stride)
    return replace_logits_by_gradient(loss, logits, targets, weights, scale, network.layers[-1].units, chunk.size)


@inlined
def _copy(target: Pointer, source: Pointer, size: int) -> None:
    for at in range(0, size, LANES):
        store(target + at, load(source + at))


@inlined
def _close_epoch(plan: Plan, state: State, epoch: int) -> int:
    """Keep the parameters if they are the best so far, and say whether to go on."""
    progress, losses = state.progress[0], state.history[:, VALIDATION_LOSS]
    if epoch == 0 or losses[epoch] < losses[progress.best_epoch]:
        progress.best_epoch = epoch
        _copy(address(state.best), address(state.parameters), len(state.best))
    return OUT_OF_PATIENCE if 0 < plan.patience <= epoch - progress.best_epoch else RUNNING


@kernel
def descend(
    network: Network,
    inputs: InputScale,
    plan: Plan,
    state: State,
    train: Examples,
    validation: Examples,
    until: int,
) -> int:
    """Train until `until` visits have been made, or the chunk that reaches it ends. Returns a status."""
    callers_mode = swap_float_mode(FLUSH_DENORMALS)
    progress, parameters, gradient = state.progress[0], address(state.parameters), address(state.gradient)
    is_scaled, bottom = len(inputs.table) > 0, network.layers[0]
    first = address(inputs.table) if is_scaled else parameters
    rows, epoch_length = len(train.rows), len(train.rows) + len(validation.rows)
    steps_an_epoch = (rows + plan.batch - 1) // plan.batch
    status, has_stepped = RUNNING, True
    while True:
        if has_stepped:
            transpose_inner_weights(network, parameters)
            if is_scaled:
                build_table(inputs, parameters, bottom.stride, bottom.units)
        if status != RUNNING or progress.visits >= until:
            break
        epoch, position = divmod(progress.visits, epoch_length)
        if position == 0 and plan.batch < rows:
            shuffle(train.rows, _SHUFFLE_STREAM + plan.seed + epoch * rows)

        learns = position < rows
        if learns:
            examples, offset, rate, column = train, position, plan.dropout, LOSS
            start = position - position % plan.batch
            stop = min(start + plan.batch, rows)
        else:
            examples, offset, rate, column = validation, position - rows, 0.0, VALIDATION_LOSS
            start, stop = rows, epoch_length
        size = min(network.chunk, stop - position)
        chunk = Chunk(address(examples.rows) + offset, size, rate, plan.seed + epoch * rows + position)
        forward(network, first, parameters, examples.design, chunk)
        loss, hits = _score(network, plan.loss, examples, chunk, 1 / (stop - start))
        state.history[epoch, column] += loss
        state.history[epoch, column + 1] += hits
        if not math.isfinite(loss):
            status = DIVERGED
            break
        if progress.visits == 0:
            progress.first_loss = loss / chunk.size
        progress.visits += chunk.size

        has_stepped = learns and position + chunk.size == stop
        if learns:
            backward(network, parameters, gradient, train.design, chunk)
        if has_stepped:
            if is_scaled:
                pull_back(inputs, parameters, gradient, bottom.stride, bottom.units)
            step = epoch * steps_an_epoch + start // plan.batch
            update(plan.rule, step, state.parameters, state.gradient, state.moments)
        if not learns and position + chunk.size == stop:
            status = _close_epoch(plan, state, epoch)
    swap_float_mode(callers_mode)
    return status
