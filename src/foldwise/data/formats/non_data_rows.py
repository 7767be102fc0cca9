"""Detecting the rows below a header that are not data: blanks, repeated headers, titles, comments and totals."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from enum import Enum, auto

import numpy as np
import polars as pl

from foldwise.arrays import Array
from foldwise.data.formats.records import RawRecord
from foldwise.data.parsing.kinds import cell_kind
from foldwise.data.parsing.missing import PADDING, nullify_markers
from foldwise.data.parsing.numbers import parse_numbers

_TOTAL_LABEL = re.compile(r"(grand )?totals?\b.*|sum|summe|gesamt|รวม.*|합계|총계|계", re.I)
_TOTAL_RELATIVE_TOLERANCE = 1e-3

EarlierTotals = Callable[[list[int]], Array]
"""Takes column indices, and returns their `column_totals` over all earlier blocks, shaped (columns, 2, 2)."""
_Predicate = Callable[[pl.Series], pl.Series]


class SkipReason(Enum):
    EMPTY = auto()
    REPEATED_HEADER = auto()
    TITLE_OR_COMMENT = auto()
    TOTAL = auto()


def find_non_data_rows(
    columns: list[pl.Series], lines: Sequence[int], header: list[str] | None, earlier_totals: EarlierTotals | None
) -> dict[SkipReason, list[int]]:
    """The indices of the rows to skip, by reason.

    `earlier_totals` is `None` if more rows follow, in which case none of these can be a footnote or a total.
    """
    row_count = len(columns[0])
    first_cells = _rows_with_only_a_first_cell(columns)
    empty = [row for row, cell in first_cells.items() if not cell]
    text_only = {row for row, cell in first_cells.items() if cell_kind(cell) == "text"}
    repeated_headers = _repeated_headers(columns, header)
    comments = _comments(columns)
    skipped = {*empty, *repeated_headers, *comments}
    titles = [row for repeat in repeated_headers for row in _text_rows_above(repeat, text_only, skipped)]

    footnotes = []
    totals = []
    if earlier_totals is not None:
        footnotes = _footnotes(columns[0], lines, _text_rows_above(row_count, text_only, skipped), set(empty))
        skipped.update(titles, footnotes)
        last = next((row for row in reversed(range(row_count)) if row not in skipped), 0)
        if _is_totals_row(columns, last, earlier_totals):
            totals.append(last)
    return {
        SkipReason.EMPTY: empty,
        SkipReason.REPEATED_HEADER: repeated_headers,
        SkipReason.TITLE_OR_COMMENT: sorted({*titles, *comments, *footnotes}),
        SkipReason.TOTAL: totals,
    }


def is_blank(series: pl.Series) -> pl.Series:
    """A mask of the cells that are null or only padding."""
    return (series.str.strip_chars(PADDING) == "").fill_null(True) if series.dtype == pl.String else series.is_null()


def column_totals(series: pl.Series) -> Array:
    """The sum and the count of non-zero values, with decimal points (row 0) and with decimal commas (row 1)."""
    return _sums_and_counts(_parse_both_ways(series))


def _rows_where_all(conditions: Iterable[tuple[pl.Series, _Predicate]]) -> Array:
    """The rows where each column meets its condition. Few pass the first, so the later ones cost little.

    Without any condition, there are no rows.
    """
    rows = None
    for series, predicate in conditions:
        passed = predicate(series if rows is None else series.gather(rows)).fill_null(False)
        if not passed.any():
            return np.empty(0, np.intp)
        rows = passed.arg_true().to_numpy() if rows is None else rows[passed.to_numpy()]
    return np.empty(0, np.intp) if rows is None else rows


def _rows_with_only_a_first_cell(columns: list[pl.Series]) -> dict[int, str]:
    """The stripped first cell of each row whose other cells are all blank. A single column has no such rows."""
    # Numeric columns with few nulls are the quickest to test and eliminate the most rows.
    others = sorted(columns[1:], key=lambda series: (series.dtype == pl.String, series.null_count()))
    rows = _rows_where_all((series, is_blank) for series in others)
    cells = columns[0].gather(rows).cast(pl.String).fill_null("")
    return {row: cell.strip(PADDING) for row, cell in zip(rows.tolist(), cells, strict=True)}


def _repeated_headers(columns: list[pl.Series], header: list[str] | None) -> list[int]:
    if header is None or all(cell_kind(name) != "text" for name in header):
        return []
    named = [(series, name) for series, name in zip(columns, header, strict=True) if name]
    if any(series.dtype != pl.String and cell_kind(name) == "text" for series, name in named):
        return []  # A column that parsed as numbers cannot contain its name.

    def equals(name: str) -> _Predicate:
        return lambda series: series.cast(pl.String).str.strip_chars(PADDING) == name

    rows: list[int] = _rows_where_all((series, equals(name)) for series, name in named).tolist()
    return rows


def _comments(columns: list[pl.Series]) -> list[int]:
    if columns[0].dtype != pl.String:
        return []
    rows = columns[0].str.starts_with("#").arg_true()
    # If most rows start with "#", it is part of their values.
    if rows.is_empty() or 2 * len(rows) > len(columns[0]):
        return []
    records = zip(*(series.gather(rows).cast(pl.String).fill_null("") for series in columns), strict=True)
    return [row for row, cells in zip(rows, records, strict=True) if RawRecord(0, list(cells)).is_comment(len(columns))]


def _text_rows_above(row: int, text_only: Collection[int], skipped: Collection[int]) -> list[int]:
    """The run of `text_only` rows directly above `row`, in order. Rows already `skipped` do not interrupt it."""
    start = row
    while start - 1 in text_only or start - 1 in skipped:
        start -= 1
    return [above for above in range(start, row) if above not in skipped]


def _footnotes(
    first_column: pl.Series, lines: Sequence[int], trailing_text_rows: list[int], empty: Collection[int]
) -> list[int]:
    """A trailing text-only row is data with missing values, unless it follows a blank or its column is not text."""
    for index, row in enumerate(trailing_text_rows):
        if row == 0:
            continue
        follows_blank = row - 1 in empty or lines[row] > lines[row - 1] + 1
        cells_above = first_column[:row][-20:]
        if follows_blank or not any(cell and cell_kind(str(cell).strip()) == "text" for cell in cells_above):
            return trailing_text_rows[index:]
    return []


def _is_totals_row(columns: list[pl.Series], row: int, earlier_totals: EarlierTotals) -> bool:
    """A row labelled "Total" needs one number to be its column's sum. One with a blank first cell needs all to be."""
    if row < 2:
        return False
    cells = ["" if series[row] is None else str(series[row]).strip(PADDING) for series in columns]
    words = [cell for cell in cells if cell_kind(cell) == "text"]
    numeric = [index for index, cell in enumerate(cells) if cell.strip() and cell not in words]
    is_labelled = len(words) == 1 and _TOTAL_LABEL.fullmatch(words[0])
    is_unlabelled = not words and not cells[0] and row > 4 and len(numeric) > 1
    if not numeric or not (is_labelled or is_unlabelled):
        return False
    totals = zip(numeric, earlier_totals(numeric), strict=True)
    are_sums = (_is_sum_of_rows_above(columns[index], row, earlier) for index, earlier in totals)
    return any(are_sums) if is_labelled else all(are_sums)


def _is_sum_of_rows_above(series: pl.Series, row: int, earlier: Array) -> bool:
    parses = _parse_both_ways(series.head(row + 1))
    above = earlier + _sums_and_counts(values.head(row) for values in parses)
    return any(
        values[row] and count > 1 and abs(total - values[row]) <= _TOTAL_RELATIVE_TOLERANCE * abs(values[row])
        for values, (total, count) in zip(parses, above, strict=True)
    )


def _parse_both_ways(series: pl.Series) -> list[pl.Series]:
    """The column as floats, with decimal points and with decimal commas."""
    if series.dtype.is_numeric():
        return [series.cast(pl.Float64)] * 2
    parse = parse_numbers(nullify_markers(series.cast(pl.String), ()))
    return [parse.default.cast(pl.Float64), parse.alternative.cast(pl.Float64)]


def _sums_and_counts(parses: Iterable[pl.Series]) -> Array:
    return np.array([(values.sum(), (values != 0).sum()) for values in parses], np.float64)
