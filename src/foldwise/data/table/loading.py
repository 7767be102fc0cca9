"""Loading a table from a file or a frame, with its inferred column types and the notes on how it was read."""

import logging
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from foldwise.arrays import Rows
from foldwise.data.formats.options import ReadOptions, TrainedColumns
from foldwise.data.formats.raw_table import RawTable
from foldwise.data.formats.source import STANDARD_INPUT, open_source
from foldwise.data.parsing.inference import infer_columns
from foldwise.data.parsing.names import find_name, is_index_name
from foldwise.data.parsing.values import is_nested
from foldwise.data.table.column import Column, IgnoreReason
from foldwise.data.table.forking import require_polars_threads
from foldwise.data.table.frames import as_frame, as_table, declared_categories, is_frame
from foldwise.data.table.ignored_columns import are_row_labels, find_ignored_columns
from foldwise.data.table.schema import Schema, infer_schema, with_levels
from foldwise.errors import InputError, printable
from foldwise.notes import Note
from foldwise.wording import join_names, quoted

_NO_TRAINED_COLUMNS = TrainedColumns()


@dataclass(frozen=True, eq=False)
class LoadedTable:
    """A whole table or one batch of it, with its values parsed."""

    frame: pl.DataFrame
    """Every column, including ignored ones. A missing value is null."""
    notes: tuple[Note, ...] = ()
    """For a batch, these cover all the rows read so far."""
    line_numbers: Sequence[int] = ()
    """The source of `lines`. If it is empty, the rows are numbered from 1."""
    columns: Mapping[str, Column] = field(default_factory=dict)
    """The kind and format of each column that was parsed."""
    forced_columns: frozenset[str] = frozenset()
    """The columns whose type the user chose. They are never ignored as identifiers or constants."""
    raw_frame: pl.DataFrame | None = None
    """The cells before parsing. They are kept only when the rows are read for a fitted model."""
    place: str = "row"
    """What `lines` count: "line" or "row"."""
    is_last: bool = True
    """False for a batch that more rows follow."""
    fraction_read: float | None = None
    """See `RawTable.fraction_read`."""
    positions: Rows | None = None
    """If the rows are a sample, their indices in the whole table."""
    layout: tuple[str, ...] = ()
    """Every column's name, in order. It is set when the columns that are stored as features leave `frame`."""

    @cached_property
    def lines(self) -> pl.Series:
        """Each row's line in a text file or row in a sheet. In any other source, its position from 1."""
        return pl.Series("line", self.line_numbers or range(1, len(self.frame) + 1), pl.Int64)

    def column(self, wanted: str | int) -> str:
        """Look up a column's name, given its name or its position: from 1, or negative to count from the end."""
        return find_name("column", wanted, self.frame.columns)

    def as_written(self, name: str) -> pl.Series:
        """A column to copy into a CSV file: unparsed if possible, and in a dtype that CSV can hold."""
        series = (self.frame if self.raw_frame is None else self.raw_frame).get_column(name)
        if is_nested(series) or series.dtype == pl.Duration:
            return pl.Series(name, [None if cell is None else str(cell) for cell in series.to_list()], pl.String)
        return series.cast(pl.String) if series.dtype == pl.Categorical else series


def read_table(path: str | os.PathLike[str], **options: Any) -> pl.DataFrame:
    """Read a file into a typed Polars frame. It takes the options of `ReadOptions`, and logs what it had to decide."""
    read = ReadOptions(**options)
    table = load_table(path, read)
    for note in table.notes:
        logging.getLogger("foldwise").warning("%s", printable(note))
    return drop_columns(table.frame, {table.column(column) for column in read.ignore})


def drop_columns(frame: pl.DataFrame, names: Collection[str]) -> pl.DataFrame:
    """`DataFrame.drop`, without the copy that it makes of columns that were read in chunks."""
    return pl.DataFrame([series for series in frame if series.name not in names] or None, height=len(frame))


def load_table(source: Any, read: ReadOptions | None = None, low_memory: bool = False) -> LoadedTable:
    """`source` is a path, "-" for standard input, or a pandas, Polars or Arrow frame.

    With `low_memory`, a large file takes less memory, and its labels may have the categorical dtype.
    """
    read = read or ReadOptions()
    with open_table(source, read, low_memory=low_memory) as read_batches:
        [raw] = read_batches()
        return parse_table(replace(raw, low_memory=low_memory), read, declared_categories(source))


def parse_table(raw: RawTable, read: ReadOptions, categories: Iterable[str] = ()) -> LoadedTable:
    """Infer every column's type and parse it. `categories` are the columns that a frame declares as categorical."""
    names = raw.frame.columns
    forced_kinds = {find_name("column", column, names): kind for column, kind in read.types.items()}
    ignored = {find_name("column", column, names) for column in read.ignore}
    inferred, table_notes = infer_columns(raw, read, dict.fromkeys(categories, "category") | forced_kinds, ignored)

    columns = {}
    notes = [*raw.notes, *table_notes]
    for position, (name, result) in enumerate(zip(names, inferred, strict=True)):
        columns[name] = result.column
        notes += result.notes
        may_be_index = raw.has_header and name not in forced_kinds and name not in ignored
        if may_be_index and is_index_name(name, position) and are_row_labels(result.values):
            columns[name] = replace(result.column, kind="ignored", reason=IgnoreReason.SAVED_INDEX)
    return LoadedTable(
        frame=pl.DataFrame([result.values for result in inferred]),
        notes=tuple(notes),
        line_numbers=raw.lines,
        columns=columns,
        forced_columns=frozenset(forced_kinds),
        place=raw.place,
    )


@contextmanager
def open_table(
    source: Any,
    read: ReadOptions,
    trained: TrainedColumns = _NO_TRAINED_COLUMNS,
    batch_bytes: int | None = None,
    low_memory: bool = False,
) -> Iterator[Callable[[], Iterator[RawTable]]]:
    """Yield a function that reads the source from its start, in batches, or as one batch if `batch_bytes` is `None`.

    An `InputError` raised inside the context is prefixed with the file's name.
    """
    require_polars_threads()
    if not isinstance(source, str | os.PathLike):
        if not is_frame(source):
            kind = type(source).__name__
            raise InputError(f"A table must be a path, or a pandas, Polars or Arrow frame, not {kind}.")
        yield lambda: _skip_empty_batches([RawTable.in_memory(as_frame(source))])
        return
    try:
        with open_source(source, batch_bytes, low_memory) as file:
            yield lambda: _skip_empty_batches(file.batches(read, trained))
    except InputError as error:
        name = "standard input" if os.fspath(source) == STANDARD_INPUT else f'"{os.fspath(source)}"'
        raise InputError(f"Cannot read {name}. {error}") from None


def _skip_empty_batches(batches: Iterable[RawTable]) -> Iterator[RawTable]:
    """The last batch is kept even if it is empty, since it has the final notes. An empty table is an error."""
    has_rows = False
    for raw in batches:
        if not raw.frame.is_empty() or (has_rows and raw.is_last):
            has_rows = True
            yield raw
    if not has_rows:
        raise InputError("The table has no rows.")


def infer_training_schema(
    inputs: Any,
    table: LoadedTable | None = None,
    targets: Sequence[str] = (),
    rows: Rows | None = None,
    y: Any = None,
    kept: Sequence[int] = (),
) -> Schema:
    """The schema of `inputs`, or of their `rows`, in which the columns that cannot help a model are ignored.

    If `inputs` came from `table`, the schema also keeps the table's formats, layout and `targets`, for new files.
    `y` is the target's values. The inputs at the positions `kept` are used even if they look like row numbers.
    """

    def take_rows(values: Any) -> Any:
        return values if rows is None else values[rows]

    y = None if y is None else take_rows(y)
    if table is None:
        data = as_table(inputs)
        # An array's schema does not depend on its rows, so they need not be copied.
        schema = infer_schema(inputs if isinstance(data, np.ndarray) else take_rows(inputs))
        cells = data.T if isinstance(data, np.ndarray) else data
    else:
        schema = _table_schema(table, inputs.columns, lambda name: take_rows(inputs.get_column(name)), targets)
        cells = inputs.iter_columns()
    forced = {schema.columns[position].name for position in kept}.union(() if table is None else table.forced_columns)
    reasons = find_ignored_columns(schema, map(take_rows, cells), forced, y)

    columns = list(schema.columns)
    for index, column in enumerate(columns):
        if column.name in reasons:
            columns[index] = Column(column.name, "ignored", reason=reasons[column.name])
    if all(column.kind == "ignored" for column in columns):
        why = join_names(f"{quoted(column.name)} ({column.reason})" for column in columns) or "there is only the target"
        raise InputError(f"No column is left to learn from: {why}. To use one, name it with --number or --category.")
    return replace(schema, columns=tuple(columns))


def _table_schema(
    table: LoadedTable, input_names: Sequence[str], training_values: Callable[[str], pl.Series], targets: Sequence[str]
) -> Schema:
    """The table's columns, with the levels that each category has in the training rows."""
    columns = []
    for name in input_names:
        column = table.columns[name]
        columns.append(with_levels(training_values(name), column) if column.kind == "category" else column)
    return Schema(
        tuple(columns),
        named=True,
        targets=tuple(_target_column(table.frame[name], table.columns[name]) for name in targets),
        layout=table.layout or tuple(table.frame.columns),
    )


def _target_column(values: pl.Series, column: Column) -> Column:
    """A target's kind follows its dtype, so that labels read from a new file compare equal to the trained ones."""
    if values.dtype.is_numeric():
        return replace(column, kind="number", reason="")
    if values.dtype.is_temporal():
        return replace(column, kind="date", reason="")
    return with_levels(values, replace(column, kind="category", reason=""))
