"""Atomic writes: a crash or a full disk leaves the files that were being replaced intact."""

import os
import shutil
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import SpooledTemporaryFile
from uuid import uuid4
from weakref import finalize

from foldwise.errors import InputError

_MAX_BYTES_IN_MEMORY = 2**23
_STDIN = 0


class SpooledOutput:
    """Buffers output, on disk if it is long, so that none of it is written until all of it has been produced."""

    def __init__(self, chunks: Iterable[bytes] = ()) -> None:
        self._file = SpooledTemporaryFile(_MAX_BYTES_IN_MEMORY)  # noqa: SIM115
        finalize(self, self._file.close)
        for chunk in chunks:
            self.add(chunk)

    def add(self, chunk: bytes) -> None:
        self._file.write(chunk)

    def __iter__(self) -> Iterator[bytes]:
        """The contents, in chunks that end at the end of a line."""
        self._file.seek(0)
        while chunk := self._file.read(_MAX_BYTES_IN_MEMORY):
            yield chunk + self._file.readline()


def write_files(contents: Mapping[Path, bytes | Iterable[bytes]]) -> None:
    """Write each file under a temporary name in its folder, and rename them only once all are flushed to disk."""
    with ExitStack() as cleanup:
        temporary_files = {}
        try:
            for path, content in contents.items():
                chunks = [content] if isinstance(content, bytes) else content
                if path.exists() and not path.is_file():
                    # A pipe or a device must be written to, not replaced. Opening a folder raises the right error.
                    with path.open("wb") as file:
                        file.writelines(SpooledOutput(chunks))
                else:
                    temporary_files[path] = _write_temporary(path.resolve(), chunks, cleanup)
            for path, temporary in temporary_files.items():
                temporary.replace(path.resolve())
        except OSError as error:
            raise InputError(f'Cannot write "{path}": {error.strerror}.') from error


def _write_temporary(path: Path, chunks: Iterable[bytes], cleanup: ExitStack) -> Path:
    temporary = path.with_name(f".{uuid4().hex}.part")
    with temporary.open("xb") as file:
        cleanup.callback(temporary.unlink, missing_ok=True)
        with suppress(OSError):  # There may be no earlier file, or the file system may not have permissions.
            shutil.copymode(path, temporary)
        file.writelines(chunks)
        file.flush()
        os.fsync(file.fileno())
    return temporary


def refuse_to_overwrite(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Raise `InputError` if an output is an input, even through a link, a Parquet folder or redirected stdin ("-")."""
    paths = [path.expanduser() for path in inputs]
    paths += [file for path in paths if path.is_dir() for file in _parquet_files(path)]
    input_ids = {_file_id(_STDIN if str(path) == "-" else path) for path in paths} - {None}
    for output in outputs:
        if _file_id(output) in input_ids:
            raise InputError(f'"{output}" is an input, so it cannot be written over. Choose another --out.')


def _parquet_files(folder: Path) -> list[Path]:
    from foldwise.data.formats.parquet import parquet_files  # The command line's start-up should not import Polars.

    return parquet_files(folder)


def _file_id(file: Path | int) -> tuple[int, int] | None:
    """The device and inode of a path or a file descriptor, or `None` unless it is a regular file."""
    try:
        status = os.fstat(file) if isinstance(file, int) else file.stat()
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
