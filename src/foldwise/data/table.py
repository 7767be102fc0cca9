"""A user's table, from a file or a frame, with what they should know about how it was read."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from foldwise.data.frames import as_frame
from foldwise.data.reading.options import ReadOptions
from foldwise.data.schema import Column, Schema, infer_schema
from foldwise.errors import InputError, unknown_name


@dataclass(frozen=True, eq=False)
class Table:
    frame: pl.DataFrame
    notes: tuple[str, ...] = ()

    @property
    def lines(self) -> pl.Series:
        return pl.int_range(2, len(self.frame) + 2, eager=True)

    def column(self, wanted: str | int) -> str:
        """The name of a column that is given by its name, else by its position from 1, negative from the end."""
        names = self.frame.columns
        if str(wanted) in names:
            return str(wanted)
        if str(wanted).removeprefix("-").isdecimal() and 0 < abs(position := int(wanted)) <= len(names):
            return names[position - 1 if position > 0 else position]
        raise unknown_name("column", wanted, names)


def read_table(path: str | os.PathLike[str]) -> pl.DataFrame:
    """The file as a typed Polars frame."""
    return load_table(path).frame


def load_table(source: Any, read: ReadOptions | None = None) -> Table:
    """`source` is a path, or a pandas, Polars or Arrow frame."""
    if not isinstance(source, str | os.PathLike):
        return Table(as_frame(source))
    if not Path(source).is_file():
        raise InputError(f'No file "{source}".')
    try:
        return Table(pl.read_csv(Path(source), glob=False, null_values=["NA", ""], infer_schema_length=None))
    except pl.exceptions.PolarsError as error:
        raise InputError(f'Cannot read "{source}" as a table: {str(error).splitlines()[0]}') from None


def load_rows(source: Any, schema: Schema, read: ReadOptions | None = None, also: Sequence[str] = ()) -> Table:
    """Further rows for a trained model."""
    return load_table(source, read)


def useful_schema(inputs: Any, table: Table | None = None, targets: Sequence[str] = ()) -> Schema:
    """The schema of `inputs`, a frame or an array, with the columns that cannot help a model ignored."""
    schema = infer_schema(inputs)
    return replace(schema, columns=tuple(_ignore_if_useless(column, len(inputs)) for column in schema.columns))


def _ignore_if_useless(column: Column, rows: int) -> Column:
    if len(column.levels) == rows:
        return Column(column.name, "ignored", reason="every row has a different value")
    return column
