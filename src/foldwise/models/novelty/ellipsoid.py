"""Multivariate novelty by Mahalanobis distance: numbers that are each in range, but break a linear relation."""

from dataclasses import dataclass

import numpy as np

from foldwise.arrays import Array, Floats
from foldwise.data.table.schema import Schema
from foldwise.errors import InputError
from foldwise.models.novelty.ranges import FALSE_POSITIVE_RATE

_MAX_COLUMNS = 128
_MIN_ROWS_PER_COLUMN = 5
# Added to the correlation matrix's diagonal. Under an exact relation, rounding errors would otherwise be distances.
_RIDGE = 1e-4
_SAFETY_FACTOR = 1.25
# A z-score beyond this is a univariate outlier.
_MAX_ORDINARY_Z = 2.5
_SOLVE_BLOCK_CELLS = 2**20
_DISTANCE_BLOCK_CELLS = 2**17


@dataclass(frozen=True, eq=False)
class Ellipsoid:
    columns: Array
    """The indices in `Features.numbers` of the columns that it covers."""
    centres: Floats
    scales: Floats
    precision: Floats
    """The inverse of their correlation matrix."""
    limit: float
    """The greatest squared distance that is not flagged."""

    def contributions(self, numbers: Floats) -> Floats:
        """Each covered column's term in each row's squared distance. Missing values are imputed."""
        z_scores = np.clip((numbers[:, self.columns] - self.centres) / self.scales, -1e100, 1e100)
        _impute_conditional_means(z_scores, self.precision)
        contributions: Floats = (z_scores @ self.precision) * z_scores - _univariate_excess(np.square(z_scores))
        return contributions

    def check(self, schema: Schema) -> None:
        count = self.columns.size
        if not (
            self.columns.dtype == np.int64
            and self.columns.shape == self.centres.shape == self.scales.shape == (count,)
            and self.precision.shape == (count, count)
            and ((self.columns >= 0) & (self.columns < len(schema.numbers))).all()
        ):
            raise InputError("The summary of the training numbers does not match the columns.")


def _univariate_excess(squared_z: Floats) -> Floats:
    """The distance that a value owes to being extreme by itself. Tails may be long, so `Ranges` judges that."""
    excess: Floats = np.maximum(squared_z - _MAX_ORDINARY_Z**2, 0)
    return excess


def _impute_conditional_means(z_scores: Floats, precision: Floats) -> None:
    """Replace NaNs in place by their Gaussian mean given the row's observed values: zₘ = −Pₘₘ⁻¹ Pₘₒ zₒ."""
    is_missing = np.isnan(z_scores)
    z_scores[is_missing] = 0
    missing_counts = is_missing.sum(axis=1)
    # Rows with the same number of missing values are solved as one batch.
    for count in np.unique(missing_counts[missing_counts > 0]):
        batch = np.flatnonzero(missing_counts == count)
        for rows in np.array_split(batch, 1 + len(batch) * count**2 // _SOLVE_BLOCK_CELLS):
            columns = np.nonzero(is_missing[rows])[1].reshape(len(rows), count)
            right_sides = np.take_along_axis(z_scores[rows] @ precision, columns, axis=1)
            submatrices = precision[columns[:, :, np.newaxis], columns[:, np.newaxis]]
            z_scores[rows[:, np.newaxis], columns] = -np.linalg.solve(submatrices, right_sides[..., np.newaxis])[..., 0]


def fit_ellipsoid(numbers: Floats, extremes: Floats) -> Ellipsoid | None:
    """Fit to complete cases. `extremes` are `Ranges.seen`. Returns `None` if fewer than two columns are usable."""
    columns, is_complete = _complete_cases(numbers, np.flatnonzero(extremes[1] > extremes[0]))
    if len(columns) < 2:
        return None
    max_abs = abs(extremes[:, columns]).max(axis=0)  # Dividing by this first keeps the squares from overflowing.
    values = (numbers[:, columns] if is_complete.all() else numbers[is_complete][:, columns]) / max_abs
    means = values.mean(axis=0)
    values -= means
    covariance = values.T @ values / len(values)
    stds = np.sqrt(np.maximum(covariance.diagonal(), 1e-24))
    precision = np.linalg.inv(covariance / np.outer(stds, stds) + _RIDGE * np.eye(len(columns)))
    values /= stds
    limit = max(_distance_limit(values, precision), 2 * len(columns))
    return Ellipsoid(columns.astype(np.int64), means * max_abs, stds * max_abs, precision, limit)


def _distance_limit(z_scores: Floats, precision: Floats) -> float:
    """A high quantile of the training rows' leave-one-out squared distances, times a safety factor."""
    n_rows = len(z_scores)

    def leave_one_out(squares: Floats) -> Floats:
        """The squared distance that a row would have if it had not been among those fitted (Sherman–Morrison)."""
        return np.asarray(squares / np.maximum(1 - (1 + squares) / n_rows, 1e-3))

    def squared_distances(block: Floats) -> Floats:
        total = leave_one_out(np.einsum("rc,rc->r", block @ precision, block))
        return np.asarray(total - _univariate_excess(leave_one_out(np.square(block))).sum(axis=1))

    blocks = np.array_split(z_scores, 1 + z_scores.size // _DISTANCE_BLOCK_CELLS)
    distances = np.sort(np.concatenate([squared_distances(block) for block in blocks]))
    n_flagged = int(FALSE_POSITIVE_RATE * (n_rows + 1))
    if n_flagged > 2:
        return float(_SAFETY_FACTOR * distances[-n_flagged])
    # One or two outliers must not mask all others, so a small table's limit is also capped by its third largest.
    return float(min(_SAFETY_FACTOR * distances[-1], 3 * distances[-3]))


def _complete_cases(numbers: Floats, candidates: Array) -> tuple[Array, Array]:
    """Choose columns among `candidates`, and return them with a mask of the rows that are complete in them.

    Those with the fewest missing values come first, for as long as at least half of the rows stay complete.
    """
    is_missing = np.isnan(numbers)
    max_columns = min(_MAX_COLUMNS, len(numbers) // _MIN_ROWS_PER_COLUMN)
    if not is_missing.any():
        return candidates[:max_columns], np.ones(len(numbers), bool)
    columns = candidates[np.argsort(is_missing[:, candidates].sum(axis=0), kind="stable")][:max_columns]
    is_complete_so_far = ~np.logical_or.accumulate(is_missing[:, columns], axis=1)
    columns = np.sort(columns[2 * is_complete_so_far.sum(axis=0) >= len(numbers)])
    return columns, np.logical_not(is_missing[:, columns].any(axis=1))
