"""The training loop: forward, loss, backward and update, in one call and without leaving the cache.

An epoch visits every training row and then every validation row. Progress is one count of visits, so
Python can ask for any amount of work, even part of a batch, and carry on later with the same bits.
"""

import math
from typing import Any

from foldwise.arrays import Array
from foldwise.kernels import crew
from foldwise.kernels.compilation import inlined, kernel
from foldwise.kernels.fit import ASIDE, LEARN, STEP, WATCH, Fit
from foldwise.kernels.memory import Pointer, address
from foldwise.kernels.processor import FLUSH_DENORMALS, swap_float_mode
from foldwise.kernels.randomness import shuffle
from foldwise.kernels.reference import reference
from foldwise.kernels.replicas import catch_up, copy, replicate
from foldwise.kernels.shards import do_shard
from foldwise.kernels.streaming import prefetch
from foldwise.kernels.update import rate_and_decay

RUNNING, OUT_OF_PATIENCE, DIVERGED = range(3)
LOSS, HITS, VALIDATION_LOSS, VALIDATION_HITS = range(4)
"""The columns of the history."""

# Shuffling draws on counters this far from dropout's.
_SHUFFLE_STREAM = 2**62


@kernel
def descend(fit: Fit, board: Array, thread: int, until: int) -> int:
    """On thread 0, train until a round reaches `until` visits, and return a status. Others help until dismissed."""
    callers_mode, shared = swap_float_mode(FLUSH_DENORMALS), reference(fit)
    status = _lead(shared, board, until) if thread == 0 else _help(shared, board, thread)
    swap_float_mode(callers_mode)
    return status


@inlined
def _help(fit: Fit, board: Array, thread: int) -> int:
    number, others = crew.await_round(board, 0), len(fit.shards) - 1
    while number != crew.DISMISSED:
        prefetch(address(fit.round))
        # Each thread starts at a shard of its own, whose memory its core already holds.
        for turn in range(others):
            _do_unless_claimed(fit, board, 1 + (thread - 1 + turn) % others, number)
        number = crew.await_round(board, number)
    return RUNNING


@inlined
def _do_unless_claimed(fit: Fit, board: Array, shard: int, number: int) -> None:
    if crew.claim(board, shard, number):
        do_shard(fit, shard)
        crew.report_done(board, shard, number)


@inlined
def _lead(fit: Fit, board: Array, until: int) -> int:
    task, shards, status = fit.round[0], len(fit.state.gradients), RUNNING
    task.kind, task.ends_batch = WATCH, False
    for shard in range(1 + len(fit.replicas)):
        replicate(fit, shard)
    while status == RUNNING and _plan_round(fit, until):
        if task.kind == WATCH and len(fit.replicas) == shards:
            status = _collect_aside(fit, board)
            if status == RUNNING:
                _set_aside(fit, board)
            continue
        if shards == 1:
            do_shard(fit, 0)
        else:
            crew.announce(board)
            _join_in(fit, board, 0, shards)
        status = _close_round(fit)
    for shard in range(shards):
        catch_up(fit, shard)
    # An earlier epoch's verdict comes before anything that has happened since.
    verdict = _collect_aside(fit, board)
    return status if verdict == RUNNING else verdict


@inlined
def _join_in(fit: Fit, board: Array, first: int, stop: int) -> None:
    """See the last round's shards done, by doing those that no other thread has begun."""
    for shard in range(first, stop):
        _do_unless_claimed(fit, board, shard, crew.last_round(board))
    for shard in range(first, stop):
        crew.await_shard(board, shard, crew.last_round(board))


@inlined
def _set_aside(fit: Fit, board: Array) -> None:
    replicate(fit, ASIDE)
    fit.round[ASIDE] = fit.round[0]
    fit.state.progress[0].visits += fit.round[0].size
    crew.announce(board)


@inlined
def _collect_aside(fit: Fit, board: Array) -> int:
    """Judge the epoch that was set aside, if there is one. If it ends the fit, all that followed it is taken back."""
    task, state = fit.round[ASIDE], fit.state
    if task.size == 0:
        return RUNNING
    _join_in(fit, board, ASIDE, ASIDE + 1)
    status = _record(fit, task, fit.shards[ASIDE:], address(fit.replicas))
    if status != RUNNING:
        epochs_done = task.epoch + (status != DIVERGED)
        state.progress[0].visits = epochs_done * (len(state.order) + task.size)
        copy(address(state.parameters), address(fit.replicas), len(state.parameters))
    task.size = 0
    return status


@inlined
def _plan_round(fit: Fit, until: int) -> bool:
    """Say what the next round is, unless it is time to return."""
    plan, task, visits, rows = fit.plan, fit.round[0], fit.state.progress[0].visits, len(fit.state.order)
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
    plan, state, task, progress = fit.plan, fit.state, fit.round[0], fit.state.progress[0]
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
