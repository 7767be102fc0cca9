"""`foldwise inspect`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from foldwise.cli.options import AsJson
from foldwise.cli.reading import with_reading_flags
from foldwise.data.formats.options import ReadOptions

if TYPE_CHECKING:
    from foldwise.api.inspect import Inspection


@with_reading_flags
def inspect(
    file: Annotated[Path, typer.Argument(help="The table.")],
    target: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="The column to explain: a name, or a position from 1. May be repeated."),
    ] = None,
    as_json: AsJson = False,
    *,
    read: ReadOptions,
) -> None:
    """Show how a file is read, each column's entropy, and what it tells about a target."""
    from foldwise.api.inspect import inspect_table
    from foldwise.cli import terminal

    inspection = inspect_table(file, target or (), read)
    if as_json:
        print(terminal.as_json(asdict(inspection)))
    else:
        _show(inspection)


def _show(inspection: "Inspection") -> None:
    from foldwise.cli.terminal import show, show_table

    target = inspection.target
    columns = inspection.columns
    show(f"Rows: {inspection.rows:,}. Columns: {len(columns):,}.")
    formats = {"missing": ",", "distinct": ",", "mean": ".6g", "entropy": ".3f"}
    headers = ["Column", "Kind", "Missing", "Distinct", "Mean", "Entropy, bits"]
    if target:
        scope = f" in the {target.rows:,} rows that have one" if target.rows < inspection.rows else ""
        cut = f", cut into about {inspection.bins} bins," if target.is_binned else ""
        show(f"The target{cut} holds {target.entropy:.3f} bits{scope}.")
        formats["mutual_information"] = ".3f"
        headers.append("Shared, bits")
        columns = sorted(columns, key=lambda c: (c["name"] not in target.names, -(c["mutual_information"] or 0)))
    show()
    lines = (
        (c["name"], c["kind"], *(_cell(c.get(key), spec) for key, spec in formats.items()), c.get("reason", ""))
        for c in columns
    )
    marked = ((*line[:-1], "the target") if target and line[0] in target.names else line for line in lines)
    show_table([*headers, ""], marked)
    if target or inspection.notes:
        show()
    if target:
        show("Shared bits are what one column alone tells about the target, less what chance would give.")
    for note in inspection.notes:
        show(f"Note: {note}")


def _cell(value: Any, spec: str) -> str:
    return "" if value is None else format(value, spec)
