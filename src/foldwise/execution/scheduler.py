"""Running jobs side by side, with results in a fixed order, a progress bar, a deadline and a quick Ctrl-C."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import partial
from math import inf
from typing import Any, Generic, TypeVar

from joblib import Parallel, delayed
from joblib.parallel import get_active_backend

from foldwise.data.dataset.dataset import Dataset
from foldwise.progress import progress_bar
from foldwise.threads import as_worker, one_blas_thread, thread_count

Outcome = TypeVar("Outcome")

# Worker processes take about a second to start, so short work stays in this one.
_TRIAL_SECONDS = 0.05
_WORTH_PROCESSES_SECONDS = 0.4
# joblib keeps its workers for 300 s. While they last, a tenth of that work repays sending it to them.
_WORKERS_LAST_SECONDS, _WITH_WORKERS_READY = 250, 0.1
_BATCH_SECONDS, _BATCHES_A_WORKER = 0.1, 4


@dataclass
class _Workers:
    last_used: float = -inf
    seconds_without: float = 0.0
    """Many short searches add up to a reason for starting them, too."""

    def would_repay(self, spent: float, ahead: float) -> bool:
        if time.monotonic() - self.last_used < _WORKERS_LAST_SECONDS:
            return ahead > _WITH_WORKERS_READY * _WORTH_PROCESSES_SECONDS
        is_long = ahead + self.seconds_without > _WORTH_PROCESSES_SECONDS
        return is_long and spent > _TRIAL_SECONDS and ahead > _WITH_WORKERS_READY * _WORTH_PROCESSES_SECONDS


_workers = _Workers()


@dataclass
class Signal:
    """Between a running task and whoever waits for it."""

    deadline: float = inf
    """By `time.time`, which worker processes share."""
    share_done: float = 0.0

    @property
    def should_stop(self) -> bool:
        return time.time() > self.deadline


@dataclass(frozen=True)
class Task(Generic[Outcome]):
    work: Callable[..., Outcome]
    """Called with `arguments` and then a `Signal`."""
    arguments: tuple[Any, ...]
    dataset: Dataset
    """What it works on. A cluster's workers keep their copy for as long as this one lives."""
    is_foreign: bool = False
    """Another library's code may hold the GIL or share a random generator, so it never runs on our threads."""


@dataclass(frozen=True)
class Scheduler:
    n_jobs: int | None = -1
    deadline: float = inf

    def run(self, tasks: Sequence[Task[Outcome]]) -> Iterator[tuple[int, Outcome]]:
        """Each task's position and outcome, in an order that depends on the tasks alone."""
        own = [index for index, task in enumerate(tasks) if not task.is_foreign]
        foreign = [index for index, task in enumerate(tasks) if task.is_foreign]
        signals = [Signal(self.deadline) for _ in tasks]
        with one_blas_thread, progress_bar("Fitting") as report:
            finished = 0

            def show(running: float = 0) -> None:
                report((finished + running) / len(tasks))

            local = ((own, self._on_threads), (foreign, self._on_processes))
            for indices, runner in local if _dask_backend() is None else [(own + foreign, _on_cluster)]:
                outcomes = runner([(tasks[index], signals[index]) for index in indices], show)
                try:
                    for index, outcome in zip(indices, outcomes, strict=True):
                        finished += 1
                        show()
                        yield index, outcome
                except BaseException:
                    for signal in signals:
                        signal.deadline = 0
                    raise

    def _on_threads(
        self, tasks: list[tuple[Task[Outcome], Signal]], show: Callable[[float], None]
    ) -> Iterator[Outcome]:
        if len(tasks) == 1:
            task, signal = tasks[0]
            yield task.work(*task.arguments, signal)
            return
        threads = thread_count(self.n_jobs)
        pool, waiting = ThreadPoolExecutor(threads), deque(tasks)
        started: deque[tuple[Future[Outcome], Signal]] = deque()
        try:
            while waiting or started:
                # Finished outcomes wait in memory for their turn, so the threads may not run far ahead.
                while waiting and len(started) < 16 * threads:
                    task, signal = waiting.popleft()
                    started.append((pool.submit(partial(_perform, task.work, *task.arguments, signal)), signal))
                while not wait([started[0][0]], timeout=0.1).done:
                    show(sum(signal.share_done for _, signal in started))
                yield started.popleft()[0].result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _on_processes(
        self, tasks: list[tuple[Task[Outcome], Signal]], show: Callable[[float], None]
    ) -> Iterator[Outcome]:
        start, workers = time.perf_counter(), thread_count(self.n_jobs)
        for done, (task, signal) in enumerate(tasks):
            spent, remaining = time.perf_counter() - start, len(tasks) - done
            if done and min(workers, remaining) > 1 and _workers.would_repay(spent, spent / done * remaining):
                _workers.last_used, _workers.seconds_without = time.monotonic(), 0
                calls = (delayed(_perform)(task.work, *task.arguments, signal) for task, signal in tasks[done:])
                # Short tasks travel a few at a time, and share one copy of the dataset.
                together = min(remaining // (_BATCHES_A_WORKER * workers), int(_BATCH_SECONDS * done / spent))
                yield from Parallel(workers, return_as="generator", batch_size=max(1, together))(calls)
                return
            yield task.work(*task.arguments, signal)
        _workers.seconds_without += time.perf_counter() - start


def _dask_backend() -> Any:
    backend = get_active_backend()[0]
    return backend if any(kind.__name__ == "DaskDistributedBackend" for kind in type(backend).__mro__) else None


def _on_cluster(tasks: list[tuple[Task[Outcome], Signal]], show: Callable[[float], None]) -> Iterator[Outcome]:
    from foldwise.execution.dask_cluster import on_cluster

    if tasks:
        calls = [(_perform, (task.work, *task.arguments, signal)) for task, signal in tasks]
        yield from on_cluster(_dask_backend(), tasks[0][0].dataset, calls)


def _perform(work: Callable[..., Outcome], *arguments: Any) -> Outcome:
    with as_worker(), one_blas_thread:
        return work(*arguments)
