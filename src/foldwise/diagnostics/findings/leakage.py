"""Checks for leakage: columns that give the target away, and repeated measures of one subject in different folds."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from foldwise.arrays import Array, Rows
from foldwise.data.dataset.duplicates import RepeatedMeasures, find_repeated_measures
from foldwise.data.table.schema import Schema
from foldwise.diagnostics.date_columns import date_columns
from foldwise.diagnostics.findings.context import CheckContext
from foldwise.models.linear.polynomial.regressor import PolynomialRegressor
from foldwise.notes import Finding, Interface
from foldwise.resampling.plan import CVPlan
from foldwise.wording import join_quoted

_SAMPLE_ROWS = 600
_MIN_PAIRS = 30
_MAX_TARGETS = 8
# As a fraction of the distinct times.
_NEAR_IN_TIME = 0.05
# A model whose loss is over this fraction of the baseline's has found no leak.
_MAX_RELATIVE_LOSS = 0.6
# How much the targets of rows that are neighbours in a column may differ, as a fraction of what random pairs do.
_CLASS_DIFFERENCE = 0.05
_QUANTITY_DIFFERENCE = 0.005
_EXACT_FIT = 1e-12
_MAX_LISTED_COLUMNS = 30


def check_target_leakage(context: CheckContext) -> Iterator[Finding]:
    """If every input alone predicts the target, as for a curve of one input, the problem is just an easy one."""
    dataset = context.dataset
    n_inputs = len(dataset.schema.inputs)
    if n_inputs < 2 or (context.relative_loss > _MAX_RELATIVE_LOSS and not dataset.coding.is_multilabel):
        return
    predictors = _perfect_predictors(context)
    columns = predictors or _terms_of_an_exact_sum(context)
    if 0 < len(columns) < n_inputs:
        yield TargetLeakage(columns, is_sum=not predictors)


def _perfect_predictors(context: CheckContext) -> list[str]:
    """The columns by which, once the rows are sorted, neighbouring rows have nearly the same target."""
    dataset = context.dataset
    strata = dataset.constraints.strata
    rows = _balanced_sample(context)
    target_columns = dataset.targets[rows, :_MAX_TARGETS].T if strata is None else [strata[rows]]
    targets = [_RankedTarget(values, dataset.coding.is_classification) for values in target_columns]
    categories = {column.name for column in dataset.schema.categories}
    # A quantity that follows a date has a trend. A class that does may have set the date, as in "last seen".
    trends = {} if dataset.coding.is_classification else date_columns(dataset)
    names = []
    for name, values in context.input_columns(rows).items():
        order = np.argsort(values, kind="stable")
        pairs = np.stack([order[:-1], order[1:]])
        if name in categories:  # Different levels are not neighbours.
            pairs = pairs[:, values[pairs[0]] == values[pairs[1]]]
        if name in trends or pairs.shape[1] < len(rows) / 2:
            continue
        pairs = pairs[:, _are_independent(context.selector.plan, rows[pairs])]
        if pairs.shape[1] >= _MIN_PAIRS and any(target.agrees_on(pairs) for target in targets):
            names.append(name)
    return names


def _are_independent(plan: CVPlan, pairs: Rows) -> Array:
    """The rows of one group, or of neighbouring times, have like targets whether or not a column leaks."""
    dataset = plan.dataset
    are_independent = np.ones(pairs.shape[1], bool)
    if dataset.groups is not None:
        are_independent &= dataset.groups[pairs[0]] != dataset.groups[pairs[1]]
    if dataset.times is not None:
        are_independent &= abs(dataset.times[pairs[0]] - dataset.times[pairs[1]]) > _NEAR_IN_TIME * dataset.times.max()
    return are_independent


def _balanced_sample(context: CheckContext) -> Rows:
    """About as many rows of each class, in random order so that ties in a column say nothing."""
    n_rows = len(context.dataset)
    strata = context.dataset.constraints.strata
    rows = context.rng.choice(n_rows, min(n_rows, 100 * _SAMPLE_ROWS), replace=False)
    if strata is None or len(rows) <= _SAMPLE_ROWS:
        return rows[:_SAMPLE_ROWS]
    counts = np.bincount(strata[rows])
    rows_per_class = max(10, _SAMPLE_ROWS / np.count_nonzero(counts))
    return rows[context.rng.random(len(rows)) * counts[strata[rows]] < rows_per_class]


class _RankedTarget:
    """One target column as mid-ranks, so that a few extreme values cannot decide."""

    def __init__(self, values: Array, is_classification: bool) -> None:
        _, indices, counts = np.unique(values, return_inverse=True, return_counts=True)
        self._is_classification = is_classification
        self._n_boundaries = len(counts) - 1
        self._ranks = (np.cumsum(counts) - counts / 2)[indices]
        # What a random pair of rows differs by: the Gini impurity of classes, or the mean squared difference of ranks.
        if is_classification:
            self._expected = 1 - np.square(counts / len(values)).sum()
        else:
            self._expected = 2 * self._ranks.var()

    def agrees_on(self, pairs: Array) -> bool:
        differences = self._ranks[pairs[0]] - self._ranks[pairs[1]]
        expected = self._expected * len(differences)
        if not self._is_classification:
            return bool(np.square(differences).sum() < _QUANTITY_DIFFERENCE * expected)
        # Even a perfect column changes class once at each boundary between classes.
        changes = np.count_nonzero(differences) - self._n_boundaries
        expected -= self._n_boundaries
        return bool(expected >= _MIN_PAIRS / 2 and changes < _CLASS_DIFFERENCE * expected)


def _terms_of_an_exact_sum(context: CheckContext) -> list[str]:
    """The columns that a linear winner uses, if it fits exactly: the parts of a total, for example."""
    model = context.fitted
    columns = context.dataset.schema.numbers
    is_linear = isinstance(model, PolynomialRegressor) and model.degree == 1
    if not (is_linear and columns and context.relative_loss < _EXACT_FIT):
        return []
    ranges = np.ptp(np.nan_to_num(context.dataset.features.take(context.sample_rows).numbers), axis=0)
    effects = abs(np.atleast_2d(model.coef_)[:, : len(columns)]).max(axis=0) * ranges
    return [column.name for column, effect in zip(columns, effects, strict=True) if effect > 1e-5 * effects.max()]


def check_repeated_measures(context: CheckContext) -> Iterator[Finding]:
    dataset = context.split.dataset  # Unlike the plan's, its `groups` are only ever the user's.
    if dataset.groups is None and (measures := find_repeated_measures(dataset.features, dataset.schema)):
        yield UngroupedRepeatedMeasures(measures, dataset.schema)


@dataclass(frozen=True)
class TargetLeakage(Finding):
    title = "A column gives the target away"

    columns: list[str]
    is_sum: bool

    @property
    def observation(self) -> str:
        names = join_quoted(self.columns)
        if self.is_sum:
            return f"the target is exactly a weighted sum of {names}."
        verb = "alone predicts" if len(self.columns) == 1 else "each predict"
        return f"{names} {verb} it almost perfectly, so the scores may be too good to be true."

    def advice(self, interface: Interface) -> str:
        option = interface.choose(python="ReadOptions(ignore=)", cli="--ignore")
        return f"If that is not known when a prediction is needed, leave it out with {option}."


@dataclass(frozen=True)
class UngroupedRepeatedMeasures(Finding):
    title = "Repeated measures"

    measures: RepeatedMeasures
    schema: Schema

    @property
    def observation(self) -> str:
        measures = self.measures
        return (
            f'{measures.fraction:.0%} of the rows match another on every input but "{measures.varying_column}", so '
            f"the training rows may be {measures.n_subjects:,} subjects or specimens, each measured repeatedly. The "
            "scores then describe ones that the model has already seen."
        )

    def advice(self, interface: Interface) -> str:
        varying = self.measures.varying_column
        others = [column.name for column in self.schema.inputs if column.name != varying]
        if not self.schema.named:
            left_out = [index for index, column in enumerate(self.schema.columns) if column.name not in others]
            argument = f"groups=np.delete(X, {left_out}, axis=1)"
        elif len(others) > _MAX_LISTED_COLUMNS:
            argument = f'{interface.option("groups")} a list of every input but "{varying}"'
        else:
            argument = interface.option("groups", others)
        return f"To test it on new ones, pass {argument}."
