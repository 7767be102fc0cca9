"""A model's summary of its training inputs, and its explanations of why a row is novel."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from foldwise.arrays import Array, Rows, as_slice
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.table.column import Column
from foldwise.data.table.features import FIRST_LEVEL, MISSING, UNSEEN, Features
from foldwise.data.table.schema import Schema
from foldwise.errors import InputError
from foldwise.models.novelty.ellipsoid import Ellipsoid, fit_ellipsoid
from foldwise.models.novelty.pairs import UnseenPairs, fit_pairs
from foldwise.models.novelty.ranges import Ranges, fitted_ranges, quick_ranges
from foldwise.threads import one_blas_thread

_SAMPLE_ROWS = 20_000
_BLOCK_ROWS = 16_384
_MAX_COLUMNS_NAMED = 3


@dataclass(frozen=True, eq=False)
class Profile:
    ranges: Ranges
    were_complete: Array | None = None
    """For each number, and then each category, True if it was never missing in training."""
    ellipsoid: Ellipsoid | None = None
    pairs: UnseenPairs | None = None

    def reasons(self, schema: Schema, features: Features) -> list[str | None]:
        """For each row, why it is unlike the training rows, or `None` if it is not."""
        reasons: list[str | None] = [None] * len(features)
        with one_blas_thread, np.errstate(over="ignore"):
            for start in range(0, len(features), _BLOCK_ROWS):
                block = features.take(slice(start, start + _BLOCK_ROWS))
                # A novel value makes every combination with it novel too, so the simplest reason is kept.
                for check in (self._novel_values, self._novel_pairs, self._distant_rows):
                    for row, reason in check(schema, block):
                        reasons[start + row] = reasons[start + row] or reason
        return reasons

    def _novel_values(self, schema: Schema, features: Features) -> Iterator[tuple[int, str]]:
        is_novel = np.hstack([self.ranges.are_outside(features.numbers), features.codes == UNSEEN])
        is_missing = np.hstack([np.isnan(features.numbers), features.codes == MISSING])
        if self.were_complete is not None:
            is_novel |= is_missing & self.were_complete
        columns = (*schema.numbers, *schema.categories)

        def explain(row: int, index: int) -> str:
            column = columns[index]
            if is_missing[row, index]:
                return f"{column.name} is missing, which it never was in training"
            if column.kind == "category":
                return f"{column.name} is a category that training never saw"
            value = format_value(column, features.numbers[row, index])
            low, high = (format_value(column, extreme) for extreme in self.ranges.seen[:, index])
            return f"{column.name} is {value}, far outside the training range of {low} to {high}"

        for row in np.flatnonzero(is_novel.any(axis=1)).tolist():
            indices = np.flatnonzero(is_novel[row]).tolist()
            clauses = [explain(row, index) for index in indices[:_MAX_COLUMNS_NAMED]]
            if len(indices) > _MAX_COLUMNS_NAMED:
                clauses.append(f"and {len(indices) - _MAX_COLUMNS_NAMED} more")
            yield row, "; ".join(clauses)

    def _novel_pairs(self, schema: Schema, features: Features) -> Iterator[tuple[int, str]]:
        pairs = self.pairs
        if pairs is None:
            return
        columns = (*schema.numbers, *schema.categories)
        pair_indices = pairs.first_unseen(features)
        for row in np.flatnonzero(pair_indices >= 0).tolist():
            bins = pairs.unseen[:, pair_indices[row]]
            first, second = (_format_bin(columns[pairs.columns[index]], *pairs.bounds[:, index]) for index in bins)
            yield row, f"an unseen combination: training never had {first} with {second}"

    def _distant_rows(self, schema: Schema, features: Features) -> Iterator[tuple[int, str]]:
        if self.ellipsoid is None:
            return
        contributions = self.ellipsoid.contributions(features.numbers)
        for row in np.flatnonzero(contributions.sum(axis=1) > self.ellipsoid.limit).tolist():
            terms = contributions[row]
            largest = np.argsort(-terms)[:_MAX_COLUMNS_NAMED]
            notable = largest[terms[largest] > 0.1 * terms.max()]
            names = ", ".join(schema.numbers[index].name for index in self.ellipsoid.columns[notable])
            yield row, f"an unseen combination of values, chiefly in {names}"

    def check(self, schema: Schema) -> None:
        complete = self.were_complete
        if complete is not None and (complete.shape != (len(schema.inputs),) or complete.dtype != bool):
            raise InputError("The record of missing values does not match the columns.")
        for part in (self.ranges, self.ellipsoid, self.pairs):
            if part is not None:
                part.check(schema)


def format_value(column: Column, value: float) -> str:
    """A value from `Features.numbers` as the user would write it."""
    if column.kind == "date":
        return str(np.datetime64(round(value * 86_400), "s")).removesuffix("T00:00:00")
    return f"{value:.7g}"


def _format_bin(column: Column, lower: float, upper: float) -> str:
    if column.kind == "category":
        return f'{column.name} "{column.levels[int(upper) - FIRST_LEVEL]}"'
    words = [column.name]
    if np.isfinite(lower):
        words.append(f"above {format_value(column, lower)}")
    if np.isfinite(upper):
        words.append(f"up to {format_value(column, upper)}")
    return " ".join(words)


def quick_profile(dataset: Dataset, rows: Rows) -> Profile:
    """The ranges alone, from one pass over the rows."""
    with np.errstate(over="ignore", invalid="ignore"):
        return Profile(quick_ranges(dataset.features.numbers, _weighted_rows(dataset, rows)))


def full_profile(dataset: Dataset, rows: Rows) -> Profile:
    """All the checks. The ellipsoid and the pairs are fitted to a sample of the rows."""
    features = dataset.features
    rows = _weighted_rows(dataset, rows)
    drawn = np.random.default_rng(0).choice(len(rows), min(len(rows), _SAMPLE_ROWS), replace=False)
    sample = features.take(rows[np.sort(drawn)])
    with one_blas_thread, np.errstate(over="ignore", invalid="ignore"):
        ranges = fitted_ranges(features.numbers, rows)
        ellipsoid = fit_ellipsoid(sample.numbers, ranges.seen)
        return Profile(ranges, _complete_columns(features, rows), ellipsoid, fit_pairs(sample))


def _weighted_rows(dataset: Dataset, rows: Rows) -> Rows:
    """The rows with a positive weight. The model learns nothing from the others."""
    return rows if dataset.weights.all() else rows[dataset.weights[rows] > 0]


def _complete_columns(features: Features, rows: Rows) -> Array:
    selection = as_slice(rows)
    numbers = [features.is_complete or not np.isnan(column[selection]).any() for column in features.numbers.T]
    categories = [(codes[selection] != MISSING).all() for codes in features.codes.T]
    return np.array(numbers + categories, bool)
