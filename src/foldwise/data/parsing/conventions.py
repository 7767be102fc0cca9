"""Choosing between a column's two readings: by the user's word, its own cells, then the rest of the table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from foldwise.data.formats.cells import Cells, join_names, quoted
from foldwise.data.formats.options import ReadOptions
from foldwise.data.parsing.ambiguity import Readings
from foldwise.data.table.column import Column, Spelling
from foldwise.errors import InputError

_SHORT_YEAR = r"^[0-9]{1,2}[-/. ]\w+[-/. ][0-9]{2}\b"


def chosen(kind: str, read: ReadOptions) -> bool | None:
    """Whether the user asked for the other reading of numbers or dates, or for the usual one."""
    return read.day_first if kind == "date" else None if read.decimal is None else read.decimal == ","


def doubt_error(name: str, readings: Readings, cells: Cells) -> InputError:
    row = int(readings.doubtful.arg_true()[0])
    cell = f"{quoted(readings.text[row])} in {cells.place} {cells.lines[row]}"
    settles = "--month-first or --day-first" if readings.kind == "date" else '--decimal "." or --decimal ","'
    return InputError(
        f'In column "{name}", {cell} could be {readings.usual[row]} or {readings.other[row]}. Say which with {settles}.'
    )


@dataclass(frozen=True, eq=False)
class Conventions:
    cells: Cells
    read: ReadOptions
    readings: Mapping[str, Readings]

    def likely(self, readings: Readings) -> bool:
        """Whether to take the other reading."""
        return bool(self._settled(readings))

    def require_settled(self, name: str, readings: Readings) -> None:
        if self._settled(readings) is None and readings.doubtful.any():
            raise doubt_error(name, readings, self.cells)

    def spelling(self, column: Column, own_marks: Sequence[str]) -> Spelling:
        """The column's spelling, with the table's habits where its own cells showed none."""
        spelling, readings = replace(column.spelling, missing=tuple(own_marks)), self.readings.get(column.name)
        if column.kind not in ("number", "date"):
            return spelling
        other = self._settled(readings) if readings else None
        if other is None:
            other = self.shown(column.kind) if (asked := chosen(column.kind, self.read)) is None else asked
        if column.kind == "date":
            return replace(spelling, day_first=other)
        return replace(spelling, decimal="," if other else ".", grouped=bool(self._grouped))

    def notes(self, columns: Sequence[Column]) -> list[str]:
        """What was decided about cells that could have been read otherwise."""
        names: dict[str, list[str]] = {}
        for column in columns:
            if (readings := self.readings.get(column.name)) and column.kind == readings.kind:
                for habit in self._habits(column.name, readings):
                    names.setdefault(habit, []).append(column.name)
        return [f"{habit} in {join_names(map(quoted, which))}." for habit, which in names.items()]

    def shown(self, kind: str) -> bool | None:
        """The reading that the table's columns prove, if they agree."""
        return self._shown[kind]

    @cached_property
    def _shown(self) -> dict[str, bool | None]:
        proofs: dict[str, set[bool]] = {"number": set(), "date": set()}
        for readings in self._credible:
            proofs[readings.kind].add(bool(readings.proven))
        parsed = (series for series in self.cells.frame if series.name not in self.cells.had_commas)
        if self.cells.separator and any(series.dtype.is_float() for series in parsed):
            proofs["number"].add(False)
        return {kind: found.pop() if len(found) == 1 else None for kind, found in proofs.items()}

    def _settled(self, readings: Readings) -> bool | None:
        for other in (chosen(readings.kind, self.read), readings.proven, self.shown(readings.kind)):
            if other is not None:
                return other
        doubtful = readings.text.filter(readings.doubtful)
        if doubtful.is_empty():
            return None
        if readings.kind == "date":
            return True if doubtful.str.contains(r"^[0-9]+\.").all() else None
        # Semicolons part the cells where commas are decimal marks, and commas where they are not. If any column has
        # a decimal comma by now, the table has both marks.
        if self.cells.separator == ";" or any(found.kind == "number" and found.proven for found in self._credible):
            return None
        has_commas = doubtful.str.contains(",", literal=True).any()
        return False if self.cells.separator == "," or not has_commas or readings.unit in ("$", "£") else None

    @cached_property
    def _credible(self) -> list[Readings]:
        """A column that is mostly something else proves nothing."""
        proving = (found for found in self.readings.values() if found.proven is not None)
        return [found for found in proving if found.strays(bool(found.proven)).sum() <= 0.1 * len(found.text)]

    @cached_property
    def _grouped(self) -> set[str]:
        """The columns that have marks between thousands."""
        return {
            name
            for name, readings in self.readings.items()
            if readings.kind == "number"
            and readings.usual is not readings.other
            and name not in self.cells.had_commas
            and readings.text.str.contains("." if self.likely(readings) else ",", literal=True).any()
        }

    def _habits(self, name: str, readings: Readings) -> list[str]:
        other, is_asked = self.likely(readings), chosen(readings.kind, self.read) is not None
        if readings.kind == "date":
            habits = {
                f"Dates were read with the {'day' if other else 'month'} first": readings.doubtful.any()
                and not is_asked,
                "Two-digit years were read as 1950 to 2049": readings.text.drop_nulls()
                .head(1000)
                .str.contains(_SHORT_YEAR)
                .any(),
            }
        else:
            habits = {
                "Commas were read as decimal marks": other and not is_asked and readings.usual is not readings.other,
                f"{'Points' if other else 'Commas'} were read as parting thousands": name in self._grouped,
                f'Numbers were read without their "{readings.unit}"': bool(readings.unit),
            }
        return [habit for habit, applies in habits.items() if applies]
