"""Split conformal prediction intervals, from a model's residuals on rows that it did not train on.

By exchangeability, a new row's residual falls below the k-th least of n held-out ones, or above the k-th greatest,
with probability k/(n + 1) each. The two ends are found separately, so the interval follows skewed noise.
"""

from dataclasses import dataclass
from math import ceil, log

import numpy as np

from foldwise.arrays import Array, Floats
from foldwise.errors import InputError

# Only some order statistics are stored: each rank is at most this many times the last, or else the next integer.
_RANK_STEP = 1.02


@dataclass(frozen=True, eq=False)
class Residuals:
    """Order statistics of actual minus predicted, with a column for each target."""

    rows: int
    ranks: Array
    lowest: Floats
    """The residual at each rank, counting up from the least."""
    highest: Floats
    """The residual at each rank, counting down from the greatest."""
    spreads: Floats
    """The root mean square of the residuals."""

    def offsets(self, level: float) -> Floats:
        """What to add to a prediction for the low and the high end, as targets × 2."""
        misses = (1 - level) * (self.rows + 1) + 1e-9
        if misses < 1:
            raise InputError(
                f"A {100 * level:g}% interval needs {ceil(1 / (1 - level) - 1 - 1e-9):,} held-out rows, and this "
                f"model had {self.rows:,}. Ask for a lower level."
            )
        if misses < 2:  # One miss cannot be shared between two ends, so both take the largest error.
            largest = np.maximum(-self.lowest[0], self.highest[0])
            return np.stack([-largest, largest], axis=-1)
        index = np.searchsorted(self.ranks, misses / 2, side="right") - 1
        return np.stack([self.lowest[index], self.highest[index]], axis=-1)

    def check(self, outputs: int) -> None:
        shape = (self.ranks.size, outputs)
        if not (self.lowest.shape == self.highest.shape == shape and shape[0] and self.spreads.shape == (outputs,)):
            raise InputError("The held-out residuals do not fit the target.")


def summarise_residuals(errors: Floats, weights: Floats, rows: int) -> Residuals:
    """`errors` come from `rows` distinct rows that have weight. Under repeated folds each has several."""
    if not weights.all():
        errors = errors[weights > 0]
        weights = weights[weights > 0]
    weights = weights * (rows / weights.sum())
    middle = (rows + 1) / 2
    ranks = np.unique(np.geomspace(1, middle, 1 + ceil(log(middle) / log(_RANK_STEP))).astype(np.int64))
    lowest, highest = np.empty((2, len(ranks), errors.shape[1]))
    for target, column in enumerate(errors.T):
        if len(column) == rows and weights.min() == weights.max():  # Unweighted, so a rank is an index.
            ordered = np.sort(column)
            lowest[:, target] = ordered[ranks - 1]
            highest[:, target] = ordered[rows - ranks]
            continue
        ascending = np.argsort(column)
        for ends, order in ((lowest, ascending), (highest, ascending[::-1])):
            ends[:, target] = column[order[np.searchsorted(np.cumsum(weights[order]), ranks - 1e-6 * ranks)]]
    spreads = np.sqrt(np.einsum("r,rt,rt->t", weights, errors, errors) / rows)
    return Residuals(rows, ranks, lowest, highest, spreads)
