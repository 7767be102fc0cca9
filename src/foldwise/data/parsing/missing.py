"""Padding, and the marks that people write for a missing value."""

from collections.abc import Sequence

import polars as pl

from foldwise.data.table.forking import require_polars_threads

PADDING = " \t\r\n\0\x1a\u00a0\u2007\u2009\u200b\u202f\u3000\ufeff"
_SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!")

# All in lower case. "NA" may also be a label, which labels.py settles.
LABEL_MARKS = frozenset({"", "?", "na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "\\n", *_SPREADSHEET_ERRORS})
"""Marks that mean missing among labels too."""
VALUE_MARKS = LABEL_MARKS | {"none", "nil", "missing", "-nan", "-", "--", "---", "–", "—", ".", "..", "...", "…"}
"""Marks that mean missing among numbers, dates and booleans. "None" and "-" make good labels."""


def without_marks(text: pl.Series, own_marks: Sequence[str]) -> pl.Series:
    """Would-be numbers or dates without their padding, and null where they are marked as missing."""
    require_polars_threads()
    marks = [*VALUE_MARKS, *(mark.lower() for mark in own_marks)]

    def tidied(cells: pl.Series) -> pl.Series:
        stripped = cells.str.strip_chars(PADDING)
        return blanked(stripped, stripped.str.to_lowercase().is_in(marks))

    # Most cells end in a digit and open without padding, and no usual mark does.
    ends = text.str.slice(-1).is_between(pl.lit("0"), pl.lit("9")) & text.is_between(pl.lit("!"), pl.lit("~"))
    rows = (~ends).arg_true()
    if own_marks or 4 * len(rows) > len(text):
        return tidied(text)
    return text.clone().scatter(rows, tidied(text.gather(rows))) if len(rows) else text


def blanked(values: pl.Series, where: pl.Series) -> pl.Series:
    return values.clone().scatter(where.arg_true(), None) if where.any() else values
