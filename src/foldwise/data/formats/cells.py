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
    had_commas: frozenset[str] = frozenset()
    """The columns that are already numbers, and were written with decimal commas."""
    na_marks_values: bool = False
    """Whether "NA" stood for gaps in columns that are already numbers."""
    is_packed: bool = False
    """Whether labels that are categoricals here stay so once they are settled."""
    has_header: bool = True
    from_file: bool = True
    notes: tuple[str, ...] = ()
    """On the table so far, if these cells are one batch of it."""
    is_last: bool = True
    share: float | None = None
    """About how much of the source has been read, for a batch that is not the last, if its size is known."""

    @classmethod
    def in_memory(cls, frame: pl.DataFrame) -> "Cells":
        return cls(frame, range(1, len(frame) + 1), from_file=False)

    def cite(self, text: pl.Series, marked: pl.Series) -> str:
        """The first marked cell and its place, as `"abc" in line 7`, and how many more there are."""
        rows = marked.to_numpy().nonzero()[0]
        return _and_more(self.cell(text, int(rows[0])), len(rows), "" if self.is_last else "at least ")

    def cell(self, text: pl.Series, row: int) -> str:
        return f"{quoted(text[row])} in {self.place} {self.lines[row]}"


class Findings:
    """Notes that cite cells, counted over all the batches of a table."""

    def __init__(self) -> None:
        self._found: dict[tuple[str, str], tuple[str, int]] = {}

    def add(self, name: str, remark: str, cells: Cells, text: pl.Series, marked: pl.Series) -> None:
        """Call it even if no cell is marked, so that the notes' order does not depend on the batches."""
        first, count = self._found.get((name, remark), ("", 0))
        if marked.any():
            rows = marked.to_numpy().nonzero()[0]
            first, count = first or cells.cell(text, int(rows[0])), count + len(rows)
        self._found[name, remark] = first, count

    @property
    def notes(self) -> list[str]:
        cited = ((*key, _and_more(first, count)) for key, (first, count) in self._found.items() if count)
        return [f'In column "{name}", {cells} {remark}.' for name, remark, cells in cited]


def _and_more(first: str, count: int, bound: str = "") -> str:
    return f"{first} (and {bound}{count - 1:,} more)" if count > 1 else first


def quoted(text: object) -> str:
    whole = str(text)
    return f'"{whole}"' if len(whole) <= 60 else f'"{whole[:59]}…"'


def join_names(items: Iterable[object], most: int = 6) -> str:
    """The first few items, with commas between."""
    first = [str(item) for item in islice(items, most + 1)]
    return ", ".join(first[:most]) + (", …" if len(first) > most else "")
