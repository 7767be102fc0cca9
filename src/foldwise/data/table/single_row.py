"""The fast path for predicting one row, which avoids Polars' fixed costs of 0.2 to 3 ms.

It applies the table parser's own definitions (missing-value markers, plain numbers, date formats and level matching)
to Python scalars. Each cell's reader returns what the table parser would, or `None` to defer to it: for a format that
depends on the other cells, and for any value that is an error.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from math import nan
from typing import Any

import numpy as np
import polars as pl
from narwhals.dependencies import is_pandas_dataframe

from foldwise.arrays import Array, Floats
from foldwise.data.parsing.dates import date_candidates
from foldwise.data.parsing.labels import LabelMatcher
from foldwise.data.parsing.missing import PADDING, missing_markers, numeric_markers
from foldwise.data.parsing.numbers import MAX_EXACT_INTEGER, PLAIN_NUMBER
from foldwise.data.parsing.values import ticks_per_day
from foldwise.data.table.column import Column
from foldwise.data.table.features import FIRST_LEVEL, MISSING, UNSEEN, days_since_1970
from foldwise.data.table.frames import as_records
from foldwise.data.table.series import is_missing

_NUMBER_TYPES = frozenset({int, float, np.float64, np.float32, np.int64, np.int32})
# The ISO 8601 timestamps that `datetime.fromisoformat` and the table parser read alike.
_ISO_TIMESTAMP = re.compile(
    r"(1\d|2[0-3])\d\d-\d\d-\d\d[T ]([01]\d|2[0-3]):\d\d(:\d\d(\.\d{1,6})?)?(Z|[-+][01]\d:[0-5]\d)?", re.A
)
_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
# Python's dates reach at least this far on either side of 1970.
_PYTHON_DATE_RANGE_DAYS = 700_000
_ABSENT = object()


class RecordReader:
    def __init__(self, numbers: Sequence[Column], categories: Sequence[Column]) -> None:
        self._numbers = [
            (column.name, _DateReader(column) if column.kind == "date" else _NumberReader(column)) for column in numbers
        ]
        self._categories = [(column.name, _LabelReader(column)) for column in categories]

    def read(self, data: Any) -> tuple[Floats, Array] | None:
        """One row of numbers and one of codes, or `None` if `data` is not a single named row or needs the parser."""
        record = _single_record(data)
        if not record:
            return None
        numbers = [reader.read(record.get(name, _ABSENT)) for name, reader in self._numbers]
        codes = [reader.read(record.get(name, _ABSENT)) for name, reader in self._categories]
        if None in numbers or None in codes:
            return None
        return np.array([numbers], np.float64), np.array([codes], np.int32)


def _single_record(data: Any) -> Mapping[Any, Any] | None:
    if isinstance(data, np.ndarray):
        return None
    if isinstance(data, pl.DataFrame):
        is_single = len(data) == 1 and all(map(_converts_to_python, data.get_columns()))
        return data.row(0, named=True) if is_single else None
    if is_pandas_dataframe(data):
        is_single = len(data) == 1 and data.columns.is_unique
        return dict(zip(data.columns.tolist(), data.to_numpy(object)[0], strict=True)) if is_single else None
    records = as_records(data)
    return records[0] if records is not None and len(records) == 1 else None


def _converts_to_python(series: pl.Series) -> bool:
    """Whether its one value is a Python scalar. Polars holds dates beyond the year 9999, which Python cannot."""
    dtype = series.dtype
    if not dtype.is_temporal():
        return not dtype.is_nested()
    return dtype != pl.Time and abs(series.to_physical().item() or 0) < _PYTHON_DATE_RANGE_DAYS * ticks_per_day(dtype)


class _ValueReader:
    """What numbers and dates have in common: missing values, and the padding around text."""

    def __init__(self, column: Column) -> None:
        self._format = column.format
        self._missing_markers = missing_markers(column.format.missing)

    def _parse(self, text: str) -> float | None:
        raise NotImplementedError

    def read(self, cell: Any) -> float | None:
        if isinstance(cell, str):
            text = cell.strip(PADDING)
            return nan if text.lower() in self._missing_markers else self._parse(text)
        return nan if is_missing(cell) else None


class _NumberReader(_ValueReader):
    def __init__(self, column: Column) -> None:
        super().__init__(column)
        markers = column.format.missing
        self._sentinels = set(numeric_markers(markers)) if markers else set()

    def read(self, cell: Any) -> float | None:
        if type(cell) in _NUMBER_TYPES and (type(cell) is not int or cell.bit_length() < 64):
            return nan if cell in self._sentinels else cell
        return super().read(cell)

    def _parse(self, text: str) -> float | None:
        if not PLAIN_NUMBER.fullmatch(text) or ("." in text and self._format.decimal == ","):
            return None
        number = float(text)
        return self.read(number) if abs(number) < MAX_EXACT_INTEGER else None


class _DateReader(_ValueReader):
    def read(self, cell: Any) -> float | None:
        if not isinstance(cell, date) or is_missing(cell):
            return super().read(cell)
        timestamp = cell if isinstance(cell, datetime) else datetime(cell.year, cell.month, cell.day)
        epoch = _EPOCH if timestamp.tzinfo is None else _EPOCH.replace(tzinfo=UTC)
        # Bypass the subtraction of subclasses such as pandas' Timestamp.
        return float(days_since_1970(datetime.__sub__(timestamp, epoch) // _MICROSECOND))

    def _parse(self, text: str) -> float | None:
        if _ISO_TIMESTAMP.fullmatch(text):
            with suppress(ValueError):
                return self.read(datetime.fromisoformat(text))
        if not text.isascii():
            return None
        month_first, day_first = date_candidates(text.lower())
        if month_first != day_first and self._format.day_first is None:
            return None
        day = day_first if self._format.day_first else month_first
        return None if day is None else self.read(day)


class _LabelReader:
    def __init__(self, column: Column) -> None:
        self._column = column
        self._codes: dict[str | None, int] = {label: code for code, label in enumerate(column.levels, FIRST_LEVEL)}
        self._codes[None] = MISSING

    @cached_property
    def _matcher(self) -> LabelMatcher:
        return LabelMatcher(self._column)

    def read(self, cell: Any) -> int | None:
        if isinstance(cell, bool | np.bool_):
            return self._codes.get(str(cell).lower())
        if type(cell) in _NUMBER_TYPES and abs(cell) < MAX_EXACT_INTEGER and cell % 1 == 0:
            cell = str(int(cell))
        if not isinstance(cell, str):
            return MISSING if is_missing(cell) else None
        level = cell if cell in self._codes else self._matcher.match_level(cell)
        return self._codes.get(level, UNSEEN)
