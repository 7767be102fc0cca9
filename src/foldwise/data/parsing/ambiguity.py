"""A column parsed under both conventions, since "1,234" and "01/02/2024" each have two meanings.

| Kind   | Default convention | Alternative convention |
|--------|--------------------|------------------------|
| number | decimal point      | decimal comma          |
| date   | month first        | day first              |
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import polars as pl

ParsedKind = Literal["number", "date"]
UseAlternative = bool | None
"""A choice of convention: true for the alternative, false for the default, and `None` if it is undecided."""


@dataclass(frozen=True, eq=False)
class ColumnParse:
    """`default` and `alternative` are null where a cell is missing or invalid under that convention."""

    kind: ParsedKind
    text: pl.Series
    """The cells, null where missing. They are numbers if the file's reader has already parsed them."""
    default: pl.Series
    alternative: pl.Series
    unit: str = ""
    """The currency sign, percent sign or word that was stripped from the numbers."""

    def values(self, use_alternative: bool) -> pl.Series:
        return self.alternative if use_alternative else self.default

    def invalid(self, use_alternative: bool) -> pl.Series:
        """A mask of the cells that are not missing, but do not parse under this convention."""
        return self.text.is_not_null() & self.values(use_alternative).is_null()

    @cached_property
    def ambiguous(self) -> pl.Series:
        """A mask of the cells that parse under both conventions, to different values."""
        return (self.default != self.alternative).fill_null(False)

    @property
    def is_convention_free(self) -> bool:
        """True if the parser found that the convention cannot matter, as for plain integers and ISO dates."""
        return self.default is self.alternative

    @property
    def evidence(self) -> int:
        """How many more cells parse under the alternative convention than under the default. It adds over batches."""
        return self.default.null_count() - self.alternative.null_count()

    @property
    def detected(self) -> UseAlternative:
        """The convention that the column's own cells favour."""
        return favoured_convention(self.evidence)


def favoured_convention(evidence: int) -> UseAlternative:
    return None if evidence == 0 else evidence > 0


def has_thousands_separator(text: pl.Series, decimal_comma: bool) -> bool:
    """Whether any of these numbers contains the point or comma that is not the decimal mark."""
    return text.str.contains("." if decimal_comma else ",", literal=True).any()
