"""Polars' threads do not survive `fork`, and whatever needs them then waits for ever.

Arrays never need them. Nor do frames of numbers, dates and labels, which are handled one series at a time.
"""

import os
from functools import cache
from threading import Thread

import polars as pl

from foldwise.errors import InputError

_FIRST_PROCESS = os.getpid()
_PATIENCE_SECONDS = 5


def require_polars_threads() -> None:
    """Refuse, rather than hang, in a process that was forked after its parent had used Polars."""
    if (process := os.getpid()) != _FIRST_PROCESS and not _threads_answer(process):
        raise InputError(
            "This process was forked after Polars had started its threads, so Polars cannot parse a table here. "
            'Start workers with "spawn" or "forkserver", or pass arrays or typed frames to an estimator.'
        )


@cache
def _threads_answer(process: int) -> bool:
    probe = Thread(target=pl.read_csv, args=(b"process\n%d" % process,), daemon=True)
    probe.start()
    probe.join(_PATIENCE_SECONDS)
    return not probe.is_alive()
