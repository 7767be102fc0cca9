"""Parsing new rows with the column types and formats that were inferred in training.

A cell's value never depends on the other rows. They only decide whether an ambiguous cell is an error.
"""

from collections.abc import Callable, Collection, Mapping, Sequence

import polars as pl

from foldwise.data.formats.options import ReadOptions
from foldwise.data.formats.raw_table import CellNoteCounter, CountedAsMissing, RawTable
from foldwise.data.parsing.ambiguity import ColumnParse, UseAlternative, favoured_convention, has_thousands_separator
from foldwise.data.parsing.conventions import ambiguous_cell_error, requested_convention
from foldwise.data.parsing.dates import parse_dates
from foldwise.data.parsing.labels import match_labels
from foldwise.data.parsing.missing import nullify_markers, nullify_numeric_markers
from foldwise.data.parsing.numbers import parse_numbers, parse_plain_numbers
from foldwise.data.parsing.values import convert_typed_column, is_nested, is_text
from foldwise.data.table.column import Column
from foldwise.errors import InputError

TableEvidence = Callable[[], Mapping[str, int]]
"""Returns `convention_evidence` summed over all of a table's batches. It may read the whole file again."""


def conform_columns(
    raw: RawTable,
    columns: Sequence[Column],
    read: ReadOptions,
    lenient: Collection[str] = (),
    note_counter: CellNoteCounter | None = None,
    table_evidence: TableEvidence | None = None,
) -> list[pl.Series]:
    """The values of each of `columns`.

    An invalid cell is an error, except in `lenient` columns, where it becomes null and is added to `note_counter`.
    Pass `table_evidence` if `raw` is one of several batches.
    """
    values = {}
    parses = {}
    for column in columns:
        series = raw.frame.get_column(column.name).alias("")
        if is_nested(series):
            raise InputError(f'Column "{column.name}" holds lists or objects here, but not in training.')
        if column.kind == "category":
            values[column.name] = match_labels(series, column, read.missing)
        elif parse := _parse_text(raw, column, read):
            parses[column] = parse
        else:
            values[column.name] = convert_typed_column(series, column.name, column.kind, _user_markers(column, read))

    detected = _detect_conventions(raw, columns, parses, read, table_evidence) if parses else {}
    matches_training = _compare_with_training(detected)
    for column, parse in parses.items():
        parsed = _select_values(column, parse, raw, read, detected[column], matches_training.get(column.kind))
        invalid = parse.text.is_not_null() & parsed.is_null()
        if not (column.format.lenient or column.name in lenient) and invalid.any():
            raise InputError(
                f'Column "{column.name}" held {column.kind}s in training, but here it holds '
                f'{raw.cite(parse.text, invalid)}. Mend it, or use --{column.kind} "{column.name}" to count such cells '
                "as missing."
            )
        if note_counter is not None:
            note_counter.add(CountedAsMissing, column.name, raw, parse.text, invalid)
        values[column.name] = nullify_numeric_markers(parsed, _user_markers(column, read))
    return [values[column.name].alias(column.name) for column in columns]


def convention_evidence(raw: RawTable, columns: Sequence[Column], read: ReadOptions) -> dict[str, int]:
    """The `ColumnParse.evidence` of each column of numbers or dates that was written as text."""
    evidence = {}
    for column in columns:
        if raw.had_decimal_points(raw.frame.get_column(column.name)):
            evidence[column.name] = -len(raw.frame)
        elif column.kind != "category" and (parse := _parse_text(raw, column, read)):
            evidence[column.name] = parse.evidence
    return evidence


def _user_markers(column: Column, read: ReadOptions) -> tuple[str, ...]:
    """The missing-value markers that the user gave, in training or now."""
    return (*column.format.missing, *read.missing)


def _parse_text(raw: RawTable, column: Column, read: ReadOptions) -> ColumnParse | None:
    """`None` if the column already has a type. Integers count as text in a date column, as in 20240131."""
    series = raw.frame.get_column(column.name).alias("")
    if not (is_text(series) or (column.kind == "date" and series.dtype.is_integer())):
        return None
    text = series.cast(pl.String).rechunk()
    user_markers = _user_markers(column, read)
    # Plain numbers have no padding and no default markers, and parsing them is quicker than looking for either.
    if user_markers or parse_plain_numbers(text) is None:
        text = nullify_markers(text, user_markers)
    if column.kind == "date":
        return parse_dates(text)
    return parse_numbers(text, read.decimal or column.format.decimal, column.format.unit, raw.point_is_decimal)


def _detect_conventions(
    raw: RawTable,
    columns: Sequence[Column],
    parses: Mapping[Column, ColumnParse],
    read: ReadOptions,
    table_evidence: TableEvidence | None,
) -> dict[Column, UseAlternative]:
    """The convention that each column's cells favour: those of the whole table, if this batch has an ambiguous one."""
    if table_evidence and any(_needs_evidence(parse, read) for parse in parses.values()):
        evidence = table_evidence()
        return {
            column: favoured_convention(evidence.get(column.name, 0)) for column in columns if column.kind != "category"
        }
    detected = {column: parse.detected for column, parse in parses.items()}
    for column in columns:
        if raw.had_decimal_points(raw.frame.get_column(column.name)):
            detected[column] = False
    return detected


def _needs_evidence(parse: ColumnParse, read: ReadOptions) -> bool:
    return not parse.is_convention_free and requested_convention(parse.kind, read) is None and parse.ambiguous.any()


def _trained_convention(column: Column) -> UseAlternative:
    return column.format.day_first if column.kind == "date" else column.format.decimal == ","


def _compare_with_training(detected: Mapping[Column, UseAlternative]) -> dict[str, bool]:
    """For each kind of column that shows a convention, whether all such columns show their trained one."""
    matches: dict[str, bool] = {}
    for column, convention in detected.items():
        if convention is not None:
            matches[column.kind] = matches.get(column.kind, True) and convention == _trained_convention(column)
    return matches


def _select_values(
    column: Column,
    parse: ColumnParse,
    raw: RawTable,
    read: ReadOptions,
    detected: UseAlternative,
    matches_training: bool | None,
) -> pl.Series:
    """The values under the requested convention, or else the trained one. A cell that may be misread is an error."""
    requested = requested_convention(parse.kind, read)
    if requested is not None:
        return parse.values(requested)
    if parse.is_convention_free:
        return parse.default
    trained = _trained_convention(column)
    if trained is None:
        # The training dates put the year first or named the month, so only these cells can show the order.
        if detected is None and parse.ambiguous.any():
            raise ambiguous_cell_error(column.name, parse, raw)
        return parse.values(bool(detected))

    ambiguous = parse.text.filter(parse.ambiguous)
    if not ambiguous.is_empty():
        has_separator = parse.kind == "number" and has_thousands_separator(ambiguous, decimal_comma=trained)
        # If training had no thousands separators, this one may be another convention's decimal mark.
        separator_is_expected = column.format.grouped or matches_training
        if matches_training is False or (has_separator and not separator_is_expected):
            raise ambiguous_cell_error(column.name, parse, raw)
    # A cell that parses only under the other convention is not ambiguous, so it is accepted.
    values = parse.values(trained)
    return values.fill_null(parse.values(not trained)) if values.has_nulls() else values
