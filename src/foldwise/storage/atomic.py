"""Writing files so that a crash or a full disk leaves the earlier ones whole."""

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

_SPOOLED_BYTES = 2**23


class Spool:
    """Holds output, on disk if it is long, so that none is shown until all of it has been made."""

    def __init__(self, chunks: Iterable[bytes] = ()) -> None:
        self._file = SpooledTemporaryFile(_SPOOLED_BYTES)  # noqa: SIM115
        finalize(self, self._file.close)
        for chunk in chunks:
            self.add(chunk)

    def add(self, chunk: bytes) -> None:
        self._file.write(chunk)

    def __iter__(self) -> Iterator[bytes]:
        """Whole lines."""
        self._file.seek(0)
        while chunk := self._file.read(_SPOOLED_BYTES):
            yield chunk + self._file.readline()


def write_files(contents: Mapping[Path, bytes | Iterable[bytes]]) -> None:
    """Write every file beside its place, and move them in only once all are safely on disk."""
    with ExitStack() as cleanup:
        drafts = {}
        try:
            for path, content in contents.items():
                chunks = [content] if isinstance(content, bytes) else content
                if path.exists() and not path.is_file():
                    with path.open("wb") as file:  # A pipe or a device must not be replaced, and a folder refuses.
                        file.writelines(Spool(chunks))
                else:
                    drafts[path] = _write_draft(path.resolve(), chunks, cleanup)
            for path, draft in drafts.items():
                draft.replace(path.resolve())
        except OSError as error:
            raise InputError(f'Cannot write "{path}": {error.strerror}.') from error


def _write_draft(path: Path, chunks: Iterable[bytes], cleanup: ExitStack) -> Path:
    draft = path.with_name(f".{uuid4().hex}.part")
    with draft.open("xb") as file:
        cleanup.callback(draft.unlink, missing_ok=True)
        with suppress(OSError):  # There may be no earlier file, or no permissions on this kind of disk.
            shutil.copymode(path, draft)
        file.writelines(chunks)
        file.flush()
        os.fsync(file.fileno())
    return draft


def refuse_to_overwrite(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Links and other spellings of a path count, and so does a file that is redirected to the input "-"."""
    places = [path.expanduser() for path in inputs]
    parts = [part for place in places if place.is_dir() for part in _parquet_files(place)]
    sources = {_identity(0 if str(path) == "-" else path) for path in (*places, *parts)}
    for output in outputs:
        if (identity := _identity(output)) and identity in sources:
            raise InputError(f'"{output}" is an input, so it cannot be written over. Choose another --out.')


def _parquet_files(folder: Path) -> list[Path]:
    from foldwise.data.formats.parquet import parquet_files

    return parquet_files(folder)


def _identity(file: Path | int) -> tuple[int, int] | None:
    try:
        status = os.fstat(file) if isinstance(file, int) else file.stat()
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
