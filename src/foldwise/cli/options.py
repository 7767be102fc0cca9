"""Flags that several commands share."""

from typing import Annotated

import typer

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
Groups = Annotated[str | None, typer.Option(metavar="COL", help="Rows that share this value belong together.")]
OrderBy = Annotated[str | None, typer.Option(metavar="COL", help="The column that puts the rows in time order.")]
Weights = Annotated[
    str | None, typer.Option("--sample-weight", "--weights", metavar="COL", help="The column of the rows' weights.")
]
