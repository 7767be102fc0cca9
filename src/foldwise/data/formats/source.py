"""From a path to cells, whole or in batches. The format is told by the contents, since people name files freely."""

import gzip
import io
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from foldwise.data.formats.cells import Cells
from foldwise.data.formats.delimited import Delimited
from foldwise.data.formats.json import is_json, read_json
from foldwise.data.formats.options import ReadOptions, Trained
from foldwise.data.formats.parquet import folder_parts, read_parquet
from foldwise.data.formats.text import Decoder
from foldwise.data.table.limits import require_memory, require_unpacked
from foldwise.errors import InputError

STANDARD_INPUT = "-"
_GZIP, _PARQUET, _WORKBOOKS = b"\x1f\x8b", b"PAR1\x15", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_BLOCK = 2**22
# The bytes, and at the least as much again for the columns.
_LEAST_COPIES = 2


@contextmanager
def opened(path: str | os.PathLike[str], batch_bytes: int | None, is_packed: bool) -> Iterator["Source"]:
    """With `batch_bytes`, text and Parquet come in batches of about that size. Otherwise a table is one batch."""
    place = Path(path).expanduser()
    with _file_errors(), ExitStack() as cleanup:
        if os.fspath(path) != STANDARD_INPUT and (place.is_dir() or (place.is_file() and place.stat().st_size)):
            yield Source(place, batch_bytes, is_packed)
            return
        pipe = sys.stdin.buffer if os.fspath(path) == STANDARD_INPUT else cleanup.enter_context(place.open("rb"))
        copy = cleanup.enter_context(SpooledTemporaryFile(batch_bytes or _BLOCK))
        yield Source(_Pipe(pipe, copy), batch_bytes, is_packed)


@dataclass(frozen=True, eq=False)
class _Pipe:
    stream: IO[bytes]
    copy: IO[bytes]
    """What has been read so far, which may be wanted again."""

    def read(self, offset: int, size: int) -> bytes:
        self.copy.seek(offset)
        if not (data := self.copy.read(size)):
            self.copy.write(data := self.stream.read(size))
        return data


class _PipeReader(io.RawIOBase):
    def __init__(self, pipe: _Pipe) -> None:
        self._pipe, self._offset = pipe, 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._offset

    def readinto(self, buffer: Any) -> int:
        data = self._pipe.read(self._offset, len(buffer))
        buffer[: len(data)] = data
        self._offset += len(data)
        return len(data)


@dataclass(frozen=True, eq=False)
class Source:
    """A file, a folder or a pipe. It can be read again, for what only the whole table can settle."""

    origin: Path | _Pipe
    batch_bytes: int | None
    is_packed: bool
    """Whether a whole table's pieces are `packed`."""

    def batches(self, read: ReadOptions, trained: Trained) -> Iterator[Cells]:
        path = self.origin if isinstance(self.origin, Path) else None
        if path is not None and path.is_dir():
            _refuse_sheet(read)
            yield from read_parquet(folder_parts(path), self.batch_bytes, self.is_packed)
            return
        size = path.stat().st_size if path else 0
        with _file_errors(), self._open() as file:
            if path is not None and file.peek().startswith(_PARQUET):
                _refuse_sheet(read)
                yield from read_parquet({path: {}}, self.batch_bytes, self.is_packed)
                return
            for cells in self._from_bytes(_blocks(file, self.batch_bytes or _BLOCK), size, read, trained):
                if size and not cells.is_last:  # The reader is a block ahead of the rows.
                    cells = replace(cells, share=max(1, file.tell() - (self.batch_bytes or 0)) / size)
                yield cells

    def _texts(self, read: ReadOptions) -> Iterator[bytes]:
        with self._open() as file:
            yield from Decoder(read.encoding).as_utf8(_blocks(file, self.batch_bytes or _BLOCK))

    def _open(self) -> io.BufferedReader:
        return self.origin.open("rb") if isinstance(self.origin, Path) else io.BufferedReader(_PipeReader(self.origin))

    def _from_bytes(self, blocks: Iterator[bytes], size: int, read: ReadOptions, trained: Trained) -> Iterator[Cells]:
        start, blocks = _peeked(blocks)
        if start.startswith(_WORKBOOKS):
            from foldwise.data.formats.workbook import read_workbook

            yield read_workbook(_joined(blocks), read, trained.names)
            return
        _refuse_sheet(read)
        if start.startswith(_PARQUET):
            yield from read_parquet({_joined(blocks): {}}, self.batch_bytes, self.is_packed)
            return
        decoder = Decoder(read.encoding)
        start, texts = _peeked(decoder.as_utf8(blocks))
        try:
            if is_json(start):
                batches = iter([read_json(_joined(texts))])
            else:
                text = Delimited(texts, lambda: self._texts(read), read, trained)
                batches = text.batches() if self.batch_bytes else iter([text.whole(size, self.is_packed)])
            for cells in batches:
                yield replace(cells, notes=(*decoder.notes, *cells.notes))
        except UnicodeDecodeError:
            raise InputError("It is not UTF-8 text, or it was cut short. Name its encoding with --encoding.") from None


def _refuse_sheet(read: ReadOptions) -> None:
    if read.sheet is not None:
        raise InputError("It is not a workbook, so it has no sheets. Leave out --sheet.")


@contextmanager
def _file_errors() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise InputError("There is no such file.") from None
    except OSError as error:
        raise InputError(f"{error.strerror}.") from None


def _blocks(file: io.BufferedReader, size: int) -> Iterator[bytes]:
    """The file's bytes, unpacked."""
    if not file.peek().startswith(_GZIP):
        yield from iter(lambda: file.read(size), b"")
        return
    unpacked = gzip.GzipFile(fileobj=file, mode="rb")
    try:
        while block := unpacked.read(size):
            require_unpacked(unpacked.tell(), file.tell())
            yield block
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"It is damaged gzip ({error}).") from None


def _peeked(blocks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """Enough of the start to tell the format by, and all the blocks."""
    first = next(blocks, b"")
    return first[: 2**20], chain(iter([first]), blocks)


def _joined(blocks: Iterator[bytes]) -> bytes:
    """All of a stream whose size may not be known beforehand, unless it passes a limit."""
    whole = io.BytesIO(next(blocks, b""))
    whole.seek(0, io.SEEK_END)
    for block in blocks:
        require_memory(_LEAST_COPIES * (whole.tell() + len(block)), "Reading this table")
        whole.write(block)
    return whole.getvalue()
