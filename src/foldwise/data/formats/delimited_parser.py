"""A piece of delimited text as rows. Polars parses it where that can be shown to be right, and else Python does."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import polars as pl

from foldwise.data.formats.delimited_chunks import Piece, quotes_are_regular
from foldwise.data.formats.delimited_records import GAPS, Record
from foldwise.data.formats.options import WHITESPACE
from foldwise.data.formats.rows import Body, ragged_error
from foldwise.data.parsing.missing import PADDING
from foldwise.data.table.limits import MAX_CELL_CHARACTERS

_BATCH_CELLS, _BLOCK_BYTES = 200_000, 2**18
# More lines than this with a single cell are not titles.
_LONE_LINES = 1000


def parse_piece(piece: Piece, separator: str, types: list[pl.DataType]) -> Body:
    """The columns have `types` if every cell suits its own, and are otherwise all text."""
    if (frame := _regular_body(piece, separator, types)) is not None:
        return Body(frame, _lines(frame, piece.first_line, b'"' in piece.text))
    return _irregular_body(piece.records(separator), len(types))


def _regular_body(piece: Piece, separator: str, types: list[pl.DataType]) -> pl.DataFrame | None:
    """The rows, if each has the right number of cells and no blank line lies between them."""
    text, width = piece.text, len(types)
    start = _line_start(text, piece.skip + 1)
    if separator in (WHITESPACE, GAPS) or start is None:
        return None
    # Polars would drop a code's leading zeros unseen.
    body = None if pl.Int64 in types and _has_padded_digits(text, separator) else _parse(piece, separator, types)
    if body is None and any(dtype != pl.String for dtype in types):
        body = _parse(piece, separator, [pl.String()] * width)
    if body is None:
        return None
    # Blank lines at the end come back as rows of nulls.
    ending = text[-4096:] if piece.is_last else b""
    body = body.head(len(body) - max(0, ending[len(ending.rstrip(b"\r\n")) :].count(b"\n") - 1))
    texts = [series for series in body.iter_columns() if series.dtype == pl.String]
    is_quoted = text.find(b'"', start) >= 0
    if b"\r" in text and any(series.str.contains("\r", literal=True).any() for series in texts):
        return None
    holds_quotes = is_quoted and any(series.str.contains('["\n]').any() for series in texts)
    if holds_quotes and not quotes_are_regular(text, start, separator):
        return None
    if any((series.str.len_bytes() > MAX_CELL_CHARACTERS).any() for series in texts):
        return None
    # Polars pads a short row with nulls, so where the last column has any, the separators are counted.
    if body.to_series(-1).has_nulls():
        inside = sum(series.str.count_matches(separator, literal=True).sum() for series in texts) if is_quoted else 0
        if _count(text, start, separator) != len(body) * (width - 1) + inside:
            return None
    return body


def _lines(body: pl.DataFrame, first: int, is_quoted: bool) -> Sequence[int]:
    texts = [series for series in body.iter_columns() if is_quoted and series.dtype == pl.String]
    broken = [series for series in texts if series.str.contains("\n", literal=True).any()]
    if not broken:
        return range(first, first + len(body))
    heights = 1 + np.sum([series.str.count_matches("\n", literal=True).fill_null(0) for series in broken], axis=0)
    lines: list[int] = (first + np.cumsum(heights) - heights).tolist()
    return lines


def _line_start(text: bytes, line: int) -> int | None:
    """Where the line starts, unless lines end with a lone carriage return, which Polars does not count."""
    ends = [0]
    for _ in range(line):
        ends.append(text.find(b"\n", ends[-1]) + 1 or len(text))
    return ends[-2] if text.count(b"\r", 0, ends[-1]) == text.count(b"\r\n", 0, ends[-1]) else None


def _count(text: bytes, start: int, separator: str) -> int:
    codes = np.frombuffer(text, np.uint8)
    blocks = range(start, len(codes), _BLOCK_BYTES)
    return sum(int(np.count_nonzero(codes[block : block + blocks.step] == ord(separator))) for block in blocks)


def _has_padded_digits(text: bytes, separator: str) -> bool:
    """Whether a cell may open with a zero and two more digits. Line ends, blanks and quotes all come before a comma."""
    codes = np.frombuffer(text, np.uint8)
    for start in range(0, len(codes), _BLOCK_BYTES):
        block = codes[start : start + _BLOCK_BYTES + 3]
        is_digit, opens = block - np.uint8(ord("0")) < 10, block[:-3] <= ord(",")
        if separator > ",":
            opens |= block[:-3] == ord(separator)
        if (opens & (block[1:-2] == ord("0")) & is_digit[2:-1] & is_digit[3:]).any():
            return True
    return text.startswith(b"0") and text[:3].isdigit()


def _parse(piece: Piece, separator: str, types: list[pl.DataType]) -> pl.DataFrame | None:
    schema = {f"column_{index + 1}": dtype for index, dtype in enumerate(types)}
    try:
        body = pl.read_csv(piece.text, has_header=False, separator=separator, skip_lines=piece.skip, schema=schema)
    except pl.exceptions.PolarsError:
        return None
    floats = [series for series in body.iter_columns() if series.dtype == pl.Float64]
    # The sum is finite only if every cell is. "inf" and "nan" are judged as text, where their lines are known.
    if not all(math.isfinite(series.sum()) for series in floats):
        return None
    return body


def _irregular_body(records: Iterator[Record], width: int) -> Body:
    lines, lone = list[int](), list[int]()

    def rows() -> Iterator[list[str]]:
        for record in records:
            cells = record.cells
            if len(cells) != width:
                if record.is_comment(width) or not record.filled:
                    continue
                if len(cells) == 1 and len(lone) < _LONE_LINES:
                    lone.append(record.line)
                elif len(cells) < width or any(cell.strip(PADDING) for cell in cells[width:]):
                    raise ragged_error(*((lone[0], 1) if len(cells) == 1 else (record.line, len(cells))), width)
                cells = cells[:width] + [""] * (width - len(cells))
            lines.append(record.line)
            yield cells

    remaining, batches = rows(), []
    while batch := list(islice(remaining, _BATCH_CELLS // width + 1)):
        batches.append(pl.Series([cell for cells in batch for cell in cells], dtype=pl.String))
    flat = pl.concat(batches) if batches else pl.Series(dtype=pl.String)
    flat = flat.rechunk()
    body = pl.DataFrame([flat.gather_every(width, index).alias(f"column_{index + 1}") for index in range(width)])
    return Body(body, lines, lone)
