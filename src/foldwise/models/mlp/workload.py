"""How a fit's work is divided: into short kernel calls, so that Ctrl-C is handled, and into shards for threads."""

import os
from math import log2, sqrt

from foldwise.arrays import Array
from foldwise.kernels.mlp import thread_sync, train_loop
from foldwise.kernels.mlp.layout import MLPLayout
from foldwise.kernels.mlp.state import PUBLISHED, ROUND, SHARD, TrainContext
from foldwise.kernels.simd.processor import aligned_zeros, round_up_to_lanes
from foldwise.models.mlp.config import MLPConfig
from foldwise.threads import thread_pool

# Costs are counted in multiply-adds. A kernel call of this cost takes some hundredths of a second.
_COST_PER_CALL = 4e9
# A cheaper call does not repay waking the worker threads.
_MIN_COST_FOR_THREADS = 3e7
# n shards divide a step's cost by n and add n barrier waits of this cost, so the best n grows as its square root.
_BARRIER_COST = 2.2e5
# Passing the parameters between cores costs as much as this many rows of a batch.
_ALL_REDUCE_COST_IN_ROWS = 24

_MIN_ROWS_PER_SHARD = 16
_MAX_SHARDS = min(8, os.cpu_count() or 1)
# More parameters than this leave a core's own cache at every step, so replicas would only add to the traffic.
_MAX_REPLICATED_SIZE = 2**18
# With more training rows than this for each validation row, a core that only validates would mostly wait.
_MAX_TRAIN_TO_VALIDATION_RATIO = 8


class Workload:
    """A cost model of one fit.

    The numbers of shards and of rows in a round affect rounding. They follow from the shapes of the network and the
    batch, and the machine's core count limits the shards. Neither depends on `n_jobs`, so on one machine results are
    bit-identical on any number of threads.
    """

    def __init__(self, config: MLPConfig, layout: MLPLayout, nonzeros_per_row: float, sparse_width: int) -> None:
        pass_cost = _forward_backward_cost(layout, nonzeros_per_row, sparse_width)
        update_cost = 30 * layout.size
        self._cost_per_row = pass_cost + update_cost / config.batch_size
        self._allow_sharding = config.allow_sharding
        self.n_shards = _best_shard_count(pass_cost, config.batch_size) if config.allow_sharding else 1
        """How many shards a training batch is cut into."""
        self.max_round_rows: int = max(256, 2 ** int(log2(_COST_PER_CALL / pass_cost)))

    def should_validate_async(self, n_train_rows: int, n_validation_rows: int) -> bool:
        """Whether to add a shard that validates each epoch while the next is being trained."""
        return (
            self._allow_sharding
            and self.n_shards == 1
            and n_train_rows <= _MAX_TRAIN_TO_VALIDATION_RATIO * n_validation_rows
            and n_validation_rows <= self.max_round_rows
        )

    def rows_per_call(self, n_threads: int) -> int:
        return max(1, int(min(n_threads, self.n_shards) * _COST_PER_CALL / self._cost_per_row))

    def is_worth_threads(self, n_rows: int) -> bool:
        """Whether a kernel call over this many rows should use the worker threads."""
        return n_rows * self._cost_per_row > _MIN_COST_FOR_THREADS


def _forward_backward_cost(layout: MLPLayout, nonzeros_per_row: float, sparse_width: int) -> float:
    """One row's cost: three matrix products for each layer, the loss of each output, and a fixed overhead."""
    # Of the sparse inputs only the non-zero ones cost anything, each as much as four dense ones.
    sparse_correction = (4 * nonzeros_per_row - sparse_width) * round_up_to_lanes(layout.widths[0])
    return max(0, 3 * (layout.size + sparse_correction)) + 100 * layout.widths[-1] + 1000


def _best_shard_count(cost_per_row: float, batch_size: int) -> int:
    parallel_cost = cost_per_row * max(0, batch_size - _ALL_REDUCE_COST_IN_ROWS)
    optimum = int(sqrt(parallel_cost / _BARRIER_COST))
    return max(1, min(optimum, _MAX_SHARDS, batch_size // _MIN_ROWS_PER_SHARD))


def allocate_replicas(n_shards: int, size: int) -> Array:
    """A row of `size` floats for each shard after the first, or no rows if the network is too large to replicate."""
    n_replicas = n_shards - 1 if size <= _MAX_REPLICATED_SIZE else 0
    return aligned_zeros(n_replicas * size).reshape(n_replicas, size)


def allocate_sync_records(n_shards: int) -> tuple[Array, Array]:
    """The `rounds` and `shards` of a `TrainContext`."""
    return aligned_zeros(PUBLISHED + 1, ROUND), aligned_zeros(n_shards, SHARD)


def run_train_kernel(context: TrainContext, until_rows_seen: int, n_threads: int) -> int:
    """Call the training loop on this thread and on `n_threads` − 1 workers, and return its status."""
    # A worker from the last call may not have seen its shutdown yet, so that call's records cannot be reused.
    rounds, shards = allocate_sync_records(len(context.shards))
    replicas = context.replicas if n_threads > 1 else context.replicas[:0]
    context = context._replace(rounds=rounds, shards=shards, replicas=replicas)
    try:
        for thread in range(1, n_threads):
            thread_pool().submit(train_loop.train, context, thread, n_threads, 0)
        return train_loop.train(context, 0, n_threads, until_rows_seen)
    finally:
        thread_sync.shut_down_workers(rounds)
