"""The training loop: forward, loss, backward and update, in one call and without leaving the cache.

An epoch visits every training row and then every validation row. Progress is one count of visits, so
Python can ask for any amount of work, even part of a batch, and carry on later with the same bits.
"""

import math

from foldwise.arrays import Array
from foldwise.kernels import crew
from foldwise.kernels.compilation import inlined, kernel
from foldwise.kernels.input_scale import build_table
from foldwise.kernels.memory import address, load, store
from foldwise.kernels.processor import FLUSH_DENORMALS, LANES, swap_float_mode
from foldwise.kernels.randomness import shuffle
from foldwise.kernels.shards import LEARN, STEP, WATCH, Fit, Plan, State, do_shard

RUNNING, OUT_OF_PATIENCE, DIVERGED = range(3)
LOSS, HITS, VALIDATION_LOSS, VALIDATION_HITS = range(4)
"""The columns of the history."""

# Shuffling draws on counters this far from dropout's.
_SHUFFLE_STREAM = 2**62
# Fewer parameters than this are stepped sooner than the threads could meet.
_FEWEST_SHARED_PARAMETERS = 2048


@kernel
def descend(fit: Fit, board: Array, thread: int, until: int) -> int:
    """On thread 0, train until a round reaches `until` visits, and return a status. Others help until dismissed."""
    callers_mode = swap_float_mode(FLUSH_DENORMALS)
    status, number, shards = RUNNING, 0, len(fit.sums)
    if thread == 0:
        _refresh_table(fit)
        fit.round[0].kind = WATCH
        fit.round[0].ends_batch = 0
    while True:
        if thread > 0:
            number = crew.await_round(board, number)
            if number == crew.DISMISSED:
                break
            is_shared = True
        elif _plan_round(fit, status, until):
            is_shared = fit.round[0].kind != STEP or len(fit.state.parameters) >= _FEWEST_SHARED_PARAMETERS
            number = crew.announce(board) if is_shared else number
        else:
            break
        # Each thread starts at a shard of its own, whose memory its core already holds.
        for turn in range(shards if thread == 0 else shards - 1):
            shard = turn if thread == 0 else 1 + (thread - 1 + turn) % (shards - 1)
            if not is_shared or crew.claim(board, shard, number):
                do_shard(fit, shard)
                if is_shared:
                    crew.report_done(board, shard, number)
        if thread == 0:
            if is_shared:
                crew.await_shards(board, number)
            status = _close_round(fit)
    swap_float_mode(callers_mode)
    return status


@inlined
def _plan_round(fit: Fit, status: int, until: int) -> bool:
    """Say what the next round is, unless it is time to return."""
    plan, task, visits, rows = fit.plan, fit.round[0], fit.state.progress[0].visits, len(fit.state.order)
    if status == RUNNING and task.kind == LEARN and task.ends_batch:
        task.kind = STEP
        return True
    if status != RUNNING or visits >= until:
        return False
    epoch, position = divmod(visits, rows + plan.validation_rows)
    if position < rows:
        task.kind, examples, batch = LEARN, fit.train, position // plan.batch
        start, stop = batch * plan.batch, min((batch + 1) * plan.batch, rows)
        task.step, task.counter = epoch * -(-rows // plan.batch) + batch, plan.seed + epoch * rows + position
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
        _refresh_table(fit)
        return RUNNING
    rows, column = len(state.order), LOSS if task.kind == LEARN else VALIDATION_LOSS
    epoch, position = divmod(progress.visits, rows + plan.validation_rows)
    for shard in range(len(fit.sums)):
        state.history[epoch, column] += fit.sums[shard, 0]
        state.history[epoch, column + 1] += fit.sums[shard, 1]
    if not math.isfinite(state.history[epoch, column]):
        return DIVERGED
    if progress.visits == 0:
        progress.first_loss = state.history[0, LOSS] / task.size
    progress.visits += task.size
    if position + task.size == rows and plan.batch < rows:
        shuffle(state.order, _SHUFFLE_STREAM + plan.seed + epoch * rows)
    return _close_epoch(plan, state, epoch) if task.kind == WATCH and task.ends_batch else RUNNING


@inlined
def _refresh_table(fit: Fit) -> None:
    if len(fit.inputs.table) > 0:
        bottom = fit.network.layers[0]
        build_table(fit.inputs, address(fit.state.parameters), bottom.stride, bottom.units)


@inlined
def _close_epoch(plan: Plan, state: State, epoch: int) -> int:
    """Keep the parameters if they are the best so far, and say whether to go on."""
    progress, losses = state.progress[0], state.history[:, VALIDATION_LOSS]
    if epoch == 0 or losses[epoch] < losses[progress.best_epoch]:
        progress.best_epoch = epoch
        for at in range(0, len(state.best), LANES):
            store(address(state.best) + at, load(address(state.parameters) + at))
    return OUT_OF_PATIENCE if 0 < plan.patience <= epoch - progress.best_epoch else RUNNING
