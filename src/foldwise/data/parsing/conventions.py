"""Choosing each column's convention in training: its decimal mark, or the order of its day and month."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property

from foldwise.data.formats.options import ReadOptions
from foldwise.data.formats.raw_table import RawTable
from foldwise.data.parsing.ambiguity import ColumnParse, ParsedKind, UseAlternative, has_thousands_separator
from foldwise.data.table.column import Column, ColumnFormat
from foldwise.errors import InputError
from foldwise.notes import Interface, Note
from foldwise.wording import join_quoted

_TWO_DIGIT_YEAR = r"^[0-9]{1,2}[-/. ]\w+[-/. ][0-9]{2}\b"
_DOTTED_DATE = r"^[0-9]+\."
_DECIMAL_POINT_CURRENCIES = ("$", "£")
# A column with more invalid cells than this may not be numbers or dates at all, so it is no evidence for the others.
_MAX_INVALID_FRACTION = 0.1


class Assumption(Enum):
    """A decision about cells that could have been read in another way."""

    DAY_FIRST = auto()
    MONTH_FIRST = auto()
    TWO_DIGIT_YEARS = auto()
    DECIMAL_COMMAS = auto()
    THOUSANDS_POINTS = auto()
    THOUSANDS_COMMAS = auto()
    UNIT_STRIPPED = auto()


_ASSUMPTION_TEXTS = {
    Assumption.DAY_FIRST: "Dates were read with the day first",
    Assumption.MONTH_FIRST: "Dates were read with the month first",
    Assumption.TWO_DIGIT_YEARS: "Two-digit years were read as 1950 to 2049",
    Assumption.DECIMAL_COMMAS: "Commas were read as decimal marks",
    Assumption.THOUSANDS_POINTS: "Points were read as thousands separators",
    Assumption.THOUSANDS_COMMAS: "Commas were read as thousands separators",
    Assumption.UNIT_STRIPPED: 'Numbers were read without their "{unit}"',
}


@dataclass(frozen=True)
class FormatAssumed(Note):
    assumption: Assumption
    columns: tuple[str, ...]
    unit: str = ""
    """For `Assumption.UNIT_STRIPPED`."""

    def text(self, interface: Interface) -> str:
        return f"{_ASSUMPTION_TEXTS[self.assumption].format(unit=self.unit)} in {join_quoted(self.columns)}."


def requested_convention(kind: ParsedKind, read: ReadOptions) -> UseAlternative:
    """The convention that the user's options ask for."""
    if kind == "date":
        return read.day_first
    return None if read.decimal is None else read.decimal == ","


def ambiguous_cell_error(name: str, parse: ColumnParse, raw: RawTable) -> InputError:
    row = int(parse.ambiguous.arg_true()[0])
    options = "--month-first or --day-first" if parse.kind == "date" else '--decimal "." or --decimal ","'
    return InputError(
        f'In column "{name}", {raw.cite_row(parse.text, row)} could be {parse.default[row]} or '
        f"{parse.alternative[row]}. Say which with {options}."
    )


@dataclass(frozen=True, eq=False)
class ConventionResolver:
    """Decides by the user's options, then the column's own cells, then the other columns, then common practice."""

    raw: RawTable
    read: ReadOptions
    parses: Mapping[str, ColumnParse]
    """Every column that may be numbers or dates written as text, by name."""

    def use_alternative(self, parse: ColumnParse) -> bool:
        return bool(self._resolve(parse))

    def require_unambiguous(self, name: str, parse: ColumnParse) -> None:
        if self._resolve(parse) is None and parse.ambiguous.any():
            raise ambiguous_cell_error(name, parse, self.raw)

    def column_format(self, column: Column) -> ColumnFormat:
        """The format to save. A column whose own cells show no convention takes the table's."""
        column_format = replace(column.format, missing=tuple(self.read.missing))
        if column.kind != "number" and column.kind != "date":
            return column_format
        parse = self.parses.get(column.name)
        use_alternative = self._resolve(parse) if parse else None
        if use_alternative is None:
            use_alternative = requested_convention(column.kind, self.read)
        if use_alternative is None:
            use_alternative = self._table_conventions[column.kind]
        if column.kind == "date":
            return replace(column_format, day_first=use_alternative)
        return replace(column_format, decimal="," if use_alternative else ".", grouped=bool(self._grouped_columns))

    def notes(self, columns: Sequence[Column]) -> list[Note]:
        """One note for each assumption, listing the columns that it applies to."""
        names: dict[tuple[Assumption, str], list[str]] = defaultdict(list)
        for column in columns:
            parse = self.parses.get(column.name)
            if parse is None or column.kind != parse.kind:
                continue
            for assumption in self._assumptions(column.name, parse):
                unit = parse.unit if assumption is Assumption.UNIT_STRIPPED else ""
                names[assumption, unit].append(column.name)
        return [FormatAssumed(assumption, tuple(affected), unit) for (assumption, unit), affected in names.items()]

    def _resolve(self, parse: ColumnParse) -> UseAlternative:
        requested = requested_convention(parse.kind, self.read)
        for choice in (requested, parse.detected, self._table_conventions[parse.kind]):
            if choice is not None:
                return choice
        return self._common_practice(parse)

    def _common_practice(self, parse: ColumnParse) -> UseAlternative:
        """The convention that the ambiguous cells' punctuation, their currency or the file's separator implies."""
        ambiguous = parse.text.filter(parse.ambiguous)
        if ambiguous.is_empty():
            return None
        if parse.kind == "date":
            return True if ambiguous.str.contains(_DOTTED_DATE).all() else None
        # The columns do not agree on a convention, so if one has decimal commas, another has decimal points.
        has_both_marks = any(other.kind == "number" and other.detected for other in self._reliable_parses)
        # Semicolons usually go with decimal commas, and separating commas with decimal points.
        if self.raw.separator == ";" or has_both_marks:
            return None
        has_commas = ambiguous.str.contains(",", literal=True).any()
        if self.raw.separator == "," or not has_commas or parse.unit in _DECIMAL_POINT_CURRENCIES:
            return False
        return None

    @cached_property
    def _table_conventions(self) -> dict[ParsedKind, UseAlternative]:
        """For numbers and for dates, the convention that the table's columns favour, if they all agree."""
        detected: dict[ParsedKind, set[bool]] = {"number": set(), "date": set()}
        for parse in self._reliable_parses:
            detected[parse.kind].add(bool(parse.detected))
        if any(map(self.raw.had_decimal_points, self.raw.frame)):
            detected["number"].add(False)
        return {kind: choices.pop() if len(choices) == 1 else None for kind, choices in detected.items()}

    @cached_property
    def _reliable_parses(self) -> list[ColumnParse]:
        """The columns that favour a convention, and have few invalid cells under it."""
        return [
            parse
            for parse in self.parses.values()
            if parse.detected is not None
            and parse.invalid(parse.detected).sum() <= _MAX_INVALID_FRACTION * len(parse.text)
        ]

    @cached_property
    def _grouped_columns(self) -> set[str]:
        """The columns that have thousands separators."""
        return {
            name
            for name, parse in self.parses.items()
            if parse.kind == "number"
            and not parse.is_convention_free
            and name not in self.raw.decimal_comma_columns
            and has_thousands_separator(parse.text, self.use_alternative(parse))
        }

    def _assumptions(self, name: str, parse: ColumnParse) -> Iterator[Assumption]:
        use_alternative = self.use_alternative(parse)
        was_requested = requested_convention(parse.kind, self.read) is not None
        if parse.kind == "date":
            if not was_requested and parse.ambiguous.any():
                yield Assumption.DAY_FIRST if use_alternative else Assumption.MONTH_FIRST
            if parse.text.drop_nulls().head(1000).str.contains(_TWO_DIGIT_YEAR).any():
                yield Assumption.TWO_DIGIT_YEARS
            return
        if use_alternative and not was_requested and not parse.is_convention_free:
            yield Assumption.DECIMAL_COMMAS
        if name in self._grouped_columns:
            yield Assumption.THOUSANDS_POINTS if use_alternative else Assumption.THOUSANDS_COMMAS
        if parse.unit:
            yield Assumption.UNIT_STRIPPED
