"""Spreading fixed blocks of work over threads, with the same bits for any number of them."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from threading import Lock
from typing import Any, TypeVar

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from foldwise.errors import InputError

Block = TypeVar("Block")
Outcome = TypeVar("Outcome")

_cores_are_busy = ContextVar("cores_are_busy", default=False)
_cores = cache(cpu_count)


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


def map_blocks(work: Callable[[Block], Outcome], blocks: Sequence[Block], n_jobs: int | None) -> list[Outcome]:
    """`work` on every block, in order. Cut the blocks without regard to `n_jobs`, and keep each brief."""
    threads = min(thread_count(n_jobs), len(blocks))
    if threads <= 1:
        return [work(block) for block in blocks]
    # A pool that outlived the call would be left without its threads in a forked child.
    with ThreadPoolExecutor(threads, initializer=_cores_are_busy.set, initargs=(True,)) as pool:
        return list(pool.map(work, blocks))


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  The controller sees only the libraries that are already loaded.

    return ThreadpoolController().select(user_api="blas")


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
                self._limit = _blas().limit(limits=1)
            self._holders += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._holders -= 1
            if self._holders == 0:
                self._limit.restore_original_limits()


one_blas_thread = _OneBlasThread()
