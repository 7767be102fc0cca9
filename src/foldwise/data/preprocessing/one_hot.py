"""One-hot encoding of categorical columns, with infrequent levels pooled."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from foldwise.arrays import Array, as_slice
from foldwise.data.parsing.labels import label_indices
from foldwise.data.preprocessing.base import ColumnTransformer, Indicator, shift_indices
from foldwise.data.preprocessing.config import EncoderConfig
from foldwise.data.preprocessing.training_data import EarlierChunks, TrainingData
from foldwise.data.table.column import Column
from foldwise.data.table.features import FIRST_LEVEL, MISSING, UNSEEN
from foldwise.data.table.schema import Schema


@dataclass(frozen=True, eq=False)
class OneHotEncoder(ColumnTransformer):
    """An output for each code that occurred in training. A missing value is a code like any other.

    In a column with more than `max_levels` of them, the infrequent and the unseen codes share one last output.
    """

    code_counts: Array
    """The number of possible codes in each column."""
    output_indices: Array
    """The output for each code of all columns, concatenated. −1 stands for a row of zeros."""

    @classmethod
    def applies_to(cls, config: EncoderConfig, schema: Schema) -> bool:
        return bool(schema.categories)

    @classmethod
    def fit(cls, config: EncoderConfig, data: TrainingData) -> Self:
        frequencies = code_frequencies(data.schema.categories, data.features.codes, data)
        return cls.from_frequencies(frequencies, config.max_levels)

    @classmethod
    def from_frequencies(cls, frequencies: Sequence[Array], max_levels: int | None) -> Self:
        """Fit to each column's number of rows with each code."""
        return cls._concatenate([_number_codes(counts, max_levels) for counts in frequencies])

    @classmethod
    def _concatenate(cls, columns: Sequence[Array]) -> Self:
        """Join columns whose outputs are each numbered from 0."""
        shifted = []
        width = 0
        for indices in columns:
            shifted.append(shift_indices(indices, width))
            width += indices.max() + 1
        return cls(np.array([len(indices) for indices in columns], np.int64), np.concatenate(shifted))

    @cached_property
    def width(self) -> int:
        return int(self.output_indices.max(initial=-1)) + 1

    def _indices_by_column(self) -> list[Array]:
        return np.split(self.output_indices, np.cumsum(self.code_counts))[:-1]

    def pooled_columns(self) -> list[int]:
        """The positions of the columns that have an output for infrequent and unseen levels."""
        return [column for column, indices in enumerate(self._indices_by_column()) if indices[UNSEEN] >= 0]

    def one_hot_groups(self) -> list[Array]:
        groups = []
        for indices in self._indices_by_column():
            levels_first = np.roll(indices, -FIRST_LEVEL)
            used = levels_first[levels_first >= 0]
            groups.append(np.concatenate([used[:1], np.setdiff1d(used, used[:1])]))
        return groups

    def output_names(self, schema: Schema) -> list[Indicator]:
        return self.indicators(schema.categories)

    def indicators(self, columns: Sequence[Column]) -> list[Indicator]:
        """The outputs' names, given the columns that the codes belong to."""
        by_column = zip(columns, self._indices_by_column(), strict=True)
        return [indicator for column, indices in by_column for indicator in _indicators(column, indices)]

    def is_valid(self, config: EncoderConfig, schema: Schema) -> bool:
        return self.matches(schema.categories)

    def matches(self, columns: Sequence[Column]) -> bool:
        """Whether every code of these columns has an entry, and every entry is in range."""
        indices = self.output_indices
        return bool(
            self.code_counts.dtype == indices.dtype == np.int64
            and self.code_counts.tolist() == [_code_count(column) for column in columns]
            and indices.shape == (self.code_counts.sum(),)
            and ((indices >= -1) & (indices < len(indices))).all()
        )

    def grow(self, config: EncoderConfig, chunk: TrainingData, earlier: EarlierChunks) -> tuple[Self, Array]:
        columns = chunk.schema.categories
        new_codes = [_recode(old, new) for old, new in zip(earlier.schema.categories, columns, strict=True)]
        frequencies = code_frequencies(columns, chunk.features.codes, chunk)
        return self.with_frequencies(frequencies, new_codes, config.max_levels)

    def with_frequencies(
        self, frequencies: Sequence[Array], new_codes: Sequence[Array], max_levels: int | None
    ) -> tuple[Self, Array]:
        """`grow`, given each column's frequencies in the chunk and the new code for each of its old codes."""
        old_columns = self._indices_by_column()
        columns = zip(old_columns, new_codes, frequencies, strict=True)
        grown = self._concatenate([_renumber_codes(old, codes, counts, max_levels) for old, codes, counts in columns])
        new_positions = np.arange(self.width)
        for old, codes, new in zip(old_columns, new_codes, grown._indices_by_column(), strict=True):
            new_positions[old[old >= 0]] = new[codes[old >= 0]]
        return grown, new_positions


def code_frequencies(columns: Sequence[Column], codes: Array, data: TrainingData) -> list[Array]:
    """For each column of `codes`, the number of training rows with each code."""
    rows = as_slice(data.rows)
    by_column = zip(columns, codes.T, strict=True)
    return [np.bincount(values[rows], minlength=_code_count(column)) for column, values in by_column]


def _code_count(column: Column) -> int:
    return FIRST_LEVEL + len(column.levels)


def _number_codes(frequencies: Array, max_levels: int | None) -> Array:
    """One column's output for each code, from 0."""
    has_output = frequencies > 0
    if max_levels is None or has_output.sum() <= max_levels:
        return _output_indices(has_output, is_pooled=False)
    return _output_indices(frequencies > np.sort(frequencies)[-max_levels - 1], is_pooled=True)


def _renumber_codes(old_indices: Array, new_codes: Array, frequencies: Array, max_levels: int | None) -> Array:
    """Codes that had their own output keep one, and the most frequent new codes get one up to `max_levels`."""
    pooled_index = old_indices[UNSEEN]
    has_output = np.zeros(len(frequencies), bool)
    has_output[new_codes] = (old_indices >= 0) & (old_indices != pooled_index)
    if pooled_index >= 0:
        return _output_indices(has_output, is_pooled=True)
    candidates = np.flatnonzero((frequencies > 0) & ~has_output)
    n_free = len(candidates) if max_levels is None else max_levels - int(has_output.sum())
    most_frequent_first = candidates[np.argsort(-frequencies[candidates], kind="stable")]
    has_output[most_frequent_first[:n_free]] = True
    return _output_indices(has_output, is_pooled=len(candidates) > n_free)


def _output_indices(has_output: Array, is_pooled: bool) -> Array:
    return np.where(has_output, np.cumsum(has_output) - 1, has_output.sum() if is_pooled else -1)


def _recode(old: Column, new: Column) -> Array:
    """The code in `new` for each code of `old`. Levels are sorted, so a new one shifts those after it."""
    if len(old.levels) == len(new.levels):
        return np.arange(_code_count(old))
    level_positions = label_indices(pl.Series(old.levels, dtype=pl.String), new.levels).to_numpy().astype(np.intp)
    return np.concatenate([np.arange(FIRST_LEVEL), FIRST_LEVEL + level_positions])


def _indicators(column: Column, indices: Array) -> list[Indicator]:
    """The names of one column's outputs, in order."""
    outputs, first_codes, n_codes = np.unique(indices, return_index=True, return_counts=True)
    # An output that several codes share is the pooled one.
    codes = np.where(n_codes == 1, first_codes, UNSEEN)[outputs >= 0].tolist()
    levels = {code: None if code == MISSING else column.levels[code - FIRST_LEVEL] for code in codes if code != UNSEEN}
    indicators = []
    for code in codes:
        if code == MISSING:
            indicators.append(Indicator(column.name, "missing"))
        elif code == UNSEEN:
            indicators.append(Indicator(column.name, "not_in", tuple(levels.values())))
        else:
            indicators.append(Indicator(column.name, "equals", (levels[code],)))
    return indicators
