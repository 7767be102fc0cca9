"""The disk cache of compiled kernels.

Numba's own cache notices edits only to a function's file, not to its callees or compile options, and processes that
write to it concurrently can mix up each other's entries. Here each entry is one file, whose path is a hash of
everything that the machine code depends on, so a lookup can never return a stale or wrong entry.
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

_CHECKSUM_BYTES = hashlib.sha256().digest_size


class MachineCodeCache(caching.NullCache):  # type: ignore[misc]
    """Replaces the cache of one Numba dispatcher. If the cache folder is not writable, every process compiles.

    An entry is a SHA-256 checksum followed by the pickled compile result.
    """

    def __init__(self, name: str) -> None:
        self._name = name

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        try:
            entry = self._path(signature, context.codegen()).read_bytes()
        except OSError:
            entry = b""
        payload = entry[_CHECKSUM_BYTES:]
        if entry[:_CHECKSUM_BYTES] != hashlib.sha256(payload).digest():
            _warn_once_of_compiling()
            return None
        return compiler.CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:
            raise AssertionError(f"{self._name} holds addresses that only this process can use.")
        payload = serialize.dumps(compiled._reduce())
        path = self._path(signature, compiled.codegen)
        temporary = path.with_suffix(f".{uuid4().hex}")
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            temporary.write_bytes(hashlib.sha256(payload).digest() + payload)
            temporary.replace(path)

    def _path(self, signature: Any, codegen: Any) -> Path:
        signature_and_cpu = repr((signature, codegen.magic_tuple()))
        variant = hashlib.sha256(signature_and_cpu.encode()).hexdigest()[:24]
        root = os.environ.get("FOLDWISE_CACHE_DIR") or user_cache_path("foldwise")
        return Path(root, _build_hash(), f"{self._name}-{variant}.bin")


@cache
def _build_hash() -> str:
    """A hash of all kernel sources, the compiler's versions and its settings."""
    versions = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)
    settings = (numba.config.OPT, numba.config.BOUNDSCHECK)
    digest = hashlib.sha256(repr((versions, settings)).encode())
    for source in kernel_sources():
        digest.update(source.read_bytes())
    return digest.hexdigest()[:24]


def kernel_sources() -> list[Path]:
    """Every file whose code or constants can end up in machine code."""
    package = Path(foldwise.__file__).parent
    return [*sorted((package / "kernels").rglob("*.py")), package / "arrays.py", package / "probabilities.py"]


@cache
def _warn_once_of_compiling() -> None:
    logging.getLogger("foldwise").warning(
        "Compiling foldwise's kernels for this processor. This takes some seconds, and later runs reuse them."
    )


# Hash at import time. If the package were upgraded under a running process, a later hash would file the old code
# under the new sources' key.
_build_hash()
