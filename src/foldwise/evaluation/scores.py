"""`Scores`, and the one routine that fills it, whether the rows are in memory or streamed."""

from collections.abc import Callable
from dataclasses import dataclass
from math import isnan
from typing import Any, Protocol

import numpy as np

from foldwise.arrays import Array
from foldwise.data.dataset.target import TargetCoding
from foldwise.metrics.definitions import loss_metric, metrics_for
from foldwise.metrics.intervals import Score, single_split_score
from foldwise.metrics.logit_summary import ProbabilitiesNotHeld, too_many_probabilities
from foldwise.metrics.loss_sample import LossSample, References
from foldwise.metrics.metric import MAX_UNITS, Metric
from foldwise.metrics.sampling_units import RowDependence, SamplingUnits
from foldwise.models.decision import Decision
from foldwise.models.fitted import FittedModel
from foldwise.notes import Interface, Note, Severity, word_notes

# A smaller overlap with the training rows is usual where a few rows repeat, and hardly moves a score.
_MIN_NOTED_OVERLAP = 0.1
_TRAINING_FILE_OVERLAP = 0.5


class Scores(dict[str, Score]):
    """Each metric's score, by name."""

    decision: dict[str, Any] | None = None
    """The `positive` class, its `threshold` and `costs`, and the count of `positives` among the scored `rows`."""
    built_in_loss: Score | None = None
    """The score under `loss_metric`, even if a user's function has taken that metric's name."""
    note_records: tuple[Note, ...] = ()

    def __init__(self) -> None:
        super().__init__()
        self.left_out: dict[str, str] = {}
        """The reason for each metric that these rows or this model cannot determine."""

    def add(self, metric: Metric, score: Score | str) -> None:
        """A string is the reason why there is no score."""
        if isinstance(score, str):
            self.left_out[metric.name] = score
        elif isnan(score.value):
            self.left_out[metric.name] = metric.undefined_when
        else:
            self[metric.name] = score

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(word_notes(self.note_records))


@dataclass(frozen=True)
class TrainingOverlap(Note):
    """Some of the scored rows were training rows."""

    fraction: float
    severity = Severity.WARNING

    def text(self, interface: Interface) -> str:
        overlap = f"about {round(self.fraction, 1):.0%} of the scored rows are rows that the model was trained on"
        if self.fraction < _TRAINING_FILE_OVERLAP:
            return f"The scores are optimistic, since {overlap}."
        return (
            f"This looks like the training file: {overlap}, so the scores are optimistic. "
            "Score it on new rows, or use the test score and the held-out predictions from its fit."
        )


class EvaluationSet(Protocol):
    """A model's predictions on labelled rows."""

    @property
    def model(self) -> FittedModel:
        """It carries the decision rule to score."""

    @property
    def is_summarised(self) -> bool:
        """Whether logit summaries are held in place of the logits."""

    def losses(self, metric: Metric) -> LossSample:
        """The model must be able to give what the metric needs."""

    def count_positives(self, decision: Decision) -> tuple[int, int]:
        """The number of positive rows, and of all rows. Rows of weight 0 do not count."""

    def row_hashes(self) -> Array:
        """Of the inputs with the target, for all the rows or an even sample of them."""


def score_all(rows: EvaluationSet, requested: Metric | None, references: References | None = None) -> Scores:
    """Every metric that suits the model and these rows, with the `requested` one first.

    Without `references`, the model's held-out residuals serve, if it has any.
    """
    model = rows.model
    notes = _overlap_notes(rows)

    def score(metric: Metric) -> Score | str:
        if model.response_for(metric.needs) is None:
            return f"the model gives no {metric.needs}"
        if metric.needs_all_probabilities and rows.is_summarised:
            if metric is requested:
                raise too_many_probabilities(metric.label, model.coding)
            notes.append(ProbabilitiesNotHeld(f"{metric.label} is left out", model.coding.n_outputs))
            return "there are too many classes"
        reference = _losses_of_residuals(model, metric) if references is None else references.get(metric.definition)
        return single_split_score(rows.losses(metric), reference)

    scores = collect_scores(model.coding, model.decision, requested, score)
    if model.decision is not None:
        scores.decision = decision_record(model.decision, model.coding, *rows.count_positives(model.decision))
    scores.note_records = tuple(notes)
    return scores


def collect_scores(
    coding: TargetCoding, decision: Decision | None, requested: Metric | None, score: Callable[[Metric], Score | str]
) -> Scores:
    """Every metric that suits the target, the `requested` one first. `score` may give a reason to leave one out."""
    scores = Scores()
    for metric in _with_requested_first(metrics_for(coding, decision), requested):
        scores.add(metric, score(metric))
    loss = loss_metric(coding)
    is_displaced = requested is not None and requested.is_custom and requested.name == loss.name
    built_in = score(loss) if is_displaced else scores.get(loss.name)
    scores.built_in_loss = built_in if isinstance(built_in, Score) and not isnan(built_in.value) else None
    return scores


def decision_record(decision: Decision, coding: TargetCoding, n_positives: int, n_rows: int) -> dict[str, Any]:
    """For `Scores.decision`."""
    costs = decision.costs
    return {
        "positive": coding.classes.tolist()[decision.positive],
        "threshold": decision.threshold,
        "costs": None if costs is None else {"miss": costs.miss, "false_alarm": costs.false_alarm},
        "positives": n_positives,
        "rows": n_rows,
    }


def _with_requested_first(metrics: list[Metric], requested: Metric | None) -> list[Metric]:
    """Names are the keys of `Scores`, so a user's function displaces a built-in metric of the same name."""
    if requested is None:
        return metrics
    return [requested, *(metric for metric in metrics if metric.name != requested.name)]


def _losses_of_residuals(model: FittedModel, metric: Metric) -> LossSample | None:
    if model.residuals is None or metric.is_pooled:
        return None
    # Evenly spaced order statistics, from both ends. Each target's were sorted apart, which overstates a joint tail.
    summary = model.residuals
    count = min(summary.ranks[-1], MAX_UNITS // 2)
    ranks = np.ceil((np.arange(count) + 0.5) * summary.ranks[-1] / count)
    nearest = np.searchsorted(summary.ranks, ranks, side="right") - 1
    residuals = np.vstack([summary.lowest[nearest], summary.highest[nearest]])
    losses = metric.row_losses(model.coding, residuals, np.zeros_like(residuals)[:, np.newaxis])[:, 0]
    return LossSample(metric, SamplingUnits(np.ones(len(losses)), len(losses), RowDependence.NONE), losses)


def _overlap_notes(rows: EvaluationSet) -> list[Note]:
    if rows.model.fingerprint is None:
        return []
    fraction = rows.model.fingerprint.overlap_fraction(rows.row_hashes())
    return [] if fraction < _MIN_NOTED_OVERLAP else [TrainingOverlap(fraction)]
