"""Flags in, text out. Commands import the library only when they run, so that `--help` is quick."""

import atexit
import gc
import sys

import typer

from foldwise.cli.evaluate import evaluate
from foldwise.cli.fit import fit
from foldwise.cli.inspect import inspect
from foldwise.cli.predict import predict
from foldwise.errors import FoldwiseError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(fit)
app.command()(predict)
app.command()(evaluate)
app.command()(inspect)


@app.callback()
def _describe() -> None:
    """Train small models on a table, and choose among them honestly."""


def main() -> None:
    # Importing and compiling make millions of objects that last, which the collector would walk again and again,
    # and once more on the way out.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        app()
    except (FoldwiseError, OSError) as error:
        from foldwise.cli.terminal import show_message

        show_message(f"Error: {error}")
        sys.exit(2)
    except MemoryError:
        from foldwise.cli.terminal import show_message

        show_message(
            "Error: There is not enough memory. Allow more or, for foldwise fit, use a sample with --max-rows."
        )
        sys.exit(2)
