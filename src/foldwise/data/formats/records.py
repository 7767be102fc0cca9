"""A pure-Python tokenizer for delimited text that keeps line numbers. It reads a file's head, and irregular files."""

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

MULTIPLE_SPACES = "  "
"""The separator that stands for a tab or two or more spaces, as in aligned text whose cells contain single spaces."""

_COLUMN_GAP = re.compile(r" *\t[ \t]*| {2,}")
# A Markdown code fence, or a horizontal rule such as |---|---|.
_DECORATION = re.compile(r"```\w*|[-=+|: ]*[-=]{3}[-=+|: ]*")
_MAX_DECORATION_CHARACTERS = 2000

# The head ends at whichever limit is reached first. A row is a record that does not start with "#".
_MAX_HEAD_ROWS = 200
_MAX_HEAD_RECORDS = 5_000
_MAX_HEAD_CELLS = 20_000
# The limit on cells applies only once there are this many rows.
_MIN_HEAD_ROWS = 12


class RawRecord(NamedTuple):
    """One record of a file or a sheet, which may be a row, a header, a title or a comment."""

    line: int
    """The line that it starts on, from 1."""
    cells: list[str]

    @property
    def filled_count(self) -> int:
        """The number of cells that are not blank."""
        return sum(1 for cell in self.cells if cell.strip(PADDING))

    def is_comment(self, width: int) -> bool:
        """A row may start with a colour, a hashtag or "#N/A", so a leading "#" counts only if cells are lacking."""
        first = self.cells[0]
        is_ragged = len(self.cells) != width and first.startswith("#") and cell_kind(first) != "missing"
        return is_ragged or (first[:2] in ("#", "# ", "##") and self.filled_count == 1)

    def may_be_comment(self, width: int) -> bool:
        """A looser test for records above the table, where a comment may contain as many separators as a row."""
        return self.cells[0].startswith(("# ", "##")) or self.is_comment(width)


def read_records(text: bytes, separator: str, skip_lines: int = 0, lines_before: int = 0) -> Iterator[RawRecord]:
    """The records after the first `skip_lines` lines, without blank lines, code fences and horizontal rules.

    `lines_before` is the number of the file's lines that precede `text`.
    """
    if csv.field_size_limit() < MAX_CELL_CHARACTERS:
        csv.field_size_limit(MAX_CELL_CHARACTERS)
    lines = io.TextIOWrapper(io.BytesIO(text), "utf-8", newline=None)
    numbered_lines = islice(enumerate(lines, lines_before + 1), skip_lines, None)
    for number, line in numbered_lines:
        stripped = line.strip(PADDING)
        if not stripped or (stripped[0] in "`-=+|:" and _is_decoration(stripped)):
            continue
        if len(line) > MAX_CELL_CHARACTERS and separator not in (WHITESPACE, MULTIPLE_SPACES) and '"' not in line:
            require_columns(line.count(separator) + 1)
        if separator == MULTIPLE_SPACES:
            cells = _COLUMN_GAP.split(stripped)
        elif '"' not in line or (stripped[0] == "#" and line.count('"') % 2):
            cells = stripped.split() if separator == WHITESPACE else line.removesuffix("\n").split(separator)
        else:
            cells = _split_quoted(number, line, (later for _, later in numbered_lines), separator)
        if len(line) > MAX_CELL_CHARACTERS and max(map(len, cells)) > MAX_CELL_CHARACTERS:
            raise long_cell_error(f"line {number}")
        yield RawRecord(number, cells)


def _is_decoration(line: str) -> bool:
    return len(line) < _MAX_DECORATION_CHARACTERS and line != "---" and bool(_DECORATION.fullmatch(line))


def _split_quoted(number: int, line: str, later_lines: Iterator[str], separator: str) -> list[str]:
    """The cells of the record that starts on `line`. It consumes `later_lines` while a quoted cell is open."""
    consumed = [line.replace("\t", " ").strip(" \n") + "\n" if separator == WHITESPACE else line]

    def lines() -> Iterator[str]:
        yield consumed[0]
        for later in later_lines:
            consumed.append(later)
            yield later

    try:
        return next(csv.reader(lines(), delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error as error:
        if "field limit" in str(error):
            raise long_cell_error(f"line {number}") from None
        if len(consumed) > 1 or "end of data" in str(error):
            raise _unclosed_quote_error(number) from None
    # Text after a closing quote, such as padding, is kept, as spreadsheets keep it.
    cells = next(csv.reader(consumed, delimiter=separator, skipinitialspace=True))
    if cells[-1].endswith("\n"):
        raise _unclosed_quote_error(number)
    return cells


def _unclosed_quote_error(line: int) -> InputError:
    return InputError(f"Line {line} opens a quotation mark that is not properly closed.")


def head_records(records: Iterable[RawRecord]) -> Iterator[RawRecord]:
    """Enough leading records to detect the layout from, with their cells stripped. Empty records are left out."""
    record_count = 0
    row_count = 0
    cell_count = 0
    for line, cells in records:
        require_columns(len(cells))
        stripped = [cell.strip(PADDING) for cell in cells]
        if not any(stripped):
            continue
        yield RawRecord(line, stripped)
        record_count += 1
        row_count += not stripped[0].startswith("#")
        cell_count += len(stripped)
        has_enough_cells = cell_count > _MAX_HEAD_CELLS and row_count >= _MIN_HEAD_ROWS
        if row_count >= _MAX_HEAD_ROWS or record_count >= _MAX_HEAD_RECORDS or has_enough_cells:
            break


def without_hash_lines(records: list[RawRecord]) -> list[RawRecord]:
    """The records that do not start with "#", or all of them if every one does."""
    return [record for record in records if not record.cells[0].startswith("#")] or records


def later_half(records: list[RawRecord]) -> list[RawRecord]:
    """The second half, but at least 20. These are likelier to be rows, since a long preamble may precede the table."""
    return records[-max(20, len(records) // 2) :]


def modal_width(head: list[RawRecord]) -> int:
    """The most common number of cells in a record. Ties go to the larger."""
    counts = Counter(len(record.cells) for record in later_half(without_hash_lines(head)))
    return max(counts, key=lambda width: (counts[width], width), default=0)
