"""Underfitting, seen as held-out errors that still follow the inputs."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
from scipy.special import chdtrc

from foldwise.arrays import Array, Floats
from foldwise.data.formats.cells import quoted
from foldwise.diagnostics.findings.review import Review
from foldwise.diagnostics.record import Finding

_BINS, _BINS_IN_A_PAIR = 8, 4
_MOST_COLUMNS, _MOST_PAIRED, _MOST_OUTPUTS, _FEWEST_ROWS = 60, 8, 4, 40
# A pattern must hold about this share of the errors' variance, and be this unlikely after all the looks taken.
_SHARE, _CHANCE = 0.1, 1e-4
# Below these shares of a constant guess's loss, a pattern is in the rounding, or in what hardly matters.
_ROUNDING, _SLIGHT = 1e-16, 0.02


def underfit_findings(review: Review) -> Iterator[Finding]:
    selector, dataset = review.selector, review.dataset
    is_formula = not dataset.coding.is_classification and not selector.selection.is_blend
    if review.unexplained < (_ROUNDING if is_formula else _SLIGHT) or not review.has_probabilities:
        return
    # A group's rows share their errors and often their inputs, which would look like a pattern.
    kept = np.arange(len(review.rows))
    if dataset.groups is not None:
        kept = np.unique(dataset.groups[review.rows], return_index=True)[1]
    if len(kept) < _FEWEST_ROWS:
        return
    errors, variances = (part[kept] for part in _errors_and_variances(review))
    looks = [(*_share_and_chance(cells, errors, variances), names) for names, cells in _cuts(review, kept)]
    sure = [(share, names) for share, chance, names in looks if chance * len(looks) * errors.shape[1] < _CHANCE]
    # One column is easier to act on than a pair, so a pair must do clearly better.
    share, names = max(sure, key=lambda look: look[0] / len(look[1]) ** 0.5, default=(0.0, ()))
    if share >= _SHARE:
        has_network = any(entrant.family == "network" for entrant in selector.entrants)
        yield Finding(
            "Underfitting",
            f"the model's held-out errors still follow {' and '.join(map(quoted, names))}, so it misses a pattern.",
            "Add a column that expresses that shape, or train for longer."
            if has_network
            else "Let a more flexible model compete: a higher degree, or a network.",
        )


def _errors_and_variances(review: Review) -> tuple[Floats, Floats]:
    """For the outputs that err most. A probability says what its error's variance should be."""
    coding, outputs, truth = review.dataset.coding, review.held_out.outputs, review.truth(review.rows)
    if not coding.is_classification:
        errors = truth - outputs - (truth - outputs).mean(axis=0)
        variances = np.broadcast_to(errors.var(axis=0), errors.shape)
    else:
        chances = coding.probabilities(outputs)[:, -coding.outputs :]
        errors, variances = truth - chances, chances * (1 - chances)
    worst = np.argsort(-errors.var(axis=0), kind="stable")[:_MOST_OUTPUTS]
    return errors[:, worst], variances[:, worst]


def _cuts(review: Review, kept: Array) -> Iterator[tuple[tuple[str, ...], Array]]:
    """Ways to sort the rows into cells: by each column, and by pairs of the first few."""
    categories, coarse = {column.name for column in review.dataset.schema.categories}, {}
    for name, values in list(review.columns(review.rows[kept]).items())[:_MOST_COLUMNS]:
        if name in categories:
            yield (name,), values
            coarse[name] = values % _BINS_IN_A_PAIR
        else:
            bins = np.searchsorted(np.sort(values)[np.arange(1, _BINS) * len(values) // _BINS], values)
            yield (name,), bins
            coarse[name] = bins * _BINS_IN_A_PAIR // _BINS
    for first, second in combinations(list(coarse)[:_MOST_PAIRED], 2):
        yield (first, second), coarse[first] * _BINS_IN_A_PAIR + coarse[second]


def _share_and_chance(cells: Array, errors: Floats, variances: Floats) -> tuple[float, float]:
    """A χ² test that the errors cancel in every cell, for the output where they do least: (χ² − cells)/rows, and p.

    A cell is measured by its own spread where that is the larger, so uneven noise and a few wild rows make no pattern.
    """
    statistics = []
    for error, variance in zip(errors.T, variances.T, strict=True):
        spreads = np.maximum(np.bincount(cells, np.square(error)), np.bincount(cells, variance))
        statistics.append(np.square(np.bincount(cells, error)) @ (1 / np.where(spreads > 0, spreads, np.inf)))
    count = np.count_nonzero(np.bincount(cells))
    return float(max(statistics) - count) / len(cells), float(chdtrc(count, max(statistics)))
