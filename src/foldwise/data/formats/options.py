"""What a user can say about a table, to settle what cannot be told from the table itself."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from foldwise.errors import InputError, unknown_name

KINDS = ("number", "category", "date")
WHITESPACE = " "
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": WHITESPACE}


class Trained(NamedTuple):
    """What a model expects of a file. It is empty where the rows are not for one."""

    names: Collection[str] = ()
    numbers: Collection[str] = ()
    """The columns that had decimal points, and whose text is not wanted."""


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Whatever is left as `None` is worked out from the table. A column is a name, else a position from 1."""

    encoding: str | None = None
    sheet: str | int | None = None
    """A workbook's sheet: its name, else its position from 1."""
    separator: str | None = None
    """One character, "tab", or "space" for any run of spaces and tabs."""
    header: bool | None = None
    skip_lines: int | None = None
    """How many lines lie above the table."""
    decimal: str | None = None
    """The decimal mark: "." or ","."""
    day_first: bool | None = None
    keep_case: bool | None = None
    """Whether labels that differ only in letter case stay apart."""
    missing: Sequence[str] = ()
    """Marks for a missing value. Among labels, they replace the usual marks."""
    ignore: Sequence[str | int] = ()
    types: Mapping[str | int, str] = field(default_factory=dict)
    """Columns to read as "number", "category" or "date", and to use whatever they look like."""

    def __post_init__(self) -> None:
        for name in ("missing", "ignore"):
            given = getattr(self, name)
            object.__setattr__(self, name, (given,) if isinstance(given, str | int | float) else tuple(given))
        object.__setattr__(self, "missing", tuple(str(mark).strip() for mark in self.missing))
        if self.separator is not None:
            separator = _SEPARATOR_NAMES.get(self.separator, self.separator)
            if len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0':
                raise InputError(f'The separator must be one ASCII character, "tab" or "space", not "{separator}".')
            object.__setattr__(self, "separator", separator)
        if self.decimal not in (None, ".", ","):
            raise InputError(f'The decimal mark must be "." or ",", not "{self.decimal}".')
        if self.skip_lines is not None and self.skip_lines < 0:
            raise InputError(f"The number of lines to skip cannot be negative, but is {self.skip_lines}.")
        for kind in self.types.values():
            if kind not in KINDS:
                raise unknown_name("column type", kind, KINDS)
