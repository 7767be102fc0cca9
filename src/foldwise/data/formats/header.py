"""Finding the header and the first row of data among the first records of a file or a sheet."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from foldwise.data.formats.cells import join_names, quoted
from foldwise.data.formats.delimited_records import Record, usual_width
from foldwise.data.parsing.kinds import CellKind, cell_kind
from foldwise.data.parsing.names import is_numbered_name, name_key
from foldwise.errors import InputError

_UNIT = re.compile(r"[(\[].*[)\]]|[^\d\s<>=~][^\s]{0,7}|1/\w+")
_COMMENT_MARK = re.compile(r"^#+ +(?!of\b)|^#+(?=[^\s#])")
_YEARS = range(1800, 2200)
_TYPED_ROWS = 40


@dataclass(frozen=True)
class Layout:
    header: list[str] | None
    width: int
    first_line: int
    """The line of the first row of data."""
    notes: tuple[str, ...] = ()
    has_row_labels: bool = False
    """Whether each row has one cell more than the header, before the others."""


def find_layout(head: list[Record], has_header: bool | None, at_top: bool, trained: Collection[str]) -> Layout:
    """`at_top` says that nothing lies above the table. `trained` has the names that a model expects, if any."""
    if not head:
        raise InputError("It is empty.")
    top = _Top(head, usual_width(head))
    top = top if at_top else top.below_description()
    header = None
    if has_header is not False:
        header = head[0] if at_top and has_header else top.naming(trained) or top.header(at_top, has_header, trained)
    if header is None:
        first = head[0] if at_top else top.first_of_data
        notes = [] if has_header is False else ["No header was found. If the first row holds names, use --header."]
        return Layout(None, top.width, first.line, (*_skipped(head, first.line), *notes))
    below = [record for record in head if record.line > header.line and not record.is_comment(top.width)]
    notes = _skipped(head, header.line)
    if len(below) > 1 and top.is_units(below[0]):
        notes.append(f"Line {below.pop(0).line} was skipped, as it holds units and not values.")
    if not below:
        raise InputError(f"It has a header, {join_names(map(quoted, header.cells))}, but no rows.")
    names = top.aligned(header)
    return Layout(names, len(names), below[0].line, tuple(notes), len(header.cells) < len(names) and not names[0])


def _skipped(head: list[Record], start: int) -> list[str]:
    if head[0].line >= start:
        return []
    lines = f"The {start - 1} lines above the table were" if start > 2 else "The line above the table was"
    return [f"{lines} skipped. If the table starts elsewhere, use --skip-lines."]


@dataclass(frozen=True)
class _Top:
    head: list[Record]
    width: int

    @cached_property
    def rows(self) -> list[Record]:
        return [record for record in self.head if not record.may_be_comment(self.width)] or self.head

    @cached_property
    def body(self) -> list[list[str]]:
        """Rows that are surely data: the later of those that have the usual width."""
        regular = [record.cells for record in self.rows if len(record.cells) == self.width] or [[""] * self.width]
        return regular[len(regular) // 2 :][-_TYPED_ROWS:]

    @cached_property
    def kinds(self) -> dict[int, CellKind]:
        """The kind of each column that holds something."""
        counts = (Counter(map(cell_kind, column)) for column in zip(*self.body, strict=True))
        filled = ({kind: count for kind, count in found.items() if kind != "missing"} for found in counts)
        return {index: max(found, key=found.__getitem__) for index, found in enumerate(filled) if found}

    @cached_property
    def typed(self) -> list[int]:
        """The columns of numbers, dates or booleans."""
        return [index for index, kind in self.kinds.items() if kind != "text"]

    def is_full(self, record: Record) -> bool:
        """Whether it is more than a title. A header may lack the name of its first column."""
        filled = record.filled + (len(record.cells) == self.width - 1 > 1 or record.cells[0] == "")
        return 2 * filled > len(self.kinds) and (record.filled > 1 or len(self.kinds) <= 2)

    def tally(self, record: Record) -> tuple[int, int]:
        """How many of its cells suit the typed columns that they stand in, and how many clash."""
        cells = self.aligned(record)
        kinds = [(cell_kind(cells[index]), self.kinds[index]) for index in self.typed if index < len(cells)]
        suit = sum(found == kind for found, kind in kinds)
        return suit, sum(found != "missing" for found, _ in kinds) - suit

    def aligned(self, record: Record) -> list[str]:
        """A would-be header's cells, each above its column."""
        cells = list(record.cells)
        if len(cells) == self.width + 1 and (cells[0] == "#" or cells[0].endswith(":")):
            return cells[1:]
        if record.may_be_comment(self.width) or (cells[0].startswith("#") and cells[0][1:2].isalpha()):
            cells[0] = _COMMENT_MARK.sub("", cells[0])
        while len(cells) > self.width and not cells[-1]:
            cells.pop()
        if len(cells) == self.width - 1:
            last, first = ({row[index] for row in self.body} for index in (-1, 0))
            if last == {""}:
                return [*cells, ""]
            if len(first) == len(self.body) and all(cell.isdigit() or cell_kind(cell) == "text" for cell in first):
                return ["", *cells]  # R names every column but its row labels.
        return cells

    @cached_property
    def first_of_data(self) -> Record:
        """The first record that could be a row of the table, however sparse."""
        return next(filter(self._could_be_data, self.rows), self.rows[0])

    def _could_be_data(self, record: Record) -> bool:
        if len(record.cells) != self.width:
            return False
        suit, clash = self.tally(record)
        return suit >= max(1, clash) or (not clash and self.is_full(record))

    def below_description(self) -> "_Top":
        """The same without a description above the table, some of whose lines could pass for rows."""
        suited = 0
        for index, (before, record) in enumerate(pairwise(self.rows), 1):
            suited += self._could_be_data(before)
            if suited > max(2, index / 3):
                break
            if suited and record.line > before.line + 1 and self._opens_table(record, self.rows[:index]):
                return _Top(self.rows[index:], self.width).below_description()
        return self

    def _opens_table(self, record: Record, above: list[Record]) -> bool:
        is_names = len(self.aligned(record)) == self.width and self.tally(record) == (0, len(self.typed))
        is_new = all(earlier.cells != record.cells for earlier in above)
        is_prose = any(
            len(earlier.cells) != self.width or "" in earlier.cells or all(self.tally(earlier)) for earlier in above
        )
        return bool(self.typed) and is_names and is_new and is_prose

    def naming(self, trained: Collection[str]) -> Record | None:
        """The first record that holds the most trained names, if it is mostly those or has most of them."""
        keys = {name_key(name) for name in trained if not is_numbered_name(name)}
        if not keys:
            return None
        counts = [len(keys.intersection(map(name_key, self.aligned(record)))) for record in self.head]
        best = self.head[counts.index(max(counts))]
        return best if 2 * max(counts) > min(len(keys), max(best.filled, len(self.kinds))) else None

    def header(self, at_top: bool, is_certain: bool | None, trained: Collection[str]) -> Record | None:
        first = self.first_of_data
        above = [record for record in self.rows if record.line < first.line]
        if self.typed and (found := self._best(above[:1] if at_top else above)):
            return found
        if is_certain:
            return first
        comment = next(
            (record for record in self.head if record.line == first.line - 1 and record.cells[0][:1] == "#"), None
        )
        if self._is_header(first, bool(trained) and all(map(is_numbered_name, trained))):
            return first
        if comment and len(names := self.aligned(comment)) == self.width and all(names[1:]) and self.width > 1:
            return comment if self.tally(comment)[0] == 0 and self.typed else None
        return None

    def _best(self, above: list[Record]) -> Record | None:
        """The fullest record in the last paragraph that has a full one; of equals, the first."""
        paragraph: list[Record] = []
        for record in reversed(above):
            if paragraph and paragraph[0].line > record.line + 1 and any(map(self._may_name, paragraph)):
                break
            paragraph.insert(0, record)

        def merit(record: Record) -> tuple[bool, int]:
            names = self.aligned(record)
            return len(names) == self.width, sum(map(bool, names[1:]))

        return max(filter(self._may_name, paragraph), key=merit, default=None)

    def _may_name(self, record: Record) -> bool:
        suit, clash = self.tally(record)
        return self.is_full(record) and clash > suit and (len(record.cells) > 1 or len(self.kinds) == 1)

    def is_units(self, record: Record) -> bool:
        """Whether it has a short word or a bracket above the numbers, and no label anywhere."""
        suit, clash = self.tally(record)
        if suit or not clash or len(record.cells) != self.width:
            return False
        filled = [(index, cell) for index, cell in enumerate(record.cells) if cell_kind(cell) != "missing"]
        others = [row.cells for row in self.rows if row.line > record.line and len(row.cells) == self.width]
        if any(row[index] == cell for row in others[:_TYPED_ROWS] for index, cell in filled):
            return False  # A word that recurs, such as "ND", stands for a value.
        return self.width > 1 and all(
            _UNIT.fullmatch(cell) and (index in self.typed or cell[0] in "([" or cell.lower() in ("unit", "units"))
            for index, cell in filled
        )

    def _is_header(self, first: Record, trained_without: bool) -> bool:
        """Whether a record that could be data is a header all the same: all words, or with numbers for names."""
        suit, clash = self.tally(first)
        if trained_without or len(first.cells) != self.width:
            return not trained_without
        below = [
            r.cells for r in self.rows if r.line > first.line and len(r.cells) == self.width and r.cells != first.cells
        ]
        texts = [index for index, kind in self.kinds.items() if kind == "text"]
        columns = {index: [row[index] for row in below] for index in texts}
        repeating = [index for index, cells in columns.items() if 2 * len(set(cells)) <= len(cells)]
        recurring = [index for index, cells in columns.items() if first.cells[index] in cells]
        if not self.typed:
            copies = sum(record.cells == first.cells for record in self.rows)
            return 2 * len(recurring) <= len({*repeating, *recurring}) and copies <= max(2, len(self.rows) / 5)
        if recurring or not below:
            return False
        return clash >= suit or self._are_numbered(first, below, bool(clash or repeating))

    def _are_numbered(self, first: Record, below: list[list[str]], has_names: bool) -> bool:
        """Whether the numbers run in order, as years and wavelengths do, while those of other rows do not."""
        indices = [index for index in self.typed if cell_kind(first.cells[index]) == "number"]
        numbers, others = _numbers(first.cells, indices), [_numbers(row, indices) for row in below[:_TYPED_ROWS]]
        steps = _steps(numbers)
        if not steps or not (min(steps) > 0 or max(steps) < 0):
            return False
        if all(number.is_integer() and int(number) in _YEARS for number in numbers):
            return not any(row and all(_YEARS.start <= number < _YEARS.stop for number in row) for row in others)
        is_even = len(set(steps)) == 1
        peers = sum(bool(s := _steps(row)) and (len(set(s)) == 1 if is_even else min(s) * max(s) > 0) for row in others)
        is_foreign = all(number.is_integer() for number in numbers) and not any(
            all(number.is_integer() for number in row) for row in others
        )
        if len(numbers) >= (4 if is_even else 8) or (has_names and len(numbers) >= 3):
            return 10 * peers <= len(others)
        if numbers == list(range(len(numbers))) and first.cells[0] == "" and below[0][0] == "0":
            return True  # pandas' index, beside its numbered columns.
        if numbers == list(range(len(numbers))) and is_foreign:
            raise InputError(
                f"Line {first.line}, {join_names(first.cells)}, could be column names or values. "
                "Say which with --header or --no-header."
            )
        return False


def _numbers(cells: list[str], indices: list[int]) -> list[float]:
    try:
        return [float(cells[index].replace(",", ".")) for index in indices]
    except ValueError:
        return []


def _steps(numbers: list[float]) -> list[float]:
    return [round(after - before, 9) for before, after in pairwise(numbers)]
