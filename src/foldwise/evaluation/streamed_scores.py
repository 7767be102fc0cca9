"""Scores from a ledger, in bounded memory.

A metric that needs all the rows at once is given a few weighted stand-ins for them instead, so each metric
still has one definition.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from foldwise.arrays import Array, Floats
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.target import TargetCoding
from foldwise.evaluation.scores import Scores, auc_note, chosen_metrics, decision_record, overlap_notes, stranger_notes
from foldwise.evaluation.spill import UNITS, PredictionSpill
from foldwise.metrics import pooled as pooled
from foldwise.metrics.definitions import Metric
from foldwise.metrics.intervals import SamplingUnits, held_out_score
from foldwise.metrics.logit_summary import steered
from foldwise.metrics.pooled import Predictions
from foldwise.models.decision import Decision, apply_threshold

# Over all the classes: how many of their rows' scores mark the ranks that AUC and average precision tell apart.
_MOST_MARKS, _FEWEST_MARKS = 2**17, 256
_YES_OR_NO, _YES = TargetCoding("binary", np.arange(2), 0), Decision(1)


@dataclass(frozen=True, eq=False)
class _Census:
    weights: Floats
    """Of each unit."""
    rows: int
    equal_rows: float
    """How many rows of equal weight would tell as much."""
    class_sizes: Array

    @classmethod
    def of(cls, ledger: PredictionSpill) -> "_Census":
        weights, squares, rows, sizes = np.zeros(UNITS), 0.0, 0, np.zeros(len(ledger.coding.classes), np.int64)
        for answers in ledger:
            weights += np.bincount(answers.units, answers.weights, UNITS)
            squares, rows = squares + np.square(answers.weights).sum(), rows + int(np.count_nonzero(answers.weights))
            if (numbers := ledger.coding.class_indices(answers.targets)) is not None:
                sizes += np.bincount(numbers[answers.weights > 0], minlength=len(sizes))
        return cls(weights, rows, weights.sum() ** 2 / squares, sizes)

    def units(self, metric: Metric, ledger: PredictionSpill) -> SamplingUnits:
        weights, sizes = self.weights[self.weights > 0], self.class_sizes[self.class_sizes > 0]
        rows = len(weights) if ledger.has_groups else self.rows if metric.rows is None else self.equal_rows
        if metric.rests_on is not None:
            counted = sum(int((metric.rests_on(answers) & (answers.weights > 0)).sum()) for answers in ledger)
            rows = max(1, min(counted, len(weights)))
        elif metric.rows is None and len(sizes):
            rows = min(rows, len(sizes) ** 2 / (1 / sizes).sum())
        return SamplingUnits(weights, float(rows), len(weights) < self.rows)


def score_ledger(ledger: PredictionSpill, wanted: str | None) -> Scores:
    """What `score_model` would give on the same rows."""
    trained, census, scores = ledger.model.coding, _Census.of(ledger), Scores()
    notes = stranger_notes(trained, ledger.strangers, ledger.rows)
    notes += [auc_note(trained)] if ledger.is_digested else []
    decision = ledger.model.decision
    no_rows = Dataset(None, None, ledger.coding, np.empty((0, 1)), np.empty(0))
    for metric in chosen_metrics(wanted, no_rows, decision, ledger.is_digested):
        sums = _unit_sums(metric, ledger, decision)[census.weights > 0]
        if not np.isnan((score := held_out_score(metric, census.units(metric, ledger), sums)).value):
            scores[metric.name] = score
    if decision is not None:
        scores.decision = decision_record(
            decision, ledger.coding, int(census.class_sizes[decision.positive]), census.rows
        )
    scores.notes = (*notes, *overlap_notes(ledger.model, ledger.some_hashes))
    return scores


def _unit_sums(metric: Metric, ledger: PredictionSpill, decision: Decision | None) -> Floats:
    if metric.rows is not None:
        return _summed(ledger, metric.losses)
    if not ledger.coding.is_classification:
        return _summed([_two_rows_a_unit(ledger)], metric.losses)
    if ledger.coding.is_multiclass and metric.name in ("balanced_accuracy", "f1"):
        return _over_classes(ledger, decision, counts_guesses=metric.name == "f1")
    questions, shortfall = _QUESTIONS[metric.name]
    if metric.name == "f1" and ledger.coding.is_binary and decision is not None:
        questions = _positive_labels
    ask = partial(questions, decision)
    return _by_question(ledger, _ranked(ledger, ask) if metric.needs == "scores" else (ask, 2), shortfall)


def _summed(pages: Iterable[Predictions], losses: Callable[[Predictions], Floats]) -> Floats:
    return np.asarray(sum(np.bincount(page.units, losses(page) * page.weights, UNITS) for page in pages))


def _over_classes(ledger: PredictionSpill, decision: Decision | None, counts_guesses: bool) -> Floats:
    def pages() -> Iterable[Predictions]:
        return (replace(page, outputs=steered(page.coding, page.outputs, decision)) for page in ledger)

    return _summed(pages(), pooled.mean_over_classes(pages(), counts_guesses))


def _two_rows_a_unit(ledger: PredictionSpill) -> Predictions:
    """Stand-ins with each unit's weight, mean, variance and squared error, which is all that R² asks of it."""
    origin = next(iter(ledger)).targets[0]
    weights, moments = np.zeros(UNITS), np.zeros((UNITS, 3, len(origin)))
    for page in ledger:
        values = np.stack([offsets := page.targets - origin, offsets**2, (page.outputs - page.targets) ** 2], axis=1)
        weights += np.bincount(page.units, page.weights, UNITS)
        for place in np.ndindex(moments.shape[1:]):
            moments[:, *place] += np.bincount(page.units, values[:, *place] * page.weights, UNITS)
    units = np.flatnonzero(weights).repeat(2)
    means, squares, errors = (moments[units] / weights[units, None, None]).swapaxes(0, 1)
    targets = means + np.resize([-1, 1], (len(units), 1)) * np.sqrt(np.maximum(squares - means**2, 0))
    return Predictions(ledger.coding, targets, targets + np.sqrt(errors), weights[units] / 2, 0 * units, units)


Ask = Callable[[Predictions], tuple[Array, Array]]
"""A metric is a mean over yes-or-no questions. As rows × questions: the truth, and the model's score or rank."""


def _labels(decision: Decision | None, answers: Predictions) -> tuple[Array, Array]:
    return pooled.actual_classes(answers), apply_threshold(answers.coding, answers.outputs, decision) > 0


def _labels_and_opposites(decision: Decision | None, answers: Predictions) -> tuple[Array, Array]:
    actual, predicted = _labels(decision, answers)
    return np.hstack([actual, ~actual]), np.hstack([predicted, ~predicted])


def _positive_labels(decision: Decision | None, answers: Predictions) -> tuple[Array, Array]:
    assert decision is not None
    return pooled.positives(decision, answers)[:, None], pooled.alarms(decision, answers)[:, None]


def _positive_scores(decision: Decision | None, answers: Predictions) -> tuple[Array, Array]:
    assert decision is not None
    return pooled.positives(decision, answers)[:, None], pooled.positive_scores(decision, answers)[:, None]


def _scores(decision: Decision | None, answers: Predictions) -> tuple[Array, Array]:
    return pooled.actual_classes(answers), pooled.class_scores(answers)


_QUESTIONS: dict[str, tuple[Callable[..., tuple[Array, Array]], Callable[[Predictions], Floats]]] = {
    "balanced_accuracy": (_labels_and_opposites, partial(pooled.recall_shortfall, _YES)),
    "f1": (_labels, partial(pooled.positive_f1_shortfall, _YES)),
    "precision": (_positive_labels, partial(pooled.precision_shortfall, _YES)),
    "recall": (_positive_labels, partial(pooled.recall_shortfall, _YES)),
    "roc_auc": (_scores, pooled.auc_shortfall),
    "average_precision": (_positive_scores, partial(pooled.average_precision_shortfall, _YES)),
}


def _ranked(ledger: PredictionSpill, ask: Ask) -> tuple[Ask, int]:
    """Ranks in place of scores, and how many there can be: one at each mark, and one between each two.

    The marks are the scores of rows whose answer is yes. While all of those are marks, no metric can tell.
    """
    counts = sum(ask(page)[0].sum(axis=0) for page in ledger)
    assert isinstance(counts, np.ndarray)
    strides = (counts - 1).clip(0) // max(_FEWEST_MARKS, _MOST_MARKS // len(counts)) + 1
    found, seen = [[np.array([np.inf])] for _ in counts], np.zeros_like(counts)
    for actual, scores in map(ask, ledger):
        for question in np.flatnonzero(actual.any(axis=0)):
            own = scores[actual[:, question], question]
            found[question].append(own[-seen[question] % strides[question] :: strides[question]].copy())
            seen[question] += len(own)
    marks = [np.unique(np.concatenate(parts)) for parts in found]

    def ask_ranks(answers: Predictions) -> tuple[Array, Array]:
        actual, scores = ask(answers)
        ranks = np.empty(scores.shape, np.intp, order="F")
        for question, own in enumerate(marks):
            places = np.searchsorted(own, scores[:, question])
            ranks[:, question] = 2 * places + (own[places] == scores[:, question])
        return actual, ranks

    return ask_ranks, 2 * max(map(len, marks))


def _by_question(
    ledger: PredictionSpill, asking: tuple[Ask, int], shortfall: Callable[[Predictions], Floats]
) -> Floats:
    """Rows with the same truth and rank have one stand-in, and then each takes the loss of its own."""
    ask, ranks = asking
    questions = ask(next(iter(ledger)))[0].shape[1]

    def stand_in_numbers(page: Predictions) -> Array:
        actual, rank = ask(page)
        return np.asarray(2 * ranks * np.arange(questions) + ranks * actual + rank)

    weights = np.zeros(questions * 2 * ranks)
    for page in ledger:
        np.add.at(weights, stand_in_numbers(page).ravel(), page.weights.repeat(questions))
    truths, scores = np.repeat([[0.0], [1.0]], ranks, axis=0), np.tile(np.arange(ranks) - 0.5, 2)[:, None]
    same = np.zeros(2 * ranks, np.intp)
    stand_ins = (Predictions(_YES_OR_NO, truths, scores, own, same, same) for own in weights.reshape(questions, -1))
    losses = np.array(list(map(shortfall, stand_ins)))
    if not (answerable := np.count_nonzero(~np.isnan(losses[:, 0]))):
        return np.full(UNITS, np.nan)
    shares = np.nan_to_num(losses).ravel() / answerable
    return _summed(ledger, lambda page: shares[stand_in_numbers(page)].sum(axis=1))
