"""Numbers that are each ordinary, but break a linear relation that held in training (Mahalanobis distance)."""

from dataclasses import dataclass

import numpy as np

from foldwise.arrays import Array, Floats
from foldwise.data.table.schema import Schema
from foldwise.errors import InputError
from foldwise.models.novelty.ranges import MARKED_SHARE

_MOST_COLUMNS, _ROWS_A_COLUMN = 128, 5
# As a share of a column's variance. It keeps an exact relation from turning rounding into distance.
_RIDGE = 1e-4
_HEADROOM, _ORDINARY_SQUARE = 1.25, 2.5**2


@dataclass(frozen=True, eq=False)
class Ellipsoid:
    columns: Array
    """The numbers that it watches."""
    centres: Floats
    scales: Floats
    precision: Floats
    """The inverse of their correlations."""
    limit: float
    """The greatest squared distance that is not marked."""

    def shares(self, numbers: Floats) -> Floats:
        """Each watched column's part of each row's squared distance. A missing number takes its likeliest value."""
        scaled = np.clip((numbers[:, self.columns] - self.centres) / self.scales, -1e100, 1e100)
        _fill_gaps(scaled, self.precision)
        shares: Floats = (scaled @ self.precision) * scaled - _own_excess(np.square(scaled))
        return shares

    def check(self, schema: Schema) -> None:
        count = self.columns.size
        if not (
            self.columns.dtype == np.int64
            and self.columns.shape == self.centres.shape == self.scales.shape == (count,)
            and self.precision.shape == (count, count)
            and ((self.columns >= 0) & (self.columns < len(schema.numbers))).all()
        ):
            raise InputError("The summary of the training numbers does not match the columns.")


def _own_excess(squares: Floats) -> Floats:
    """What a value owes to being far out by itself. That is for the ranges to judge, since some tails are long."""
    excess: Floats = np.maximum(squares - _ORDINARY_SQUARE, 0)
    return excess


def _fill_gaps(scaled: Floats, precision: Floats) -> None:
    gaps = np.isnan(scaled)
    scaled[gaps] = 0
    counts = gaps.sum(axis=1)
    for count in np.unique(counts[counts > 0]):
        alike = np.flatnonzero(counts == count)
        for rows in np.array_split(alike, 1 + len(alike) * count**2 // 2**20):
            places = np.nonzero(gaps[rows])[1].reshape(len(rows), count)
            pulls = np.take_along_axis(scaled[rows] @ precision, places, axis=1)
            among = precision[places[:, :, np.newaxis], places[:, np.newaxis]]
            scaled[rows[:, np.newaxis], places] = -np.linalg.solve(among, pulls[..., np.newaxis])[..., 0]


def fit_ellipsoid(numbers: Floats, seen: Floats) -> Ellipsoid | None:
    """Learnt from the complete rows, in the columns with fewest gaps, as many as the rows can bear."""
    columns, rows = _complete_part(numbers, np.flatnonzero(seen[1] > seen[0]))
    if len(columns) < 2:
        return None
    sizes = abs(seen[:, columns]).max(axis=0)  # Dividing by these first keeps the squares from overflowing.
    values = (numbers[:, columns] if rows.all() else numbers[rows][:, columns]) / sizes
    centres = values.mean(axis=0)
    values -= centres
    covariances = values.T @ values / len(values)
    scales = np.sqrt(np.maximum(covariances.diagonal(), 1e-24))
    precision = np.linalg.inv(covariances / np.outer(scales, scales) + _RIDGE * np.eye(len(columns)))
    limit = max(_limit(np.divide(values, scales, out=values), precision), 2 * len(columns))
    return Ellipsoid(columns.astype(np.int64), centres * sizes, scales * sizes, precision, limit)


def _limit(scaled: Floats, precision: Floats) -> float:
    count = len(scaled)

    def left_out(squares: Floats) -> Floats:
        """The squared distance that a row would have had if it had not helped to shape the ellipsoid."""
        return np.asarray(squares / np.maximum(1 - (1 + squares) / count, 1e-3))

    def distances_of(rows: Floats) -> Floats:
        whole = left_out(np.einsum("rc,rc->r", rows @ precision, rows))
        return np.asarray(whole - _own_excess(left_out(np.square(rows))).sum(axis=1))

    distances = np.sort(np.concatenate(list(map(distances_of, np.array_split(scaled, 1 + scaled.size // 2**17)))))
    if (spared := int(MARKED_SHARE * (count + 1))) > 2:
        return float(_HEADROOM * distances[-spared])
    # One or two wild rows must not blind the check, so a small table's limit is also held to its third furthest.
    return float(min(_HEADROOM * distances[-1], 3 * distances[-3]))


def _complete_part(numbers: Floats, varying: Array) -> tuple[Array, Array]:
    """Columns, and whether each row is complete in them. At least half the rows are."""
    gaps = np.isnan(numbers)
    most = min(_MOST_COLUMNS, len(numbers) // _ROWS_A_COLUMN)
    if not gaps.any():
        return varying[:most], np.ones(len(numbers), bool)
    columns = varying[np.argsort(gaps[:, varying].sum(axis=0), kind="stable")][:most]
    are_whole = ~np.logical_or.accumulate(gaps[:, columns], axis=1)
    columns = np.sort(columns[2 * are_whole.sum(axis=0) >= len(numbers)])
    return columns, np.logical_not(gaps[:, columns].any(axis=1))
