"""What a model remembers of its training inputs, and the reasons it gives for doubting a row."""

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
from foldwise.models.novelty.pairs import Pairs, fit_pairs
from foldwise.models.novelty.ranges import Ranges, fitted_ranges, quick_ranges
from foldwise.threads import one_blas_thread

_SAMPLE_ROWS, _BLOCK_ROWS = 20_000, 16_384
_MOST_NAMED = 3


@dataclass(frozen=True, eq=False)
class Profile:
    ranges: Ranges
    were_complete: Array | None = None
    """Whether each number, and then each category, was never missing."""
    ellipsoid: Ellipsoid | None = None
    pairs: Pairs | None = None

    def reasons(self, schema: Schema, features: Features) -> list[str | None]:
        """Why each row is unlike the training rows, or `None` where it is like them."""
        reasons: list[str | None] = [None] * len(features)
        with one_blas_thread, np.errstate(over="ignore"):
            for start in range(0, len(features), _BLOCK_ROWS):
                block = features.take(slice(start, start + _BLOCK_ROWS))
                # A value that is odd by itself makes every combination odd, so the plainest reason stands.
                for check in (self._odd_values, self._odd_pairs, self._odd_mixes):
                    for row, reason in check(schema, block):
                        reasons[start + row] = reasons[start + row] or reason
        return reasons

    def _odd_values(self, schema: Schema, features: Features) -> Iterator[tuple[int, str]]:
        odd = np.hstack([self.ranges.are_outside(features.numbers), features.codes == UNSEEN])
        gaps = np.hstack([np.isnan(features.numbers), features.codes == MISSING])
        if self.were_complete is not None:
            odd |= gaps & self.were_complete
        columns = (*schema.numbers, *schema.categories)

        def explain(row: int, place: int) -> str:
            column = columns[place]
            if gaps[row, place]:
                return f"{column.name} is missing, which it never was in training"
            if column.kind == "category":
                return f"{column.name} is a category that training never saw"
            value, low, high = (shown(column, x) for x in (features.numbers[row, place], *self.ranges.seen[:, place]))
            return f"{column.name} is {value}, far outside the training range of {low} to {high}"

        for row in np.flatnonzero(odd.any(axis=1)).tolist():
            places = np.flatnonzero(odd[row]).tolist()
            more = [f"and {len(places) - _MOST_NAMED} more"] if len(places) > _MOST_NAMED else []
            yield row, "; ".join([*(explain(row, place) for place in places[:_MOST_NAMED]), *more])

    def _odd_pairs(self, schema: Schema, features: Features) -> Iterator[tuple[int, str]]:
        if (pairs := self.pairs) is None:
            return
        columns, found = (*schema.numbers, *schema.categories), pairs.first_unseen(features)
        for row in np.flatnonzero(found >= 0).tolist():
            one, other = (_cell(columns[pairs.columns[c]], *pairs.bounds[:, c]) for c in pairs.unseen[:, found[row]])
            yield row, f"an unseen combination: training never had {one} with {other}"

    def _odd_mixes(self, schema: Schema, features: Features) -> Iterator[tuple[int, str]]:
        if self.ellipsoid is None:
            return
        shares = self.ellipsoid.shares(features.numbers)
        for row in np.flatnonzero(shares.sum(axis=1) > self.ellipsoid.limit).tolist():
            leading = [c for c in np.argsort(-shares[row])[:_MOST_NAMED] if shares[row, c] > 0.1 * shares[row].max()]
            names = ", ".join(schema.numbers[self.ellipsoid.columns[c]].name for c in leading)
            yield row, f"an unseen combination of values, chiefly in {names}"

    def check(self, schema: Schema) -> None:
        complete = self.were_complete
        if complete is not None and (complete.shape != (len(schema.inputs),) or complete.dtype != bool):
            raise InputError("The record of missing values does not match the columns.")
        for part in (self.ranges, self.ellipsoid, self.pairs):
            if part is not None:
                part.check(schema)


def shown(column: Column, value: float) -> str:
    """A number as the user would write it."""
    if column.kind == "date":
        return str(np.datetime64(round(value * 86_400), "s")).removesuffix("T00:00:00")
    return f"{value:.7g}"


def _cell(column: Column, low: float, high: float) -> str:
    if column.kind == "category":
        return f'{column.name} "{column.levels[int(high) - FIRST_LEVEL]}"'
    ends = [f"{word} {shown(column, end)}" for word, end in (("above", low), ("up to", high)) if np.isfinite(end)]
    return " ".join([column.name, *ends])


def _trained_on(dataset: Dataset, rows: Rows) -> Rows:
    return rows if dataset.weights.all() else rows[dataset.weights[rows] > 0]


def quick_profile(dataset: Dataset, rows: Rows) -> Profile:
    """The ranges alone, in one pass."""
    with np.errstate(over="ignore", invalid="ignore"):
        return Profile(quick_ranges(dataset.features.numbers, _trained_on(dataset, rows)))


def full_profile(dataset: Dataset, rows: Rows) -> Profile:
    features, rows = dataset.features, _trained_on(dataset, rows)
    drawn = np.random.default_rng(0).choice(len(rows), min(len(rows), _SAMPLE_ROWS), replace=False)
    sample, place = features.take(rows[np.sort(drawn)]), as_slice(rows)
    no_gaps = [features.is_complete or not np.isnan(column[place]).any() for column in features.numbers.T]
    were_complete = np.array(no_gaps + [(codes[place] != MISSING).all() for codes in features.codes.T], bool)
    with one_blas_thread, np.errstate(over="ignore", invalid="ignore"):
        ranges = fitted_ranges(features.numbers, rows)
        return Profile(ranges, were_complete, fit_ellipsoid(sample.numbers, ranges.seen), fit_pairs(sample))
