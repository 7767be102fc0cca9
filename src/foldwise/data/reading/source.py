"""From a path to cells. The format is told by the contents, since people name files freely."""

import gzip
import io
import os
import sys
import zlib
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import IO

from foldwise.data.limits import require_memory, require_unpacked
from foldwise.data.reading.cells import Cells
from foldwise.data.reading.delimited import read_delimited
from foldwise.data.reading.options import ReadOptions
from foldwise.data.reading.structured import is_json, read_json, read_parquet
from foldwise.data.reading.text import as_utf8
from foldwise.errors import InputError

STANDARD_INPUT = "-"
_GZIP, _PARQUET, _WORKBOOKS = b"\x1f\x8b", b"PAR1\x15", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_BLOCK = 2**24
# The bytes, and at the least as much again for the columns.
_LEAST_COPIES = 2


def read_cells(path: str | os.PathLike[str], read: ReadOptions, trained: Collection[str] = ()) -> Cells:
    """`trained` has the names that a model expects, if the rows are for one."""
    data = _file_bytes(path)
    if data.startswith(_GZIP):
        data = _unpacked(data)
    if data.startswith(_WORKBOOKS):
        from foldwise.data.reading.workbook import read_workbook

        return read_workbook(data, read, trained)
    if read.sheet is not None:
        raise InputError("It is not a workbook, so it has no sheets. Leave out --sheet.")
    if data.startswith(_PARQUET):
        return read_parquet(data)
    text, notes = as_utf8(data, read.encoding)
    del data
    try:
        cells = read_json(text) if is_json(text) else read_delimited(text, read, trained)
    except UnicodeDecodeError:
        raise InputError("It is not UTF-8 text, or it was cut short. Name its encoding with --encoding.") from None
    return replace(cells, notes=(*notes, *cells.notes))


def _file_bytes(path: str | os.PathLike[str]) -> bytes:
    try:
        if os.fspath(path) == STANDARD_INPUT:
            return _drained(sys.stdin.buffer)
        with Path(path).expanduser().open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            require_memory(_LEAST_COPIES * size, "Reading this table")
            return file.read() if size else _drained(file)
    except FileNotFoundError:
        raise InputError("There is no such file.") from None
    except OSError as error:
        raise InputError(f"{error.strerror}.") from None


def _unpacked(data: bytes) -> bytes:
    packed = io.BytesIO(data)
    try:
        return _drained(gzip.GzipFile(fileobj=packed), packed)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"It is damaged gzip ({error}).") from None


def _drained(stream: IO[bytes] | gzip.GzipFile, packed: IO[bytes] | None = None) -> bytes:
    """All of a stream whose size is not known beforehand, unless it passes a limit."""
    whole = io.BytesIO()
    while block := stream.read(_BLOCK):
        size = whole.tell() + len(block)
        if packed is not None:
            require_unpacked(size, packed.tell())
        require_memory(_LEAST_COPIES * size, "Reading this table")
        whole.write(block)
    return whole.getvalue()
