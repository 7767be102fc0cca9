"""Parsing a chunk of delimited text: with Polars where its result can be verified, and otherwise in Python."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import polars as pl

from foldwise.data.formats.chunking import TextChunk, quotes_are_well_formed
from foldwise.data.formats.options import WHITESPACE
from foldwise.data.formats.records import MULTIPLE_SPACES, RawRecord
from foldwise.data.formats.row_filter import RowBlock, ragged_row_error
from foldwise.data.parsing.missing import PADDING
from foldwise.data.parsing.names import numbered_name
from foldwise.data.table.limits import MAX_CELL_CHARACTERS

# The Python parser hands its strings to Polars in batches of this many.
_BATCH_CELLS = 200_000
_SCAN_BYTES = 2**18
# More single-cell lines than this cannot all be titles.
_MAX_SINGLE_CELL_LINES = 1000


def parse_chunk(chunk: TextChunk, separator: str, dtypes: list[pl.DataType]) -> RowBlock:
    """The chunk's rows. The columns have `dtypes` if every cell parses as its column's, and are otherwise all text."""
    frame = _parse_with_polars(chunk, separator, dtypes)
    if frame is None:
        return _parse_in_python(chunk.records(separator), len(dtypes))
    return RowBlock(frame, _line_numbers(frame, chunk.first_line, has_quotes=b'"' in chunk.text))


def _parse_with_polars(chunk: TextChunk, separator: str, dtypes: list[pl.DataType]) -> pl.DataFrame | None:
    """The rows, or `None` unless each has the right number of cells and no blank line lies between them."""
    start = _line_offset(chunk.text, chunk.skip_lines + 1)
    if separator in (WHITESPACE, MULTIPLE_SPACES) or start is None:
        return None
    # Polars would silently drop the leading zeros of a code such as 02134.
    may_lose_zeros = pl.Int64 in dtypes and _may_have_leading_zeros(chunk.text, separator)
    frame = None if may_lose_zeros else _read_csv(chunk, separator, dtypes)
    if frame is None and any(dtype != pl.String for dtype in dtypes):
        frame = _read_csv(chunk, separator, [pl.String()] * len(dtypes))
    if frame is None:
        return None
    if chunk.is_last:
        # Polars returns trailing blank lines as rows of nulls.
        frame = frame.head(len(frame) - _count_trailing_blank_lines(chunk.text))
    return frame if _is_verified(frame, chunk.text, start, separator) else None


def _read_csv(chunk: TextChunk, separator: str, dtypes: list[pl.DataType]) -> pl.DataFrame | None:
    schema = {numbered_name(index): dtype for index, dtype in enumerate(dtypes)}
    try:
        frame = pl.read_csv(
            chunk.text, has_header=False, separator=separator, skip_lines=chunk.skip_lines, schema=schema
        )
    except pl.exceptions.PolarsError:
        return None
    # A sum is finite only if every cell is. "inf" and "nan" must stay text, so that an error can cite them.
    floats = [series for series in frame.iter_columns() if series.dtype == pl.Float64]
    return frame if all(math.isfinite(series.sum()) for series in floats) else None


def _is_verified(frame: pl.DataFrame, text: bytes, start: int, separator: str) -> bool:
    """Whether the Python parser would read `text[start:]` as Polars did."""
    text_columns = [series for series in frame.iter_columns() if series.dtype == pl.String]
    has_quotes = text.find(b'"', start) >= 0
    if b"\r" in text and any(series.str.contains("\r", literal=True).any() for series in text_columns):
        return False
    quoting_matters = has_quotes and any(series.str.contains('["\n]').any() for series in text_columns)
    if quoting_matters and not quotes_are_well_formed(text, start, separator):
        return False
    if any((series.str.len_bytes() > MAX_CELL_CHARACTERS).any() for series in text_columns):
        return False
    if not frame.to_series(-1).has_nulls():
        return True
    # Polars pads a short row with nulls, so only a count of the separators can rule one out.
    expected = len(frame) * (frame.width - 1)
    if has_quotes:
        expected += sum(int(series.str.count_matches(separator, literal=True).sum()) for series in text_columns)
    return _count_separators(text, start, separator) == expected


def _line_numbers(frame: pl.DataFrame, first_line: int, has_quotes: bool) -> Sequence[int]:
    """The line that each row starts on, allowing for line breaks inside quoted cells."""
    text_columns = [series for series in frame.iter_columns() if has_quotes and series.dtype == pl.String]
    multiline = [series for series in text_columns if series.str.contains("\n", literal=True).any()]
    if not multiline:
        return range(first_line, first_line + len(frame))
    breaks = [series.str.count_matches("\n", literal=True).fill_null(0) for series in multiline]
    lines_per_row = 1 + np.sum(breaks, axis=0)
    lines: list[int] = (first_line + np.cumsum(lines_per_row) - lines_per_row).tolist()
    return lines


def _line_offset(text: bytes, line: int) -> int | None:
    """The offset of a line, counted from 1. `None` if lines end with a lone CR, which Polars does not count."""
    start = 0
    end = 0
    for _ in range(line):
        start = end
        end = text.find(b"\n", start) + 1 or len(text)
    return start if text.count(b"\r", 0, end) == text.count(b"\r\n", 0, end) else None


def _count_trailing_blank_lines(text: bytes) -> int:
    tail = text[-4096:]
    line_endings = tail[len(tail.rstrip(b"\r\n")) :]
    return max(0, line_endings.count(b"\n") - 1)


def _count_separators(text: bytes, start: int, separator: str) -> int:
    codes = np.frombuffer(text, np.uint8)
    offsets = range(start, len(codes), _SCAN_BYTES)
    return sum(int(np.count_nonzero(codes[offset : offset + _SCAN_BYTES] == ord(separator))) for offset in offsets)


def _may_have_leading_zeros(text: bytes, separator: str) -> bool:
    """Whether any cell may start with a zero and two more digits."""
    codes = np.frombuffer(text, np.uint8)
    for offset in range(0, len(codes), _SCAN_BYTES):
        block = codes[offset : offset + _SCAN_BYTES + 3]
        is_digit = block - np.uint8(ord("0")) < 10
        # In ASCII, line endings, blanks and quotes all come before the comma, so one comparison finds them.
        precedes_cell = block[:-3] <= ord(",")
        if separator > ",":
            precedes_cell |= block[:-3] == ord(separator)
        if (precedes_cell & (block[1:-2] == ord("0")) & is_digit[2:-1] & is_digit[3:]).any():
            return True
    return text.startswith(b"0") and text[:3].isdigit()


def _parse_in_python(records: Iterator[RawRecord], width: int) -> RowBlock:
    """The rows as text. Comments and blank records are dropped, and any other ragged record is an error."""
    lines: list[int] = []
    single_cell_lines: list[int] = []

    def padded_rows() -> Iterator[list[str]]:
        for record in records:
            cells = record.cells
            if len(cells) != width:
                if record.is_comment(width) or not record.filled_count:
                    continue
                if len(cells) == 1:
                    if len(single_cell_lines) >= _MAX_SINGLE_CELL_LINES:
                        raise ragged_row_error(single_cell_lines[0], 1, width)
                    single_cell_lines.append(record.line)
                elif len(cells) < width or any(cell.strip(PADDING) for cell in cells[width:]):
                    raise ragged_row_error(record.line, len(cells), width)
                cells = cells[:width] + [""] * (width - len(cells))
            lines.append(record.line)
            yield cells

    rows = padded_rows()
    batches = []
    while batch := list(islice(rows, _BATCH_CELLS // width + 1)):
        batches.append(pl.Series([cell for cells in batch for cell in cells], dtype=pl.String))
    row_major = pl.concat(batches) if batches else pl.Series(dtype=pl.String)
    row_major = row_major.rechunk()
    frame = pl.DataFrame([row_major.gather_every(width, index).alias(numbered_name(index)) for index in range(width)])
    return RowBlock(frame, lines, single_cell_lines)
