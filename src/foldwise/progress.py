"""A progress bar on standard error that appears only when work turns out to be long."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

_QUIET_SECONDS = 2.0


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the share of the work done so far, from 0 to 1."""
    show_from = time.monotonic() + _QUIET_SECONDS
    with ExitStack() as cleanup:
        bar = cache(lambda: _open_bar(description, cleanup))

        def report(share: float) -> None:
            if time.monotonic() >= show_from:
                bar()(share)

        yield report


def _open_bar(description: str, cleanup: ExitStack) -> Callable[[float], None]:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    watched = console.is_terminal or console.is_jupyter
    progress = Progress(console=console, transient=True, redirect_stdout=False, disable=not watched)
    task = cleanup.enter_context(progress).add_task(description, total=1.0)
    return lambda share: progress.update(task, completed=share)
