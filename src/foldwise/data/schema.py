"""The type of each input column, settled once for a table, and the arrays that a table gives under it."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal

import numpy as np
import polars as pl

from foldwise.arrays import Array, Floats
from foldwise.data.frames import as_table, has_names
from foldwise.errors import InputError

Kind = Literal["number", "category", "date", "ignored"]

MISSING, UNSEEN, FIRST_LEVEL = range(3)
"""A category's codes. Its levels count up from `FIRST_LEVEL`."""


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    levels: tuple[str, ...] = ()
    """A category's values, sorted."""
    reason: str = ""
    """Why the column is ignored."""


@dataclass(frozen=True, eq=False)
class Features:
    """A table's inputs as arrays, with nothing yet learnt from them."""

    numbers: Floats
    """A column for each number and date, with NaN where it is missing. A date is in days since 1970."""
    codes: Array
    """An int32 column for each category."""
    is_complete: bool
    """Whether no number is missing."""

    def __len__(self) -> int:
        return len(self.numbers)


@dataclass(frozen=True)
class Schema:
    columns: tuple[Column, ...]
    named: bool
    """Whether the names are the user's, so that a frame's columns are matched by them and not by position."""

    @cached_property
    def numbers(self) -> tuple[Column, ...]:
        """The columns of `Features.numbers`."""
        return tuple(column for column in self.columns if column.kind in ("number", "date"))

    @cached_property
    def categories(self) -> tuple[Column, ...]:
        """The columns of `Features.codes`."""
        return tuple(column for column in self.columns if column.kind == "category")

    def features(self, data: Any, owner: str = "the model") -> Features:
        """Read a frame or an array by these columns. `owner` is who expects them, for messages."""
        table = as_table(data)
        if not (self.named and has_names(data)):
            table = self._by_position(table, owner)
        if isinstance(table, np.ndarray):
            numbers, codes = table, np.empty((len(table), 0), np.int32)
        else:
            self._require_columns(table)
            numbers = _stack([_numbers(table[c.name], c) for c in self.numbers], len(table), np.float64)
            codes = _stack([_codes(table[c.name], c) for c in self.categories], len(table), np.int32)
        return Features(np.ascontiguousarray(numbers), codes, self._check_finite(numbers))

    def _by_position(self, table: pl.DataFrame | Floats, owner: str) -> pl.DataFrame | Floats:
        if table.shape[1] != len(self.columns):
            raise InputError(
                f"X has {table.shape[1]} features, but {owner} is expecting {len(self.columns)} features as input."
            )
        if isinstance(table, np.ndarray) and len(self.numbers) == len(self.columns):
            return table
        frame = pl.DataFrame(table, orient="row") if isinstance(table, np.ndarray) else table
        return frame.rename({old: column.name for old, column in zip(frame.columns, self.columns, strict=True)})

    def _require_columns(self, frame: pl.DataFrame) -> None:
        present = set(frame.columns)
        if absent := [f'"{c.name}"' for c in self.columns if c.kind != "ignored" and c.name not in present]:
            raise InputError(f"These rows lack {', '.join(absent[:10])}, which the model was trained with.")

    def _check_finite(self, numbers: Floats) -> bool:
        """Refuse infinities, and say whether every number is there."""
        if np.isfinite(numbers).all():
            return True
        for row, column in np.argwhere(np.isinf(numbers))[:1]:
            raise InputError(
                f'Column "{self.numbers[column].name}" holds an infinite value in row {row + 1}. '
                "Replace it with a number, or leave it empty."
            )
        return False


def infer_schema(data: Any) -> Schema:
    """The schema that follows from the types of a frame's or an array's columns."""
    table = as_table(data)
    if isinstance(table, np.ndarray):
        return _numbered_schema(table.shape[1])
    return Schema(tuple(_infer_column(series) for series in table.iter_columns()), has_names(data))


@lru_cache(maxsize=8)
def _numbered_schema(columns: int) -> Schema:
    return Schema(tuple(Column(f"x{index}", "number") for index in range(columns)), named=False)


def _infer_column(series: pl.Series) -> Column:
    if series.dtype.is_numeric():
        return Column(series.name, "number")
    if series.dtype in (pl.Date, pl.Datetime):
        return Column(series.name, "date")
    return Column(series.name, "category", tuple(series.cast(pl.String).drop_nulls().unique().sort()))


def _stack(columns: list[Array], rows: int, dtype: type) -> Array:
    return np.stack(columns, axis=1, dtype=dtype) if columns else np.empty((rows, 0), dtype)


def _numbers(series: pl.Series, column: Column) -> Array:
    try:
        if column.kind == "date":
            return (series.cast(pl.Datetime("us")).cast(pl.Int64) / 86_400e6).to_numpy()
        return series.cast(pl.Float64).to_numpy()
    except pl.exceptions.PolarsError:
        raise InputError(f'Column "{column.name}" held {column.kind}s in training, but not here.') from None


def _codes(series: pl.Series, column: Column) -> Array:
    codes = series.cast(pl.String).cast(pl.Enum(column.levels), strict=False).to_physical().cast(pl.Int32)
    known = (codes + FIRST_LEVEL).fill_null(UNSEEN).to_numpy()
    return np.where(series.is_null().to_numpy(), MISSING, known)
