"""The training loop: forward, loss, backward and update, in one call and without leaving the cache.

An epoch visits every training row and then every validation row. Progress is one count of visits, so
Python can ask for any amount of work, even part of a batch, and carry on later with the same bits.
"""

import math
from typing import Any

from foldwise.arrays import Array
from foldwise.kernels.jit.decorators import inlined, kernel
from foldwise.kernels.jit.reference import reference
from foldwise.kernels.mlp import thread_sync
from foldwise.kernels.mlp.optimizer_step import rate_and_decay
from foldwise.kernels.mlp.randomness import shuffle
from foldwise.kernels.mlp.replicas import catch_up, copy, replicate
from foldwise.kernels.mlp.shards import do_shard
from foldwise.kernels.mlp.state import ASIDE, LEARN, POSTED, STEP, WATCH, Fit
from foldwise.kernels.simd.memory import Pointer, address
from foldwise.kernels.simd.processor import FLUSH_DENORMALS, swap_float_mode

RUNNING, OUT_OF_PATIENCE, DIVERGED = range(3)
LOSS, VALIDATION_LOSS = 0, 2
"""Columns of the history. Each is followed by its right answers."""

# Shuffling draws on counters this far from dropout's.
_SHUFFLE_STREAM = 2**62


@kernel
def descend(fit: Fit, thread: int, threads: int, until: int) -> int:
    """On thread 0, train until a round reaches `until` visits, and return a status. Others help until dismissed."""
    callers_mode, shared = swap_float_mode(FLUSH_DENORMALS), reference(fit)
    status = _lead(shared, threads, until) if thread == 0 else _help(shared, thread, threads)
    swap_float_mode(callers_mode)
    return status


@inlined
def _help(fit: Fit, thread: int, threads: int) -> int:
    number = thread_sync.await_round(fit.rounds, 0)
    while number != thread_sync.DISMISSED:
        for shard in range(thread, len(fit.shards), threads):
            _do_unless_claimed(fit, shard, number)
        number = thread_sync.await_round(fit.rounds, number)
    return RUNNING


@inlined
def _do_unless_claimed(fit: Fit, shard: int, number: int) -> None:
    if thread_sync.claim(fit.shards, shard, number):
        do_shard(fit, shard)
        thread_sync.report_done(fit.shards, shard, number)


@inlined
def _lead(fit: Fit, threads: int, until: int) -> int:
    task, shards, status = fit.rounds[0], len(fit.state.gradients), RUNNING
    has_aside = len(fit.replicas) == shards
    for shard in range(1 + len(fit.replicas)):
        replicate(fit, shard)
    while status == RUNNING and _plan_round(fit, until):
        if task.kind == WATCH and has_aside:
            selection = _collect_aside(fit)
            if selection != RUNNING:
                return selection
            replicate(fit, ASIDE)
            thread_sync.post(fit.rounds)
            fit.state.progress[0].visits += task.size
        else:
            _do_round(fit, shards, threads)
            status = _close_round(fit)
    for shard in range(shards):
        catch_up(fit, shard)
    # An earlier epoch's verdict comes before anything that has happened since.
    selection = _collect_aside(fit) if has_aside else RUNNING
    return status if selection == RUNNING else selection


@inlined
def _do_round(fit: Fit, shards: int, threads: int) -> None:
    if shards > 1:
        thread_sync.post(fit.rounds)
    for shard in range(0, shards, threads):
        do_shard(fit, shard)
    for shard in range(1, shards):
        if shard % threads:
            _see_done(fit, shard)


@inlined
def _see_done(fit: Fit, shard: int) -> None:
    """Wait for another thread's shard, or do it if that thread has not begun."""
    number = fit.rounds[0].number
    if not thread_sync.is_soon_done(fit.shards, shard, number):
        _do_unless_claimed(fit, shard, number)
        thread_sync.await_shard(fit.shards, shard, number)


@inlined
def _collect_aside(fit: Fit) -> int:
    """Judge the epoch that was set aside, if there is one. If it ends the fit, all that followed it is taken back."""
    task, state = fit.rounds[POSTED], fit.state
    if task.number == 0:
        return RUNNING
    _see_done(fit, ASIDE)
    status = _record(fit, task, fit.shards[ASIDE:], address(fit.replicas))
    if status != RUNNING:
        epochs_done = task.epoch + (status != DIVERGED)
        state.progress[0].visits = epochs_done * (len(state.order) + task.size)
        copy(address(state.parameters), address(fit.replicas), len(state.parameters))
    return status


@inlined
def _plan_round(fit: Fit, until: int) -> bool:
    """Say what the next round is, unless it is time to return."""
    plan, task, visits, rows = fit.plan, fit.rounds[0], fit.state.progress[0].visits, len(fit.state.order)
    if task.kind == LEARN and task.ends_batch:
        task.kind = STEP
        return True
    if visits >= until:
        return False
    epoch, position = divmod(visits, rows + plan.validation_rows)
    task.epoch, task.position = epoch, position
    if position < rows:
        task.kind, examples, batch = LEARN, fit.train, position // plan.batch
        start, stop = batch * plan.batch, min((batch + 1) * plan.batch, rows)
        task.rate, task.decay = rate_and_decay(plan.rule, epoch * -(-rows // plan.batch) + batch)
        task.counter = plan.seed + epoch * rows + position
    else:
        task.kind, examples, position = WATCH, fit.validation, position - rows
        start, stop = 0, plan.validation_rows
    task.offset, task.batch = position - examples.first, stop - start
    task.size = min(plan.round_rows, stop - position, len(examples.rows) - task.offset)
    task.ends_batch = position + task.size == stop
    return bool(task.size > 0 and task.offset >= 0)


@inlined
def _close_round(fit: Fit) -> int:
    plan, state, task, progress = fit.plan, fit.state, fit.rounds[0], fit.state.progress[0]
    if task.kind == STEP:
        if len(fit.replicas) == 0:
            catch_up(fit, 0)
        return RUNNING
    status = _record(fit, task, fit.shards[: len(state.gradients)], address(state.parameters))
    if status == DIVERGED:
        return status
    if progress.visits == 0:
        progress.first_loss = state.history[0, LOSS] / task.size
    progress.visits += task.size
    if task.kind == LEARN and task.position + task.size == len(state.order) > plan.batch:
        shuffle(state.order, _SHUFFLE_STREAM + plan.seed + task.epoch * len(state.order))
    return status


@inlined
def _record(fit: Fit, task: Any, shards: Array, parameters: Pointer) -> int:
    """Add a round to the history. After an epoch, keep its parameters if best, and say whether to go on."""
    history, progress, epoch = fit.state.history, fit.state.progress[0], task.epoch
    column = LOSS if task.kind == LEARN else VALIDATION_LOSS
    for shard in shards:
        history[epoch, column] += shard.loss
        history[epoch, column + 1] += shard.hits
    if not math.isfinite(history[epoch, column]):
        return DIVERGED
    if task.kind == LEARN or not task.ends_batch:
        return RUNNING
    if epoch == 0 or history[epoch, column] < history[progress.best_epoch, column]:
        progress.best_epoch = epoch
        copy(address(fit.state.best), parameters, len(fit.state.best))
    return OUT_OF_PATIENCE if 0 < fit.plan.patience <= epoch - progress.best_epoch else RUNNING
