"""The type of each input column, settled once for a table, and the arrays that a table gives under it."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import polars as pl

from foldwise.arrays import Floats, Rows
from foldwise.data.formats.cells import Cells, join_names, quoted
from foldwise.data.formats.options import ReadOptions
from foldwise.data.parsing.inference import settle_columns
from foldwise.data.parsing.labels import as_text
from foldwise.data.parsing.names import match_names
from foldwise.data.table.column import Column as Column
from foldwise.data.table.features import FIRST_LEVEL as FIRST_LEVEL
from foldwise.data.table.features import MISSING as MISSING
from foldwise.data.table.features import UNSEEN as UNSEEN
from foldwise.data.table.features import Features as Features
from foldwise.data.table.frame_features import frame_features, side_by_side
from foldwise.data.table.frames import (
    as_column,
    as_table,
    declared_categories,
    has_names,
    is_sparse,
    number_columns,
    only_record,
)
from foldwise.data.table.limits import require_columns, require_memory, require_sparse_columns
from foldwise.data.table.record import RecordReader
from foldwise.data.table.series import is_plain_number
from foldwise.data.table.sparse import as_sparse_rows, made_dense
from foldwise.data.table.stored import StoredRows, row_blocks
from foldwise.errors import InputError, RowError, printable, rows_counted_after
from foldwise.threads import even_blocks

_AS_TRAINED = ReadOptions()
_CHECKED_CELLS = 2**18


@dataclass(frozen=True)
class Schema:
    columns: tuple[Column, ...]
    named: bool
    """Whether the names are the user's, so that a frame's columns are matched by them and not by position."""
    targets: tuple[Column, ...] = ()
    """How the target was written, where it came from the same table."""
    layout: tuple[str, ...] = ()
    """All of that table's names in order, for later files that have no header."""
    sparse_width: int = 0
    """The width of a sparse matrix. Its columns may be millions, so they get no `Column` each."""

    @property
    def width(self) -> int:
        return self.sparse_width or len(self.columns)

    @cached_property
    def inputs(self) -> tuple[Column, ...]:
        """The columns that a model reads."""
        return tuple(column for column in self.columns if column.kind != "ignored")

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
        if isinstance(data, StoredRows):
            if data.inputs == self.inputs:
                return data.features
            return self.features_by_blocks(map(data.frame, row_blocks(data.shape)), np.arange(len(data)))
        if self.named and (record := only_record(data)) and (row := self._records.read(record)):
            return Features(*row, self._check_finite(row[0]))
        if self._takes_plain_numbers and (numbers := self._plain_numbers(data)) is not None:
            return self._of_numbers(numbers)
        data = as_column(data) if self.width == 1 else data
        table = as_sparse_rows(data) if self.sparse_width else as_table(made_dense(data) if is_sparse(data) else data)
        by_name = self.named and has_names(data)
        if not by_name and table.shape[1] != self.width:
            raise InputError(
                f"X has {table.shape[1]} features, but {owner} is expecting {self.width} features as input."
            )
        if self.sparse_width:
            return Features(np.empty((table.shape[0], 0)), np.empty((table.shape[0], 0), np.int32), True, table)
        if isinstance(table, np.ndarray) and self._takes_arrays:
            numbers = table if len(self.numbers) == len(self.columns) else table[:, self._number_positions]
            return self._of_numbers(np.ascontiguousarray(numbers))
        numbers, codes = frame_features(self.named_frame(table, by_name), self.numbers, self.categories)
        return Features(numbers, codes, self._check_finite(numbers))

    def _of_numbers(self, numbers: Floats) -> Features:
        return Features(numbers, np.empty((len(numbers), 0), np.int32), self._check_finite(numbers))

    def _plain_numbers(self, data: Any) -> Floats | None:
        """From a frame of nothing but numbers under the trained names, which needs no reading at all."""
        if (found := number_columns(data)) is None:
            return None
        (names, columns), wanted = found, [column.name for column in self.numbers]
        if names != wanted:
            places = {name: place for place, name in enumerate(names)}
            if not places.keys() >= set(wanted):
                return None
            columns = [columns[places[name]] for name in wanted]
        return side_by_side(columns, len(data), np.float64)

    def features_by_blocks(self, blocks: Iterable[pl.DataFrame], places: Rows) -> Features:
        """The features of rows that are already typed, put at `places`, with no other copy of them all."""
        rows, start, is_complete = len(places), 0, True
        require_memory(8 * rows * len(self.inputs), "Holding these rows as numbers")
        numbers, codes = np.empty((rows, len(self.numbers))), np.empty((rows, len(self.categories)), np.int32)
        for part in self.features_of_each(blocks):
            chosen = places[start : start + len(part)]
            numbers[chosen], codes[chosen] = part.numbers, part.codes
            start, is_complete = start + len(part), is_complete and part.is_complete
        return Features(numbers, codes, is_complete)

    def features_of_each(self, blocks: Iterable[pl.DataFrame]) -> Iterator[Features]:
        done = 0
        for block in blocks:
            with rows_counted_after(done):
                features = self.features(block)
            yield features
            done += len(block)

    def named_frame(self, table: pl.DataFrame | Floats, by_name: bool) -> pl.DataFrame:
        frame = pl.DataFrame(table, orient="row", nan_to_null=True) if isinstance(table, np.ndarray) else table
        return self.with_trained_names(frame, True) if by_name else _renamed(frame, [c.name for c in self.columns])

    @cached_property
    def _records(self) -> RecordReader:
        return RecordReader(self.numbers, self.categories)

    def with_trained_names(self, frame: pl.DataFrame, has_header: bool, also: Sequence[str] = ()) -> pl.DataFrame:
        """The frame with the inputs, and whichever columns of `also` it has, under their trained names."""
        if not (has_header and (self.named or match_names([c.name for c in self.inputs], frame.columns))):
            frame = _renamed(frame, self._names_by_position(frame, also))
        wanted = list(dict.fromkeys([*(column.name for column in self.inputs), *also]))
        found = match_names(wanted, frame.columns)
        if absent := [quoted(name) for name in (column.name for column in self.inputs) if name not in found]:
            raise InputError(
                f"These rows lack {join_names(absent, 10)}, which the model was trained with. "
                f"They have {join_names(map(quoted, frame.columns), 10)}."
            )
        trained = {present: name for name, present in found.items() if present != name}
        return _renamed(frame, [trained.get(name, name) for name in frame.columns]) if trained else frame

    def _names_by_position(self, frame: pl.DataFrame, also: Sequence[str]) -> Sequence[str]:
        """Rows without names have the columns of the training table, with its target or without."""
        targets = {column.name for column in self.targets}
        own = [column.name for column in self.columns]
        layouts = (self.layout, [name for name in self.layout if name not in targets], own, [*own, *also])
        for names in layouts:
            if len(names) == frame.width:
                return names
        counts = " or ".join(map(str, sorted({len(names) for names in layouts} - {0})))
        raise InputError(
            f"Without names to go by, the model needs {counts} columns, but these rows have {frame.width}."
        )

    @cached_property
    def _takes_arrays(self) -> bool:
        return not self.categories and not any(column.spelling.missing for column in self.numbers)

    @cached_property
    def _takes_plain_numbers(self) -> bool:
        return self.named and self._takes_arrays and all(column.kind == "number" for column in self.numbers)

    @cached_property
    def _number_positions(self) -> list[int]:
        return [position for position, column in enumerate(self.columns) if column.kind != "ignored"]

    def _check_finite(self, numbers: Floats) -> bool:
        """Refuse infinities, and say whether every number is there."""
        is_complete = True
        for rows in even_blocks(len(numbers), 1 + _CHECKED_CELLS // max(1, numbers.shape[1])):
            if np.isfinite(numbers[rows]).all():
                continue
            if (infinite := np.isinf(numbers[rows])).any():
                row, column = np.argwhere(infinite)[0]
                raise RowError(
                    f'Column "{self.numbers[column].name}" holds an infinite value in row ',
                    rows.start + row + 1,
                    ". Replace it with a number, or leave it empty.",
                )
            is_complete = False
        return is_complete


def infer_schema(data: Any) -> Schema:
    """The schema of a frame, an array or a sparse matrix, with no column ignored."""
    if is_sparse(data):
        return Schema((), named=False, sparse_width=require_sparse_columns(data.shape))
    if found := number_columns(data):
        require_columns(len(found[0]))
        return Schema(tuple(Column(name, "number") for name in found[0]), named=True)
    table = as_table(data)
    require_columns(table.shape[1])
    if isinstance(table, np.ndarray):
        return _numbered_schema(table.shape[1])
    # Columns of plain numbers all settle alike, so the first stands for the others.
    forced = dict.fromkeys(declared_categories(data), "category")
    plain = [s.name for s in table.get_columns() if is_plain_number(s.dtype) and s.name not in forced]
    alike = set(plain[1:])
    others = pl.DataFrame([series for series in table.get_columns() if series.name not in alike])
    try:
        settled, notes = settle_columns(Cells.in_memory(others), _AS_TRAINED, forced)
    except InputError as error:
        raise InputError(f"{error} An estimator has no such options, so give the column a type first.") from None
    if nested := [quoted(one.column.name) for one in settled if one.column.kind == "ignored"]:
        raise InputError(f"A cell must hold one value, but {join_names(nested)} holds lists or objects.")
    for note in (*notes, *(note for one in settled for note in one.notes)):
        logging.getLogger("foldwise").warning("%s", printable(note))
    known = {one.column.name: described(one.values, one.column) for one in settled}
    return Schema(
        tuple(replace(known[plain[0]], name=name) if name in alike else known[name] for name in table.columns),
        has_names(data),
    )


def described(values: pl.Series, column: Column) -> Column:
    """The column, and if it is a category, the levels that `values` hold."""
    if column.kind != "category":
        return column
    return replace(column, levels=tuple(sorted(as_text(values.alias("")).unique().drop_nulls().to_list())))


@lru_cache(maxsize=8)
def _numbered_schema(columns: int) -> Schema:
    return Schema(tuple(Column(f"x{index}", "number") for index in range(columns)), named=False)


def _renamed(frame: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    return pl.DataFrame([series.alias(name) for series, name in zip(frame.iter_columns(), names, strict=True)])
