"""A progress bar on standard error, which appears only if the work takes more than a moment."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

_QUIET_SECONDS = 2.0


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[float], None]]:
    """Yield a callback that takes the fraction of the work done so far, from 0 to 1."""
    show_at = time.monotonic() + _QUIET_SECONDS
    update_bar: Callable[[float], None] | None = None
    with ExitStack() as cleanup:

        def report(fraction_done: float) -> None:
            nonlocal update_bar
            if time.monotonic() < show_at:
                return
            if update_bar is None:
                update_bar = _open_bar(description, cleanup)
            update_bar(fraction_done)

        yield report


def _open_bar(description: str, cleanup: ExitStack) -> Callable[[float], None]:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    is_interactive = console.is_terminal or console.is_jupyter
    progress = Progress(console=console, transient=True, redirect_stdout=False, disable=not is_interactive)
    task = cleanup.enter_context(progress).add_task(description, total=1.0)
    return lambda fraction_done: progress.update(task, completed=fraction_done)
