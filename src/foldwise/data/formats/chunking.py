"""Splitting a stream of delimited text into chunks at record boundaries."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np

from foldwise.data.formats.header import TableLayout
from foldwise.data.formats.records import RawRecord, read_records
from foldwise.data.table.limits import MAX_CELL_CHARACTERS
from foldwise.errors import InputError

# A head this long gives the same separator and header as the whole text would.
_HEAD_LINES = 6000
_HEAD_BYTES = 2**25
# A record that has not ended after this many bytes is malformed, so it is passed on for the parser to report.
_MAX_RECORD_BYTES = 16 * MAX_CELL_CHARACTERS
_MAX_QUOTE_BACKTRACKS = 8
# Each column of a chunk has a fixed cost, so a wide table gets larger chunks: this many bytes for each column.
_BYTES_PER_COLUMN = 2**15
_MIN_CHUNKS = 8
_LINE_END = re.compile(rb"\r\n?|\n|\Z")


@dataclass(frozen=True, eq=False)
class TextChunk:
    """Whole records of delimited text, in UTF-8."""

    text: bytes
    lines_before: int
    """The number of the file's lines that precede `text`."""
    skip_lines: int
    """The number of lines in `text` above the first row. Only the first chunk has any."""
    is_last: bool

    @property
    def first_line(self) -> int:
        return self.lines_before + self.skip_lines + 1

    def records(self, separator: str) -> Iterator[RawRecord]:
        return read_records(self.text, separator, self.skip_lines, self.lines_before)


class ChunkSplitter:
    """Buffers UTF-8 blocks that end anywhere. It reads one block ahead, to know which chunk is the last."""

    def __init__(self, blocks: Iterator[bytes], skip_lines: int) -> None:
        self._blocks = blocks
        self._buffer = next(blocks, b"")
        self._next_block = next(blocks, None)
        while not self._is_exhausted and len(self._buffer) < _HEAD_BYTES:
            if _count_lines(self._buffer) > skip_lines + _HEAD_LINES:
                break
            self._fill_buffer()

    @property
    def _is_exhausted(self) -> bool:
        return self._next_block is None

    @property
    def head(self) -> bytes:
        """The start of the text, in whole lines. Valid until `chunks` is called."""
        if self._is_exhausted:
            return self._buffer
        return self._buffer[: _last_line_start(self._buffer, len(self._buffer)) or None]

    def chunks(self, separator: str, layout: TableLayout, file_bytes: int = 0) -> Iterator[TextChunk]:
        """Pass `file_bytes` for a file that will be held whole in memory, which allows larger chunks."""
        min_bytes = min(_BYTES_PER_COLUMN * layout.width, max(_HEAD_BYTES, file_bytes // _MIN_CHUNKS))
        lines_before = 0
        skip_lines = layout.first_line - 1
        while not self._is_exhausted:
            boundary = _last_record_start(self._buffer, separator, skip_lines) if len(self._buffer) >= min_bytes else 0
            if boundary or len(self._buffer) > max(min_bytes, _MAX_RECORD_BYTES):
                end = boundary or len(self._buffer)
                text = self._buffer[:end]
                self._buffer = self._buffer[end:]
                yield TextChunk(text, lines_before, skip_lines, is_last=False)
                lines_before += _count_lines(text)
                skip_lines = 0
                if not boundary:
                    raise InputError(f"A row after line {lines_before} has over {_MAX_RECORD_BYTES:,} bytes.")
            self._fill_buffer(min_bytes)
        yield TextChunk(self._buffer, lines_before, skip_lines, is_last=True)

    def _fill_buffer(self, min_bytes: int = 0) -> None:
        """Append one block, and then more until the buffer has `min_bytes`."""
        blocks = [self._buffer]
        while self._next_block is not None and (len(blocks) == 1 or sum(map(len, blocks)) < min_bytes):
            blocks.append(self._next_block)
            self._next_block = next(self._blocks, None)
        self._buffer = b"".join(blocks)


def quotes_are_well_formed(text: bytes, start: int, separator: str) -> bool:
    """Whether each quote from `start` on opens a cell, closes one or is doubled. Parsers disagree on any other."""
    codes = np.frombuffer(text, np.uint8)
    quotes = np.flatnonzero(codes[start:] == ord('"')) + start
    is_boundary = np.isin(np.arange(256), list(f'{separator}"\r\n'.encode()))
    before_opening = codes[np.maximum(quotes[::2] - 1, 0)]
    after_closing = codes[np.minimum(quotes[1::2] + 1, len(codes) - 1)]
    return len(quotes) % 2 == 0 and bool(is_boundary[before_opening].all() and is_boundary[after_closing].all())


def _count_lines(text: bytes) -> int:
    """The number of line endings: LF, CRLF or a lone CR."""
    lone_returns = text.count(b"\r") - text.count(b"\r\n") if b"\r" in text else 0
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n"))) + lone_returns


def _offset_after_lines(text: bytes, count: int) -> int:
    return max((match.end() for match in islice(_LINE_END.finditer(text), count)), default=0)


def _last_line_start(text: bytes, stop: int) -> int:
    """The offset of the last line in `text[:stop]` that is not empty."""
    while stop and text[stop - 1] in b"\r\n":
        stop -= 1
    line_feed = text.rfind(b"\n", 0, stop)
    return max(line_feed, text.rfind(b"\r", line_feed + 1, stop)) + 1


def _last_record_start(text: bytes, separator: str, skip_lines: int) -> int:
    """The offset of a record near the end of `text`, or 0 if only the first record's start is known."""
    start = _offset_after_lines(text, skip_lines)
    end = _last_line_start(text, len(text))
    if text.find(b'"', start, end) < 0:
        return end if end > start else 0
    # After an odd number of quotes, a line starts inside a quoted cell.
    for _ in range(_MAX_QUOTE_BACKTRACKS):
        if text.count(b'"', start, end) % 2 == 0:
            break
        end = _last_line_start(text, text.rfind(b'"', 0, end) + 1)
    if end > start and quotes_are_well_formed(text[:end], start, separator):
        return end
    whole_lines = text[: _last_line_start(text, len(text))]
    record_lines = []
    # A quoted cell may continue in the next block. If it does not, the parser meets the same error and reports it.
    with suppress(InputError):
        for record in read_records(whole_lines, separator, skip_lines):
            record_lines.append(record.line)
    return _offset_after_lines(whole_lines, record_lines[-1] - 1) if len(record_lines) > 1 else 0
