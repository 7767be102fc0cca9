"""A quick look at single cells, for finding a header and choosing how to read a column."""

import re
from typing import Literal

from foldwise.data.parsing.dates import is_date
from foldwise.data.parsing.missing import VALUE_MARKS

CellKind = Literal["missing", "number", "date", "boolean", "text"]

_SIGNS = r"[-+−(]?[$€£¥₩฿₹]? ?[-(]?"
_NUMBER = re.compile(rf"{_SIGNS}[.,]?\d(?:[\d.,']|\s(?=\d{{3}}))*(?:[eE][-+]?\d+)?-?\s?[%$€£₩฿]?\)?|[-+]?inf", re.I)


def cell_kind(cell: str) -> CellKind:
    """What a cell without padding looks like."""
    lower = cell.lower()
    if lower in VALUE_MARKS:
        return "missing"
    if _NUMBER.fullmatch(cell):
        return "date" if cell.count(".") == 2 and is_date(cell) else "number"
    if lower in ("true", "false"):
        return "boolean"
    return "date" if (cell[0].isdigit() or cell[-1].isdigit() or ":" in cell) and is_date(cell) else "text"
