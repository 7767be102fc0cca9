"""The two ways to read a column: 1,234 has a decimal point or a decimal comma, and 01/02 a month or a day first."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import polars as pl


@dataclass(frozen=True, eq=False)
class Readings:
    """Each reading is null where a cell is missing, or cannot be read in that way."""

    kind: Literal["number", "date"]
    text: pl.Series
    """The cells, null where they are missing. They are text, unless reading has shown them to be plain numbers."""
    usual: pl.Series
    """With a decimal point, or with the month first."""
    other: pl.Series
    """With a decimal comma, or with the day first."""
    unit: str = ""

    def values(self, other: bool) -> pl.Series:
        return self.other if other else self.usual

    def strays(self, other: bool) -> pl.Series:
        """Marks the cells that hold something, but not a value in this reading."""
        return self.text.is_not_null() & self.values(other).is_null()

    @property
    def lead(self) -> int:
        """How many more cells have a value in the other reading than in the usual one."""
        return self.usual.null_count() - self.other.null_count()

    @property
    def proven(self) -> bool | None:
        """Whether the column's own cells show the other reading to be right, or the usual one, or neither."""
        return proof(self.lead)

    @cached_property
    def doubtful(self) -> pl.Series:
        """Marks the cells that have a different value in each reading."""
        return (self.usual != self.other).fill_null(False)


def proof(lead: int) -> bool | None:
    return None if lead == 0 else lead > 0
