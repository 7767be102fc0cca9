"""Spreading fixed blocks of work over threads, with the same bits for any number of them."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import count
from threading import Lock
from typing import Any, Generic, TypeVar

import numpy as np
from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from foldwise.arrays import Array
from foldwise.errors import InputError

Block = TypeVar("Block")
Outcome = TypeVar("Outcome")

_cores_are_busy = ContextVar("cores_are_busy", default=False)
_cores = cache(cpu_count)
_MOST_HELPERS = 1024


def thread_count(n_jobs: int | None) -> int:
    """How many threads `n_jobs` asks for: -1 is every core, -2 all but one, and `None` one."""
    if n_jobs == 0:
        raise InputError("n_jobs cannot be 0. Use 1 for one thread or -1 for every core.")
    if n_jobs is None or _cores_are_busy.get():
        return 1
    return n_jobs if n_jobs > 0 else max(1, int(_cores()) + 1 + n_jobs)


@contextmanager
def as_worker() -> Iterator[None]:
    """Mark this thread as one of a team, so that the work it calls starts no threads of its own."""
    token = _cores_are_busy.set(True)
    try:
        yield
    finally:
        _cores_are_busy.reset(token)


class _Team(Generic[Block, Outcome]):
    """Blocks that threads claim in order, until they are done or one has failed."""

    def __init__(self, work: Callable[[Block], Outcome], blocks: Sequence[Block]) -> None:
        self._work, self._blocks, self._claims = work, blocks, count()
        self.outcomes: dict[int, Outcome] = {}
        self.errors: dict[int, BaseException] = {}

    def take_part(self) -> None:
        place = -1
        try:
            with as_worker():
                while not self.errors and (place := next(self._claims)) < len(self._blocks):
                    self.outcomes[place] = self._work(self._blocks[place])
        except BaseException as error:
            self.errors[place if isinstance(error, Exception) else -1] = error


def map_blocks(work: Callable[[Block], Outcome], blocks: Sequence[Block], n_jobs: int | None) -> list[Outcome]:
    """`work` on every block, in order. Cut the blocks without regard to `n_jobs`, and keep each brief."""
    threads = min(thread_count(n_jobs), len(blocks))
    if threads <= 1:
        return [work(block) for block in blocks]
    team = _Team(work, blocks)
    helping = [thread_pool().submit(team.take_part) for _ in range(threads - 1)]
    team.take_part()
    for helper in helping:
        if not helper.cancel():
            helper.result()
    if team.errors:
        raise team.errors[min(team.errors)]
    return [team.outcomes[place] for place in range(len(blocks))]


def even_blocks(rows: int, most: int) -> list[slice]:
    """Stretches of equal length, up to `most`. Several are even in number, so that two cores end together."""
    if rows <= most:
        return [slice(0, rows)]
    length = -(-rows // (2 * -(-rows // (2 * most))))
    return [slice(start, min(start + length, rows)) for start in range(0, rows, length)]


def join_blocks(work: Callable[[slice], Array], blocks: Sequence[slice], n_jobs: int | None) -> Array:
    """The rows that `work` gives for each stretch, in one array. No part is kept once it is in its place."""
    if len(blocks) == 1:
        return work(blocks[0])
    made: dict[str, Array] = {}

    def fill(rows: slice) -> None:
        part = work(rows)
        # Whichever block is done first shows the type and the shape of them all.
        if "whole" not in made:
            made.setdefault("whole", np.empty((blocks[-1].stop, *part.shape[1:]), part.dtype))
        made["whole"][rows] = part

    map_blocks(fill, blocks, n_jobs)
    return made["whole"]


@cache
def thread_pool() -> ThreadPoolExecutor:
    """Threads that wait between calls, since starting one takes longer than many a call. They start as needed."""
    return ThreadPoolExecutor(_MOST_HELPERS, "foldwise")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=thread_pool.cache_clear)  # A forked child has none of the threads.


@cache
def _blas_libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  The controller sees only the libraries that are already loaded.

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


class _OneBlasThread:
    """Holds BLAS to one thread, because its results change with its thread count.

    The limit belongs to the whole process, so it is lifted only when the last holder leaves.
    """

    def __init__(self) -> None:
        self._lock = Lock()
        self._holders = 0

    def __enter__(self) -> None:
        with self._lock:
            if self._holders == 0:
                self._counts = [(library, library.get_num_threads()) for library in _blas_libraries()]
                for library, _ in self._counts:
                    library.set_num_threads(1)
            self._holders += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._holders -= 1
            if self._holders == 0:
                for library, threads in self._counts:
                    library.set_num_threads(threads)


one_blas_thread = _OneBlasThread()
