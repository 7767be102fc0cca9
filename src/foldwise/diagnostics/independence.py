"""Which held-out rows count as one observation, in the checks and in permutation importance.

Rows whose errors move together say less than their number suggests, and taken as independent they show patterns that
are not there.
"""

from collections.abc import Iterator

import numpy as np

from foldwise.arrays import Array, Floats, Rows, unique_inverse
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.target import TargetCoding
from foldwise.diagnostics.date_columns import date_columns
from foldwise.metrics.sampling_units import NORMAL_CRITICAL_VALUE, RowDependence, SamplingUnits, time_blocks
from foldwise.resampling.plan import CVPlan

_MIN_SERIAL_Z = 3.0
# A column with no more values than this may well change once along a series, as a flag for "after the merger" does.
_MAX_STEP_VALUES = 8


def independent_units(plan: CVPlan, rows: Rows, outputs: Floats) -> Array:
    """A unit for each of these held-out `rows`, which are in random order and were given these `outputs`.

    They are the plan's sampling units, unless the errors are serially correlated in an order that the plan was not told
    of: a date's, or the table's own. They are then blocks of that order.
    """
    dataset = plan.dataset
    units = plan.unit_of_row[rows]
    if dataset.times is not None:
        return units
    errors = residuals(dataset.coding, dataset.targets[rows], outputs)
    errors = errors[:, errors.var(axis=0).argmax()]
    orders = list(_possible_orders(dataset, rows))
    z_scores = [_serial_z_score(errors, units, order) for order in orders]
    if max(z_scores, default=0) < _MIN_SERIAL_Z:
        return units
    times, ranks = np.unique(orders[int(np.argmax(z_scores))], return_inverse=True)
    blocks = time_blocks(ranks, len(times), len(times))
    return blocks if blocks.max() + 1 < len(np.unique(units)) else units


def residuals(coding: TargetCoding, targets: Floats, outputs: Floats) -> Floats:
    """Rows × outputs: each value or class indicator less its prediction, centred."""
    differences = coding.loss.dense_targets(targets, coding.n_outputs) - coding.loss.inverse_link(outputs)
    return np.asarray(differences - differences.mean(axis=0))


def standard_error(values: Floats, weights: Floats, units: Array) -> float:
    """Of the weighted mean, cluster-robust, and widened by t/z so that normal quantiles suit it with few units.

    Units of several rows may be consecutive blocks of time, so any correlation between them is allowed for too.
    """
    indices = unique_inverse(units)[1]
    dependence = RowDependence.TIME if len(units) >= 2 * (indices.max() + 1) else RowDependence.NONE
    clusters = SamplingUnits.from_totals(np.bincount(indices, weights), float(weights @ weights), dependence)
    sums = np.asarray(np.bincount(indices, values * weights), np.float64)
    error, _ = clusters.serial_error(sums)
    return float(error * clusters.critical_value / NORMAL_CRITICAL_VALUE)


def _possible_orders(dataset: Dataset, rows: Rows) -> Iterator[Array]:
    for values in date_columns(dataset).values():
        yield values[rows]
    if not _is_sorted_by_value(dataset, np.sort(rows)):
        yield rows


def _is_sorted_by_value(dataset: Dataset, rows: Rows) -> bool:
    """Neighbours in a table that is sorted by its target or by an input have like errors, but are not a series."""
    strata = dataset.constraints.strata
    if strata is not None and np.count_nonzero(np.diff(strata[rows])) < len(np.unique(strata[rows])):
        return True
    is_number = [column.kind == "number" for column in dataset.schema.numbers]
    steps = np.diff(np.hstack([dataset.targets[rows], dataset.features.numbers[rows][:, is_number]]), axis=0)
    n_rises = (steps > 0).sum(axis=0)
    n_falls = (steps < 0).sum(axis=0)
    return bool(((np.minimum(n_rises, n_falls) == 0) & (n_rises + n_falls >= _MAX_STEP_VALUES)).any())


def _serial_z_score(errors: Floats, units: Array, order: Array) -> float:
    """For the lag-1 autocorrelation between units. It is self-normalised, so a few large errors cannot make it high."""
    indices = np.argsort(order, kind="stable")
    scaled = errors[indices] / (abs(errors).max() or 1)
    products = (scaled[1:] * scaled[:-1])[np.diff(units[indices]) != 0]
    return float(products.sum() / (np.linalg.norm(products) or 1))
