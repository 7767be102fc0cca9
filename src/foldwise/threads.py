"""Running fixed blocks of work on a thread pool, with bit-identical results for any number of threads."""

import itertools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from threading import Lock
from typing import Any, Generic, TypeVar

import numpy as np
from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from foldwise.arrays import Array
from foldwise.errors import InputError

Block = TypeVar("Block")
Output = TypeVar("Output")

_in_worker = ContextVar("in_worker", default=False)
_cached_cpu_count = cache(cpu_count)
_MAX_POOL_THREADS = 1024


def thread_count(n_jobs: int | None) -> int:
    """The number of threads for `n_jobs`: -1 is every core, -2 all but one, and `None` one. In a worker it is 1."""
    if not isinstance(n_jobs, int | np.integer | None):
        raise InputError(f"n_jobs must be a whole number, such as 1 or -1 for every core, not {n_jobs!r}.")
    if n_jobs == 0:
        raise InputError("n_jobs cannot be 0. Use 1 for one thread or -1 for every core.")
    if n_jobs is None or _in_worker.get():
        return 1
    return n_jobs if n_jobs > 0 else max(1, int(_cached_cpu_count()) + 1 + n_jobs)


@contextmanager
def as_worker() -> Iterator[None]:
    """Mark this thread as a parallel worker, so that nested calls run serially and do not oversubscribe the cores."""
    token = _in_worker.set(True)
    try:
        yield
    finally:
        _in_worker.reset(token)


@cache
def thread_pool() -> ThreadPoolExecutor:
    """The shared pool. Its threads start on demand and are reused, since starting one costs more than a short call."""
    return ThreadPoolExecutor(_MAX_POOL_THREADS, "foldwise")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=thread_pool.cache_clear)  # A forked child has none of the pool's threads.


class _BlockQueue(Generic[Block, Output]):
    """Blocks that threads claim in order, until all are done or one has failed."""

    def __init__(self, function: Callable[[Block], Output], blocks: Sequence[Block]) -> None:
        self._function = function
        self._blocks = blocks
        self._indices = itertools.count()
        self._outputs: dict[int, Output] = {}
        self._errors: dict[int, BaseException] = {}

    def run_worker(self) -> None:
        index = -1
        try:
            with as_worker():
                while not self._errors:
                    index = next(self._indices)
                    if index >= len(self._blocks):
                        return
                    self._outputs[index] = self._function(self._blocks[index])
        except Exception as error:
            self._errors[index] = error
        except BaseException as interrupt:
            self._errors[-1] = interrupt  # Ctrl-C takes precedence over any block's error.

    def outputs(self) -> list[Output]:
        """The outputs in order. If blocks failed, raises the error of the first, as a serial loop would."""
        if self._errors:
            raise self._errors[min(self._errors)]
        return [self._outputs[index] for index in range(len(self._blocks))]


def map_blocks(function: Callable[[Block], Output], blocks: Sequence[Block], n_jobs: int | None) -> list[Output]:
    """`[function(block) for block in blocks]`, on several threads, of which the calling thread is one.

    To keep results reproducible, do not let the blocks depend on `n_jobs`. Keep each short, since Ctrl-C waits for it.
    """
    n_threads = min(thread_count(n_jobs), len(blocks))
    if n_threads <= 1:
        return [function(block) for block in blocks]
    queue = _BlockQueue(function, blocks)
    futures = [thread_pool().submit(queue.run_worker) for _ in range(n_threads - 1)]
    queue.run_worker()
    for future in futures:
        if not future.cancel():
            future.result()
    return queue.outputs()


def even_slices(n_rows: int, max_length: int) -> list[slice]:
    """Slices of about equal length. If there are several, their number is even, so that two cores finish together."""
    if n_rows <= max_length:
        return [slice(0, n_rows)]
    n_slices = 2 * math.ceil(n_rows / (2 * max_length))
    length = math.ceil(n_rows / n_slices)
    return [slice(start, min(start + length, n_rows)) for start in range(0, n_rows, length)]


def concatenate_blocks(function: Callable[[slice], Array], blocks: Sequence[slice], n_jobs: int | None) -> Array:
    """Like `np.concatenate(map_blocks(...))`, but frees each block's rows as soon as they are copied to the result."""
    if len(blocks) == 1:
        return function(blocks[0])
    # The first block to finish gives the result's dtype and shape. `dict.setdefault` is atomic, so no lock is needed.
    shared: dict[str, Array] = {}

    def fill(rows: slice) -> None:
        part = function(rows)
        if "result" not in shared:
            shared.setdefault("result", np.empty((blocks[-1].stop, *part.shape[1:]), part.dtype))
        shared["result"][rows] = part

    map_blocks(fill, blocks, n_jobs)
    return shared["result"]


@cache
def _blas_libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  The controller sees only the libraries that are already loaded.

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


class _OneBlasThread:
    """A re-entrant context manager that limits BLAS to one thread, because its rounding depends on its thread count.

    The limit applies to the whole process, so it is reference-counted, and lifted only when the last user exits.
    """

    def __init__(self) -> None:
        self._lock = Lock()
        self._n_users = 0
        self._previous_limits: list[tuple[Any, int]] = []

    def __enter__(self) -> None:
        with self._lock:
            if self._n_users == 0:
                self._previous_limits = [(library, library.get_num_threads()) for library in _blas_libraries()]
                for library in _blas_libraries():
                    library.set_num_threads(1)
            self._n_users += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._n_users -= 1
            if self._n_users == 0:
                for library, n_threads in self._previous_limits:
                    library.set_num_threads(n_threads)


one_blas_thread = _OneBlasThread()
