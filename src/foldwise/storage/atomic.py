"""Writing files so that a crash or a full disk leaves the earlier ones whole."""

import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from uuid import uuid4

from foldwise.errors import InputError


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Write every file beside its place, and move them in only once all are safely on disk."""
    with ExitStack() as cleanup:
        drafts = {}
        try:
            for path, content in contents.items():
                drafts[path] = draft = path.with_name(f".{uuid4().hex}.part")
                with draft.open("xb") as file:
                    cleanup.callback(draft.unlink, missing_ok=True)
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
            for path, draft in drafts.items():
                draft.replace(path)
        except OSError as error:
            raise InputError(f'Cannot write "{path}": {error.strerror}.') from error


def refuse_to_overwrite(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    existing = [path for path in inputs if path.exists()]
    for output in outputs:
        if output.exists() and any(output.samefile(path) for path in existing):
            raise InputError(f'"{output}" is an input, so it cannot be written over. Choose another --out.')
