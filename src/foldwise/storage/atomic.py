"""Writing files so that a crash or a full disk leaves the earlier ones whole."""

import os
import shutil
import stat
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from uuid import uuid4

from foldwise.errors import InputError


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Write every file beside its place, and move them in only once all are safely on disk."""
    with ExitStack() as cleanup:
        drafts = {}
        try:
            for path, content in contents.items():
                if path.exists() and not path.is_file():
                    path.write_bytes(content)  # A pipe or a device must not be replaced, and a folder refuses.
                else:
                    drafts[path] = _write_draft(path.resolve(), content, cleanup)
            for path, draft in drafts.items():
                draft.replace(path.resolve())
        except OSError as error:
            raise InputError(f'Cannot write "{path}": {error.strerror}.') from error


def _write_draft(path: Path, content: bytes, cleanup: ExitStack) -> Path:
    draft = path.with_name(f".{uuid4().hex}.part")
    with draft.open("xb") as file:
        cleanup.callback(draft.unlink, missing_ok=True)
        with suppress(OSError):  # There may be no earlier file, or no permissions on this kind of disk.
            shutil.copymode(path, draft)
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    return draft


def refuse_to_overwrite(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Links and other spellings of a path count, and so does a file that is redirected to the input "-"."""
    sources = [_identity(0 if str(path) == "-" else path.expanduser()) for path in inputs]
    for output in outputs:
        if (identity := _identity(output)) and identity in sources:
            raise InputError(f'"{output}" is an input, so it cannot be written over. Choose another --out.')


def _identity(file: Path | int) -> tuple[int, int] | None:
    try:
        status = os.fstat(file) if isinstance(file, int) else file.stat()
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
