"""The disk cache of compiled kernels.

Numba's own cache notices edits only to a function's file, not to its callees or compile options, and
processes that fill it at once can swap each other's entries. Here every entry is one file, named after
everything that the machine code depends on, so a stale or swapped entry cannot be found.
"""

import hashlib
import logging
import os
import pickle
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any
from uuid import uuid4

import llvmlite
import numba
import numpy as np
from numba.core import caching, compiler, serialize
from platformdirs import user_cache_path

import foldwise


class MachineCodeCache(caching.NullCache):  # type: ignore[misc]
    """Stands in for the cache of one Numba dispatcher. Where nothing is writable, each process compiles."""

    def __init__(self, name: str) -> None:
        self._name = name

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        try:
            stored = self._path(signature, context.codegen()).read_bytes()
        except OSError:
            stored = b""
        checksum, code = stored[:32], stored[32:]
        if checksum != hashlib.sha256(code).digest():
            _announce_compiling()
            return None
        return compiler.CompileResult._rebuild(context, *pickle.loads(code))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:
            raise AssertionError(f"{self._name} holds addresses that only this process can use.")
        code = serialize.dumps(compiled._reduce())
        path = self._path(signature, compiled.codegen)
        draft = path.with_suffix(f".{uuid4().hex}")
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(hashlib.sha256(code).digest() + code)
            draft.replace(path)

    def _path(self, signature: Any, codegen: Any) -> Path:
        variant = hashlib.sha256(repr((signature, codegen.magic_tuple())).encode()).hexdigest()[:24]
        root = os.environ.get("FOLDWISE_CACHE_DIR") or user_cache_path("foldwise")
        return Path(root, _build_digest(), f"{self._name}-{variant}.bin")


@cache
def _build_digest() -> str:
    """Covers the source of every kernel and the tools that compile it."""
    tools = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)
    settings = (numba.config.OPT, numba.config.BOUNDSCHECK)
    digest = hashlib.sha256(repr((tools, settings)).encode())
    for source in kernel_sources():
        digest.update(source.read_bytes())
    return digest.hexdigest()[:24]


def kernel_sources() -> list[Path]:
    """Every file whose code or constants can end up in machine code."""
    package = Path(foldwise.__file__).parent
    return [*sorted((package / "kernels").rglob("*.py")), package / "arrays.py", package / "probabilities.py"]


@cache
def _announce_compiling() -> None:
    logging.getLogger("foldwise").warning(
        "Compiling foldwise's kernels for this processor. This takes some seconds, and later runs reuse them."
    )


# Taken as the kernels are imported, so an upgrade under a running process cannot mislabel its code.
_build_digest()
