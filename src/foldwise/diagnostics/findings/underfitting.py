"""A check for underfitting: a χ² test of whether the out-of-fold residuals still depend on the inputs."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from foldwise.arrays import Array, Floats
from foldwise.diagnostics.findings.context import CheckContext
from foldwise.notes import Finding, Interface
from foldwise.wording import quoted

_BINS = 8
_BINS_IN_A_PAIR = 4
_MAX_COLUMNS = 60
_MAX_PAIRED_COLUMNS = 8
_MAX_OUTPUTS = 4
_MIN_ROWS = 40
# A pattern must explain about this fraction of the residuals' variance, at this Bonferroni-corrected level.
_MIN_EFFECT_SIZE = 0.1
_SIGNIFICANCE_LEVEL = 1e-4
# Fractions of the baseline's loss below which a pattern is rounding error, or hardly matters.
_ROUNDING_LOSS = 1e-16
_SLIGHT_LOSS = 0.02


class _Test(NamedTuple):
    columns: tuple[str, ...]
    effect_size: float
    p_value: float


def check_underfitting(context: CheckContext) -> Iterator[Finding]:
    dataset = context.dataset
    # Someone who gets a formula wants it to be exact, so even a slight pattern matters.
    is_formula = not dataset.coding.is_classification and not context.selector.selection.is_blend
    if context.relative_loss < (_ROUNDING_LOSS if is_formula else _SLIGHT_LOSS) or not context.has_full_response:
        return
    # A group's rows share their residuals and often their inputs, which would look like a pattern, so one is kept.
    kept = np.arange(len(context.sample_rows))
    if dataset.groups is not None:
        kept = np.unique(dataset.groups[context.sample_rows], return_index=True)[1]
    if len(kept) < _MIN_ROWS:
        return

    residuals, variances = _residuals_and_variances(context)
    tests = [
        _chi_squared_test(names, cells, residuals[kept], variances[kept]) for names, cells in _binnings(context, kept)
    ]
    level = _SIGNIFICANCE_LEVEL / (max(1, len(tests)) * residuals.shape[1])
    significant = [test for test in tests if test.p_value < level]
    # One column is easier to act on than a pair, so a pair must do clearly better.
    strongest = max(significant, key=lambda test: test.effect_size / len(test.columns) ** 0.5, default=None)
    if strongest is not None and strongest.effect_size >= _MIN_EFFECT_SIZE:
        tried_flexible_model = any(candidate.family.has_checkpoints for candidate in context.selector.candidates)
        yield Underfitting(strongest.columns, tried_flexible_model)


def _residuals_and_variances(context: CheckContext) -> tuple[Floats, Floats]:
    """For the outputs with the largest residuals. A probability implies its own residual's variance."""
    coding = context.dataset.coding
    predictions = context.sample_predictions
    means = coding.loss.inverse_link(predictions.outputs)
    residuals = coding.loss.dense_targets(predictions.targets, coding.n_outputs) - means
    if coding.is_classification:
        variances = means * (1 - means)
    else:
        residuals -= residuals.mean(axis=0)
        variances = np.broadcast_to(residuals.var(axis=0), residuals.shape)
    worst = np.argsort(-residuals.var(axis=0), kind="stable")[:_MAX_OUTPUTS]
    return residuals[:, worst], variances[:, worst]


def _binnings(context: CheckContext, kept: Array) -> Iterator[tuple[tuple[str, ...], Array]]:
    """Ways to sort the rows into cells: by the levels or quantiles of each column, and by pairs of the first few."""
    categories = {column.name for column in context.dataset.schema.categories}
    coarse_bins = {}
    for name, values in list(context.input_columns(context.sample_rows[kept]).items())[:_MAX_COLUMNS]:
        if name in categories:
            yield (name,), values
            coarse_bins[name] = values % _BINS_IN_A_PAIR
        else:
            edges = np.sort(values)[np.arange(1, _BINS) * len(values) // _BINS]
            bins = np.searchsorted(edges, values)
            yield (name,), bins
            coarse_bins[name] = bins * _BINS_IN_A_PAIR // _BINS
    for first, second in combinations(list(coarse_bins)[:_MAX_PAIRED_COLUMNS], 2):
        yield (first, second), coarse_bins[first] * _BINS_IN_A_PAIR + coarse_bins[second]


def _chi_squared_test(columns: tuple[str, ...], cells: Array, residuals: Floats, variances: Floats) -> _Test:
    """Test that the residuals have a mean of zero in every cell, for the output that fits worst.

    A cell's observed variance is used where it is the larger, so that heteroscedasticity and outliers make no pattern.
    """
    statistics = []
    for residual, variance in zip(residuals.T, variances.T, strict=True):
        cell_variances = np.maximum(np.bincount(cells, np.square(residual)), np.bincount(cells, variance))
        cell_sums = np.bincount(cells, residual)
        statistics.append(np.square(cell_sums) @ (1 / np.where(cell_variances > 0, cell_variances, np.inf)))
    statistic = max(statistics)
    n_cells = np.count_nonzero(np.bincount(cells))
    return _Test(columns, float(statistic - n_cells) / len(cells), float(chdtrc(n_cells, statistic)))


@dataclass(frozen=True)
class Underfitting(Finding):
    title = "Underfitting"

    columns: tuple[str, ...]
    tried_flexible_model: bool

    @property
    def observation(self) -> str:
        names = " and ".join(map(quoted, self.columns))
        return f"the model's held-out errors still follow {names}, so it misses a pattern."

    def advice(self, interface: Interface) -> str:
        if self.tried_flexible_model:
            return "Add a column that expresses that shape, or train for longer."
        return "Let a more flexible model compete: a higher degree, or a network."
