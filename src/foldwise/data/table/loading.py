"""A user's table, from a file or a frame, with what they should know about how it was read."""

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
from foldwise.data.formats.cells import Cells, join_names, quoted
from foldwise.data.formats.options import ReadOptions, Trained
from foldwise.data.formats.source import STANDARD_INPUT, opened
from foldwise.data.parsing.inference import settle_columns
from foldwise.data.parsing.names import find_name, is_index_name
from foldwise.data.parsing.values import is_nested
from foldwise.data.table.column import Column
from foldwise.data.table.forking import require_polars_threads
from foldwise.data.table.frames import as_frame, as_table, declared_categories, is_frame
from foldwise.data.table.ignored_columns import are_row_labels, useless_columns
from foldwise.data.table.schema import Schema, described, infer_schema
from foldwise.errors import InputError, printable


@dataclass(frozen=True, eq=False)
class Table:
    frame: pl.DataFrame
    """Every column, ignored ones too. A missing value is null."""
    notes: tuple[str, ...] = ()
    line_numbers: Sequence[int] = ()
    columns: Mapping[str, Column] = field(default_factory=dict)
    """The kind and spelling of each column that was typed."""
    chosen: frozenset[str] = frozenset()
    """The columns whose type the user chose, which are used whatever they look like."""
    written: pl.DataFrame | None = None
    """Rows for a trained model, as they stood in the source."""
    place: str = "row"
    """What `lines` count: "line" or "row"."""
    is_last: bool = True
    """False for a batch that more rows follow. Each batch has the notes on all the rows so far."""
    share: float | None = None
    """As for `Cells`."""
    positions: Rows | None = None
    """If the rows are a sample, where each stood among all the rows, from 0."""
    layout: tuple[str, ...] = ()
    """Every column's name, once `frame` has given up those that are stored as features."""

    @cached_property
    def lines(self) -> pl.Series:
        """Each row's line in a text file or row in a sheet; in any other source, its place from 1."""
        return pl.Series("line", self.line_numbers or range(1, len(self.frame) + 1), pl.Int64)

    def column(self, wanted: str | int) -> str:
        """The name of a column that is given by its name, else by its position from 1, negative from the end."""
        return find_name("column", wanted, self.frame.columns)

    def as_written(self, name: str) -> pl.Series:
        """A column to copy into a CSV file, spelled as the source had it."""
        series = (self.frame if self.written is None else self.written).get_column(name)
        if is_nested(series) or series.dtype == pl.Duration:
            return pl.Series(name, [None if cell is None else str(cell) for cell in series.to_list()], pl.String)
        return series.cast(pl.String) if series.dtype == pl.Categorical else series


def read_table(path: str | os.PathLike[str], **options: Any) -> pl.DataFrame:
    """The file as a typed Polars frame. It takes the options of `ReadOptions`, and logs what it had to decide."""
    table = load_table(path, ReadOptions(**options))
    for note in table.notes:
        logging.getLogger("foldwise").warning("%s", printable(note))
    return without(table.frame, {table.column(column) for column in ReadOptions(**options).ignore})


def without(frame: pl.DataFrame, names: Collection[str]) -> pl.DataFrame:
    """Polars' own `drop` copies the other columns, if they were read in pieces."""
    return pl.DataFrame([series for series in frame if series.name not in names] or None, height=len(frame))


def load_table(source: Any, read: ReadOptions | None = None, is_packed: bool = False) -> Table:
    """`source` is a path, "-" for standard input, or a pandas, Polars or Arrow frame.

    With `is_packed`, a large file takes less memory, and its labels may be categoricals.
    """
    read = read or ReadOptions()
    with reading(source, read, is_packed=is_packed) as batches:
        [cells] = batches()
        return typed_table(replace(cells, is_packed=is_packed), read, declared_categories(source))


def typed_table(cells: Cells, read: ReadOptions, categories: Iterable[str] = ()) -> Table:
    names = cells.frame.columns
    chosen = {find_name("column", column, names): kind for column, kind in read.types.items()}
    ignored = {find_name("column", column, names) for column in read.ignore}
    settled, notes = settle_columns(cells, read, dict.fromkeys(categories, "category") | chosen, ignored)
    columns = {one.column.name: one.column for one in settled}
    for position, (name, one) in enumerate(zip(names, settled, strict=True)):
        is_free = cells.has_header and name not in chosen and name not in ignored
        if is_free and is_index_name(name, position) and are_row_labels(one.values):
            columns[name] = replace(one.column, kind="ignored", reason="it is the index that R or pandas wrote")
    all_notes = (*cells.notes, *notes, *(note for one in settled for note in one.notes))
    return Table(
        pl.DataFrame([one.values for one in settled]),
        all_notes,
        cells.lines,
        columns,
        frozenset(chosen),
        place=cells.place,
    )


def useful_schema(
    inputs: Any, table: Table | None = None, targets: Sequence[str] = (), rows: Rows | None = None
) -> Schema:
    """The schema of `inputs`, or of their `rows`, with the columns that cannot help a model ignored.

    Where `inputs` are rows of `table`, in its order, the schema keeps what later rows need to be read alike.
    """

    def chosen(cells: Any) -> Any:
        return cells if rows is None else cells[rows]

    if table is None:
        given = as_table(inputs)
        schema = infer_schema(inputs if isinstance(given, np.ndarray) else chosen(inputs))
        reasons = useless_columns(schema, map(chosen, given.T if isinstance(given, np.ndarray) else given), ())
    else:
        known = (table.columns[name] for name in inputs.columns)
        columns = tuple(described(chosen(inputs.get_column(c.name)), c) if c.kind == "category" else c for c in known)
        outputs = tuple(_target(table.frame[name], table.columns[name]) for name in targets)
        schema = Schema(columns, named=True, targets=outputs, layout=table.layout or tuple(table.frame.columns))
        reasons = useless_columns(schema, map(chosen, inputs.iter_columns()), table.chosen)
    columns = tuple(
        Column(c.name, "ignored", reason=reasons[c.name]) if c.name in reasons else c for c in schema.columns
    )
    if all(column.kind == "ignored" for column in columns):
        why = join_names(f"{quoted(column.name)} ({column.reason})" for column in columns) or "there is only the target"
        raise InputError(f"No column is left to learn from: {why}. To use one, name it with --number or --category.")
    return replace(schema, columns=columns)


def _target(values: pl.Series, column: Column) -> Column:
    """A target keeps the type that its labels have in the frame, so that later ones equal them."""
    if values.dtype.is_numeric() or values.dtype.is_temporal():
        return replace(column, kind="number" if values.dtype.is_numeric() else "date", reason="")
    return described(values, replace(column, kind="category", reason=""))


@contextmanager
def reading(
    source: Any,
    read: ReadOptions,
    trained: Trained = Trained(),  # noqa: B008
    batch_bytes: int | None = None,
    is_packed: bool = False,
) -> Iterator[Callable[[], Iterator[Cells]]]:
    """Yield a function that gives the source's cells in batches. Any complaint meanwhile gets the file's name."""
    require_polars_threads()
    if not isinstance(source, str | os.PathLike):
        if not is_frame(source):
            kind = type(source).__name__
            raise InputError(f"A table must be a path, or a pandas, Polars or Arrow frame, not {kind}.")
        yield lambda: _with_rows([Cells.in_memory(as_frame(source))])
        return
    try:
        with opened(source, batch_bytes, is_packed) as file:
            yield lambda: _with_rows(file.batches(read, trained))
    except InputError as error:
        name = "standard input" if os.fspath(source) == STANDARD_INPUT else f'"{os.fspath(source)}"'
        raise InputError(f"Cannot read {name}. {error}") from None


def _with_rows(batches: Iterable[Cells]) -> Iterator[Cells]:
    """The last may have none, since it has the notes."""
    has_rows = False
    for cells in batches:
        if not cells.frame.is_empty() or (has_rows and cells.is_last):
            has_rows = True
            yield cells
    if not has_rows:
        raise InputError("The table has no rows.")
