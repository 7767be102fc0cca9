"""Each shard's own copy of the parameters, and the step that keeps the copies equal.

Between cores that share no cache, memory that one writes and another only reads moves three times slower than
memory that each overwrites in turn. So a shard steps its part of the parameters, and leaves the new values in the
others' gradients, which it has just read. They take them from there. Without replicas, all use the one copy.
"""

from foldwise.kernels.jit.decorators import inlined, keep_loops_rolled, subroutine
from foldwise.kernels.mlp.input_scale import build_table
from foldwise.kernels.mlp.optimizer_step import Step
from foldwise.kernels.mlp.state import Fit
from foldwise.kernels.simd.memory import Pointer, address, load, store
from foldwise.kernels.simd.processor import LANES
from foldwise.kernels.simd.tiles import Matrix, finish_vector
from foldwise.kernels.simd.vector import splat


@inlined
def share(count: int, shard: int, shards: int) -> tuple[int, int]:
    """Where a shard's part of `count` things starts and stops, in whole vectors. One that works aside has them all."""
    if shards == 1:
        return 0, count
    each = -(-count // (shards * LANES)) * LANES
    return min(count, shard * each), min(count, (shard + 1) * each)


@inlined
def parameters_and_table(fit: Fit, shard: int) -> tuple[Pointer, Pointer]:
    if shard == 0 or len(fit.replicas) == 0:
        return address(fit.state.parameters), address(fit.inputs.table)
    replica = address(fit.replicas) + (shard - 1) * fit.replicas.shape[1]
    return replica, replica + len(fit.state.parameters)


@inlined
def copy(out: Pointer, source: Pointer, size: int) -> None:
    for at in range(0, size, LANES):
        store(out + at, load(source + at))


@inlined
def _refresh_table(fit: Fit, shard: int) -> None:
    if len(fit.inputs.table) > 0:
        (parameters, table), bottom = parameters_and_table(fit, shard), fit.network.layers[0]
        build_table(fit.inputs, parameters, table, bottom.stride, bottom.units)


@inlined
def replicate(fit: Fit, shard: int) -> None:
    """Give a shard the first one's parameters, and their table."""
    if shard > 0:
        copy(parameters_and_table(fit, shard)[0], address(fit.state.parameters), len(fit.state.parameters))
    _refresh_table(fit, shard)


@subroutine
def take_step(fit: Fit, shard: int, step: Step, start: int, stop: int) -> None:
    """Add up the shards' gradients from `start` to `stop`, in order, and step on them."""
    keep_loops_rolled()
    shards, size = fit.state.gradients.shape
    parameters, gradients = parameters_and_table(fit, shard)[0], address(fit.state.gradients)
    is_replicated = len(fit.replicas) > 0
    for at in range(start, stop, LANES):
        slope = load(gradients + at)
        for other in range(1, shards):
            slope += load(gradients + (other * size + at))
        finish_vector(Matrix(parameters, 0), (0, at), slope, step)
        if shards > 1:
            left = load(parameters + at) if is_replicated else splat(0, parameters)
            for other in range(shards):
                store(gradients + (other * size + at), left)
        store(gradients + (shard * size + at), 0)
    fit.shards[shard].is_behind = shard == 0 or is_replicated


@inlined
def catch_up(fit: Fit, shard: int) -> None:
    """After a step, take the new values that the other shards left, and bring the table up to date."""
    if not fit.shards[shard].is_behind:
        return
    fit.shards[shard].is_behind = False
    shards, size = fit.state.gradients.shape
    if len(fit.replicas) > 0:
        parameters, gradient = parameters_and_table(fit, shard)[0], address(fit.state.gradients) + shard * size
        start, stop = share(size, shard, shards)
        _move(parameters, gradient, start)
        _move(parameters + stop, gradient + stop, size - stop)
    _refresh_table(fit, shard)


@subroutine
def _move(out: Pointer, source: Pointer, size: int) -> None:
    keep_loops_rolled()
    for at in range(0, size, LANES):
        store(out + at, load(source + at))
        store(source + at, 0)
