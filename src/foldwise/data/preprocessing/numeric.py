"""Scaling, imputation and missing indicators for numeric columns, dates included."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from foldwise.arrays import Array, Floats
from foldwise.data.preprocessing.base import ColumnTransformer, Indicator
from foldwise.data.preprocessing.config import EncoderConfig, Scaling
from foldwise.data.preprocessing.training_data import EarlierChunks, TrainingData
from foldwise.data.table.schema import Schema

# Robust scaling soft-clips its outputs to within this distance of 0.
_ROBUST_LIMIT = 3.0
# A spread below this fraction of a column's centre is only the rounding error of that centre.
_CONSTANT_TOLERANCE = 1e-13


@dataclass(frozen=True, eq=False)
class NumericScaler(ColumnTransformer):
    """Imputes each missing number with its column's centre. Unless `scaling` is "none", gives (x − centre) / scale."""

    is_dense = True

    scaling: Scaling
    centres: Floats
    """The medians under robust scaling, and otherwise the weighted means."""
    scales: Floats
    """Infinite for a column that was constant in training, so that it stays 0 whatever it holds later."""
    limits: Floats | None = None
    """2 × columns: the range that each is clipped to first, if the configuration holds or hides any."""

    @classmethod
    def applies_to(cls, config: EncoderConfig, schema: Schema) -> bool:
        return True

    @classmethod
    def fit(cls, config: EncoderConfig, data: TrainingData) -> Self:
        if config.scaling == "robust":
            statistics = [_median_and_iqr(column) for column in data.sorted_columns()]
            centres, scales = np.array(statistics).reshape(-1, 2).T.copy()
        else:
            centres = _means(data)
            scales = _standard_deviations(data, centres) if config.scaling == "standard" else np.ones(len(centres))
        centres[list(config.hidden)] = 0
        return cls(config.scaling, centres, scales, _limits(config, data))

    def clip(self, numbers: Floats) -> Floats:
        return numbers if self.limits is None else numbers.clip(*self.limits.astype(numbers.dtype))

    @property
    def width(self) -> int:
        return len(self.centres)

    @property
    def soft_clip(self) -> float:
        """The c with which a scaled value x finally becomes x / √(1 + c·x²)."""
        return _ROBUST_LIMIT**-2 if self.scaling == "robust" else 0.0

    def output_names(self, schema: Schema) -> list[str]:
        return [column.name for column in schema.numbers]

    def is_valid(self, config: EncoderConfig, schema: Schema) -> bool:
        return (
            self.scaling == config.scaling
            and self.centres.shape == self.scales.shape == (len(schema.numbers),)
            and (self.limits is None or self.limits.shape == (2, len(schema.numbers)))
        )

    def grow(self, config: EncoderConfig, chunk: TrainingData, earlier: EarlierChunks) -> tuple[Self, Array]:
        """Give a scale to each column that varies for the first time. Its earlier constant still maps to 0."""
        positions = np.arange(self.width)
        was_constant = np.isinf(self.scales)
        if not was_constant.any():
            return self, positions
        centres = self.centres
        was_empty = was_constant & np.isnan(earlier.extremes[0])
        if was_empty.any():
            centres = np.where(was_empty, self.fit(config, chunk).centres, centres)
        max_deviations = np.nan_to_num(abs(chunk.features.numbers[chunk.rows] - centres)).max(axis=0)
        varies = max_deviations > _CONSTANT_TOLERANCE * abs(centres)
        scales = np.where(was_constant & varies, max_deviations / 2, self.scales)
        return replace(self, centres=centres, scales=scales), positions


def _limits(config: EncoderConfig, data: TrainingData) -> Floats | None:
    if not (config.held or config.hidden):
        return None
    limits = np.repeat([[-np.inf], [np.inf]], data.features.numbers.shape[1], axis=1)
    for position in config.held:
        values = data.features.numbers[data.rows, position]
        if not np.isnan(values).all():
            limits[:, position] = np.nanmin(values), np.nanmax(values)
    limits[:, list(config.hidden)] = 0
    return limits


def _means(data: TrainingData) -> Floats:
    """The weighted means of the observed values, or 0 for a column that has none."""
    moments = data.moments()
    means: Floats = moments.deviations / np.where(moments.observed_weight > 0, moments.observed_weight, 1)
    return means[: data.features.numbers.shape[1]]


def _standard_deviations(data: TrainingData, means: Floats) -> Floats:
    """Those of the columns after imputation, or infinity for a constant column."""
    moments = data.moments_about(means)
    total_weight = moments.observed_weight[:1] + moments.missing_weight[:1]
    stds = np.sqrt(moments.squared_deviations[: len(means)] / total_weight)
    return np.where(stds > _CONSTANT_TOLERANCE * abs(means), stds, np.inf)


def _median_and_iqr(sorted_values: Floats) -> tuple[float, float]:
    """An interquartile range of 0 is replaced by half the range, and if that is 0 too, by infinity."""
    if len(sorted_values) == 0:
        return 0.0, np.inf
    nearest_ranks = (np.arange(5) * (len(sorted_values) - 1) + 2) // 4
    minimum, lower_quartile, median, upper_quartile, maximum = sorted_values[nearest_ranks].tolist()
    return median, upper_quartile - lower_quartile or (maximum - minimum) / 2 or np.inf


@dataclass(frozen=True, eq=False)
class MissingIndicator(ColumnTransformer):
    """A 0/1 output for each numeric column that had a missing value in training."""

    has_missing: Array
    """A boolean for each numeric column."""

    @classmethod
    def applies_to(cls, config: EncoderConfig, schema: Schema) -> bool:
        return bool(schema.numbers)

    @classmethod
    def fit(cls, config: EncoderConfig, data: TrainingData) -> Self:
        n_numbers = data.features.numbers.shape[1]
        if data.features.is_complete:
            return cls(np.zeros(n_numbers, bool))
        return cls(data.moments().missing_weight[:n_numbers] > 0)

    @property
    def width(self) -> int:
        return int(np.count_nonzero(self.has_missing))

    @cached_property
    def output_indices(self) -> Array:
        """The output of each numeric column, or −1 if it has none."""
        return np.where(self.has_missing, np.cumsum(self.has_missing) - 1, -1)

    def output_names(self, schema: Schema) -> list[Indicator]:
        return [Indicator(schema.numbers[column].name, "missing") for column in np.flatnonzero(self.has_missing)]

    def is_valid(self, config: EncoderConfig, schema: Schema) -> bool:
        has_right_layout = self.has_missing.dtype == bool and self.has_missing.shape == (len(schema.numbers),)
        # A file can put any byte in a boolean array.
        return has_right_layout and bool((self.has_missing.view(np.uint8) <= 1).all())

    def grow(self, config: EncoderConfig, chunk: TrainingData, earlier: EarlierChunks) -> tuple[Self, Array]:
        if chunk.features.is_complete:
            return self, np.arange(self.width)
        grown = replace(self, has_missing=self.has_missing | self.fit(config, chunk).has_missing)
        return grown, grown.output_indices[self.has_missing]
