"""A table's inputs as arrays."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from foldwise.arrays import Array, Floats, Rows
from foldwise.data.table.sparse import SparseRows

MISSING, UNSEEN, FIRST_LEVEL = range(3)
"""A category's codes. Its levels count up from `FIRST_LEVEL`."""
CALENDAR = (12, 7, 24)
"""Months in a year, days in a week and hours in a day."""


@dataclass(frozen=True, eq=False)
class Features:
    """A table's inputs as arrays, with nothing yet learnt from them."""

    numbers: Floats
    """A column for each number and date, with NaN where it is missing. A date is in days since 1970."""
    codes: Array
    """An int32 column for each category."""
    is_complete: bool
    """Whether no number is missing."""
    sparse: SparseRows | None = None
    """Every input, under a schema of sparse rows. `numbers` and `codes` then have no columns."""

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, rows: Rows | slice) -> "Features":
        sparse = None if self.sparse is None else self.sparse[rows]
        return Features(self.numbers[rows], self.codes[rows], self.is_complete, sparse)

    def with_calendar(self, dates: Array) -> Array:
        """The codes, and then the month, the day of the week and the hour of each number at `dates`."""
        if len(dates) == 0:
            return self.codes
        if (key := dates.tobytes()) not in self._with_calendars:
            self._with_calendars[key] = np.hstack([self.codes, *_calendar(self.numbers[:, dates])], dtype=np.int32)
        return self._with_calendars[key]

    @cached_property
    def _with_calendars(self) -> dict[bytes, Array]:
        """Every member of a blend asks for the same."""
        return {}


def _calendar(days: Floats) -> list[Array]:
    seconds = np.rint(np.clip(np.nan_to_num(days), -1e9, 1e9) * 86_400).astype(np.int64)
    months = seconds.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)
    cycles = zip((months, seconds // 86_400, seconds // 3_600), CALENDAR, strict=True)
    return [np.where(np.isnan(days), MISSING, FIRST_LEVEL + count % size) for count, size in cycles]


def days_since_1970(microseconds: Any) -> Any:
    """For a column and a single value alike. Polars would divide by multiplying, and Python would not."""
    return microseconds * (1 / 86_400e6)
