"""What is settled about one column. These records are part of the model file."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["number", "category", "date", "ignored"]


@dataclass(frozen=True)
class Spelling:
    """How a column's values were written in training, so that later rows are read in the same way."""

    decimal: str = "."
    grouped: bool = False
    """Whether the table's numbers had marks between thousands."""
    unit: str = ""
    """The currency sign, per-cent sign or word that stood beside each number."""
    day_first: bool | None = None
    boolean: bool = False
    keep_case: bool | None = None
    missing: tuple[str, ...] = ()
    """The user's own marks for a missing value."""
    lenient: bool = False
    """Whether the user chose to count unreadable numbers or dates as missing."""


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    levels: tuple[str, ...] = ()
    """A category's values, sorted."""
    reason: str = ""
    """Why the column is ignored."""
    spelling: Spelling = Spelling()

    @property
    def identifies_rows(self) -> bool:
        import re

        return bool(re.search("identifier|numbers the rows|index|on request", self.reason))
