"""Reading later rows by the types and spellings that were settled in training.

A cell's value never depends on the rows around it. They can only show that it is in doubt, or that it is not.
"""

from collections.abc import Callable, Collection, Mapping, Sequence

import polars as pl

from foldwise.data.formats.cells import Cells, Findings
from foldwise.data.formats.options import ReadOptions
from foldwise.data.parsing.ambiguity import Readings, proof
from foldwise.data.parsing.conventions import chosen, doubt_error
from foldwise.data.parsing.dates import read_dates
from foldwise.data.parsing.labels import match_labels
from foldwise.data.parsing.missing import without_marks
from foldwise.data.parsing.numbers import plain_numbers, read_numbers
from foldwise.data.parsing.values import is_nested, is_text, stray_error, typed_values, without_own_marks
from foldwise.data.table.column import Column
from foldwise.errors import InputError


def conform_columns(
    cells: Cells,
    columns: Sequence[Column],
    read: ReadOptions,
    lenient: Collection[str] = (),
    findings: Findings | None = None,
    table_leads: Callable[[], Mapping[str, int]] | None = None,
) -> list[pl.Series]:
    """The values of each of `columns`. Unreadable cells of `lenient` columns count as missing, and are `findings`.

    Where the cells are one batch of a table, `table_leads` gives `leads` summed over all of them.
    """
    values, readings = {}, {}
    for column in columns:
        series = cells.frame.get_column(column.name).alias("")
        if is_nested(series):
            raise InputError(f'Column "{column.name}" holds lists or objects here, but not in training.')
        if column.kind == "category":
            values[column.name] = match_labels(series, column, read.missing)
        elif found := _readings(cells, column, read):
            readings[column] = found
        else:
            values[column.name] = typed_values(series, column.name, column.kind, _marks(column, read))
    parsed = [column for column in columns if readings and _had_points(cells, column)]
    proofs = {column: found.proven for column, found in readings.items()} | dict.fromkeys(parsed, False)
    if table_leads and any(_is_in_doubt(found, read) for found in readings.values()):
        proofs = {column: proof(table_leads().get(column.name, 0)) for column in columns if column.kind != "category"}
    changed = {column.kind for column, proven in proofs.items() if proven not in (None, _trained(column))}
    kept = {column.kind for column, proven in proofs.items() if proven is not None} - changed
    for column, found in readings.items():
        taken = _choose(column, found, cells, read, proofs[column], column.kind in changed, column.kind in kept)
        strays = found.text.is_not_null() & taken.is_null()
        if not (column.spelling.lenient or column.name in lenient) and strays.any():
            raise stray_error(column.name, column.kind, cells.cite(found.text, strays), trained=True)
        if findings is not None:
            findings.add(column.name, "counted as missing", cells, found.text, strays)
        values[column.name] = without_own_marks(taken, _marks(column, read))
    return [values[column.name].alias(column.name) for column in columns]


def leads(cells: Cells, columns: Sequence[Column], read: ReadOptions) -> dict[str, int]:
    """The `Readings.lead` of each column that is, or was, text for numbers or dates."""
    parsed = {column.name: -len(cells.frame) for column in columns if _had_points(cells, column)}
    return parsed | {c.name: r.lead for c in columns if c.kind != "category" and (r := _readings(cells, c, read))}


def _had_points(cells: Cells, column: Column) -> bool:
    """Whether it was parsed from text whose first cells showed decimal points."""
    return cells.separator is not None and cells.frame.get_column(column.name).dtype.is_float()


def _marks(column: Column, read: ReadOptions) -> tuple[str, ...]:
    return (*column.spelling.missing, *read.missing)


def _readings(cells: Cells, column: Column, read: ReadOptions) -> Readings | None:
    series = cells.frame.get_column(column.name).alias("")
    if not (is_text(series) or (column.kind == "date" and series.dtype.is_integer())):
        return None
    text, marks = series.cast(pl.String).rechunk(), _marks(column, read)
    # Plain numbers have no padding and no marks, and parsing them is quicker than looking for either.
    if marks or plain_numbers(text) is None:
        text = without_marks(text, marks)
    if column.kind == "date":
        return read_dates(text)
    return read_numbers(text, read.decimal or column.spelling.decimal, column.spelling.unit, cells.point_is_decimal)


def _is_in_doubt(found: Readings, read: ReadOptions) -> bool:
    return found.usual is not found.other and chosen(found.kind, read) is None and found.doubtful.any()


def _trained(column: Column) -> bool | None:
    return column.spelling.day_first if column.kind == "date" else column.spelling.decimal == ","


def _choose(
    column: Column, found: Readings, cells: Cells, read: ReadOptions, proven: bool | None, changed: bool, kept: bool
) -> pl.Series:
    """`changed` and `kept` say whether these rows show another habit than training's, or the same."""
    if (asked := chosen(found.kind, read)) is not None:
        return found.values(asked)
    if found.usual is found.other:
        return found.usual
    trained = _trained(column)
    if trained is None:
        # Training's dates put the year first or named the month, so these must speak for themselves.
        if proven is None and found.doubtful.any():
            raise doubt_error(column.name, found, cells)
        return found.values(bool(proven))
    if (doubtful := found.text.filter(found.doubtful)).len():
        has_groups = found.kind == "number" and doubtful.str.contains("." if trained else ",", literal=True).any()
        if changed or (has_groups and not (column.spelling.grouped or kept)):
            raise doubt_error(column.name, found, cells)
    first, second = found.values(trained), found.values(not trained)
    return first.fill_null(second) if first.has_nulls() else first
