"""Settling each column's type and spelling from the table that a model will be trained on."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import polars as pl

from foldwise.data.formats.cells import Cells, join_names, quoted
from foldwise.data.formats.options import ReadOptions
from foldwise.data.parsing.ambiguity import Readings
from foldwise.data.parsing.conventions import Conventions
from foldwise.data.parsing.dates import is_date, read_dates
from foldwise.data.parsing.labels import settle_labels
from foldwise.data.parsing.missing import PADDING, VALUE_MARKS, without_marks
from foldwise.data.parsing.numbers import are_codes, read_numbers
from foldwise.data.parsing.values import is_nested, is_text, stray_error, typed_values, without_own_marks
from foldwise.data.table.column import Column, Kind, Spelling

_PROBED_CELLS = 200
_STARTS_LIKE_A_NUMBER = re.compile(r"[-+−–( ]{0,2}(?:[A-Z]{0,2}[^\w\s]|[A-Z]{3})? ?[-(]?[.,]?\d")
# Up to this many distinct numbers, beside words that recur, are a scale such as 0, 1, 2, "3+".
_SCALE_STEPS = 12
# A frame's text that holds no more whole numbers than this was made text on purpose.
_NUMBERED_LABELS = 20


@dataclass(frozen=True, eq=False)
class Settled:
    values: pl.Series
    column: Column
    notes: tuple[str, ...] = ()


def settle_columns(
    cells: Cells, read: ReadOptions, forced: Mapping[str, str], ignored: Collection[str] = ()
) -> tuple[list[Settled], list[str]]:
    """Every column with its type, and notes on the table as a whole. `forced` has the kinds that the user chose."""
    columns = {series.name: series.alias("") for series in cells.frame.iter_columns()}
    readings = {
        name: found
        for name, series in columns.items()
        if name not in ignored and (found := _readings(name, series, forced.get(name), cells, read))
    }
    conventions = Conventions(cells, read, readings)
    settled = {name: _settle_values(name, found, conventions, name in forced) for name, found in readings.items()}
    na_marks_values = cells.na_marks_values or any(
        is_text(columns[name]) and found.text.has_nulls() and (columns[name].cast(pl.String) == "NA").any()
        for name, found in readings.items()
    )
    outcome = []
    for name, series in columns.items():
        one = settled.get(name)
        if one is None or one.column.kind == "category":
            plain = _settle_plainly(name, series, forced.get(name), cells, read, na_marks_values)
            one = replace(plain, notes=(*(one.notes if one else ()), *plain.notes))
        if name in ignored:
            one = Settled(one.values, Column(name, "ignored", reason="left out on request"))
        spelling = conventions.spelling(one.column, read.missing)
        outcome.append(Settled(one.values.alias(name), replace(one.column, spelling=spelling), one.notes))
    return outcome, conventions.notes([one.column for one in outcome])


def _readings(name: str, series: pl.Series, forced: str | None, cells: Cells, read: ReadOptions) -> Readings | None:
    """The column as numbers or dates, if it is text that may be either."""
    if name in cells.had_commas:
        return Readings("number", series, series.clear(len(series)), series)
    if forced == "date" and series.dtype.is_integer():
        series = series.cast(pl.String)
    if not is_text(series) or forced == "category":
        return None
    kind = forced or _probe(series, read)
    if kind is None:
        return None
    text = without_marks(series.cast(pl.String), read.missing)
    if text.null_count() == len(text) and not forced:
        return None
    if kind == "date":
        return read_dates(text)
    if not forced and (are_codes(text) or (not cells.from_file and _are_numbered_labels(text))):
        return None
    readings = read_numbers(text, read.decimal, None, cells.point_is_decimal)
    # "4G" and "5G" are names, not amounts of G.
    are_names = len(readings.unit) == 1 and readings.unit.isupper() and text.n_unique() <= _SCALE_STEPS
    return None if are_names and not forced else readings


def _probe(series: pl.Series, read: ReadOptions) -> str | None:
    """What a spread of the cells suggests, which spares a column of words the parsing."""
    marks = VALUE_MARKS | {mark.lower() for mark in read.missing}

    def spread(text: pl.Series) -> list[str]:
        cells = text.gather_every(len(text) // _PROBED_CELLS | 1).cast(pl.String).drop_nulls()
        return [tidy for cell in cells if (tidy := cell.strip(PADDING)).lower() not in marks]

    if len(sample := spread(series)) < 20 and len(series) > 2 * _PROBED_CELLS:
        sample = spread(without_marks(series.cast(pl.String), read.missing).drop_nulls())
    with_digits = [cell for cell in sample if any(map(str.isdigit, cell[:30]))]
    dates = sum(is_date(cell) and not cell.isdigit() for cell in with_digits)
    numbers = sum(bool(_STARTS_LIKE_A_NUMBER.match(cell)) for cell in with_digits)
    if 10 * max(dates, numbers) <= len(sample):
        return None
    return "date" if 2 * dates > numbers else "number"


def _are_numbered_labels(text: pl.Series) -> bool:
    return bool(text.str.contains("^-?[0-9]+$").all()) and text.n_unique() <= _NUMBERED_LABELS


def _settle_values(name: str, readings: Readings, conventions: Conventions, is_forced: bool) -> Settled:
    cells, kind = conventions.cells, readings.kind
    other = conventions.likely(readings)
    strays, values = readings.strays(other), readings.values(other)
    if strays.any() and not is_forced:
        if _are_slips(readings.text.filter(strays), values.drop_nulls()):
            raise stray_error(name, kind, cells.cite(readings.text, strays), trained=False)
        note = (
            f'Column "{name}" was read as labels, because beside its {kind}s it holds '
            f"{cells.cite(readings.text, strays)}. To count such cells as missing, use --{kind} {quoted(name)}."
        )
        is_mostly_values = len(values) - values.null_count() >= strays.sum()
        return Settled(values, Column(name, "category"), (note,) if is_mostly_values else ())
    conventions.require_settled(name, readings)
    notes = [f'In column "{name}", {cells.cite(readings.text, strays)} counted as missing.'] if strays.any() else []
    spelling = Spelling(unit=readings.unit, lenient=is_forced and bool(strays.any()))
    return Settled(
        without_own_marks(values, conventions.read.missing), Column(name, kind, spelling=spelling), (*notes,)
    )


def _are_slips(strays: pl.Series, values: pl.Series) -> bool:
    """Whether the column is values with something wrong in it, rather than labels, some of which look like values."""
    words, steps = strays.n_unique(), values.n_unique()
    if steps <= _SCALE_STEPS:
        recur = len(strays) >= 3 * words and len(strays) >= 0.01 * len(values)
        return not recur and len(strays) <= max(min(2, len(values) // 2), 0.1 * len(values))
    return words <= 3 or len(strays) <= 0.1 * len(values)


def _settle_plainly(
    name: str, series: pl.Series, forced: str | None, cells: Cells, read: ReadOptions, na_marks_values: bool
) -> Settled:
    """A column that has a type of its own, or is labels."""
    if is_nested(series):
        return Settled(series, Column(name, "ignored", reason="it holds lists or objects"))
    if not is_text(series):
        kind: Kind = "date" if series.dtype in (pl.Date, pl.Datetime) else "number"
        if series.dtype == pl.Boolean and forced in (None, "category"):
            return Settled(series, Column(name, "category", spelling=Spelling(boolean=True)))
        values = typed_values(series, name, forced if forced in ("number", "date") else kind, read.missing)
        return Settled(values, Column(name, "category" if forced == "category" else kind))
    labels = settle_labels(name, series.cast(pl.String), read, na_marks_values)
    if cells.from_file and (truths := _booleans(labels.values)) is not None:
        return Settled(truths, Column(name, "category", spelling=Spelling(boolean=True)))
    notes = labels.notes
    if not forced and cells.from_file and are_codes(labels.values):
        codes = labels.values.cast(pl.String)
        example = join_names(map(quoted, codes.filter(codes.str.starts_with("0")).head(1)))
        notes += (f'Column "{name}" has codes such as {example}, read as labels. If not, use --number "{name}".',)
    values = labels.values.cast(pl.Categorical) if cells.is_packed and series.dtype == pl.Categorical else labels.values
    return Settled(values, Column(name, "category", spelling=Spelling(keep_case=read.keep_case)), notes)


def _booleans(labels: pl.Series) -> pl.Series | None:
    if not {label.lower() for label in labels.drop_nulls().head(_PROBED_CELLS)} & {"true", "false"}:
        return None
    words = without_marks(labels, ()).str.to_lowercase()
    return words == "true" if words.is_in(["true", "false"]).all() else None
