"""Cutting a stream of delimited text between its records."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np

from foldwise.data.formats.delimited_records import Record, read_records
from foldwise.data.formats.header import Layout
from foldwise.data.table.limits import MAX_CELL_CHARACTERS
from foldwise.errors import InputError

# Enough of the top to find the separator and the header in, as from the whole text.
_HEAD_LINES, _HEAD_BYTES = 6000, 2**25
# A record that has not ended after this many bytes never will, so the parser may report it.
_LONGEST_RECORD = 16 * MAX_CELL_CHARACTERS
_QUOTATIONS_TRIED = 8
# Each column of a piece has a fixed cost, which a wide table would pay for every few rows.
_BYTES_A_COLUMN, _FEWEST_PIECES = 2**15, 8
_LINE_END = re.compile(rb"\r\n?|\n|\Z")


@dataclass(frozen=True, eq=False)
class Piece:
    text: bytes
    lines_before: int
    """How many of the file's lines come before this text."""
    skip: int
    """How many of its own lines lie above the rows."""
    is_last: bool

    @property
    def first_line(self) -> int:
        return self.lines_before + self.skip + 1

    def records(self, separator: str) -> Iterator[Record]:
        return read_records(self.text, separator, self.skip, self.lines_before)


class Cutter:
    def __init__(self, texts: Iterator[bytes], skip: int) -> None:
        self._texts = texts
        self._text, self._following = next(texts, b""), next(texts, None)
        while self._following is not None and len(self._text) < _HEAD_BYTES:
            if _line_count(self._text) > skip + _HEAD_LINES:
                break
            self._read_on()

    @property
    def _is_whole(self) -> bool:
        """Whether all the text has been read."""
        return self._following is None

    @property
    def top(self) -> bytes:
        return self._text if self._is_whole else self._text[: _last_line(self._text, len(self._text)) or None]

    def pieces(self, separator: str, layout: Layout, size: int = 0) -> Iterator[Piece]:
        """Each starts with a record, except that the first has the lines above the rows.

        The `size` of a file that will be held whole allows larger pieces.
        """
        least = min(_BYTES_A_COLUMN * layout.width, max(_HEAD_BYTES, size // _FEWEST_PIECES))
        lines_before, skip = 0, layout.first_line - 1
        while not self._is_whole:
            end = _last_record(self._text, separator, skip) if len(self._text) >= least else 0
            if end or len(self._text) > max(least, _LONGEST_RECORD):
                text, self._text = self._text[: end or None], self._text[end or len(self._text) :]
                yield Piece(text, lines_before, skip, is_last=False)
                lines_before, skip = lines_before + _line_count(text), 0
                if not end:
                    raise InputError(f"A row after line {lines_before} has over {_LONGEST_RECORD:,} bytes.")
            self._read_on(least)
        yield Piece(self._text, lines_before, skip, is_last=True)

    def _read_on(self, least: int = 0) -> None:
        """Take another text, or as many as make `least` bytes."""
        texts = [self._text]
        while self._following is not None and (len(texts) == 1 or sum(map(len, texts)) < least):
            texts.append(self._following)
            self._following = next(self._texts, None)
        self._text = b"".join(texts)


def _line_count(text: bytes) -> int:
    returns = text.count(b"\r") - text.count(b"\r\n") if b"\r" in text else 0
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n"))) + returns


def _after_lines(text: bytes, count: int) -> int:
    return max((found.end() for found in islice(_LINE_END.finditer(text), count)), default=0)


def _last_line(text: bytes, stop: int) -> int:
    """Where the last line that is not blank starts, of those before `stop`."""
    while stop and text[stop - 1] in b"\r\n":
        stop -= 1
    feed = text.rfind(b"\n", 0, stop)
    return max(feed, text.rfind(b"\r", feed + 1, stop)) + 1


def _last_record(text: bytes, separator: str, skip: int) -> int:
    """Where a late record starts, or 0 if none is known to but the first."""
    start = _after_lines(text, skip)
    end = _last_line(text, len(text))
    if text.find(b'"', start, end) < 0:
        return end if end > start else 0
    for _ in range(_QUOTATIONS_TRIED):
        if text.count(b'"', start, end) % 2 == 0:
            break
        end = _last_line(text, text.rfind(b'"', 0, end) + 1)
    if end > start and quotes_are_regular(text[:end], start, separator):
        return end
    whole_lines, starts = text[: _last_line(text, len(text))], []
    with suppress(InputError):  # A quotation may go on in the next text. If not, the fault is met again.
        for record in read_records(whole_lines, separator, skip):
            starts.append(record.line)
    return _after_lines(whole_lines, starts[-1] - 1) if len(starts) > 1 else 0


def quotes_are_regular(text: bytes, start: int, separator: str) -> bool:
    """Whether every quotation opens and closes a cell, or doubles a mark. Parsers differ on any other."""
    codes = np.frombuffer(text, np.uint8)
    marks = np.flatnonzero(codes[start:] == ord('"')) + start
    is_edge = np.isin(np.arange(256), list(f'{separator}"\r\n'.encode()))
    before, after = np.maximum(marks[::2] - 1, 0), np.minimum(marks[1::2] + 1, len(codes) - 1)
    return len(marks) % 2 == 0 and bool(is_edge[codes[before]].all() and is_edge[codes[after]].all())
