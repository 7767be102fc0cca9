"""Inferring each column's type and format from the table that a model will be trained on."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import polars as pl

from foldwise.data.formats.options import ReadOptions, name_type_option
from foldwise.data.formats.raw_table import CellsNote, CountedAsMissing, RawTable
from foldwise.data.parsing.ambiguity import ColumnParse, ParsedKind
from foldwise.data.parsing.conventions import ConventionResolver
from foldwise.data.parsing.dates import is_date, parse_dates
from foldwise.data.parsing.label_cleaning import normalize_labels
from foldwise.data.parsing.missing import PADDING, missing_markers, nullify_markers, nullify_numeric_markers
from foldwise.data.parsing.numbers import are_zero_padded_codes, parse_numbers
from foldwise.data.parsing.values import convert_typed_column, is_nested, is_text
from foldwise.data.table.column import Column, ColumnFormat, ColumnKind, IgnoreReason
from foldwise.errors import InputError
from foldwise.notes import Interface, Note
from foldwise.wording import quoted

_SAMPLE_SIZE = 200
_MIN_SAMPLE_SIZE = 20
_STARTS_LIKE_A_NUMBER = re.compile(r"[-+−–( ]{0,2}(?:[A-Z]{0,2}[^\w\s]|[A-Z]{3})? ?[-(]?[.,]?\d")
# Up to this many distinct numbers, beside words that recur, are an ordinal scale such as 0, 1, 2, "3+".
_MAX_ORDINAL_LEVELS = 12
# A frame's text column with up to this many distinct integers was made text on purpose.
_MAX_INTEGER_LABELS = 20
_BOOLEAN_FORMAT = ColumnFormat(boolean=True)


@dataclass(frozen=True)
class MixedColumnReadAsLabels(CellsNote):
    """Most cells are numbers or dates, but the cited ones are not."""

    kind: ParsedKind

    def text(self, interface: Interface) -> str:
        return (
            f'Column "{self.column}" was read as labels, because beside its {self.kind}s it holds {self.cells}. '
            f"To count such cells as missing, use {name_type_option(interface, self.column, self.kind)}."
        )


@dataclass(frozen=True)
class CodesReadAsLabels(Note):
    """The cells are digits, and some have leading zeros."""

    column: str
    example: str

    def text(self, interface: Interface) -> str:
        option = name_type_option(interface, self.column, "number")
        return f'Column "{self.column}" has codes such as {quoted(self.example)}, read as labels. If not, use {option}.'


@dataclass(frozen=True, eq=False)
class InferredColumn:
    values: pl.Series
    column: Column
    notes: tuple[Note, ...] = ()


def infer_columns(
    raw: RawTable, read: ReadOptions, forced_kinds: Mapping[str, str], ignored: Collection[str] = ()
) -> tuple[list[InferredColumn], list[Note]]:
    """Every column with its type, and the notes that span columns. `forced_kinds` are those that the user chose."""
    columns = {series.name: series.alias("") for series in raw.frame.iter_columns()}
    parses = {}
    for name, series in columns.items():
        if name not in ignored and (parse := _try_parse(name, series, forced_kinds.get(name), raw, read)):
            parses[name] = parse
    resolver = ConventionResolver(raw, read, parses)
    from_text = {name: _infer_parsed(name, parse, resolver, name in forced_kinds) for name, parse in parses.items()}
    na_in_numbers = raw.na_in_numbers or any(_has_na_marker(columns[name], parse) for name, parse in parses.items())

    results = []
    for name, series in columns.items():
        inferred = from_text.get(name)
        if inferred is None or inferred.column.kind == "category":
            parsing_notes = inferred.notes if inferred else ()
            if is_text(series):
                inferred = _infer_labels(name, series, name in forced_kinds, raw, read, na_in_numbers)
            else:
                inferred = _infer_typed(name, series, forced_kinds.get(name), read)
            inferred = replace(inferred, notes=(*parsing_notes, *inferred.notes))
        if name in ignored:
            inferred = InferredColumn(inferred.values, Column(name, "ignored", reason=IgnoreReason.REQUESTED))
        column = replace(inferred.column, format=resolver.column_format(inferred.column))
        results.append(InferredColumn(inferred.values.alias(name), column, inferred.notes))
    return results, resolver.notes([inferred.column for inferred in results])


def _try_parse(
    name: str, series: pl.Series, forced_kind: str | None, raw: RawTable, read: ReadOptions
) -> ColumnParse | None:
    """The column parsed as numbers or dates, if it is text that may be either."""
    if name in raw.decimal_comma_columns:
        return ColumnParse("number", series, default=series.clear(len(series)), alternative=series)
    if forced_kind == "date" and series.dtype.is_integer():
        series = series.cast(pl.String)
    if not is_text(series) or forced_kind == "category":
        return None
    kind = forced_kind or _guess_kind_from_sample(series, read)
    if kind is None:
        return None
    text = nullify_markers(series.cast(pl.String), read.missing)
    if text.null_count() == len(text) and not forced_kind:
        return None
    if kind == "date":
        return parse_dates(text)
    if not forced_kind and (are_zero_padded_codes(text) or (not raw.from_file and _are_integer_labels(text))):
        return None
    parse = parse_numbers(text, read.decimal, None, raw.point_is_decimal)
    # "4G" and "5G" are names, not amounts of G.
    are_names = len(parse.unit) == 1 and parse.unit.isupper() and text.n_unique() <= _MAX_ORDINAL_LEVELS
    return None if are_names and not forced_kind else parse


def _guess_kind_from_sample(series: pl.Series, read: ReadOptions) -> ParsedKind | None:
    """`None` unless over a tenth of a sample looks like numbers or dates. It saves parsing a column of words."""
    markers = missing_markers(read.missing)

    def sample_of(text: pl.Series) -> list[str]:
        cells = text.gather_every(len(text) // _SAMPLE_SIZE | 1).cast(pl.String).drop_nulls()
        stripped = (cell.strip(PADDING) for cell in cells)
        return [cell for cell in stripped if cell.lower() not in markers]

    sample = sample_of(series)
    if len(sample) < _MIN_SAMPLE_SIZE and len(series) > 2 * _SAMPLE_SIZE:
        # The column is mostly missing, so sample only the cells that are not.
        sample = sample_of(nullify_markers(series.cast(pl.String), read.missing).drop_nulls())
    with_digits = [cell for cell in sample if any(map(str.isdigit, cell[:30]))]
    date_count = sum(is_date(cell) and not cell.isdigit() for cell in with_digits)
    number_count = sum(bool(_STARTS_LIKE_A_NUMBER.match(cell)) for cell in with_digits)
    if 10 * max(date_count, number_count) <= len(sample):
        return None
    return "date" if 2 * date_count > number_count else "number"


def _are_integer_labels(text: pl.Series) -> bool:
    return bool(text.str.contains("^-?[0-9]+$").all()) and text.n_unique() <= _MAX_INTEGER_LABELS


def _has_na_marker(series: pl.Series, parse: ColumnParse) -> bool:
    return is_text(series) and parse.text.has_nulls() and (series.cast(pl.String) == "NA").any()


def _infer_parsed(name: str, parse: ColumnParse, resolver: ConventionResolver, is_forced: bool) -> InferredColumn:
    """A column of numbers or dates. If its invalid cells show a category, only its kind and notes are final."""
    use_alternative = resolver.use_alternative(parse)
    values = parse.values(use_alternative)
    invalid = parse.invalid(use_alternative)
    citation = resolver.raw.cite(parse.text, invalid) if invalid.any() else None
    if citation and not is_forced:
        if _are_data_errors(parse.text.filter(invalid), values.drop_nulls()):
            raise InputError(
                f'Column "{name}" holds {parse.kind}s, but also {citation}. Mend it, or use --{parse.kind} "{name}" to '
                f'count such cells as missing, --category "{name}" to read the column as labels, or --ignore "{name}".'
            )
        is_mostly_valid = values.count() >= citation.count
        note = MixedColumnReadAsLabels(name, citation, parse.kind)
        return InferredColumn(values, Column(name, "category"), (note,) if is_mostly_valid else ())

    resolver.require_unambiguous(name, parse)
    column = Column(name, parse.kind, format=ColumnFormat(unit=parse.unit, lenient=citation is not None))
    notes = (CountedAsMissing(name, citation),) if citation else ()
    return InferredColumn(nullify_numeric_markers(values, resolver.read.missing), column, notes)


def _are_data_errors(invalid_cells: pl.Series, values: pl.Series) -> bool:
    """True for numbers or dates with some bad cells, and false for levels of which some look like numbers or dates."""
    invalid_count = len(invalid_cells)
    distinct_invalid = invalid_cells.n_unique()
    if values.n_unique() > _MAX_ORDINAL_LEVELS:
        return distinct_invalid <= 3 or invalid_count <= 0.1 * len(values)
    are_recurring = invalid_count >= 3 * distinct_invalid and invalid_count >= 0.01 * len(values)
    are_few = invalid_count <= max(min(2, len(values) // 2), 0.1 * len(values))
    return are_few and not are_recurring


def _infer_typed(name: str, series: pl.Series, forced_kind: str | None, read: ReadOptions) -> InferredColumn:
    """A column whose source gave it a type other than text."""
    if is_nested(series):
        return InferredColumn(series, Column(name, "ignored", reason=IgnoreReason.NESTED))
    if series.dtype == pl.Boolean and forced_kind in (None, "category"):
        return InferredColumn(series, Column(name, "category", format=_BOOLEAN_FORMAT))
    kind: ColumnKind = "date" if series.dtype in (pl.Date, pl.Datetime) else "number"
    required_kind = forced_kind if forced_kind in ("number", "date") else kind
    values = convert_typed_column(series, name, required_kind, read.missing)
    return InferredColumn(values, Column(name, "category" if forced_kind == "category" else kind))


def _infer_labels(
    name: str, series: pl.Series, is_forced: bool, raw: RawTable, read: ReadOptions, na_in_numbers: bool
) -> InferredColumn:
    """A column of text that is neither numbers nor dates."""
    labels, notes = normalize_labels(name, series.cast(pl.String), read, na_in_numbers)
    booleans = _parse_booleans(labels) if raw.from_file else None
    if booleans is not None:
        return InferredColumn(booleans, Column(name, "category", format=_BOOLEAN_FORMAT))
    if not is_forced and raw.from_file and are_zero_padded_codes(labels):
        notes += (CodesReadAsLabels(name, example=labels.filter(labels.str.starts_with("0"))[0]),)
    if raw.low_memory and series.dtype == pl.Categorical:
        labels = labels.cast(pl.Categorical)
    return InferredColumn(labels, Column(name, "category", format=ColumnFormat(keep_case=read.keep_case)), notes)


def _parse_booleans(labels: pl.Series) -> pl.Series | None:
    """The levels as booleans, if each is "true", "false" or missing."""
    if {label.lower() for label in labels.drop_nulls().head(_SAMPLE_SIZE)}.isdisjoint({"true", "false"}):
        return None
    words = nullify_markers(labels, ()).str.to_lowercase()
    return words == "true" if words.is_in(["true", "false"]).all() else None
