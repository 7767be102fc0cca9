"""A check for underfitting: a χ² test of whether the out-of-fold residuals still depend on the inputs."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from foldwise.arrays import Array, Floats, unique_inverse
from foldwise.diagnostics.findings.context import CheckContext
from foldwise.diagnostics.independence import residuals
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
# A cell's statistic cannot exceed its count of units, so with units of many rows the χ² tail is far too cautious.
_LEVEL_WITH_LARGE_UNITS = 1e-2
_LARGE_UNIT_ROWS = 4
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
    if len(context.sample_rows) < _MIN_ROWS:
        return

    errors, variances = _residuals_and_variances(context)
    units = unique_inverse(context.sample_units)[1]
    tests = [_chi_squared_test(names, cells, units, errors, variances) for names, cells in _binnings(context)]
    has_large_units = len(units) >= _LARGE_UNIT_ROWS * (units.max() + 1)
    level = _LEVEL_WITH_LARGE_UNITS if has_large_units else _SIGNIFICANCE_LEVEL
    level /= max(1, len(tests)) * errors.shape[1]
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
    errors = residuals(coding, predictions.targets, predictions.outputs)
    if coding.is_classification:
        means = coding.loss.inverse_link(predictions.outputs)
        variances = means * (1 - means)
    else:
        variances = np.broadcast_to(errors.var(axis=0), errors.shape)
    worst = np.argsort(-errors.var(axis=0), kind="stable")[:_MAX_OUTPUTS]
    if context.dataset.times is not None:
        # Early folds train on few rows, so their level and shrinkage are not those of the model that is returned.
        for fold in np.unique(context.sample_folds):
            for output in worst:
                cells = (context.sample_folds == fold, output)
                errors[cells] = _recalibrated(errors[cells], predictions.outputs[cells], variances[cells])
    return errors[:, worst], variances[:, worst]


def _recalibrated(errors: Floats, outputs: Floats, variances: Floats) -> Floats:
    """The errors that are left once the outputs get an intercept and a slope of their own, by one Newton step."""
    if not variances.any():
        return errors
    weights = variances / variances.sum()
    centred = outputs - weights @ outputs
    slope = centred @ errors / (weights @ np.square(centred) or np.inf)
    return np.asarray(errors - weights * (errors.sum() + slope * centred))


def _binnings(context: CheckContext) -> Iterator[tuple[tuple[str, ...], Array]]:
    """Ways to sort the rows into cells: by the levels or quantiles of each column, and by pairs of the first few."""
    categories = {column.name for column in context.dataset.schema.categories}
    coarse_bins = {}
    for name, values in list(context.input_columns(context.sample_rows).items())[:_MAX_COLUMNS]:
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


def _chi_squared_test(columns: tuple[str, ...], cells: Array, units: Array, errors: Floats, variances: Floats) -> _Test:
    """Test that the residuals have a mean of zero in every cell, for the output that fits worst.

    A cell's variance is the largest of the model's, the observed one and the cluster-robust one, so that neither
    heteroscedasticity, outliers nor errors that a unit's rows share make a pattern.
    """
    cells = unique_inverse(cells)[1]
    results = []
    for error, variance in zip(errors.T, variances.T, strict=True):
        squared_sums = np.square(np.bincount(cells, error))
        if_independent = np.maximum(np.bincount(cells, np.square(error)), np.bincount(cells, variance))
        if_independent[if_independent == 0] = np.inf
        inflation = np.maximum(1, _cluster_variances(cells, units, error) / if_independent)
        terms = squared_sums / if_independent
        results.append(((terms / inflation).sum(), (terms - inflation).sum() / len(cells)))
    statistic, effect_size = max(results)
    return _Test(columns, float(effect_size), float(chdtrc(cells.max() + 1, statistic)))


def _cluster_variances(cells: Array, units: Array, errors: Floats) -> Floats:
    """The variance of each cell's sum of centred errors: the sum over units of (s − p·t)².

    Here s is the unit's sum in the cell, t its sum in all cells, and p the cell's fraction of the rows. So an error
    that a unit has in every cell alike adds nothing, and a pattern within a few large groups still shows.
    """
    n_units = units.max() + 1
    totals = np.bincount(units, errors)
    fractions = np.bincount(cells) / len(cells)
    # Only the pairs of a cell and a unit that have rows are listed, since both may be many.
    pairs, pair_of_row = np.unique(cells * n_units + units, return_inverse=True)
    cell, unit = np.divmod(pairs, n_units)
    sums = np.bincount(pair_of_row, errors)
    cross_terms = np.bincount(cell, sums * (sums - 2 * fractions[cell] * totals[unit]))
    return np.asarray(cross_terms + np.square(fractions) * (totals @ totals))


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
