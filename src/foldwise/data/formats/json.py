"""JSON, and what it shares with Parquet: columns that come with names and types."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import polars as pl

from foldwise.data.formats.cells import Cells
from foldwise.data.parsing.names import usable_names
from foldwise.data.table.limits import require_columns, require_memory
from foldwise.errors import InputError

_JSON_START = re.compile(rb'(?:(?:#|//|```)[^\n]*\n){0,100}\s*(\[\s*)?\{\s*"[^"\r\n]*"\s*:')
_REMARKS = (b"#", b"//", b"```")
_BYTES_PER_CELL = 16
FAULTS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)


def is_json(text: bytes) -> bool:
    return bool(_JSON_START.match(text))


def read_json(text: bytes) -> Cells:
    """JSON Lines, or one array of objects."""
    if (start := _JSON_START.match(text)) and start[1]:
        objects = _parsed(text, 1)
        lines, place = [json.dumps(item).encode() for item in objects], "row"
    else:
        lines, place = text.splitlines(), "line"
    numbers = [number for number, line in enumerate(lines, 1) if line.strip() and not line.startswith(_REMARKS)]
    objects = [lines[number - 1] for number in numbers]
    with suppress(*FAULTS):
        return typed_cells(_json_frame(objects), numbers, place)
    # Python's parser names a faulty line, and takes the NaN that Python writes and Polars refuses.
    parsed = [_parsed(line, number) for line, number in zip(objects, numbers, strict=True)]
    if odd := [number for item, number in zip(parsed, numbers, strict=True) if not isinstance(item, dict)]:
        raise InputError(f"{place.capitalize()} {odd[0]} is not a JSON object.")
    try:
        return typed_cells(_json_frame([json.dumps(item).encode() for item in parsed]), numbers, place)
    except FAULTS as error:
        raise InputError(f"Its objects do not make one table ({str(error).partition(chr(10))[0]}).") from None


def _json_frame(objects: list[bytes]) -> pl.DataFrame:
    table = pl.scan_ndjson(b"\n".join(objects), infer_schema_length=None)
    require_room(len(objects), len(table.collect_schema()))
    return table.collect()


def _parsed(text: bytes, first_line: int) -> Any:
    try:
        return json.loads(text, parse_constant=lambda word: None if word == "NaN" else word)
    except (ValueError, RecursionError) as error:
        line = first_line + getattr(error, "lineno", 1) - 1
        raise InputError(f"Line {line} is not valid JSON ({getattr(error, 'msg', error)}).") from None


def require_room(rows: int, columns: int) -> None:
    require_columns(columns)
    require_memory(_BYTES_PER_CELL * rows * columns, f"A table of {rows:,} × {columns:,} cells")


def typed_cells(frame: pl.DataFrame, lines: Sequence[int], place: str) -> Cells:
    columns = [flat for series in frame.iter_columns() for flat in _flattened(series)]
    names, notes = usable_names([series.name for series in columns])
    named = pl.DataFrame([series.alias(name) for series, name in zip(columns, names, strict=True)])
    return Cells(named, lines, place, notes=tuple(notes))


def _flattened(series: pl.Series) -> list[pl.Series]:
    """An object's fields become columns such as "address.city"."""
    if series.dtype != pl.Struct:
        return [series]
    fields = series.alias("").struct.unnest().iter_columns()
    return [flat for field in fields for flat in _flattened(field.alias(f"{series.name}.{field.name}"))]
