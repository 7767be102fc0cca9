"""Recording where a result came from, and the call that reproduces it."""

import os
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from foldwise.data.formats.options import ReadOptions
from foldwise.diagnostics.record import Provenance

_MAX_LIST_LENGTH = 50


def provenance_of(arguments: Mapping[str, Any], defaults: Mapping[str, Any], seed: int) -> Provenance:
    """`arguments` are those of `select`. One that has no literal, such as a frame, is written as a variable."""
    arguments = {**arguments, "random_state": seed}
    code = {name: _literal(value) or name for name, value in arguments.items()}
    call = [code.pop("data")]
    for name, text in code.items():
        if name == "random_state" or text != _literal(defaults.get(name)):
            call.append(f"{name}={text}")
    paths = {name: Path(arguments[name]) for name in ("data", "test_data") if _is_path(arguments[name])}
    return Provenance(
        file_name=paths["data"].name if "data" in paths else None,
        files=[path.expanduser().absolute() for path in paths.values()],
        seed=seed,
        command=f"fw.select({', '.join(call)})",
    )


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike) and str(value) != "-"


def _literal(value: Any) -> str | None:
    """Python source for a short, plain value."""
    if isinstance(value, os.PathLike):
        return repr(os.fspath(value))
    if isinstance(value, ReadOptions):
        changed = [f.name for f in fields(value) if getattr(value, f.name) != getattr(ReadOptions(), f.name)]
        return f"fw.ReadOptions({', '.join(f'{name}={getattr(value, name)!r}' for name in changed)})"
    if isinstance(value, list | tuple | dict) and len(value) <= _MAX_LIST_LENGTH:
        items = value.values() if isinstance(value, dict) else value
        return repr(value) if all(type(item) in (str, int, float, bool) for item in items) else None
    return repr(value) if value is None or isinstance(value, str | int | float) else None
