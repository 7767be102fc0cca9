"""How a fit's work is cut: into calls of the kernel, so that Ctrl-C is heard, and into shards for threads."""

import os
from math import log2, sqrt

from foldwise.arrays import Array
from foldwise.kernels.mlp import thread_sync
from foldwise.kernels.mlp.layout import Layout
from foldwise.kernels.mlp.state import POSTED, ROUND, SHARD, Fit
from foldwise.kernels.mlp.train_loop import descend
from foldwise.kernels.simd.processor import aligned_zeros, whole_vectors
from foldwise.models.mlp.config import MLPConfig
from foldwise.threads import thread_pool

# Work is counted in multiply-adds. A call takes some hundredths of a second, and a short one repays no thread.
_WORK_A_CALL, _WORK_A_THREAD = 4e9, 3e7
# n shards divide a step's work by n and add n meetings, so the best n grows as its square root.
_WORK_A_MEETING = 2.2e5
# Passing the parameters between cores costs as much as so many rows of a batch.
_ROWS_AN_EXCHANGE = 24
_ROWS_A_SHARD, _MOST_SHARDS = 16, min(8, os.cpu_count() or 1)
# More parameters than this leave a core's own cache at every step, so replicas would only add to the traffic.
_MOST_REPLICATED = 2**18
# With more training rows than this for each validation row, a core that only validates would mostly wait.
_ROWS_A_WATCHED_ROW = 8


class Workload:
    """Whatever changes the bits of a fit is settled here from its shape, and never from the number of threads."""

    def __init__(self, setup: MLPConfig, layout: Layout, pairs_a_row: float, sparse_width: int) -> None:
        looked_up = (4 * pairs_a_row - sparse_width) * whole_vectors(layout.widths[0])
        a_row = max(0, 3 * (layout.size + looked_up)) + 100 * layout.widths[-1] + 1000
        repaid = int(sqrt(a_row * max(0, setup.batch - _ROWS_AN_EXCHANGE) / _WORK_A_MEETING))
        self._is_shared = setup.is_shared
        self._a_visit = a_row + 30 * layout.size / setup.batch
        self.shards = max(1, min(_MOST_SHARDS, setup.batch // _ROWS_A_SHARD, repaid)) if setup.is_shared else 1
        self.round_rows: int = max(256, 2 ** int(log2(_WORK_A_CALL / a_row)))

    def has_aside(self, rows: int, watched_rows: int) -> bool:
        """Whether so many validation rows are worth a shard of their own."""
        is_worth_it = rows <= _ROWS_A_WATCHED_ROW * watched_rows and watched_rows <= self.round_rows
        return is_worth_it and self._is_shared and self.shards == 1

    def visits_a_call(self, threads: int) -> int:
        return max(1, int(min(threads, self.shards) * _WORK_A_CALL / self._a_visit))

    def repays_threads(self, visits: int) -> bool:
        return visits * self._a_visit > _WORK_A_THREAD


def replica_count(shards: int, size: int) -> int:
    return shards - 1 if size <= _MOST_REPLICATED else 0


def new_records(shards: int) -> tuple[Array, Array]:
    """A fit's `rounds` and `shards`."""
    return aligned_zeros(POSTED + 1, ROUND), aligned_zeros(shards, SHARD)


def descend_on_threads(fit: Fit, until: int, threads: int) -> int:
    # A thread from the last call may not have seen its dismissal yet, so it keeps that call's records.
    rounds, shards = new_records(len(fit.shards))
    fit = fit._replace(rounds=rounds, shards=shards, replicas=fit.replicas[: None if threads > 1 else 0])
    try:
        for number in range(1, threads):
            thread_pool().submit(descend, fit, number, threads, 0)
        return descend(fit, 0, threads, until)
    finally:
        thread_sync.dismiss(rounds)
