"""Detecting the separator of delimited text."""

import re
from operator import attrgetter
from typing import NamedTuple

from foldwise.data.formats.options import WHITESPACE
from foldwise.data.formats.records import (
    MULTIPLE_SPACES,
    RawRecord,
    head_records,
    later_half,
    modal_width,
    read_records,
    without_hash_lines,
)
from foldwise.data.parsing.kinds import cell_kind
from foldwise.data.parsing.missing import PADDING
from foldwise.errors import InputError

NO_SEPARATOR = "\x1f"
"""The separator of a table with one column: a control character that text does not contain."""

# On a tie the earlier wins. The comma is last because it also appears inside numbers and names.
_CANDIDATES = ("\t", ";", "|", ",")
_SPACED_NUMBERS = re.compile(r"(?<!\S)[-+.,\d]+\s+[-+.,\d]+(?!\S)")
_EXCEL_DECLARATION = re.compile(rb'"?sep=([^\r\n"])"?[,;\t]*[\r\n]')


class _SeparatorScore(NamedTuple):
    separator: str
    consistency: float
    """The fraction of records that have the modal number of cells, or 0 if the separator is ruled out."""
    merges_columns: bool = False
    """True if it leaves several space-separated numbers in one cell."""


def declared_separator(text: bytes) -> str | None:
    """The separator that a first line such as `sep=;` declares for Excel."""
    match = _EXCEL_DECLARATION.match(text)
    return match[1].decode() if match and match[1].isascii() else None


def detect_separator(text: bytes, skip_lines: int) -> str:
    """The separator that splits the most records into the same number of cells."""
    start = text[: 2**20]
    scores = [_score(text, separator, skip_lines) for separator in _CANDIDATES if separator.encode() in start]
    best = max(scores, key=attrgetter("consistency"), default=_SeparatorScore(NO_SEPARATOR, 0))
    if b" " in start and (best.consistency < 0.8 or best.merges_columns):
        spaced = [_score(text, separator, skip_lines) for separator in (WHITESPACE, MULTIPLE_SPACES)]
        # Aligned text often has a tab among its spaces, so such a tab loses a tie.
        is_stray_tab = best.separator == "\t" and best.merges_columns
        best = max([*spaced, best] if is_stray_tab else [best, *spaced], key=attrgetter("consistency"))
    return best.separator if best.consistency else NO_SEPARATOR


def _score(text: bytes, separator: str, skip_lines: int) -> _SeparatorScore:
    records: list[RawRecord] = []
    try:
        for record in head_records(read_records(text, separator, skip_lines)):
            records.append(record)
    except InputError:
        # If this separator wins, parsing meets the same error and reports it.
        if not records:
            return _SeparatorScore(separator, 0.001)
    rows = without_hash_lines(records)
    width = modal_width([record for record in rows if len(record.cells) > 1])
    regular = [record.cells for record in rows if len(record.cells) == width]
    if not regular or (len(rows[0].cells) == 1 and _is_single_column(rows[1:], width, separator)):
        return _SeparatorScore(separator, 0)
    if separator == WHITESPACE and not any(cell_kind(cell) == "number" for row in regular[-20:] for cell in row):
        return _SeparatorScore(separator, 0)
    # The early rows only break ties, as a header does between commas and the semicolons inside a column.
    is_regular = [len(record.cells) == width for record in later_half(rows)]
    consistency = 0.99 * sum(is_regular) / len(is_regular) + 0.01 * len(regular) / len(rows)
    merges_columns = any(_SPACED_NUMBERS.search(cell) and cell_kind(cell) == "text" for cell in regular[-1])
    return _SeparatorScore(separator, consistency, merges_columns)


def _is_single_column(rows: list[RawRecord], width: int, separator: str) -> bool:
    """Whether the rows below a one-cell header are single values that happen to contain the separator."""
    if separator == "," and all(cell_kind(",".join(row.cells).strip(PADDING)) in ("number", "missing") for row in rows):
        return True
    regular = [row.cells for row in rows if len(row.cells) == width]
    if separator == WHITESPACE and width == 2 and len({cells[1] for cells in regular}) == 1:
        return True  # Numbers with a unit, such as "12 kg".
    return 2 * len(regular) < len(rows) and len(rows[-1].cells) == 1
