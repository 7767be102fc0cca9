"""The names and types of a model's input columns, and inferring them from data in memory."""

import logging
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import polars as pl

from foldwise.arrays import Floats, Rows
from foldwise.data.formats.options import ReadOptions
from foldwise.data.formats.raw_table import RawTable
from foldwise.data.parsing.inference import infer_columns
from foldwise.data.parsing.labels import as_text
from foldwise.data.parsing.names import match_names
from foldwise.data.table.column import Column
from foldwise.data.table.conversion import require_feature_memory, to_features
from foldwise.data.table.features import Features
from foldwise.data.table.frames import (
    as_table,
    declared_categories,
    has_names,
    is_sparse,
    numeric_columns,
    table_to_frame,
)
from foldwise.data.table.limits import require_columns, require_sparse_columns
from foldwise.data.table.series import is_numpy_compatible
from foldwise.data.table.single_row import RecordReader
from foldwise.data.table.stored import StoredRows
from foldwise.errors import InputError, offset_row_errors, printable
from foldwise.wording import join_quoted


@dataclass(frozen=True)
class Schema:
    """The columns that a model was trained on. Later rows are converted to `Features` by it."""

    columns: tuple[Column, ...]
    named: bool
    """True if the names are the user's, so that a frame's columns are matched by name and not by position."""
    targets: tuple[Column, ...] = ()
    """The target's columns, if they came from the same table."""
    layout: tuple[str, ...] = ()
    """All the column names of that table in order, for later files that have no header."""
    sparse_width: int = 0
    """The number of columns of a sparse matrix. There may be millions, so they have no `Column` each."""

    @cached_property
    def width(self) -> int:
        return self.sparse_width or len(self.columns)

    @cached_property
    def inputs(self) -> tuple[Column, ...]:
        """The columns that are not ignored."""
        return tuple(column for column in self.columns if column.kind != "ignored")

    @cached_property
    def input_positions(self) -> list[int]:
        """The indices of `inputs` in `columns`."""
        return [position for position, column in enumerate(self.columns) if column.kind != "ignored"]

    @cached_property
    def numbers(self) -> tuple[Column, ...]:
        """The columns of `Features.numbers`."""
        return tuple(column for column in self.columns if column.kind in ("number", "date"))

    @cached_property
    def categories(self) -> tuple[Column, ...]:
        """The columns of `Features.codes`."""
        return tuple(column for column in self.columns if column.kind == "category")

    @cached_property
    def is_numeric(self) -> bool:
        """True if floats are valid features as they are: no input is a category or has missing-value markers."""
        return not self.categories and not any(column.format.missing for column in self.numbers)

    @cached_property
    def has_dates(self) -> bool:
        return any(column.kind == "date" for column in self.numbers)

    @cached_property
    def record_reader(self) -> RecordReader:
        return RecordReader(self.numbers, self.categories)

    def features(self, data: Any, owner: str = "the model") -> Features:
        """Convert rows in any container. Error messages call the model `owner`."""
        if isinstance(data, StoredRows):
            return data.features_for(self)
        return to_features(self, data, owner)

    def iter_features(self, blocks: Iterable[pl.DataFrame]) -> Iterator[Features]:
        """Convert consecutive blocks of one table. An error gives the row's number in the whole table."""
        offset = 0
        for block in blocks:
            with offset_row_errors(offset):
                features = self.features(block)
            yield features
            offset += len(block)

    def concat_features(self, blocks: Iterable[pl.DataFrame], destinations: Rows) -> Features:
        """Convert blocks of typed rows straight into one `Features`, with row `i` at `destinations[i]`."""
        n_rows = len(destinations)
        require_feature_memory(n_rows, len(self.inputs))
        numbers = np.empty((n_rows, len(self.numbers)))
        codes = np.empty((n_rows, len(self.categories)), np.int32)
        is_complete = True
        start = 0
        for block in self.iter_features(blocks):
            rows = destinations[start : start + len(block)]
            numbers[rows] = block.numbers
            codes[rows] = block.codes
            is_complete &= block.is_complete
            start += len(block)
        return Features(numbers, codes, is_complete)

    def named_frame(self, table: pl.DataFrame | Floats, by_name: bool) -> pl.DataFrame:
        """The table as a frame with the training names, matched by name or by position."""
        frame = table_to_frame(table)
        if by_name:
            return self.with_trained_names(frame, has_header=True)
        return _with_names(frame, [column.name for column in self.columns])

    def with_trained_names(self, frame: pl.DataFrame, has_header: bool, also: Sequence[str] = ()) -> pl.DataFrame:
        """Rename the inputs, and any of the columns `also` that are present, to their training names."""
        input_names = [column.name for column in self.inputs]
        by_name = has_header and (self.named or match_names(input_names, frame.columns))
        if not by_name:
            frame = _with_names(frame, self._names_by_position(frame.width, also))
        matches = match_names(list(dict.fromkeys([*input_names, *also])), frame.columns)
        absent = [name for name in input_names if name not in matches]
        if absent:
            raise InputError(
                f"These rows lack {join_quoted(absent, 10)}, which the model was trained with. "
                f"They have {join_quoted(frame.columns, 10)}."
            )
        renames = {present: trained for trained, present in matches.items() if present != trained}
        return _with_names(frame, [renames.get(name, name) for name in frame.columns]) if renames else frame

    def _names_by_position(self, width: int, also: Sequence[str]) -> Sequence[str]:
        """Rows without a header must have the columns of the training table, with or without its target."""
        target_names = {column.name for column in self.targets}
        without_targets = [name for name in self.layout if name not in target_names]
        column_names = [column.name for column in self.columns]
        layouts = (self.layout, without_targets, column_names, [*column_names, *also])
        for names in layouts:
            if len(names) == width:
                return names
        widths = " or ".join(map(str, sorted({len(names) for names in layouts} - {0})))
        raise InputError(f"Without names to go by, the model needs {widths} columns, but these rows have {width}.")


def _with_names(frame: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    return pl.DataFrame([series.alias(name) for series, name in zip(frame.iter_columns(), names, strict=True)])


def infer_schema(data: Any) -> Schema:
    """The schema of a frame, an array or a sparse matrix, with no column ignored."""
    if is_sparse(data):
        return Schema((), named=False, sparse_width=require_sparse_columns(data.shape))
    if numeric := numeric_columns(data):
        names, _ = numeric
        require_columns(len(names))
        return Schema(tuple(Column(name, "number") for name in names), named=True)
    table = as_table(data)
    require_columns(table.shape[1])
    if isinstance(table, np.ndarray):
        return _array_schema(table.shape[1])
    return Schema(_infer_columns(table, declared_categories(data)), has_names(data))


@lru_cache(maxsize=8)
def _array_schema(n_columns: int) -> Schema:
    return Schema(tuple(Column(f"x{index}", "number") for index in range(n_columns)), named=False)


def _infer_columns(frame: pl.DataFrame, categories: Collection[str]) -> tuple[Column, ...]:
    """All columns of plain numbers get the same type and format, so only the first of them is inferred."""
    forced = dict.fromkeys(categories, "category")
    numeric = [series.name for series in frame if is_numpy_compatible(series.dtype) and series.name not in forced]
    skipped = set(numeric[1:])
    inferred = _infer_types(pl.DataFrame([series for series in frame if series.name not in skipped]), forced)
    return tuple(
        replace(inferred[numeric[0]], name=name) if name in skipped else inferred[name] for name in frame.columns
    )


def _infer_types(frame: pl.DataFrame, forced: dict[str, str]) -> dict[str, Column]:
    """An estimator has no result to carry notes on how its inputs were read, so they are logged."""
    try:
        results, table_notes = infer_columns(RawTable.in_memory(frame), ReadOptions(), forced)
    except InputError as error:
        raise InputError(f"{error} An estimator has no such options, so give the column a type first.") from None
    nested = [result.column.name for result in results if result.column.kind == "ignored"]
    if nested:
        raise InputError(f"A cell must hold one value, but {join_quoted(nested)} holds lists or objects.")
    column_notes = [note for result in results for note in result.notes]
    for note in (*table_notes, *column_notes):
        logging.getLogger("foldwise").warning("%s", printable(note))
    return {result.column.name: with_levels(result.values, result.column) for result in results}


def with_levels(values: pl.Series, column: Column) -> Column:
    """A category with the distinct `values` as its levels. Any other column is returned as it is."""
    if column.kind != "category":
        return column
    levels = as_text(values.alias("")).unique().drop_nulls().to_list()
    return replace(column, levels=tuple(sorted(levels)))
