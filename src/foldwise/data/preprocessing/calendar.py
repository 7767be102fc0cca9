"""One-hot encoding of each date's month, day of the week and hour."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from foldwise.arrays import Array
from foldwise.data.preprocessing.base import ColumnTransformer, Indicator
from foldwise.data.preprocessing.config import EncoderConfig
from foldwise.data.preprocessing.one_hot import OneHotEncoder, code_frequencies
from foldwise.data.preprocessing.training_data import EarlierChunks, TrainingData
from foldwise.data.table.column import Column
from foldwise.data.table.schema import Schema

# In the order of the codes from `Features.with_calendar`, which count from Thursday 1 January 1970.
_LEVELS = {
    "month": ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"),
    "weekday": ("Thu", "Fri", "Sat", "Sun", "Mon", "Tue", "Wed"),
    "hour": tuple(str(hour) for hour in range(24)),
}
CALENDAR_PARTS = tuple(_LEVELS)


@dataclass(frozen=True, eq=False)
class CalendarEncoder(ColumnTransformer):
    """Derives categorical columns from the dates (all months, then all weekdays, then all hours) and encodes them."""

    date_columns: Array
    """The dates' positions among the numeric columns."""
    one_hot: OneHotEncoder

    @classmethod
    def applies_to(cls, config: EncoderConfig, schema: Schema) -> bool:
        return config.calendar and bool(_date_columns(schema))

    @classmethod
    def fit(cls, config: EncoderConfig, data: TrainingData) -> Self:
        date_columns = np.array(_date_columns(data.schema), np.int64)
        frequencies = _frequencies(config, date_columns, data)
        return cls(date_columns, OneHotEncoder.from_frequencies(frequencies, config.max_levels))

    @property
    def width(self) -> int:
        return self.one_hot.width

    def one_hot_groups(self) -> list[Array]:
        return [group for group in self.one_hot.one_hot_groups() if len(group)]

    def output_names(self, schema: Schema) -> list[Indicator]:
        return self.one_hot.indicators(_derived_columns(schema))

    def is_valid(self, config: EncoderConfig, schema: Schema) -> bool:
        return (
            self.date_columns.dtype == np.int64
            and self.date_columns.tolist() == _date_columns(schema)
            and self.one_hot.matches(_derived_columns(schema))
        )

    def grow(self, config: EncoderConfig, chunk: TrainingData, earlier: EarlierChunks) -> tuple[Self, Array]:
        frequencies = _frequencies(config, self.date_columns, chunk)
        same_codes = [np.arange(len(counts)) for counts in frequencies]
        one_hot, new_positions = self.one_hot.with_frequencies(frequencies, same_codes, config.max_levels)
        return replace(self, one_hot=one_hot), new_positions


def _date_columns(schema: Schema) -> list[int]:
    return [position for position, column in enumerate(schema.numbers) if column.kind == "date"]


def _derived_columns(schema: Schema) -> list[Column]:
    names = [schema.numbers[position].name for position in _date_columns(schema)]
    return [Column(f"{name} {part}", "category", levels) for part, levels in _LEVELS.items() for name in names]


def _frequencies(config: EncoderConfig, date_columns: Array, data: TrainingData) -> list[Array]:
    """A part that is skipped counts no rows, and so gets no outputs."""
    codes = data.features.with_calendar(date_columns)[:, len(data.schema.categories) :]
    frequencies = code_frequencies(_derived_columns(data.schema), codes, data)
    parts = [(position, part) for part in CALENDAR_PARTS for position in date_columns.tolist()]
    return [counts * (part not in config.skipped_calendar) for part, counts in zip(parts, frequencies, strict=True)]
