"""Reading later rows by the types and spellings that were settled in training.

A cell's value never depends on the rows around it. They can only show that it is in doubt, or that it is not.
"""

from collections.abc import Collection, Sequence

import polars as pl

from foldwise.data.column import Column
from foldwise.data.reading.cells import Cells
from foldwise.data.reading.conventions import chosen, doubt_error
from foldwise.data.reading.dates import read_dates
from foldwise.data.reading.labels import match_labels
from foldwise.data.reading.marks import without_marks
from foldwise.data.reading.numbers import read_numbers
from foldwise.data.reading.options import ReadOptions
from foldwise.data.reading.readings import Readings
from foldwise.data.reading.values import is_nested, is_text, stray_error, typed_values, without_own_marks
from foldwise.errors import InputError


def conform_columns(
    cells: Cells, columns: Sequence[Column], read: ReadOptions, lenient: Collection[str] = ()
) -> tuple[list[pl.Series], list[str]]:
    """The values of each of `columns`, and notes. Unreadable cells of `lenient` columns count as missing."""
    values, readings, notes = {}, {}, []
    for column in columns:
        series, marks = cells.frame.get_column(column.name).alias(""), (*column.spelling.missing, *read.missing)
        if is_nested(series):
            raise InputError(f'Column "{column.name}" holds lists or objects here, but not in training.')
        if column.kind == "category":
            values[column.name] = match_labels(series, column, read.missing)
        elif is_text(series) or (column.kind == "date" and series.dtype.is_integer()):
            text = without_marks(series.cast(pl.String), marks)
            if column.kind == "date":
                readings[column] = read_dates(text)
            else:
                decimal = read.decimal or column.spelling.decimal
                readings[column] = read_numbers(text, decimal, column.spelling.unit, cells.point_is_decimal)
        else:
            values[column.name] = typed_values(series, column.name, column.kind, marks)
    changed = {column.kind for column, found in readings.items() if found.proven not in (None, _trained(column))}
    kept = {column.kind for column, found in readings.items() if found.proven is not None} - changed
    for column, found in readings.items():
        parsed = _choose(column, found, cells, read, column.kind in changed, column.kind in kept)
        if (strays := found.text.is_not_null() & parsed.is_null()).any():
            if not (column.spelling.lenient or column.name in lenient):
                raise stray_error(column.name, column.kind, cells.cite(found.text, strays), trained=True)
            notes.append(f'In column "{column.name}", {cells.cite(found.text, strays)} counted as missing.')
        values[column.name] = without_own_marks(parsed, (*column.spelling.missing, *read.missing))
    return [values[column.name].alias(column.name) for column in columns], notes


def _trained(column: Column) -> bool | None:
    return column.spelling.day_first if column.kind == "date" else column.spelling.decimal == ","


def _choose(column: Column, found: Readings, cells: Cells, read: ReadOptions, changed: bool, kept: bool) -> pl.Series:
    """`changed` and `kept` say whether these rows show another habit than training's, or the same."""
    if (asked := chosen(found.kind, read)) is not None:
        return found.values(asked)
    if found.usual is found.other:
        return found.usual
    trained = _trained(column)
    if trained is None:
        # Training's dates put the year first or named the month, so these must speak for themselves.
        if found.proven is None and found.doubtful.any():
            raise doubt_error(column.name, found, cells)
        return found.values(bool(found.proven))
    if (doubtful := found.text.filter(found.doubtful)).len():
        has_groups = found.kind == "number" and doubtful.str.contains("." if trained else ",", literal=True).any()
        if changed or (has_groups and not (column.spelling.grouped or kept)):
            raise doubt_error(column.name, found, cells)
    first, second = found.values(trained), found.values(not trained)
    return first.fill_null(second) if first.has_nulls() else first
