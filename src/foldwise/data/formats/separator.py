"""Finding what parts the cells of delimited text."""

import re
from typing import NamedTuple

from foldwise.data.formats.delimited_records import GAPS, Record, first_records, read_records, usual_width
from foldwise.data.formats.options import WHITESPACE
from foldwise.data.parsing.kinds import cell_kind
from foldwise.data.parsing.missing import PADDING
from foldwise.errors import InputError

NO_SEPARATOR = "\x1f"
"""For a table of one column: a character that text does not hold."""

# On a tie the earlier wins, because commas also stand inside numbers and names.
_MARKS = ("\t", ";", "|", ",")
_NUMBERS_AND_SPACES = re.compile(r"(?<!\S)[-+.,\d]+\s+[-+.,\d]+(?!\S)")
_DECLARATION = re.compile(rb'"?sep=([^\r\n"])"?[,;\t]*[\r\n]')


def declared_separator(text: bytes) -> str | None:
    """The separator that a first line such as `sep=;` names for Excel."""
    found = _DECLARATION.match(text)
    return found[1].decode() if found and found[1].isascii() else None


def find_separator(text: bytes, skip_lines: int) -> str:
    """The separator that parts the most records into one number of cells."""
    start = text[: 2**20]
    trials = [_try(text, mark, skip_lines) for mark in _MARKS if mark.encode() in start]
    best = max(trials, key=lambda trial: trial.share, default=_Trial(NO_SEPARATOR, 0))
    if b" " in start and (best.share < 0.8 or best.hides_columns):
        spaced = [_try(text, mark, skip_lines) for mark in (WHITESPACE, GAPS)]
        # Aligned text often has a tab among its spaces.
        best = max(
            [*spaced, best] if best.separator == "\t" and best.hides_columns else [best, *spaced],
            key=lambda trial: trial.share,
        )
    return best.separator if best.share else NO_SEPARATOR


class _Trial(NamedTuple):
    separator: str
    share: float
    """How many of the records have the usual number of cells."""
    hides_columns: bool = False
    """Whether it leaves several numbers in one cell, with spaces between them."""


def _try(text: bytes, separator: str, skip_lines: int) -> _Trial:
    records: list[Record] = []
    try:
        for record in first_records(read_records(text, separator, skip_lines)):
            records.append(record)
    except InputError:
        # Under the right separator the fault is met again, and reported.
        if not records:
            return _Trial(separator, 0.001)
    rows = [record for record in records if not record.cells[0].startswith("#")] or records
    width = usual_width([record for record in rows if len(record.cells) > 1])
    regular = [record.cells for record in rows if len(record.cells) == width]
    if not regular or (len(rows[0].cells) == 1 and _is_one_column(rows[1:], width, separator)):
        return _Trial(separator, 0)
    if separator == WHITESPACE and not any(cell_kind(cell) == "number" for row in regular[-20:] for cell in row):
        return _Trial(separator, 0)
    # The first rows only break ties, as a header does between commas and the semicolons inside a column.
    later = [len(record.cells) == width for record in rows[-max(20, len(rows) // 2) :]]
    share = 0.99 * sum(later) / len(later) + 0.01 * len(regular) / len(rows)
    crowded = [cell for cell in regular[-1] if _NUMBERS_AND_SPACES.search(cell)]
    return _Trial(separator, share, any(cell_kind(cell) == "text" for cell in crowded))


def _is_one_column(rows: list[Record], width: int, separator: str) -> bool:
    """Whether what follows a lone name is its values, which only happen to hold the separator."""
    if separator == "," and all(cell_kind(",".join(row.cells).strip(PADDING)) in ("number", "missing") for row in rows):
        return True
    parted = [row.cells for row in rows if len(row.cells) == width]
    if separator == WHITESPACE and width == 2 and len({cells[1] for cells in parted}) == 1:
        return True
    return 2 * len(parted) < len(rows) and len(rows[-1].cells) == 1
