"""Piecewise-linear embeddings of numeric columns, on quantile bins."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from foldwise.arrays import Array, Floats
from foldwise.data.preprocessing.base import ColumnTransformer
from foldwise.data.preprocessing.config import EncoderConfig
from foldwise.data.preprocessing.training_data import TrainingData
from foldwise.data.table.schema import Schema


@dataclass(frozen=True, eq=False)
class PiecewiseLinearEmbedding(ColumnTransformer):
    """An output for each knot (bin edge): a linear B-spline basis, with constant extrapolation.

    A value sets the two knots either side of it to their interpolation weights. A missing value sets none.
    """

    knots: Floats
    """The ascending knots of all numeric columns, concatenated."""
    knot_counts: Array
    """How many belong to each numeric column, which may be none."""

    @classmethod
    def applies_to(cls, config: EncoderConfig, schema: Schema) -> bool:
        return bool(config.bins and schema.numbers)

    @classmethod
    def fit(cls, config: EncoderConfig, data: TrainingData) -> Self:
        knots = [
            column[:0] if position in config.hidden else _quantile_knots(column, config.bins)
            for position, column in enumerate(data.sorted_columns())
        ]
        return cls(np.concatenate(knots), np.array([len(column_knots) for column_knots in knots], np.int64))

    @property
    def width(self) -> int:
        return len(self.knots)

    def column_slices(self) -> list[slice]:
        """Each numeric column's part of the knots, and so of the outputs."""
        return [slice(start, stop) for start, stop in pairwise([0, *np.cumsum(self.knot_counts).tolist()])]

    def output_names(self, schema: Schema) -> list[str]:
        columns = zip(schema.numbers, self.column_slices(), strict=True)
        return [f"{column.name} near {knot!r}" for column, part in columns for knot in self.knots[part].tolist()]

    def is_valid(self, config: EncoderConfig, schema: Schema) -> bool:
        counts = self.knot_counts
        return bool(
            counts.dtype == np.int64
            and counts.shape == (len(schema.numbers),)
            and ((counts >= 0) & (counts <= self.knots.size)).all()
            and self.knots.shape == (counts.sum(),)
        )


def _quantile_knots(sorted_values: Floats, bins: int) -> Floats:
    """Quantiles in which each distinct value is weighted by the square root of its count.

    A column that is mostly zero thus still has bins for its other values. A single bin would only repeat the column
    itself, so one with two distinct values gets no knots.
    """
    first_occurrences = np.flatnonzero(np.diff(sorted_values, prepend=-np.inf))
    if len(first_occurrences) > bins + 1:
        counts = np.diff(first_occurrences, append=len(sorted_values))
        cumulative_weights = np.cumsum(np.sqrt(counts))
        quantiles = np.linspace(0, cumulative_weights[-1], bins + 1)
        first_occurrences = first_occurrences[np.unique(np.searchsorted(cumulative_weights, quantiles))]
    knots = sorted_values[first_occurrences]
    return knots if len(knots) > 2 else knots[:0]
