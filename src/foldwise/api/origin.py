"""The call that repeats a run."""

import os
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from foldwise.data.formats.options import ReadOptions
from foldwise.diagnostics.record import Provenance

_LONGEST_LIST = 50


def origin_of(arguments: Mapping[str, Any], defaults: Mapping[str, Any], seed: int) -> Provenance:
    """An argument that cannot be written out, such as a frame, stands as a variable of its own name."""
    given = {**arguments, "random_state": seed}
    written = {name: _literal(value) or name for name, value in given.items()}
    parts = [written.pop("data")]
    parts += [
        f"{name}={text}"
        for name, text in written.items()
        if name == "random_state" or text != _literal(defaults.get(name))
    ]
    paths = {name: Path(given[name]) for name in ("data", "test_data") if _is_path(given[name])}
    files = [path.expanduser().absolute() for path in paths.values()]
    file_name = paths["data"].name if "data" in paths else None
    return Provenance(file_name, files, seed, f"fw.select({', '.join(parts)})")


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike) and str(value) != "-"


def _literal(value: Any) -> str | None:
    if isinstance(value, os.PathLike):
        return repr(os.fspath(value))
    if isinstance(value, ReadOptions):
        chosen = [f.name for f in fields(value) if getattr(value, f.name) != getattr(ReadOptions(), f.name)]
        return f"fw.ReadOptions({', '.join(f'{name}={getattr(value, name)!r}' for name in chosen)})"
    if isinstance(value, list | tuple | dict) and len(value) <= _LONGEST_LIST:
        items = value.values() if isinstance(value, dict) else value
        return repr(value) if all(type(item) in (str, int, float, bool) for item in items) else None
    return repr(value) if value is None or isinstance(value, str | int | float) else None
