"""Underfitting, seen as held-out errors that still follow the inputs."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
from scipy.special import fdtrc

from foldwise.api.findings.review import Review
from foldwise.arrays import Array, Floats
from foldwise.data.reading.cells import quoted
from foldwise.report.evidence import Finding

_BINS, _BINS_IN_A_PAIR = 8, 4
_MOST_COLUMNS, _MOST_PAIRED, _MOST_OUTPUTS, _FEWEST_ROWS = 60, 8, 4, 40
# A pattern must hold this share of the errors' variance, and be this unlikely after all the looks that were taken.
_SHARE, _CHANCE = 0.1, 1e-4
# Below these shares of a constant guess's loss, a pattern is in the rounding, or in what hardly matters.
_ROUNDING, _SLIGHT = 1e-16, 0.02


def underfit_findings(review: Review) -> Iterator[Finding]:
    judge, dataset = review.judge, review.dataset
    is_formula = dataset.coding.task == "regression" and not judge.verdict.is_blend
    if review.unexplained < (_ROUNDING if is_formula else _SLIGHT) or not review.has_probabilities:
        return
    # A group's rows share their errors and often their inputs, which would look like a pattern.
    kept = np.arange(len(review.rows))
    if dataset.groups is not None:
        kept = np.unique(dataset.groups[review.rows], return_index=True)[1]
    if len(kept) < _FEWEST_ROWS:
        return
    errors = _errors(review)[kept]
    looks = [(*_share_and_chance(cells, errors), names) for names, cells in _cuts(review, kept)]
    sure = [(share, names) for share, chance, names in looks if chance * len(looks) * errors.shape[1] < _CHANCE]
    # One column is easier to act on than a pair, so a pair must do clearly better.
    share, names = max(sure, key=lambda look: look[0] / len(look[1]) ** 0.5, default=(0.0, ()))
    if share >= _SHARE:
        has_network = any(entrant.family == "network" for entrant in judge.entrants)
        yield Finding(
            "Underfitting",
            f"the model's errors still follow {' and '.join(map(quoted, names))}, which would account for "
            f"{share:.0%} of their variance.",
            "Add a column that expresses that shape, or train for longer."
            if has_network
            else "Let a more flexible model compete: a higher degree, or a network.",
        )


def _errors(review: Review) -> Floats:
    """Centred, and with the extremes drawn in, so that a few rows cannot make a pattern."""
    coding, outputs, truth = review.dataset.coding, review.held_out.outputs, review.truth(review.rows)
    predictions = outputs if coding.task == "regression" else coding.probabilities(outputs)[:, -coding.outputs :]
    errors = truth - predictions
    errors = errors[:, np.argsort(-errors.var(axis=0), kind="stable")[:_MOST_OUTPUTS]]
    errors = errors.clip(*np.quantile(errors, [0.02, 0.98], axis=0))
    return np.asarray(errors - errors.mean(axis=0))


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


def _share_and_chance(cells: Array, errors: Floats) -> tuple[float, float]:
    """A one-way analysis of variance of the output that the cells explain best: adjusted R², and its p-value."""
    counts = np.bincount(cells)
    between, within = np.count_nonzero(counts) - 1, len(cells) - np.count_nonzero(counts)
    if between == 0 or within < 3 * between:
        return 0.0, 1.0
    explained = np.array([np.square(np.bincount(cells, one)) @ (1 / np.maximum(counts, 1)) for one in errors.T])
    totals = np.einsum("ro,ro->o", errors, errors)
    share = min(1 - 1e-12, (explained / np.where(totals > 0, totals, np.inf)).max())
    chance = fdtrc(between, within, share / between / ((1 - share) / within))
    return 1 - (1 - share) * (len(cells) - 1) / within, float(chance)
