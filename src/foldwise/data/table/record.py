"""One record's features without Polars, whose fixed costs come to milliseconds.

Each reader gives what its cell would give in a table, or `None` where only the table's reader can say: for a spelling
that needs the other cells as evidence, and for anything that must be refused.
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

from foldwise.arrays import Array, Floats
from foldwise.data.parsing.dates import days_meant
from foldwise.data.parsing.labels import TrainedLabels
from foldwise.data.parsing.missing import PADDING, VALUE_MARKS
from foldwise.data.parsing.numbers import LARGEST_EXACT, PLAIN_NUMBER
from foldwise.data.table.column import Column
from foldwise.data.table.features import FIRST_LEVEL, MISSING, UNSEEN, days_since_1970
from foldwise.data.table.series import is_missing

_NUMBER_TYPES = frozenset({int, float, np.float64, np.float32, np.int64, np.int32})
_ISO_TIME = re.compile(
    r"(1\d|2[0-3])\d\d-\d\d-\d\d[T ]([01]\d|2[0-3]):\d\d(:\d\d(\.\d{1,6})?)?(Z|[-+][01]\d:[0-5]\d)?", re.A
)
_EPOCH, _MICROSECOND = datetime(1970, 1, 1), timedelta(microseconds=1)
_ABSENT = object()


class RecordReader:
    def __init__(self, numbers: Sequence[Column], categories: Sequence[Column]) -> None:
        self._numbers = [(c.name, _Dates(c) if c.kind == "date" else _Numbers(c)) for c in numbers]
        self._labels = [(column.name, _Labels(column)) for column in categories]

    def read(self, record: Mapping[Any, Any]) -> tuple[Floats, Array] | None:
        """A row of numbers and a row of codes."""
        numbers = [reader.value(record.get(name, _ABSENT)) for name, reader in self._numbers]
        codes = [reader.code(record.get(name, _ABSENT)) for name, reader in self._labels]
        if None in numbers or None in codes:
            return None
        return np.array([numbers], np.float64), np.array([codes], np.int32)


class _Values:
    def __init__(self, column: Column) -> None:
        self._spelling = column.spelling
        self._marks = VALUE_MARKS | {mark.lower() for mark in column.spelling.missing}

    def _of_text(self, text: str) -> float | None:
        raise NotImplementedError

    def value(self, cell: Any) -> float | None:
        if isinstance(cell, str):
            text = cell.strip(PADDING)
            return nan if text.lower() in self._marks else self._of_text(text)
        return nan if is_missing(cell) else None


class _Numbers(_Values):
    def __init__(self, column: Column) -> None:
        super().__init__(column)
        marks = column.spelling.missing
        self._gaps = set(pl.Series(marks).cast(pl.Float64, strict=False).drop_nulls()) if marks else set()

    def value(self, cell: Any) -> float | None:
        if type(cell) in _NUMBER_TYPES and (type(cell) is not int or cell.bit_length() < 64):
            return nan if cell in self._gaps else cell
        return super().value(cell)

    def _of_text(self, text: str) -> float | None:
        if not PLAIN_NUMBER.fullmatch(text) or ("." in text and self._spelling.decimal == ","):
            return None
        return self.value(number) if abs(number := float(text)) < LARGEST_EXACT else None


class _Dates(_Values):
    def value(self, cell: Any) -> float | None:
        if not isinstance(cell, date) or is_missing(cell):
            return super().value(cell)
        moment = cell if isinstance(cell, datetime) else datetime(cell.year, cell.month, cell.day)
        start = _EPOCH if moment.tzinfo is None else _EPOCH.replace(tzinfo=UTC)
        return float(days_since_1970(datetime.__sub__(moment, start) // _MICROSECOND))

    def _of_text(self, text: str) -> float | None:
        if _ISO_TIME.fullmatch(text):
            with suppress(ValueError):
                return self.value(datetime.fromisoformat(text))
        usual, other = days_meant(text.lower()) if text.isascii() else (None, None)
        day = usual if usual == other else {False: usual, True: other, None: None}[self._spelling.day_first]
        return None if day is None else self.value(day)


class _Labels:
    def __init__(self, column: Column) -> None:
        self._column = column
        self._codes: dict[str | None, int] = {label: code for code, label in enumerate(column.levels, FIRST_LEVEL)}
        self._codes[None] = MISSING

    @cached_property
    def _trained(self) -> TrainedLabels:
        return TrainedLabels(self._column)

    def code(self, cell: Any) -> int | None:
        if isinstance(cell, bool | np.bool_):
            return self._codes.get(str(cell).lower())
        if type(cell) in _NUMBER_TYPES and abs(cell) < LARGEST_EXACT and cell % 1 == 0:
            cell = str(int(cell))
        if not isinstance(cell, str):
            return MISSING if is_missing(cell) else None
        return self._codes.get(cell if cell in self._codes else self._trained.meant_by(cell), UNSEEN)
