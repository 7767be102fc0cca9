"""A table before type inference, and citations of its cells for notes and errors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from foldwise.data.parsing.names import clean_names
from foldwise.data.table.limits import require_columns, require_memory
from foldwise.notes import Interface, Note, Severity
from foldwise.wording import quoted

POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)
"""What Polars raises on a damaged file."""

_BYTES_PER_CELL = 16


@dataclass(frozen=True)
class CellCitation:
    """The first of some cells, and how many there are.

    >>> print(CellCitation("abc", "line", 7, count=3))
    "abc" in line 7 (and 2 more)
    """

    value: str
    place: str
    """What `line` counts: "line" or "row"."""
    line: int
    count: int = 1
    is_partial: bool = False
    """True if rows remain unread, so that `count` is a lower bound."""

    def __str__(self) -> str:
        first = f"{quoted(self.value)} in {self.place} {self.line}"
        if self.count == 1:
            return first
        return f"{first} (and {'at least ' if self.is_partial else ''}{self.count - 1:,} more)"


@dataclass(frozen=True, eq=False)
class RawTable:
    """A whole table or one batch of it, with what its format revealed about the values."""

    frame: pl.DataFrame
    """Text, except for columns that the source typed and columns already parsed as plain numbers."""
    lines: Sequence[int]
    """Where each row starts in the source, from 1."""
    place: str = "row"
    """What `lines` count: "line" or "row"."""
    separator: str | None = None
    """The separator, if the source is delimited text."""
    point_is_decimal: bool = False
    """True if "." is known to be the decimal mark, as in a workbook's numeric cell."""
    decimal_comma_columns: frozenset[str] = frozenset()
    """The columns that are already parsed as numbers, and were written with decimal commas."""
    na_in_numbers: bool = False
    """True if "NA" marked a missing value in a column that is already parsed as numbers."""
    low_memory: bool = False
    """True if categorical columns should stay categorical after type inference."""
    has_header: bool = True
    from_file: bool = True
    notes: tuple[Note, ...] = ()
    """For a batch, these cover all the rows read so far."""
    is_last: bool = True
    fraction_read: float | None = None
    """The approximate fraction of the source read so far. `None` if its size is unknown, and at the end of a text."""

    @classmethod
    def in_memory(cls, frame: pl.DataFrame) -> "RawTable":
        return cls(frame, range(1, len(frame) + 1), from_file=False)

    @classmethod
    def from_typed_file(cls, frame: pl.DataFrame, lines: Sequence[int], place: str) -> "RawTable":
        """From JSON or Parquet, whose columns have names and types. Structs are flattened and names are cleaned."""
        columns = [field for series in frame.iter_columns() for field in _flatten_struct(series)]
        names, notes = clean_names([series.name for series in columns])
        renamed = pl.DataFrame([series.alias(name) for series, name in zip(columns, names, strict=True)])
        return cls(renamed, lines, place, notes=tuple(notes))

    def had_decimal_points(self, series: pl.Series) -> bool:
        """Whether one of the frame's columns was text with decimal points, and is already parsed as numbers."""
        return self.separator is not None and series.dtype.is_float() and series.name not in self.decimal_comma_columns

    def cite(self, text: pl.Series, mask: pl.Series) -> CellCitation:
        """Cite the cells of `text` where `mask` is true. There must be at least one."""
        rows = mask.to_numpy().nonzero()[0]
        return replace(self.cite_row(text, int(rows[0])), count=len(rows), is_partial=not self.is_last)

    def cite_row(self, text: pl.Series, row: int) -> CellCitation:
        return CellCitation(str(text[row]), self.place, self.lines[row])


@dataclass(frozen=True)
class CellsNote(Note):
    """The base of notes on some cells of one column."""

    column: str
    cells: CellCitation


@dataclass(frozen=True)
class CountedAsMissing(CellsNote):
    """Cells that could not be parsed, in a column whose type the user forced."""

    severity = Severity.WARNING

    def text(self, interface: Interface) -> str:
        return f'In column "{self.column}", {self.cells} counted as missing.'


class CellNoteCounter:
    """Accumulates `CellsNote`s over the batches of a table: one for each column and type of note."""

    def __init__(self) -> None:
        self._citations: dict[tuple[type[CellsNote], str], CellCitation | None] = {}

    def add(self, note_type: type[CellsNote], column: str, raw: RawTable, text: pl.Series, mask: pl.Series) -> None:
        """Call this even if `mask` is all false, so that the notes' order does not depend on the batch size."""
        earlier = self._citations.setdefault((note_type, column), None)
        if not mask.any():
            return
        citation = replace(raw.cite(text, mask), is_partial=False)
        if earlier is not None:
            citation = replace(earlier, count=earlier.count + citation.count)
        self._citations[note_type, column] = citation

    @property
    def notes(self) -> list[Note]:
        return [note_type(column, cells) for (note_type, column), cells in self._citations.items() if cells]


def require_table_fits(rows: int, columns: int) -> None:
    """Refuse a typed table that has too many columns or would not fit in memory."""
    require_columns(columns)
    require_memory(_BYTES_PER_CELL * rows * columns, f"A table of {rows:,} × {columns:,} cells")


def error_summary(error: BaseException) -> str:
    """The first line of an error's message. Polars appends query plans and hints."""
    return str(error).partition("\n")[0]


def _flatten_struct(series: pl.Series) -> list[pl.Series]:
    """A struct's fields as columns with names such as "address.city". Any other column is returned as it is."""
    if series.dtype != pl.Struct:
        return [series]
    fields = series.alias("").struct.unnest().iter_columns()
    return [leaf for field in fields for leaf in _flatten_struct(field.alias(f"{series.name}.{field.name}"))]
