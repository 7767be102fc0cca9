"""The training loop: forward pass, loss, backward pass and update, in one call and without leaving the cache.

An epoch passes every training row and then every validation row. Progress is one count of the rows seen, so Python can
ask for any amount of work, even part of a batch, and the next call carries on with bit-identical results.
"""

import math
from typing import Any

from foldwise.arrays import Array
from foldwise.kernels.jit.decorators import inlined, kernel
from foldwise.kernels.jit.reference import by_reference
from foldwise.kernels.mlp import thread_sync
from foldwise.kernels.mlp.optimizer_step import learning_rate_and_decay
from foldwise.kernels.mlp.randomness import shuffle
from foldwise.kernels.mlp.shards import copy_floats, refresh_if_stale, replicate, run_shard
from foldwise.kernels.mlp.state import (
    CURRENT,
    PUBLISHED,
    TRAIN,
    TRAIN_LOSS,
    UPDATE,
    VALIDATE,
    VALIDATION_LOSS,
    VALIDATION_SHARD,
    TrainContext,
)
from foldwise.kernels.simd.memory import Pointer, address
from foldwise.kernels.simd.processor import FLUSH_DENORMALS, swap_float_mode

# The statuses that `train` returns.
RUNNING = 0
STOPPED_EARLY = 1
DIVERGED = 2

# Shuffling draws on random counters this far from dropout's.
_SHUFFLE_STREAM = 2**62


@kernel
def train(ctx: TrainContext, thread: int, n_threads: int, until_rows_seen: int) -> int:
    """Thread 0 leads: it trains until a round reaches `until_rows_seen`, and returns a status.

    The other threads are workers, which run shards until `thread_sync.shut_down_workers` is called.
    """
    previous_float_mode = swap_float_mode(FLUSH_DENORMALS)
    shared = by_reference(ctx)
    status = _run_leader(shared, n_threads, until_rows_seen) if thread == 0 else _run_worker(shared, thread, n_threads)
    swap_float_mode(previous_float_mode)
    return status


@inlined
def _run_worker(ctx: TrainContext, thread: int, n_threads: int) -> int:
    number = thread_sync.wait_for_round(ctx.rounds, 0)
    while number != thread_sync.SHUTDOWN:
        for shard in range(thread, len(ctx.shards), n_threads):
            _run_shard_if_unclaimed(ctx, shard, number)
        number = thread_sync.wait_for_round(ctx.rounds, number)
    return RUNNING


@inlined
def _run_shard_if_unclaimed(ctx: TrainContext, shard: int, number: int) -> None:
    if thread_sync.try_claim(ctx.shards, shard, number):
        run_shard(ctx, shard)
        thread_sync.mark_done(ctx.shards, shard, number)


@inlined
def _run_leader(ctx: TrainContext, n_threads: int, until_rows_seen: int) -> int:
    round_ = ctx.rounds[CURRENT]
    n_shards = len(ctx.state.gradients)
    status = RUNNING
    # The training shards need one replica fewer than their number, so an extra one is the validation shard's.
    validates_async = len(ctx.replicas) == n_shards
    for shard in range(1 + len(ctx.replicas)):
        replicate(ctx, shard)
    while status == RUNNING and _plan_next_round(ctx, until_rows_seen):
        if round_.kind == VALIDATE and validates_async:
            validation_status = _join_async_validation(ctx)
            if validation_status != RUNNING:
                return validation_status
            replicate(ctx, VALIDATION_SHARD)
            thread_sync.publish_round(ctx.rounds)
            ctx.state.progress[0].rows_seen += round_.n_rows
        else:
            _run_round(ctx, n_shards, n_threads)
            status = _end_round(ctx)
    for shard in range(n_shards):
        refresh_if_stale(ctx, shard)
    # The pending validation is of an earlier epoch, so its status overrides anything that has happened since.
    validation_status = _join_async_validation(ctx) if validates_async else RUNNING
    return status if validation_status == RUNNING else validation_status


@inlined
def _run_round(ctx: TrainContext, n_shards: int, n_threads: int) -> None:
    """Run the leader's own shards, and then wait at a barrier for the workers'."""
    if n_shards > 1:
        thread_sync.publish_round(ctx.rounds)
    for shard in range(0, n_shards, n_threads):
        run_shard(ctx, shard)
    for shard in range(1, n_shards):
        if shard % n_threads:
            _wait_or_steal(ctx, shard)


@inlined
def _wait_or_steal(ctx: TrainContext, shard: int) -> None:
    """Wait for a worker's shard, or run it here if the worker has not begun."""
    number = ctx.rounds[CURRENT].number
    if not thread_sync.wait_briefly_for_shard(ctx.shards, shard, number):
        _run_shard_if_unclaimed(ctx, shard, number)
        thread_sync.wait_for_shard(ctx.shards, shard, number)


@inlined
def _join_async_validation(ctx: TrainContext) -> int:
    """Wait for the pending validation, if there is one, and record it. If it ends the fit, roll back to its epoch."""
    round_ = ctx.rounds[PUBLISHED]
    state = ctx.state
    if round_.number == 0:
        return RUNNING
    _wait_or_steal(ctx, VALIDATION_SHARD)
    status = _record_round(ctx, round_, ctx.shards[VALIDATION_SHARD:], address(ctx.replicas))
    if status != RUNNING:
        epochs_done = round_.epoch + (status != DIVERGED)
        state.progress[0].rows_seen = epochs_done * (len(state.row_order) + round_.n_rows)
        copy_floats(address(state.parameters), address(ctx.replicas), len(state.parameters))
    return status


@inlined
def _plan_next_round(ctx: TrainContext, until_rows_seen: int) -> bool:
    """Describe the next round in `rounds[CURRENT]`. False if the work is done, or its rows are not in the window."""
    config = ctx.config
    round_ = ctx.rounds[CURRENT]
    rows_seen = ctx.state.progress[0].rows_seen
    n_train = len(ctx.state.row_order)
    if round_.kind == TRAIN and round_.ends_batch:
        round_.kind = UPDATE
        return True
    if rows_seen >= until_rows_seen:
        return False
    epoch, position = divmod(rows_seen, n_train + config.n_validation_rows)
    round_.epoch = epoch
    round_.position = position
    if position < n_train:
        round_.kind = TRAIN
        examples = ctx.train
        batch = position // config.batch_size
        batch_start = batch * config.batch_size
        batch_stop = min((batch + 1) * config.batch_size, n_train)
        steps_per_epoch = -(-n_train // config.batch_size)
        round_.learning_rate, round_.decay = learning_rate_and_decay(config.optimizer, epoch * steps_per_epoch + batch)
        round_.random_counter = config.seed + epoch * n_train + position
    else:
        round_.kind = VALIDATE
        examples = ctx.validation
        position -= n_train
        batch_start = 0
        batch_stop = config.n_validation_rows
    round_.offset = position - examples.start
    round_.batch_size = batch_stop - batch_start
    round_.n_rows = min(config.max_round_rows, batch_stop - position, len(examples.rows) - round_.offset)
    round_.ends_batch = position + round_.n_rows == batch_stop
    return bool(round_.n_rows > 0 and round_.offset >= 0)


@inlined
def _end_round(ctx: TrainContext) -> int:
    """Record the current round, reshuffle after an epoch's last mini-batch, and return a status."""
    config = ctx.config
    state = ctx.state
    round_ = ctx.rounds[CURRENT]
    progress = ctx.state.progress[0]
    if round_.kind == UPDATE:
        if len(ctx.replicas) == 0:
            refresh_if_stale(ctx, 0)
        return RUNNING
    status = _record_round(ctx, round_, ctx.shards[: len(state.gradients)], address(state.parameters))
    if status == DIVERGED:
        return status
    if progress.rows_seen == 0:
        progress.initial_loss = state.history[0, TRAIN_LOSS] / round_.n_rows
    progress.rows_seen += round_.n_rows
    n_train = len(state.row_order)
    if round_.kind == TRAIN and round_.position + round_.n_rows == n_train and n_train > config.batch_size:
        shuffle(state.row_order, _SHUFFLE_STREAM + config.seed + round_.epoch * n_train)
    return status


@inlined
def _record_round(ctx: TrainContext, round_: Any, shards: Array, parameters: Pointer) -> int:
    """Add the shards' sums to the history, and return a status.

    At the end of an epoch's validation, keep `parameters` if they are the best so far, and check for early stopping.
    """
    history = ctx.state.history
    progress = ctx.state.progress[0]
    epoch = round_.epoch
    column = TRAIN_LOSS if round_.kind == TRAIN else VALIDATION_LOSS
    for shard in shards:
        history[epoch, column] += shard.loss
        history[epoch, column + 1] += shard.correct
    if not math.isfinite(history[epoch, column]):
        return DIVERGED
    if round_.kind == TRAIN or not round_.ends_batch:
        return RUNNING
    if epoch == 0 or history[epoch, column] < history[progress.best_epoch, column]:
        progress.best_epoch = epoch
        copy_floats(address(ctx.state.best_parameters), parameters, len(ctx.state.best_parameters))
    return STOPPED_EARLY if 0 < ctx.config.patience <= epoch - progress.best_epoch else RUNNING
