"""How the mean prediction moves when every row is given the same value of one column."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from foldwise.arrays import Array, Floats, Rows
from foldwise.data.table.column import Column
from foldwise.data.table.features import FIRST_LEVEL, MISSING, UNSEEN
from foldwise.diagnostics.probing import Probe, affordable_rows
from foldwise.diagnostics.record import Diagnostics
from foldwise.diagnostics.scored_rows import output_names
from foldwise.errors import unknown_name

_STEPS, _MOST_LEVELS, _MOST_CURVES = 15, 10, 6
_FEWEST_ROWS, _MOST_ROWS = 10, 300


@dataclass(frozen=True, eq=False)
class Dependence:
    column: Column
    values: Array
    """Numbers, dates or labels."""
    curves: dict[int, Floats]
    """The mean prediction at each value, by the number of the class or the target."""
    names: list[str]
    """The name for each such number."""


def partial_dependence(diagnostics: Diagnostics, name: str) -> Dependence:
    probe, coding = Probe(diagnostics.model, diagnostics.background, diagnostics.needs), diagnostics.scored_rows.coding
    inputs = {column.name: column for column in probe.rows.schema.inputs}
    if name not in inputs:
        raise unknown_name("input column", name, inputs)
    column = inputs[name]
    donors = (_commonest_levels if column.kind == "category" else _quantiles)(probe.values(column))
    if len(donors) == 0:
        return Dependence(column, donors, {}, [])
    budget = affordable_rows(diagnostics) // 8
    count = min(len(probe.rows), _MOST_ROWS, max(_FEWEST_ROWS, budget // len(donors)))
    outputs = probe.outputs(count, [([column], np.full(count, donor)) for donor in donors])
    predictions = outputs if not coding.is_classification else coding.probabilities(outputs)
    means = np.average(predictions, axis=1, weights=probe.rows.weights[:count])
    liveliest = np.sort(np.argsort(-np.ptp(means, axis=0), kind="stable")[:_MOST_CURVES]).tolist()
    shown: Sequence[int] = [diagnostics.scored_rows.positive] if coding.is_binary else liveliest
    values = _as_written(column, probe.values(column)[donors])
    return Dependence(column, values, {number: means[:, number] for number in shown}, output_names(coding))


def _quantiles(numbers: Floats) -> Rows:
    """Rows whose values span the column, without the extremes, where a model has little to go on."""
    ordered = np.argsort(numbers)[: np.count_nonzero(~np.isnan(numbers))]
    if len(np.unique(numbers[ordered])) > _STEPS:
        spaced = ordered[np.rint(np.linspace(0.02, 0.98, _STEPS) * (len(ordered) - 1)).astype(np.intp)]
        ordered = spaced if np.ptp(numbers[spaced]) else ordered[[0, -1]]
    return np.asarray(ordered[np.unique(numbers[ordered], return_index=True)[1]])


def _commonest_levels(codes: Array) -> Rows:
    _, firsts, counts = np.unique(codes, return_index=True, return_counts=True)
    return firsts[np.sort(np.argsort(-counts, kind="stable")[:_MOST_LEVELS])]


def _as_written(column: Column, values: Array) -> Array:
    if column.kind == "category":
        labels = {MISSING: "(missing)", UNSEEN: "(new)", **dict(enumerate(column.levels, FIRST_LEVEL))}
        return np.array([labels[code] for code in values.tolist()])
    if column.kind == "date":
        return np.asarray(np.rint(values * 86_400).astype(np.int64).astype("datetime64[s]"), str)
    return values
