"""Delimited text, which is always parsed a piece at a time, so that its bytes are never held whole."""

from collections import deque
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, replace
from itertools import islice

from foldwise.data.formats.cells import Cells
from foldwise.data.formats.concatenation import Stack, plain_columns, still_plain
from foldwise.data.formats.delimited_chunks import Cutter, Piece
from foldwise.data.formats.delimited_parser import parse_piece
from foldwise.data.formats.delimited_records import first_records, read_records
from foldwise.data.formats.header import Layout, find_layout
from foldwise.data.formats.options import ReadOptions, Trained
from foldwise.data.formats.rows import Body, Sieve, ragged_error
from foldwise.data.formats.separator import declared_separator, find_separator
from foldwise.data.table.limits import require_memory
from foldwise.threads import thread_pool

_TEXT_CELL_BYTES, _BYTES_AT_ONCE = 24, 10 * 2**20


@dataclass(frozen=True)
class Delimited:
    texts: Iterator[bytes]
    again: Callable[[], Iterator[bytes]]
    """Gives the same texts once more, from the start."""
    read: ReadOptions
    trained: Trained

    def batches(self) -> Iterator[Cells]:
        """A batch for about each of `texts`. Its cells are text, except for a model's plain numbers."""
        cutter, (separator, layout, sample) = self._opened()
        columns = plain_columns(sample if self.trained.numbers else [], layout, self.read, self.trained)

        def bodies(cutter: Cutter, sieve: Sieve) -> Iterator[tuple[Body, bool]]:
            types = [plain.dtype for plain in columns]
            for piece in cutter.pieces(separator, layout):
                body = parse_piece(piece, separator, types)
                types = list(map(still_plain, body.frame, types))
                yield sieve.sifted(body, piece.is_last), piece.is_last

        def earlier() -> Iterator[Body]:
            return (body for body, _ in islice(bodies(self._cutter(self.again()), Sieve(layout)), sieve.parts))

        sieve = Sieve(layout, earlier)
        for body, is_last in bodies(cutter, sieve):
            yield replace(sieve.named(body), separator=separator, is_last=is_last)

    def whole(self, size: int, is_packed: bool) -> Cells:
        """Columns of plain numbers are held as numbers. `size` is the file's, or 0 if that is not known."""
        cutter, (separator, layout, sample) = self._opened()
        columns = plain_columns(sample, layout, self.read, self.trained)
        while True:
            stack = Stack(columns, self.read.missing, is_packed)
            sieve, done = Sieve(layout, stack.parts.__iter__), 0
            for piece, body in _parsed(cutter.pieces(separator, layout, size), separator, stack, is_packed):
                stack.add(sieve.sifted(body, piece.is_last), piece.is_last)
                done += len(piece.text)
                require_memory(stack.size * max(1, size / done), "Reading this table")
            if not stack.has_lost_text:
                return replace(stack.cells(sieve), separator=separator)
            # Some column turned out to hold more than plain numbers, and only its text can say what.
            cutter, columns = self._cutter(self.again()), stack.columns

    def _cutter(self, texts: Iterator[bytes]) -> Cutter:
        return Cutter(texts, self.read.skip_lines or 0)

    def _opened(self) -> tuple[Cutter, tuple[str, Layout, list[list[str]]]]:
        cutter = self._cutter(self.texts)
        return cutter, _dialect(cutter.top, self.read, self.trained.names)


def _parsed(pieces: Iterator[Piece], separator: str, stack: Stack, is_frugal: bool) -> Iterator[tuple[Piece, Body]]:
    """Several are parsed at once while the next is read, since Polars keeps few cores busy with one of this size.

    The first goes alone, because it shows which columns the others must parse as text. So do all where memory
    matters more, since each thread leaves some behind.
    """
    for piece in pieces if is_frugal else islice(pieces, 1):
        yield piece, parse_piece(piece, separator, stack.parsed_as)
    started: deque[tuple[Piece, Future[Body]]] = deque()
    for piece in pieces:
        started.append((piece, thread_pool().submit(parse_piece, piece, separator, list(stack.parsed_as))))
        while started and (piece.is_last or sum(len(waiting.text) for waiting, _ in started) > _BYTES_AT_ONCE):
            oldest, parsing = started.popleft()
            yield oldest, parsing.result()


def _dialect(text: bytes, read: ReadOptions, trained: Collection[str]) -> tuple[str, Layout, list[list[str]]]:
    """The separator, the layout and the first rows."""
    declared = declared_separator(text)
    skip = max(read.skip_lines or 0, bool(declared))
    separator = read.separator or declared or find_separator(text, skip)
    head = list(first_records(read_records(text, separator, skip)))
    layout = find_layout(head, read.header, read.skip_lines is not None, trained)
    # R quotes its row labels. Without quotes, the extra cell is likelier the end of a number with a decimal comma.
    if layout.has_row_labels and separator == "," and b'"' not in text:
        raise ragged_error(layout.first_line, layout.width, layout.width - 1)
    sample = [record.cells for record in head if record.line >= layout.first_line]
    rows = len(text) * len(sample) / sum(len(cell) + 1 for cells in sample for cell in cells)
    require_memory(len(text) + rows * layout.width * _TEXT_CELL_BYTES, "Reading this table")
    return separator, layout, sample
