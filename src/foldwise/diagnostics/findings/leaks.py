"""Columns that give the target away."""

from collections.abc import Iterator

import numpy as np

from foldwise.arrays import Array, Rows
from foldwise.data.formats.cells import join_names, quoted
from foldwise.diagnostics.findings.review import Review
from foldwise.diagnostics.record import Finding
from foldwise.models.linear.polynomial.regressor import PolynomialRegressor

_TITLE = "A column gives the target away"
_ADVICE = "If that is not known when a prediction is needed, leave it out with --ignore or ReadOptions(ignore=)."
_ROWS, _FEWEST_PAIRS, _MOST_TARGETS = 600, 30, 8
# How much rows that are neighbours in a column may differ in their target, as a share of what strangers do.
_CLASS_DIFFERENCE, _QUANTITY_DIFFERENCE = 0.05, 0.005
_EXACT = 1e-12


def leak_findings(review: Review) -> Iterator[Finding]:
    """Where every input would do alone, as for a curve of one input, the problem is just an easy one."""
    inputs = len(review.dataset.schema.inputs)
    if inputs < 2 or (review.unexplained > 0.6 and not review.dataset.coding.is_multilabel):
        return
    if 0 < len(names := _telling_columns(review)) < inputs:
        alone = f"{join_names(map(quoted, names))} {'alone predicts' if len(names) == 1 else 'each predict'}"
        yield Finding(_TITLE, f"{alone} it almost perfectly, so the scores may be too good to be true.", _ADVICE)
    elif not names and (terms := _terms_of_an_exact_sum(review)):
        yield Finding(_TITLE, f"the target is exactly a weighted sum of {join_names(map(quoted, terms))}.", _ADVICE)


def _telling_columns(review: Review) -> list[str]:
    dataset = review.dataset
    rows, strata = _sample(review), dataset.constraints.strata
    targets = dataset.targets[rows, :_MOST_TARGETS].T if strata is None else [strata[rows]]
    categories = {column.name for column in dataset.schema.categories}
    judged = [_Target(values, not dataset.coding.is_classification) for values in targets]
    names = []
    for name, values in review.columns(rows).items():
        order = np.argsort(values, kind="stable")
        pairs = np.stack([order[:-1], order[1:]])
        if name in categories:  # Different levels are not neighbours.
            pairs = pairs[:, values[pairs[0]] == values[pairs[1]]]
        if pairs.shape[1] >= max(_FEWEST_PAIRS, len(rows) / 2) and any(t.agrees_on(pairs) for t in judged):
            names.append(name)
    return names


def _sample(review: Review) -> Rows:
    """Rows in random order, so that ties in a column say nothing; and about as many of each class."""
    dataset, strata = review.dataset, review.dataset.constraints.strata
    rows = review.random.choice(len(dataset), min(len(dataset), 100 * _ROWS), replace=False)
    if strata is None or len(rows) <= _ROWS:
        return rows[:_ROWS]
    counts = np.bincount(strata[rows])
    return rows[review.random.random(len(rows)) * counts[strata[rows]] < max(10, _ROWS / np.count_nonzero(counts))]


class _Target:
    def __init__(self, values: Array, is_quantity: bool) -> None:
        _, numbers, counts = np.unique(values, return_inverse=True, return_counts=True)
        self._is_quantity, self._borders = is_quantity, len(counts) - 1
        # Ranks, so that a few extreme values cannot decide.
        self._values = (np.cumsum(counts) - counts / 2)[numbers]
        self._by_chance = 2 * self._values.var() if is_quantity else 1 - np.square(counts / len(values)).sum()

    def agrees_on(self, pairs: Array) -> bool:
        differences = self._values[pairs[0]] - self._values[pairs[1]]
        expected = self._by_chance * len(differences)
        if self._is_quantity:
            return bool(np.square(differences).sum() < _QUANTITY_DIFFERENCE * expected)
        # Even a perfect column changes class once at each border between classes.
        changes, room = np.count_nonzero(differences) - self._borders, expected - self._borders
        return bool(room >= _FEWEST_PAIRS / 2 and changes < _CLASS_DIFFERENCE * room)


def _terms_of_an_exact_sum(review: Review) -> list[str]:
    """Such as the parts of a total. If every column takes part, the table is a formula's and nothing is amiss."""
    model, numbers = review.model, review.dataset.schema.numbers
    if not (isinstance(model, PolynomialRegressor) and model.degree == 1 and numbers and review.unexplained < _EXACT):
        return []
    spreads = np.ptp(np.nan_to_num(review.features(review.rows).numbers), axis=0)
    effects = abs(np.atleast_2d(model.coef_)[:, : len(numbers)]).max(axis=0) * spreads
    terms = [column.name for column, effect in zip(numbers, effects, strict=True) if effect > 1e-5 * effects.max()]
    return terms if len(terms) < len(review.dataset.schema.inputs) else []
