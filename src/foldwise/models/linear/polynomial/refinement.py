"""Iterative refinement of a least-squares solution to twice the precision of float64.

A coefficient in the user's units is a sum of the basis's weights in which most digits may cancel, so the
weights need more digits than the coefficient will have.
"""

import math
from typing import NamedTuple

import numpy as np

from foldwise.arrays import Floats, Rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.kernels.linear.residuals import Tally, tally_residuals
from foldwise.kernels.simd.processor import whole_vectors
from foldwise.models.linear.basis import LANES, blocks
from foldwise.models.linear.sample import Columns, read_rows


class Refined(NamedTuple):
    weights: Floats
    """Columns × 2: each weight, and what rounding it to float64 leaves over."""
    squared_error: float


def refine(columns: Columns, dataset: Dataset, rows: Rows, target: int, start: Floats, inverse: Floats) -> Refined:
    """Improve one target's weights, given the inverse of the triangular factor."""
    weights = np.column_stack([start, np.zeros_like(start)])
    previous = math.inf
    for _ in range(4):
        gradient, squared_error = _residual_products(columns, dataset, rows, target, weights)
        projection = gradient @ inverse
        gain = float(projection @ projection)
        if not gain < previous:
            break
        weights, previous = add_exactly(weights, inverse @ projection), gain
        squared_error = max(squared_error - gain, 0)
        # Each step gains as many digits as the first solution had, so one that was nearly right is now done.
        if (
            gain
            <= 1e-26 * np.square(start[1:] / np.where(inverse.diagonal() == 0, np.inf, inverse.diagonal())[1:]).sum()
        ):
            break
    return Refined(weights, squared_error)


def add_exactly(weights: Floats, change: Floats) -> Floats:
    """The sum of `change` and weights that have a last axis for their high and low parts."""
    high, low = weights[..., 0], weights[..., 1] + change
    total = high + low
    part = total - high
    return np.stack([total, (high - (total - part)) + (low - part)], axis=-1)


def _residual_products(
    columns: Columns, dataset: Dataset, rows: Rows, target: int, weights: Floats
) -> tuple[Floats, float]:
    basis = columns.basis
    terms, inputs = basis.width - basis.indicators, len(basis.scales)
    shape = (terms, 2, LANES)
    tally = Tally(np.zeros(shape), np.zeros(shape), np.zeros((basis.indicators, 2)), np.zeros((2, 2, LANES)))
    for block in blocks(len(rows), inputs + 2):
        chosen = rows[block]
        design, table = read_rows(columns.encoder, dataset, chosen), np.zeros((inputs + 2, whole_vectors(len(chosen))))
        table[:inputs] = basis.nodes[0, :, None]
        table[:inputs, : len(chosen)] = design.dense.T
        table[inputs:, : len(chosen)] = dataset.targets[chosen, target], dataset.weights[chosen]
        tally_residuals(basis.recurrence, design, table, weights, tally)
    of_terms = [math.fsum(parts) for parts in tally.term_sums.reshape(terms, -1).tolist()]
    gradient = np.concatenate([of_terms[:1], tally.level_sums.sum(axis=1), of_terms[1:]])
    return gradient, float(tally.residuals[1].sum())
