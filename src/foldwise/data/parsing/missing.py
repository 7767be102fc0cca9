"""Missing-value markers, and the padding that is stripped from cells."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from foldwise.data.table.forking import require_polars_threads

PADDING = " \t\r\n\0\x1a\u00a0\u2007\u2009\u200b\u202f\u3000\ufeff"
"""Whitespace and invisible characters."""

_SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!")
_PLACEHOLDERS = ("-", "--", "---", "–", "—", ".", "..", "...", "…")

LABEL_MISSING_MARKERS = frozenset(
    {"", "?", "na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "\\n", *_SPREADSHEET_ERRORS}
)
"""The default markers among levels, in lower case. `normalize_labels` may still decide that "NA" is a level."""
MISSING_MARKERS = LABEL_MISSING_MARKERS | {"none", "nil", "missing", "-nan", *_PLACEHOLDERS}
"""The default markers among numbers, dates and booleans. There are more, since "None" and "-" can be real levels."""


def missing_markers(user_markers: Sequence[str]) -> frozenset[str]:
    """All the markers for a column of numbers or dates, in lower case."""
    return MISSING_MARKERS | {marker.lower() for marker in user_markers}


def nullify_markers(text: pl.Series, user_markers: Sequence[str]) -> pl.Series:
    """Prepare text for parsing as numbers or dates: strip its padding, and replace markers with null."""
    require_polars_threads()
    markers = list(missing_markers(user_markers))

    def clean(cells: pl.Series) -> pl.Series:
        stripped = cells.str.strip_chars(PADDING)
        return set_null(stripped, stripped.str.to_lowercase().is_in(markers))

    # Most cells need no work, because they start without padding and end in a digit, which no default marker does.
    ends_in_digit = text.str.slice(-1).is_between(pl.lit("0"), pl.lit("9"))
    starts_unpadded = text.is_between(pl.lit("!"), pl.lit("~"))
    rows = (~(ends_in_digit & starts_unpadded)).arg_true()
    if user_markers or 4 * len(rows) > len(text):
        return clean(text)
    return text.clone().scatter(rows, clean(text.gather(rows))) if len(rows) else text


def numeric_markers(user_markers: Sequence[str]) -> pl.Series:
    """The values of the markers that are numbers."""
    return pl.Series(user_markers).cast(pl.Float64, strict=False).drop_nulls()


def nullify_numeric_markers(values: pl.Series, user_markers: Sequence[str]) -> pl.Series:
    """Replace markers with null by their value, so that "-999" also matches -999.0."""
    if not (user_markers and values.dtype.is_numeric()):
        return values
    return set_null(values, pl.Series(np.isin(values.to_numpy(), numeric_markers(user_markers).to_numpy())))


def set_null(values: pl.Series, mask: pl.Series) -> pl.Series:
    """The values with null where `mask` is true. The argument is not modified."""
    return values.clone().scatter(mask.arg_true(), None) if mask.any() else values
