"""A column's inferred type and format. These records' fields are part of the model file."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

ColumnKind = Literal["number", "category", "date", "ignored"]


class IgnoreReason(StrEnum):
    """Why a column is not an input. The values are saved in model files and shown in column summaries."""

    REQUESTED = "left out on request"
    NESTED = "it holds lists or objects"
    EMPTY = "it has no values"
    CONSTANT = "it is constant"
    FREE_TEXT = "it is free text"
    UNIQUE_LABELS = "it is an identifier: nearly every row has its own value"
    IDENTIFIER = "it is an identifier"
    ROW_NUMBER = "it numbers the rows"
    SAVED_INDEX = "it is the index that R or pandas wrote"


_ROW_IDENTIFYING_REASONS = (
    IgnoreReason.UNIQUE_LABELS,
    IgnoreReason.IDENTIFIER,
    IgnoreReason.ROW_NUMBER,
    IgnoreReason.SAVED_INDEX,
    IgnoreReason.REQUESTED,
)


@dataclass(frozen=True)
class ColumnFormat:
    """How a column's values were written in training, so that new rows are parsed in the same way."""

    decimal: str = "."
    grouped: bool = False
    """True if any of the table's columns had thousands separators."""
    unit: str = ""
    """The currency sign, percent sign or word that was stripped from each number."""
    day_first: bool | None = None
    """`None` if no date showed the order of day and month."""
    boolean: bool = False
    keep_case: bool | None = None
    missing: tuple[str, ...] = ()
    """The user's missing-value markers."""
    lenient: bool = False
    """True if invalid numbers or dates count as missing, because the user forced the type despite some."""


@dataclass(frozen=True)
class Column:
    name: str
    kind: ColumnKind
    levels: tuple[str, ...] = ()
    """A category's levels, sorted."""
    reason: str = ""
    """An `IgnoreReason` if the column is ignored. It is a plain string once loaded, so compare it with `==`."""
    format: ColumnFormat = ColumnFormat()

    @property
    def identifies_rows(self) -> bool:
        """True if it is ignored as an identifier, a row number or an index, or by the user, which is often for that."""
        return self.reason in _ROW_IDENTIFYING_REASONS
