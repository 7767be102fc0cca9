"""Terminal output. Names and labels come from users' files, so markup and control characters in them are escaped."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from foldwise.errors import printable

_PIPED_TABLE_WIDTH = 200


def show_message(message: str) -> None:
    """A message on standard error."""
    print(printable(message), file=sys.stderr)


def show(line: str = "") -> None:
    """A line of the result, on standard output."""
    _write(f"{printable(line)}\n")


def _write(text: str) -> None:
    """Characters that the output's encoding lacks are backslash-escaped, so that they cannot crash a finished run."""
    encoding = sys.stdout.encoding or "utf-8"
    sys.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))


def show_file(content: bytes) -> None:
    """UTF-8 text on standard output: unchanged for a file or a pipe, with control characters escaped on a terminal."""
    if sys.stdout.isatty():
        for line in content.decode().removesuffix("\n").split("\n"):
            show(line)
    else:
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()


def show_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    columns = (Column(Text(printable(header)), overflow="fold") for header in headers)
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else _PIPED_TABLE_WIDTH)
    with console.capture() as capture:
        console.print(table)
    _write(capture.get())


def show_scores(scores: Mapping[str, Sequence[float]]) -> None:
    """A table of each metric's (value, low, high)."""
    rows = ((name, f"{value:.4g}", f"{low:.4g} to {high:.4g}") for name, (value, low, high) in scores.items())
    show_table(("Metric", "Value", "95% interval"), rows)


def show_scores_side_by_side(metrics: Sequence[str], columns: Mapping[str, Mapping[str, Sequence[float]]]) -> None:
    """The same for several sets of scores, by their headings. A set may lack some of the metrics."""

    def cell(score: Sequence[float] | None) -> str:
        return "" if score is None else "{:.4g} ({:.4g} to {:.4g})".format(*score)

    rows = ((metric, *(cell(scores.get(metric)) for scores in columns.values())) for metric in metrics)
    show_table(("Metric", *columns), rows)


def as_json(content: dict[str, Any]) -> str:
    """JSON has no NaN or infinity, so they become null."""
    with_constants = json.dumps(content, default=str)
    with_nulls = json.loads(with_constants, parse_constant=lambda _: None)
    return json.dumps(with_nulls, indent=2)
