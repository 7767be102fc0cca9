"""Delimited text a record at a time, with its line numbers: for the top of a file, and for irregular files."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from foldwise.data.formats.options import WHITESPACE
from foldwise.data.parsing.kinds import cell_kind
from foldwise.data.parsing.missing import PADDING
from foldwise.data.table.limits import MAX_CELL_CHARACTERS, long_cell_error, require_columns
from foldwise.errors import InputError

GAPS = "  "
"""The separator of aligned text whose labels hold single spaces."""

_GAP = re.compile(r" *\t[ \t]*| {2,}")
_DECORATION = re.compile(r"```\w*|[-=+|: ]*[-=]{3}[-=+|: ]*")
_HEAD_RECORDS, _HEAD_CELLS, _HEAD_COMMENTS = 200, 20_000, 5_000


class Record(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(1 for cell in self.cells if cell.strip(PADDING))

    def is_comment(self, width: int) -> bool:
        """A row may open with a colour, a hashtag or "#N/A", so one that has its other cells is no comment."""
        is_ragged = len(self.cells) != width and self.cells[0].startswith("#") and cell_kind(self.cells[0]) != "missing"
        return is_ragged or (self.cells[0][:2] in ("#", "# ", "##") and self.filled == 1)

    def may_be_comment(self, width: int) -> bool:
        """Above a table, a comment may have as many separators in it as a row."""
        return self.cells[0].startswith(("# ", "##")) or self.is_comment(width)


def read_records(text: bytes, separator: str, skip_lines: int = 0, lines_before: int = 0) -> Iterator[Record]:
    """The records after the first `skip_lines` lines, without blank lines and ruled ones."""
    if csv.field_size_limit() < MAX_CELL_CHARACTERS:
        csv.field_size_limit(MAX_CELL_CHARACTERS)
    lines = io.TextIOWrapper(io.BytesIO(text), "utf-8", newline=None)
    numbered = islice(enumerate(lines, lines_before + 1), skip_lines, None)
    for number, line in numbered:
        bare = line.strip(PADDING)
        if not bare or (bare[0] in "`-=+|:" and len(bare) < 2000 and bare != "---" and _DECORATION.fullmatch(bare)):
            continue
        if len(line) > MAX_CELL_CHARACTERS and separator not in (WHITESPACE, GAPS) and '"' not in line:
            require_columns(line.count(separator) + 1)
        if separator == GAPS:
            cells = _GAP.split(bare)
        elif '"' not in line or (bare[0] == "#" and line.count('"') % 2):
            cells = bare.split() if separator == WHITESPACE else line.removesuffix("\n").split(separator)
        else:
            cells = _split_quoted(number, line, (later for _, later in numbered), separator)
        if len(line) > MAX_CELL_CHARACTERS and max(map(len, cells)) > MAX_CELL_CHARACTERS:
            raise long_cell_error(f"line {number}")
        yield Record(number, cells)


def _split_quoted(number: int, line: str, later: Iterator[str], separator: str) -> list[str]:
    """The record that starts on `line`, which takes lines from `later` while a quotation is open."""
    taken = [line.replace("\t", " ").strip(" \n") + "\n" if separator == WHITESPACE else line]

    def lines() -> Iterator[str]:
        yield taken[0]
        for more in later:
            taken.append(more)
            yield more

    try:
        return next(csv.reader(lines(), delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error as error:
        if "field limit" in str(error):
            raise long_cell_error(f"line {number}") from None
        if len(taken) > 1 or "end of data" in str(error):
            raise InputError(f"Line {number} opens a quotation mark that is not properly closed.") from None
    # Text after a closing mark, such as padding, is kept as spreadsheets keep it.
    cells = next(csv.reader(taken, delimiter=separator, skipinitialspace=True))
    if cells[-1].endswith("\n"):
        raise InputError(f"Line {number} opens a quotation mark that is not properly closed.")
    return cells


def first_records(records: Iterable[Record]) -> Iterator[Record]:
    """Enough records to find the table among them, without padding. Empty ones are left out."""
    count = rows = size = 0
    for line, cells in records:
        require_columns(len(cells))
        if any(tidy := [cell.strip(PADDING) for cell in cells]):
            yield Record(line, tidy)
            count, rows, size = count + 1, rows + (not tidy[0].startswith("#")), size + len(tidy)
        if rows >= _HEAD_RECORDS or count >= _HEAD_COMMENTS or (size > _HEAD_CELLS and rows >= 12):
            break


def usual_width(head: list[Record]) -> int:
    """The commonest number of cells in a record; of equally common ones, the largest."""
    rows = [record for record in head if not record.cells[0].startswith("#")] or head
    rows = rows[-max(20, len(rows) // 2) :]  # A long description may stand above the table.
    return max(Counter(len(record.cells) for record in rows).items(), key=lambda pair: pair[::-1], default=(0,))[0]
