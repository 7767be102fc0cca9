"""A table's cells before they have types, and how to point the user to one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

import polars as pl


@dataclass(frozen=True, eq=False)
class Cells:
    frame: pl.DataFrame
    """Text, except where the source had types of its own."""
    lines: Sequence[int]
    """Where each row starts in the source, from 1."""
    place: str = "row"
    """What `lines` count: "line" or "row"."""
    separator: str | None = None
    """What parted the cells, if they came from delimited text."""
    point_is_decimal: bool = False
    """Whether 1.234 is known to be no more than two, because the source held it as a number."""
    has_header: bool = True
    from_file: bool = True
    notes: tuple[str, ...] = ()

    @classmethod
    def in_memory(cls, frame: pl.DataFrame) -> "Cells":
        return cls(frame, range(1, len(frame) + 1), from_file=False)

    def cite(self, text: pl.Series, marked: pl.Series) -> str:
        """The first marked cell and its place, as `"abc" in line 7`, and how many more there are."""
        rows = marked.to_numpy().nonzero()[0]
        first = int(rows[0])
        more = f" (and {len(rows) - 1:,} more)" if len(rows) > 1 else ""
        return f"{quoted(text[first])} in {self.place} {self.lines[first]}{more}"


def quoted(text: object) -> str:
    whole = str(text)
    return f'"{whole}"' if len(whole) <= 60 else f'"{whole[:59]}…"'


def listed(items: Iterable[object], most: int = 6) -> str:
    """The first few items, with commas between."""
    first = [str(item) for item in islice(items, most + 1)]
    return ", ".join(first[:most]) + (", …" if len(first) > most else "")
