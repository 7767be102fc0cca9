"""A guard against deadlock after `fork`: Polars' thread pool does not survive it, and calls that need it hang.

Arrays never need the pool. Nor do frames of numbers, dates and labels, which are converted one series at a time.
"""

import os
from functools import cache
from threading import Thread

import polars as pl

from foldwise.errors import InputError

_PID_AT_IMPORT = os.getpid()
_PROBE_TIMEOUT_SECONDS = 5


def require_polars_threads() -> None:
    """Raise, rather than hang, in a process that was forked after its parent had used Polars."""
    pid = os.getpid()
    if pid != _PID_AT_IMPORT and not _thread_pool_responds(pid):
        raise InputError(
            "This process was forked after Polars had started its threads, so Polars cannot parse a table here. "
            'Start workers with "spawn" or "forkserver", or pass arrays or typed frames to an estimator.'
        )


@cache
def _thread_pool_responds(pid: int) -> bool:
    """Parse a tiny CSV under a timeout, once per process."""
    probe = Thread(target=pl.read_csv, args=(b"process\n%d" % pid,), daemon=True)
    probe.start()
    probe.join(_PROBE_TIMEOUT_SECONDS)
    return not probe.is_alive()
