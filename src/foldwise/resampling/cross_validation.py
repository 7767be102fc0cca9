"""`cross_validate`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from foldwise.arguments import seed_from
from foldwise.arrays import Array, Floats
from foldwise.execution.scheduler import Scheduler
from foldwise.metrics.definitions import find_metric, metric_notes
from foldwise.metrics.intervals import Score
from foldwise.metrics.logit_summary import ProbabilitiesNotHeld, decode_outputs, is_summary
from foldwise.notes import word_notes
from foldwise.resampling.folds import plan_folds
from foldwise.resampling.job_results import KeepOptions
from foldwise.resampling.learners import as_learner
from foldwise.resampling.plan import CVPlan
from foldwise.resampling.results import CVResults, cross_validate_one
from foldwise.resampling.sklearn_adapter import dataset_for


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
    """For classes, unless another library's estimator was not asked for them, or they are too many to hold."""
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
    seed = seed_from(random_state)
    learner = as_learner(estimator)
    planned = plan_folds(cv, dataset, seed, repeats, learner.has_loo_shortcut)
    plan = CVPlan(planned.dataset, planned.folds, find_metric(metric, planned.dataset, estimator=estimator), seed)
    results = CVResults(plan, estimator, keep=KeepOptions(outputs=True))
    sample = cross_validate_one(results, Scheduler(n_jobs))

    coding = dataset.coding
    notes = [*planned.warnings(), *metric_notes(plan.metric)]
    probabilities = None
    if is_summary(coding, results.outputs(0)):
        outputs = _first_summary_of_each_row(plan, results.outputs(0))
        notes.append(ProbabilitiesNotHeld("There are no held-out probabilities", coding.n_outputs))
    else:
        outputs = plan.by_row(results.outputs(0))
        if learner.response_for(plan.metric.needs, coding) == "probabilities":
            probabilities = coding.probabilities(outputs)
    return CrossValidation(
        metric=plan.metric.name,
        score=plan.score(sample),
        folds=plan.metric.from_loss(results.fold_losses(0)),
        predictions=_predictions(plan, outputs),
        probabilities=probabilities,
        notes=word_notes(notes),
    )


def _first_summary_of_each_row(plan: CVPlan, summaries: Floats) -> Floats:
    """Logit summaries cannot be averaged, so a row that several folds held out gets that of the first."""
    rows, firsts = np.unique(plan.oof_rows, return_index=True)
    by_row = np.zeros((len(plan.dataset), summaries.shape[1]))
    by_row[rows] = summaries[firsts]
    return by_row


def _predictions(plan: CVPlan, outputs: Floats) -> Array:
    predictions = decode_outputs(plan.dataset.coding, outputs)
    never_held_out = plan.n_held_out == 0
    if never_held_out.any() and plan.dataset.coding.is_classification:
        predictions = predictions.astype(np.object_)
        predictions[never_held_out] = None
    return predictions
