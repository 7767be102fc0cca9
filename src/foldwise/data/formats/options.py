"""The options for reading a table, which override what would be detected or inferred."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from foldwise.errors import InputError, unknown_name
from foldwise.notes import Interface

COLUMN_TYPES = ("number", "category", "date")
WHITESPACE = " "
"""The separator that stands for any run of spaces and tabs."""

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": WHITESPACE}


class TrainedColumns(NamedTuple):
    """The columns that a fitted model expects in a file. Empty when the rows are not being read for a model."""

    names: Collection[str] = ()
    plain_numbers: Collection[str] = ()
    """Those that may be parsed straight to numbers: they had decimal points in training, and no one needs the text."""


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """An option left as `None` is detected from the table. A column is given by its name or its position from 1."""

    encoding: str | None = None
    sheet: str | int | None = None
    """A workbook's sheet: its name or its position from 1."""
    separator: str | None = None
    """One character, "tab", or "space" for any run of spaces and tabs."""
    header: bool | None = None
    skip_lines: int | None = None
    """The number of lines above the table."""
    decimal: str | None = None
    """The decimal mark: "." or ","."""
    day_first: bool | None = None
    keep_case: bool | None = None
    """Whether levels that differ only in letter case stay distinct."""
    missing: Sequence[str] = ()
    """Missing-value markers. In categorical columns they replace the default markers; elsewhere they add to them."""
    ignore: Sequence[str | int] = ()
    types: Mapping[str | int, str] = field(default_factory=dict)
    """Columns to read as "number", "category" or "date". They are used even if they look useless."""

    def __post_init__(self) -> None:
        for name in ("missing", "ignore"):
            given = getattr(self, name)
            object.__setattr__(self, name, (given,) if isinstance(given, str | int | float) else tuple(given))
        object.__setattr__(self, "missing", tuple(str(marker).strip() for marker in self.missing))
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
            if kind not in COLUMN_TYPES:
                raise unknown_name("column type", kind, COLUMN_TYPES)


def name_read_option(interface: Interface, *, python: str, cli: str) -> str:
    """A read option as a note should name it. `ReadOptions` and `read_table` both take the Python keyword.

    >>> name_read_option(Interface.PYTHON, python="header=True", cli="--header")
    'header=True (see ReadOptions)'
    """
    return interface.choose(python=f"{python} (see ReadOptions)", cli=cli)


def name_type_option(interface: Interface, column: str, kind: str) -> str:
    """The option that forces a column's type, as a note should name it.

    >>> print(name_type_option(Interface.CLI, "zip", "number"))
    --number "zip"
    """
    python = Interface.PYTHON.option("types", {column: kind})
    return name_read_option(interface, python=python, cli=f'--{kind} "{column}"')
