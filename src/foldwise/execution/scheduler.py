"""Running tasks in parallel, with results in a fixed order, a progress bar, a deadline and a quick Ctrl-C."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from math import inf
from typing import Any, Generic, TypeVar

from joblib import Parallel, delayed
from joblib.parallel import get_active_backend

from foldwise.data.dataset.dataset import Dataset
from foldwise.progress import progress_bar
from foldwise.threads import as_worker, one_blas_thread, thread_count

T = TypeVar("T")

# Finished results wait in memory for their turn, so the threads may not run far ahead.
_MAX_PENDING_PER_THREAD = 16
_POLL_SECONDS = 0.1

# Worker processes take about a second to start, so tasks are first timed in this one, and short work stays here.
_MIN_TIMED_SECONDS = 0.05
_MIN_SECONDS_TO_START_PROCESSES = 0.4
# joblib keeps idle workers for 300 s. While they last, a tenth of that work repays sending it to them.
_PROCESS_KEEP_ALIVE_SECONDS = 250
_WARM_PROCESS_COST_RATIO = 0.1
# Short tasks are sent in batches, each of which shares one copy of the dataset.
_BATCH_SECONDS = 0.1
_MIN_BATCHES_PER_PROCESS = 4


@dataclass
class TaskContext:
    """Shared by a running task and the scheduler: the task reports its progress here, and learns when to stop."""

    deadline: float = inf
    """By `time.time`, which is the same in worker processes."""
    fraction_done: float = 0.0

    @property
    def should_stop(self) -> bool:
        return time.time() > self.deadline

    def cancel(self) -> None:
        self.deadline = 0


@dataclass(frozen=True)
class FitTask(Generic[T]):
    function: Callable[..., T]
    """Called with `arguments` and then a `TaskContext`."""
    arguments: tuple[Any, ...]
    dataset: Dataset
    """What it works on. A cluster's workers keep their copy for as long as this one lives."""
    is_external: bool = False
    """Another library's code may hold the GIL or share a random generator, so it never runs on our threads."""


@dataclass(frozen=True)
class _BoundTask(Generic[T]):
    """A task with its context, ready to be called."""

    task: FitTask[T]
    context: TaskContext

    def run(self) -> T:
        return self.task.function(*self.task.arguments, self.context)

    def run_as_worker(self) -> T:
        """Run on a single thread, since other tasks are using the other cores."""
        with as_worker(), one_blas_thread:
            return self.run()


@dataclass
class _WorkerProcesses:
    """Tracks joblib's reusable process pool, to decide when it is quicker than running tasks in this process."""

    last_used: float = -inf
    serial_seconds: float = 0.0
    """Time spent without the pool since then. Many short searches add up to a reason for starting it, too."""

    def is_worthwhile(self, elapsed_seconds: float, remaining_seconds: float) -> bool:
        if remaining_seconds <= _WARM_PROCESS_COST_RATIO * _MIN_SECONDS_TO_START_PROCESSES:
            return False
        if time.monotonic() - self.last_used < _PROCESS_KEEP_ALIVE_SECONDS:
            return True
        repays_start = remaining_seconds + self.serial_seconds > _MIN_SECONDS_TO_START_PROCESSES
        return repays_start and elapsed_seconds > _MIN_TIMED_SECONDS

    def record_use(self) -> None:
        self.last_used = time.monotonic()
        self.serial_seconds = 0.0


_workers = _WorkerProcesses()


@dataclass(frozen=True)
class Scheduler:
    """Runs foldwise's own tasks on threads and external ones on processes, or all on Dask if joblib is set to it."""

    n_jobs: int | None = -1
    deadline: float = inf

    def run(self, tasks: Sequence[FitTask[T]]) -> Iterator[tuple[int, T]]:
        """Yield each task's index and result, in an order that depends only on the tasks: external ones come last."""
        order = sorted(range(len(tasks)), key=lambda index: tasks[index].is_external)
        bound_tasks = [_BoundTask(tasks[index], TaskContext(self.deadline)) for index in order]
        with one_blas_thread, progress_bar("Fitting") as update_bar:
            n_finished = 0

            def show_progress(partly_done: float = 0) -> None:
                update_bar((n_finished + partly_done) / len(tasks))

            try:
                for index, result in zip(order, self._results(bound_tasks, show_progress), strict=True):
                    n_finished += 1
                    show_progress()
                    yield index, result
            except BaseException:
                for bound in bound_tasks:
                    bound.context.cancel()
                raise

    def _results(self, tasks: list[_BoundTask[T]], show_progress: Callable[[float], None]) -> Iterator[T]:
        dask_backend = _active_dask_backend()
        if dask_backend is None:
            yield from self._run_on_threads([bound for bound in tasks if not bound.task.is_external], show_progress)
            yield from self._run_on_processes([bound for bound in tasks if bound.task.is_external])
        elif tasks:
            from foldwise.execution.dask_cluster import run_on_cluster  # Dask is an optional dependency.

            yield from run_on_cluster(dask_backend, tasks[0].task.dataset, [bound.run_as_worker for bound in tasks])

    def _run_on_threads(self, tasks: list[_BoundTask[T]], show_progress: Callable[[float], None]) -> Iterator[T]:
        if len(tasks) == 1:
            yield tasks[0].run()
            return
        n_threads = thread_count(self.n_jobs)
        pool = ThreadPoolExecutor(n_threads)
        queued = deque(tasks)
        pending: deque[tuple[Future[T], TaskContext]] = deque()
        try:
            while queued or pending:
                while queued and len(pending) < _MAX_PENDING_PER_THREAD * n_threads:
                    bound = queued.popleft()
                    pending.append((pool.submit(bound.run_as_worker), bound.context))
                oldest, _ = pending[0]
                while not wait([oldest], timeout=_POLL_SECONDS).done:
                    show_progress(sum(context.fraction_done for _, context in pending))
                pending.popleft()
                yield oldest.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _run_on_processes(self, tasks: list[_BoundTask[T]]) -> Iterator[T]:
        """Run tasks here, one by one, until their timing shows that the rest are worth sending to processes."""
        n_processes = thread_count(self.n_jobs)
        start = time.perf_counter()
        for n_done, bound in enumerate(tasks):
            elapsed = time.perf_counter() - start
            n_remaining = len(tasks) - n_done
            can_parallelise = n_done > 0 and min(n_processes, n_remaining) > 1
            if can_parallelise and _workers.is_worthwhile(elapsed, elapsed / n_done * n_remaining):
                yield from _run_with_joblib(tasks[n_done:], n_processes, seconds_per_task=elapsed / n_done)
                return
            yield bound.run()
        _workers.serial_seconds += time.perf_counter() - start


def _run_with_joblib(tasks: list[_BoundTask[T]], n_processes: int, seconds_per_task: float) -> Iterator[T]:
    _workers.record_use()
    batch_size = min(len(tasks) // (_MIN_BATCHES_PER_PROCESS * n_processes), int(_BATCH_SECONDS / seconds_per_task))
    parallel = Parallel(n_processes, return_as="generator", batch_size=max(1, batch_size))
    yield from parallel(delayed(bound.run_as_worker)() for bound in tasks)


def _active_dask_backend() -> Any:
    """The backend that `parallel_config(backend="dask")` has set, or `None`."""
    backend, _ = get_active_backend()
    # The class is matched by name, since it is private to joblib and importing it would import Dask.
    is_dask = any(base.__name__ == "DaskDistributedBackend" for base in type(backend).__mro__)
    return backend if is_dask else None
