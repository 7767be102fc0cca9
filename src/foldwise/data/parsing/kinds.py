"""Classifying a single cell by its text, for detecting separators, headers and rows that are not data."""

import re
from typing import Literal

from foldwise.data.parsing.dates import is_date
from foldwise.data.parsing.missing import MISSING_MARKERS

CellKind = Literal["missing", "number", "date", "boolean", "text"]

_SIGN_AND_CURRENCY = r"[-+−(]?[$€£¥₩฿₹]? ?[-(]?"
_DIGITS = r"[.,]?\d(?:[\d.,']|\s(?=\d{3}))*"
_NUMBER = re.compile(rf"{_SIGN_AND_CURRENCY}{_DIGITS}(?:[eE][-+]?\d+)?-?\s?[%$€£₩฿]?\)?|[-+]?inf", re.I)


def cell_kind(cell: str) -> CellKind:
    """What a stripped cell looks like. This is quicker and looser than parsing it."""
    lower = cell.lower()
    if lower in MISSING_MARKERS:
        return "missing"
    if _NUMBER.fullmatch(cell):
        return "date" if cell.count(".") == 2 and is_date(cell) else "number"
    if lower in ("true", "false"):
        return "boolean"
    may_be_date = cell[0].isdigit() or cell[-1].isdigit() or ":" in cell
    return "date" if may_be_date and is_date(cell) else "text"
