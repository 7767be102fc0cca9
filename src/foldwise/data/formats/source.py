"""Opening a file, a folder or a pipe. The format is detected from the contents, since suffixes are unreliable."""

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

from foldwise.data.formats.delimited import DelimitedReader
from foldwise.data.formats.encoding import Utf8Transcoder
from foldwise.data.formats.json import is_json, read_json
from foldwise.data.formats.options import ReadOptions, TrainedColumns
from foldwise.data.formats.parquet import partitioned_files, read_parquet
from foldwise.data.formats.raw_table import RawTable
from foldwise.data.table.limits import require_memory, require_unpacked
from foldwise.errors import InputError

STANDARD_INPUT = "-"

_GZIP_MAGIC = b"\x1f\x8b"
_PARQUET_MAGIC = b"PAR1\x15"
# Zip (.xlsx, .ods) and OLE (.xls).
_WORKBOOK_MAGICS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_BLOCK_BYTES = 2**22
# A file that is read whole takes memory for its bytes, and at least as much again for its columns.
_MIN_MEMORY_PER_BYTE = 2


@contextmanager
def open_source(path: str | os.PathLike[str], batch_bytes: int | None, low_memory: bool) -> Iterator["TableSource"]:
    """Open a path, or "-" for standard input. Anything but a folder or a regular file is treated as a pipe."""
    location = Path(path).expanduser()
    is_stdin = os.fspath(path) == STANDARD_INPUT
    with _reporting_os_errors(), ExitStack() as cleanup:
        if not is_stdin and (location.is_dir() or (location.is_file() and location.stat().st_size)):
            yield TableSource(location, batch_bytes, low_memory)
            return
        stream = sys.stdin.buffer if is_stdin else cleanup.enter_context(location.open("rb"))
        spool = cleanup.enter_context(SpooledTemporaryFile(batch_bytes or _BLOCK_BYTES))
        yield TableSource(_SpooledPipe(stream, spool), batch_bytes, low_memory)


@dataclass(frozen=True, eq=False)
class _SpooledPipe:
    """A pipe that can be read again, because all that is read from it is copied to `spool`."""

    stream: IO[bytes]
    spool: IO[bytes]

    def read(self, offset: int, size: int) -> bytes:
        self.spool.seek(offset)
        data = self.spool.read(size)
        if not data:
            data = self.stream.read(size)
            self.spool.write(data)
        return data


class _PipeReader(io.RawIOBase):
    """One pass over a `_SpooledPipe`. Each reader has its own offset."""

    def __init__(self, pipe: _SpooledPipe) -> None:
        self._pipe = pipe
        self._offset = 0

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
class TableSource:
    """A file, a folder or a pipe. It can be read more than once, since some decisions need the whole table."""

    origin: Path | _SpooledPipe
    batch_bytes: int | None
    """The approximate size of a batch of delimited text or Parquet. With `None`, the table is a single batch."""
    low_memory: bool
    """Whether a table that is read whole has its chunks compacted. See `compact_chunk`."""

    def batches(self, read: ReadOptions, trained: TrainedColumns) -> Iterator[RawTable]:
        path = self.origin if isinstance(self.origin, Path) else None
        if path is not None and path.is_dir():
            _reject_sheet_option(read)
            yield from read_parquet(partitioned_files(path), self.batch_bytes, self.low_memory)
            return
        file_bytes = path.stat().st_size if path else 0
        with _reporting_os_errors(), self._open() as file:
            if path is not None and file.peek().startswith(_PARQUET_MAGIC):
                _reject_sheet_option(read)
                yield from read_parquet({path: {}}, self.batch_bytes, self.low_memory)
                return
            for raw in self._read_stream(self._blocks(file), file_bytes, read, trained):
                if file_bytes and not raw.is_last:
                    # The file's position is one block ahead of the rows.
                    raw = replace(raw, fraction_read=max(1, file.tell() - (self.batch_bytes or 0)) / file_bytes)
                yield raw

    def _read_stream(
        self, blocks: Iterator[bytes], file_bytes: int, read: ReadOptions, trained: TrainedColumns
    ) -> Iterator[RawTable]:
        start, blocks = _peek(blocks)
        if start.startswith(_WORKBOOK_MAGICS):
            from foldwise.data.formats.workbook import read_workbook

            yield read_workbook(_read_all(blocks), read, trained.names)
            return
        _reject_sheet_option(read)
        if start.startswith(_PARQUET_MAGIC):
            yield from read_parquet({_read_all(blocks): {}}, self.batch_bytes, self.low_memory)
            return
        transcoder = Utf8Transcoder(read.encoding)
        start, blocks = _peek(transcoder.transcode(blocks))
        try:
            if is_json(start):
                batches = iter([read_json(_read_all(blocks))])
            else:
                reader = DelimitedReader(blocks, lambda: self._reread_as_utf8(read.encoding), read, trained)
                if self.batch_bytes:
                    batches = reader.read_batches()
                else:
                    batches = iter([reader.read_whole(file_bytes, self.low_memory)])
            for raw in batches:
                yield replace(raw, notes=(*transcoder.notes, *raw.notes))
        except UnicodeDecodeError:
            raise InputError("It is not UTF-8 text, or it was cut short. Name its encoding with --encoding.") from None

    def _reread_as_utf8(self, encoding: str | None) -> Iterator[bytes]:
        with self._open() as file:
            yield from Utf8Transcoder(encoding).transcode(self._blocks(file))

    def _open(self) -> io.BufferedReader:
        return self.origin.open("rb") if isinstance(self.origin, Path) else io.BufferedReader(_PipeReader(self.origin))

    def _blocks(self, file: io.BufferedReader) -> Iterator[bytes]:
        """The file's bytes in blocks, decompressed if it is gzip."""
        size = self.batch_bytes or _BLOCK_BYTES
        if not file.peek().startswith(_GZIP_MAGIC):
            yield from iter(lambda: file.read(size), b"")
            return
        decompressed = gzip.GzipFile(fileobj=file, mode="rb")
        try:
            while block := decompressed.read(size):
                require_unpacked(decompressed.tell(), file.tell())
                yield block
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"It is damaged gzip ({error}).") from None


def _reject_sheet_option(read: ReadOptions) -> None:
    if read.sheet is not None:
        raise InputError("It is not a workbook, so it has no sheets. Leave out --sheet.")


@contextmanager
def _reporting_os_errors() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise InputError("There is no such file.") from None
    except OSError as error:
        raise InputError(f"{error.strerror}.") from None


def _peek(blocks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """Enough of the first block to detect the format from, and an iterator that still yields every block."""
    first = next(blocks, b"")
    return first[: 2**20], chain(iter([first]), blocks)


def _read_all(blocks: Iterator[bytes]) -> bytes:
    """Join the blocks, checking the memory limit on the way, since a stream's size may be unknown."""
    buffer = io.BytesIO(next(blocks, b""))
    buffer.seek(0, io.SEEK_END)
    for block in blocks:
        require_memory(_MIN_MEMORY_PER_BYTE * (buffer.tell() + len(block)), "Reading this table")
        buffer.write(block)
    return buffer.getvalue()
