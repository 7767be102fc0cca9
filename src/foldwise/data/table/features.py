"""A table's input columns as arrays."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from foldwise.arrays import Array, Floats, Rows
from foldwise.data.table.sparse import SparseRows

MISSING = 0
"""The code of a missing category."""
UNSEEN = 1
"""The code of a level that training never saw."""
FIRST_LEVEL = 2
"""The code of a category's first level. The others follow in order."""
CALENDAR = (12, 7, 24)
"""Months in a year, days in a week and hours in a day."""

_SECONDS_PER_DAY = 86_400


@dataclass(frozen=True, eq=False)
class Features:
    """Input columns as arrays, before any imputation, scaling or one-hot encoding."""

    numbers: Floats
    """A column for each number and date, with NaN where it is missing. A date is in days since 1970."""
    codes: Array
    """An int32 column for each category."""
    is_complete: bool
    """True if no number is missing."""
    sparse: SparseRows | None = None
    """All the inputs, if the schema is sparse. `numbers` and `codes` then have no columns."""

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, rows: Rows | slice) -> "Features":
        sparse = None if self.sparse is None else self.sparse[rows]
        return Features(self.numbers[rows], self.codes[rows], self.is_complete, sparse)

    def with_calendar(self, dates: Array) -> Array:
        """`codes`, followed by codes for the month, weekday and hour of the columns `dates` of `numbers`."""
        if len(dates) == 0:
            return self.codes
        key = dates.tobytes()
        if key not in self._calendar_cache:
            calendar = _calendar_codes(self.numbers[:, dates])
            self._calendar_cache[key] = np.hstack([self.codes, *calendar], dtype=np.int32)
        return self._calendar_cache[key]

    @cached_property
    def _calendar_cache(self) -> dict[bytes, Array]:
        """Every member of a blend asks for the same calendar codes."""
        return {}


def _calendar_codes(days: Floats) -> list[Array]:
    seconds = np.rint(np.clip(np.nan_to_num(days), -1e9, 1e9) * _SECONDS_PER_DAY).astype(np.int64)
    months = seconds.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)
    elapsed = (months, seconds // _SECONDS_PER_DAY, seconds // 3_600)
    return [
        np.where(np.isnan(days), MISSING, FIRST_LEVEL + count % period)
        for count, period in zip(elapsed, CALENDAR, strict=True)
    ]


def days_since_1970(microseconds: Any) -> Any:
    """Convert a series or a scalar. Polars divides by multiplying by the reciprocal, so scalars must too."""
    return microseconds * (1 / 86_400e6)
