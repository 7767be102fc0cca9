"""Detecting the header and the first row of data among the first records of a file or a sheet."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from foldwise.data.formats.options import name_read_option
from foldwise.data.formats.records import RawRecord, modal_width
from foldwise.data.parsing.kinds import CellKind, cell_kind
from foldwise.data.parsing.names import is_numbered_name, name_key
from foldwise.errors import InputError
from foldwise.notes import Interface, Note
from foldwise.wording import join_names, join_quoted

_UNIT = re.compile(r"[(\[].*[)\]]|[^\d\s<>=~][^\s]{0,7}|1/\w+")
_COMMENT_PREFIX = re.compile(r"^#+ +(?!of\b)|^#+(?=[^\s#])")
_YEARS = range(1800, 2200)
_SAMPLE_ROWS = 40


@dataclass(frozen=True)
class NoHeaderFound(Note):
    def text(self, interface: Interface) -> str:
        option = name_read_option(interface, python="header=True", cli="--header")
        return f"No header was found. If the first row holds names, use {option}."


@dataclass(frozen=True)
class PreambleSkipped(Note):
    line_count: int

    def text(self, interface: Interface) -> str:
        option = name_read_option(interface, python="skip_lines=…", cli="--skip-lines")
        if self.line_count == 1:
            return f"The line above the table was skipped. If the table starts elsewhere, use {option}."
        return f"The {self.line_count} lines above the table were skipped. If the table starts elsewhere, use {option}."


@dataclass(frozen=True)
class UnitsRowSkipped(Note):
    line: int

    def text(self, interface: Interface) -> str:
        return f"Line {self.line} was skipped, as it holds units and not values."


@dataclass(frozen=True)
class TableLayout:
    header: list[str] | None
    width: int
    first_line: int
    """The line of the first row of data."""
    notes: tuple[Note, ...] = ()
    has_row_labels: bool = False
    """True if each row starts with a cell that the header has no name for, as R writes."""


def detect_layout(
    head: list[RawRecord], has_header: bool | None, starts_at_top: bool, trained_names: Collection[str]
) -> TableLayout:
    """`starts_at_top` is true if `head` is known to have no preamble. `trained_names` are those a model expects."""
    if not head:
        raise InputError("It is empty.")
    detector = _HeaderDetector(head, modal_width(head))
    if not starts_at_top:
        detector = detector.without_preamble()
    if has_header is False:
        header = None
    elif has_header and starts_at_top:
        header = head[0]
    else:
        header = detector.find_by_names(trained_names) or detector.find(starts_at_top, has_header, trained_names)

    if header is None:
        first = head[0] if starts_at_top else detector.first_data_row
        notes = _preamble_notes(head, first.line)
        if has_header is not False:
            notes.append(NoHeaderFound())
        return TableLayout(None, detector.width, first.line, tuple(notes))

    below = [record for record in head if record.line > header.line and not record.is_comment(detector.width)]
    notes = _preamble_notes(head, header.line)
    if len(below) > 1 and detector.is_units_row(below[0]):
        notes.append(UnitsRowSkipped(below.pop(0).line))
    if not below:
        raise InputError(f"It has a header, {join_quoted(header.cells)}, but no rows.")
    names = detector.align(header)
    has_row_labels = len(header.cells) < len(names) and not names[0]
    return TableLayout(names, len(names), below[0].line, tuple(notes), has_row_labels)


def _preamble_notes(head: list[RawRecord], table_line: int) -> list[Note]:
    return [PreambleSkipped(table_line - 1)] if head[0].line < table_line else []


class _TypeAgreement(NamedTuple):
    """How many of a record's cells have, and do not have, their column's kind. Text columns and blanks don't count."""

    matches: int
    mismatches: int


@dataclass(frozen=True)
class _HeaderDetector:
    """Learns each column's kind from the later records of `head`, and judges the earlier records against those."""

    head: list[RawRecord]
    width: int

    @cached_property
    def records(self) -> list[RawRecord]:
        """The head without its comments."""
        return [record for record in self.head if not record.may_be_comment(self.width)] or self.head

    @cached_property
    def sample(self) -> list[list[str]]:
        """Rows that are surely data: the last of those that have the modal width."""
        regular = [record.cells for record in self.records if len(record.cells) == self.width] or [[""] * self.width]
        return regular[len(regular) // 2 :][-_SAMPLE_ROWS:]

    @cached_property
    def kinds(self) -> dict[int, CellKind]:
        """The most common kind of cell in each column that is not empty, by the column's index."""
        kinds: dict[int, CellKind] = {}
        for index, cells in enumerate(zip(*self.sample, strict=True)):
            counts = Counter(kind for kind in map(cell_kind, cells) if kind != "missing")
            if counts:
                kinds[index] = max(counts, key=counts.__getitem__)
        return kinds

    @cached_property
    def typed_columns(self) -> list[int]:
        """The indices of the columns of numbers, dates or booleans."""
        return [index for index, kind in self.kinds.items() if kind != "text"]

    @cached_property
    def first_data_row(self) -> RawRecord:
        """The first record that could be a row of the table, however sparse."""
        return next(filter(self._could_be_data, self.records), self.records[0])

    def align(self, record: RawRecord) -> list[str]:
        """A candidate header's cells, without any comment prefix, padded or trimmed to line up with the columns."""
        cells = list(record.cells)
        if len(cells) == self.width + 1 and (cells[0] == "#" or cells[0].endswith(":")):
            return cells[1:]
        if record.may_be_comment(self.width) or (cells[0].startswith("#") and cells[0][1:2].isalpha()):
            cells[0] = _COMMENT_PREFIX.sub("", cells[0])
        while len(cells) > self.width and not cells[-1]:
            cells.pop()
        if len(cells) == self.width - 1:
            if {row[-1] for row in self.sample} == {""}:
                return [*cells, ""]
            labels = {row[0] for row in self.sample}
            if len(labels) == len(self.sample) and all(cell.isdigit() or cell_kind(cell) == "text" for cell in labels):
                return ["", *cells]  # R names every column but its row labels.
        return cells

    def without_preamble(self) -> "_HeaderDetector":
        """A detector for the records below a preamble that has some lines which could pass for rows."""
        row_like_count = 0
        for index, (previous, record) in enumerate(pairwise(self.records), 1):
            row_like_count += self._could_be_data(previous)
            if row_like_count > max(2, index / 3):
                break
            follows_gap = record.line > previous.line + 1
            if row_like_count and follows_gap and self._starts_table(record, self.records[:index]):
                return _HeaderDetector(self.records[index:], self.width).without_preamble()
        return self

    def find_by_names(self, trained_names: Collection[str]) -> RawRecord | None:
        """The first record with the most trained names, if they are most of its cells or it has most of them."""
        keys = {name_key(name) for name in trained_names if not is_numbered_name(name)}
        if not keys:
            return None
        counts = [len(keys.intersection(map(name_key, self.align(record)))) for record in self.head]
        best = self.head[counts.index(max(counts))]
        return best if 2 * max(counts) > min(len(keys), max(best.filled_count, len(self.kinds))) else None

    def find(self, starts_at_top: bool, has_header: bool | None, trained_names: Collection[str]) -> RawRecord | None:
        """The header: a record above the data, else the first row itself, else a comment directly above that."""
        first = self.first_data_row
        above = [record for record in self.records if record.line < first.line]
        if self.typed_columns and (best := self._best_header(above[:1] if starts_at_top else above)):
            return best
        trained_without_header = bool(trained_names) and all(map(is_numbered_name, trained_names))
        if has_header or (not trained_without_header and self._is_header_despite_types(first)):
            return first
        previous = next((record for record in self.head if record.line == first.line - 1), None)
        return previous if previous and self._is_commented_header(previous) else None

    def is_units_row(self, record: RawRecord) -> bool:
        """Whether it has short words or bracketed text above the typed columns, and no label above the others."""
        matches, mismatches = self._type_agreement(record)
        if matches or not mismatches or len(record.cells) != self.width:
            return False
        filled = [(index, cell) for index, cell in enumerate(record.cells) if cell_kind(cell) != "missing"]
        if any(row[index] == cell for row in self._rows_below(record)[:_SAMPLE_ROWS] for index, cell in filled):
            return False  # A word that recurs, such as "ND", is a value.
        return self.width > 1 and all(self._is_unit(cell, index) for index, cell in filled)

    def _is_unit(self, cell: str, column: int) -> bool:
        if not _UNIT.fullmatch(cell):
            return False
        return column in self.typed_columns or cell[0] in "([" or cell.lower() in ("unit", "units")

    def _rows_below(self, record: RawRecord) -> list[list[str]]:
        return [row.cells for row in self.records if row.line > record.line and len(row.cells) == self.width]

    def _type_agreement(self, record: RawRecord) -> _TypeAgreement:
        cells = self.align(record)
        pairs = [(cell_kind(cells[index]), self.kinds[index]) for index in self.typed_columns if index < len(cells)]
        matches = sum(actual == expected for actual, expected in pairs)
        return _TypeAgreement(matches, sum(actual != "missing" for actual, _ in pairs) - matches)

    def _is_mostly_filled(self, record: RawRecord) -> bool:
        """Whether it fills more columns than a title would. A header may lack the name of its first column."""
        lacks_first_name = len(record.cells) == self.width - 1 > 1 or record.cells[0] == ""
        filled_count = record.filled_count + lacks_first_name
        return 2 * filled_count > len(self.kinds) and (record.filled_count > 1 or len(self.kinds) <= 2)

    def _could_be_data(self, record: RawRecord) -> bool:
        if len(record.cells) != self.width:
            return False
        matches, mismatches = self._type_agreement(record)
        return matches >= max(1, mismatches) or (not mismatches and self._is_mostly_filled(record))

    def _could_be_header(self, record: RawRecord) -> bool:
        matches, mismatches = self._type_agreement(record)
        is_wide_enough = len(record.cells) > 1 or len(self.kinds) == 1
        return self._is_mostly_filled(record) and mismatches > matches and is_wide_enough

    def _starts_table(self, record: RawRecord, above: list[RawRecord]) -> bool:
        """Whether it names every typed column, repeats no earlier record, and follows something that is not data."""
        if not self.typed_columns or len(self.align(record)) != self.width:
            return False
        if self._type_agreement(record) != _TypeAgreement(matches=0, mismatches=len(self.typed_columns)):
            return False
        return all(earlier.cells != record.cells for earlier in above) and any(map(self._looks_like_prose, above))

    def _looks_like_prose(self, record: RawRecord) -> bool:
        matches, mismatches = self._type_agreement(record)
        return len(record.cells) != self.width or "" in record.cells or (matches > 0 and mismatches > 0)

    def _best_header(self, above: list[RawRecord]) -> RawRecord | None:
        """The candidate with the most names, in the last paragraph that has a candidate. Ties go to the first."""
        paragraph: list[RawRecord] = []
        for record in reversed(above):
            if paragraph and paragraph[0].line > record.line + 1 and any(map(self._could_be_header, paragraph)):
                break
            paragraph.insert(0, record)

        def completeness(record: RawRecord) -> tuple[bool, int]:
            names = self.align(record)
            return len(names) == self.width, sum(map(bool, names[1:]))

        return max(filter(self._could_be_header, paragraph), key=completeness, default=None)

    def _is_commented_header(self, record: RawRecord) -> bool:
        if not record.cells[0].startswith("#") or not self.typed_columns:
            return False
        names = self.align(record)
        return len(names) == self.width > 1 and all(names[1:]) and self._type_agreement(record).matches == 0

    def _is_header_despite_types(self, first: RawRecord) -> bool:
        """Whether a record that could be data is a header: the table is all text, or the names are numbers."""
        if len(first.cells) != self.width:
            return True
        below = [cells for cells in self._rows_below(first) if cells != first.cells]
        text_columns = {index: [row[index] for row in below] for index, kind in self.kinds.items() if kind == "text"}
        categorical = {index for index, cells in text_columns.items() if 2 * len(set(cells)) <= len(cells)}
        # A name does not recur among its own column's values.
        recurring = {index for index, cells in text_columns.items() if first.cells[index] in cells}
        if not self.typed_columns:
            occurrences = sum(record.cells == first.cells for record in self.records)
            return 2 * len(recurring) <= len(categorical | recurring) and occurrences <= max(2, len(self.records) / 5)
        if recurring or not below:
            return False
        matches, mismatches = self._type_agreement(first)
        return mismatches >= matches or self._has_numeric_names(first, below, bool(mismatches or categorical))

    def _has_numeric_names(self, first: RawRecord, below: list[list[str]], has_text_names: bool) -> bool:
        """Whether its numbers are monotonic, as years and wavelengths are, while those of the rows below are not."""
        indices = [index for index in self.typed_columns if cell_kind(first.cells[index]) == "number"]
        numbers = _parse_floats(first.cells, indices)
        rows = [_parse_floats(cells, indices) for cells in below[:_SAMPLE_ROWS]]
        if not _is_monotonic(numbers):
            return False
        if all(number.is_integer() and int(number) in _YEARS for number in numbers):
            return not any(row and all(_YEARS.start <= number < _YEARS.stop for number in row) for row in rows)
        is_evenly_spaced = _is_evenly_spaced(numbers)
        if len(numbers) >= (4 if is_evenly_spaced else 8) or (has_text_names and len(numbers) >= 3):
            similar_count = sum(map(_is_evenly_spaced if is_evenly_spaced else _is_monotonic, rows))
            return 10 * similar_count <= len(rows)
        if numbers != list(range(len(numbers))):
            return False
        if first.cells[0] == "" and below[0][0] == "0":
            return True  # pandas' default index beside its default column names.
        if not any(all(number.is_integer() for number in row) for row in rows):
            raise InputError(
                f"Line {first.line}, {join_names(first.cells)}, could be column names or values. "
                "Say which with --header or --no-header."
            )
        return False


def _parse_floats(cells: list[str], indices: list[int]) -> list[float]:
    """The cells at `indices` as numbers, or an empty list if any is not one."""
    try:
        return [float(cells[index].replace(",", ".")) for index in indices]
    except ValueError:
        return []


def _differences(numbers: list[float]) -> list[float]:
    return [round(after - before, 9) for before, after in pairwise(numbers)]


def _is_monotonic(numbers: list[float]) -> bool:
    differences = _differences(numbers)
    return bool(differences) and (min(differences) > 0 or max(differences) < 0)


def _is_evenly_spaced(numbers: list[float]) -> bool:
    return len(set(_differences(numbers))) == 1
