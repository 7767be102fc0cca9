"""Reading JSON Lines, or one JSON array of objects."""

import json
import re
from contextlib import suppress
from typing import Any

import polars as pl

from foldwise.data.formats.raw_table import POLARS_ERRORS, RawTable, error_summary, require_table_fits
from foldwise.errors import InputError

# Any comment lines, then perhaps the bracket of an array, then an object's first key.
_JSON_START = re.compile(rb'(?:(?:#|//|```)[^\n]*\n){0,100}\s*(?P<array>\[\s*)?\{\s*"[^"\r\n]*"\s*:')
_COMMENT_PREFIXES = (b"#", b"//", b"```")


def is_json(text: bytes) -> bool:
    return bool(_JSON_START.match(text))


def read_json(text: bytes) -> RawTable:
    start = _JSON_START.match(text)
    if start and start["array"]:
        lines = [json.dumps(item).encode() for item in _loads(text, first_line=1)]
        place = "row"
    else:
        lines = text.splitlines()
        place = "line"
    numbers = [
        number for number, line in enumerate(lines, 1) if line.strip() and not line.startswith(_COMMENT_PREFIXES)
    ]
    objects = [lines[number - 1] for number in numbers]
    with suppress(*POLARS_ERRORS):
        return RawTable.from_typed_file(_read_ndjson(objects), numbers, place)

    # Python's parser names the faulty line, and accepts the NaN that Python writes and Polars refuses.
    items = [_loads(line, number) for line, number in zip(objects, numbers, strict=True)]
    for item, number in zip(items, numbers, strict=True):
        if not isinstance(item, dict):
            raise InputError(f"{place.capitalize()} {number} is not a JSON object.")
    try:
        return RawTable.from_typed_file(_read_ndjson([json.dumps(item).encode() for item in items]), numbers, place)
    except POLARS_ERRORS as error:
        raise InputError(f"Its objects do not make one table ({error_summary(error)}).") from None


def _read_ndjson(objects: list[bytes]) -> pl.DataFrame:
    scan = pl.scan_ndjson(b"\n".join(objects), infer_schema_length=None)
    require_table_fits(len(objects), len(scan.collect_schema()))
    return scan.collect()


def _loads(text: bytes, first_line: int) -> Any:
    """Parse JSON that starts on the file's `first_line`. NaN becomes null, and an infinity becomes text."""
    try:
        return json.loads(text, parse_constant=lambda word: None if word == "NaN" else word)
    except (ValueError, RecursionError) as error:
        line = first_line + getattr(error, "lineno", 1) - 1
        raise InputError(f"Line {line} is not valid JSON ({getattr(error, 'msg', error)}).") from None
