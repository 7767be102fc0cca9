"""`cross_validate`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from foldwise.arguments import check_integer, seed_from
from foldwise.arrays import Array, Floats
from foldwise.data.dataset.duplicates import with_copies_together
from foldwise.execution.scheduler import Scheduler
from foldwise.metrics.definitions import find_metric
from foldwise.metrics.intervals import Score
from foldwise.metrics.logit_summary import decoded, is_summary, left_out_note
from foldwise.models.estimator import Estimator
from foldwise.resampling.job_results import Keep
from foldwise.resampling.plan import CVPlan
from foldwise.resampling.results import CVResults, score
from foldwise.resampling.sklearn_adapter import dataset_for
from foldwise.resampling.splits import make_folds, rare_class_notes


@dataclass(frozen=True, eq=False)
class CrossValidation:
    metric: str
    score: Score
    """From all the held-out predictions, pooled."""
    folds: Floats
    """The metric on each fold alone."""
    predictions: Array
    """Each row's label or value from the models that held it out; None or NaN for a row that none did."""
    probabilities: Floats | None
    """For classes, unless the metric asked a foreign estimator for no probabilities, or they are too many to hold."""
    notes: list[str]


def cross_validate(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    cv: Any = 5,
    repeats: int = 1,
    metric: Any = None,
    groups: Any = None,
    order_by: Any = None,
    sample_weight: Any = None,
    n_jobs: int | None = -1,
    random_state: Any = 0,
) -> CrossValidation:
    """Score an estimator on rows that it was not fitted to. Given a `Search`, this is nested cross-validation."""
    dataset = dataset_for(estimator, X, y, groups=groups, order_by=order_by, sample_weight=sample_weight)
    dataset = with_copies_together(dataset, cv)
    seed = seed_from(random_state)
    folds = make_folds(cv, dataset, seed, check_integer("repeats", repeats, 1))
    plan = CVPlan(dataset, folds, find_metric(metric, dataset), seed)
    card = CVResults(plan, estimator, keep=Keep(outputs=True))
    sums = score_alone(card, Scheduler(n_jobs))
    coding, outputs, notes = dataset.coding, card.outputs(0), rare_class_notes(dataset, folds)
    has_probabilities = isinstance(estimator, Estimator) or plan.metric.needs == "probabilities"
    if is_summary(coding, outputs):
        outputs, has_probabilities = _first_answers(plan, outputs), False
        notes.append(left_out_note("There are no held-out probabilities", coding))
    else:
        outputs = plan.by_row(outputs)
    return CrossValidation(
        plan.metric.name,
        plan.score(sums),
        plan.metric.report(card.fold_losses(0)),
        _predictions(plan, outputs),
        coding.probabilities(outputs) if has_probabilities and coding.is_classification else None,
        notes,
    )


def score_alone(card: CVResults, scheduler: Scheduler) -> Floats:
    """The unit sums of a card's only candidate, whose failure is then the caller's."""
    score([card], scheduler)
    sums = card.unit_sums()[:, 0]
    if card.errors:
        raise card.errors[0]
    return sums


def _first_answers(plan: CVPlan, digests: Floats) -> Floats:
    """Digests cannot be averaged, so a row that several folds held out gets the answer of the first."""
    rows, firsts = np.unique(plan.oof_rows, return_index=True)
    by_row = np.zeros((len(plan.dataset), digests.shape[1]))
    by_row[rows] = digests[firsts]
    return by_row


def _predictions(plan: CVPlan, outputs: Floats) -> Array:
    predictions, unseen = decoded(plan.dataset.coding, outputs), plan.times_held_out == 0
    if unseen.any() and plan.dataset.coding.is_classification:
        predictions = predictions.astype(np.object_)
        predictions[unseen] = None
    return predictions
