"""Scoring a fitted model on labelled rows."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from foldwise.arrays import Array, Floats
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.holdout import Fold
from foldwise.data.dataset.labelled_data import LabelledData
from foldwise.data.dataset.row_hashes import RowValues
from foldwise.data.dataset.target import TargetCoding, target_array
from foldwise.errors import InputError
from foldwise.metrics.definitions import Metric, find_metric, metrics_for
from foldwise.metrics.intervals import Score, held_out_score, resampled_score
from foldwise.metrics.logit_summary import (
    left_out_note,
    needs_summary,
    summarise_model,
    too_many_probabilities,
)
from foldwise.metrics.pooled import is_positive
from foldwise.models.decision import Decision, DecisionOptions, default_decision
from foldwise.models.fitted import FittedModel, Response
from foldwise.resampling.plan import CVPlan
from foldwise.threads import one_blas_thread

# A smaller overlap with the training rows is usual where a few rows repeat, and hardly moves a score.
_NOTED_OVERLAP = 0.1


class Scores(dict[str, Score]):
    """Each metric's score, by name."""

    decision: dict[str, Any] | None = None
    """The `positive` class, its `threshold` and `costs`, and the count of `positives` among the scored `rows`."""
    notes: tuple[str, ...] = ()


def score_model(
    model: FittedModel,
    problem: LabelledData,
    metric: Any = None,
    seed: int = 0,
    decision_options: DecisionOptions | None = None,
    known_outputs: Mapping[Response, Floats] | None = None,
) -> Scores:
    """Every metric that suits the model and these rows, with `metric` first.

    `known_outputs` spares the model from predicting the rows again.
    """
    trained = model.coding
    strangers = strangers_among(trained, target_array(problem.target))
    coding, notes = with_strangers(trained, strangers), stranger_notes(trained, strangers, len(problem))
    dataset = problem.dataset(coding, model.schema)
    standing = model.decision or default_decision(trained, dataset.constraints.strata)
    decision = (decision_options or DecisionOptions()).resolve(trained, standing)
    require_probabilities(model, decision)
    notes += overlap_notes(model, lambda: RowValues.of(dataset.features, dataset.targets).hashes)
    if is_digested := needs_summary(trained, len(dataset)):
        notes.append(auc_note(trained))
    known = {} if is_digested or known_outputs is None else known_outputs
    outputs = {response: widened(values, trained, coding) for response, values in known.items()}
    rows = dataset if model.schema is None else dataset.with_duplicates_grouped()
    scores = Scores()
    for measure in chosen_metrics(metric, dataset, decision, is_digested):
        if (needs := model.response_for(measure.needs)) is not None:
            if needs not in outputs:
                outputs[needs] = _answers(model, dataset, needs, decision)
            plan = CVPlan(rows, [Fold(rows.rows[:0], rows.rows)], measure, seed)
            if not np.isnan((found := score_outputs(plan, outputs[needs])).value):
                scores[measure.name] = found
    scores.decision = None if decision is None else describe_decision(decision, dataset, dataset.rows)
    scores.notes = scores.note_records = tuple(notes)
    return scores


def _answers(model: FittedModel, dataset: Dataset, response: Response, decision: Decision | None) -> Floats:
    """Each row's outputs for the dataset's classes, or their digest."""
    if needs_summary(model.coding, len(dataset)):
        return summarise_model(model.replace(decision=decision), dataset, response)
    return widened(model.outputs(model.inputs_of(dataset), response), model.coding, dataset.coding)


def chosen_metrics(metric: Any, dataset: Dataset, decision: Decision | None, is_digested: bool) -> list[Metric]:
    if is_digested and metric == "roc_auc":
        raise too_many_probabilities("AUC", dataset.coding)
    first = [] if metric is None else [find_metric(metric, dataset, decision)]
    done = [m.name for m in first] + ["roc_auc"] * is_digested
    return [*first, *(m for m in metrics_for(dataset.coding, decision) if m.name not in done)]


def auc_note(coding: TargetCoding) -> str:
    return left_out_note("AUC is left out", coding)


def score_outputs(plan: CVPlan, outputs: Floats) -> Score:
    """The marking's metric for one model, from a row of outputs for each answer."""
    metric, units, answers = plan.metric, plan.units, plan.predictions(np.asfortranarray(outputs))
    if metric.rests_on is not None:
        counted = len(np.unique(plan.oof_rows[metric.rests_on(answers) & (answers.weights > 0)]))
        if counted == 0:
            return Score(np.nan, np.nan, np.nan)
        units = replace(units, effective_rows=min(counted, len(units.weights)))
    with one_blas_thread:
        score = held_out_score if len(plan.folds) == 1 else resampled_score
        return score(metric, units, plan.unit_sums(answers))


def describe_decision(decision: Decision, dataset: Dataset, rows: Array) -> dict[str, Any]:
    rows = rows[dataset.weights[rows] > 0]
    positives = int(is_positive(dataset.coding, dataset.targets[rows], decision).sum())
    return decision_record(decision, dataset.coding, positives, len(rows))


def decision_record(decision: Decision, coding: TargetCoding, positives: int, rows: int) -> dict[str, Any]:
    costs = decision.costs
    return {
        "positive": coding.classes.tolist()[decision.positive],
        "threshold": decision.threshold,
        "costs": costs and {"miss": costs.miss, "false_alarm": costs.false_alarm},
        "positives": positives,
        "rows": rows,
    }


def require_probabilities(model: FittedModel, decision: Decision | None) -> None:
    if decision is not None and decision.threshold is not None and model.response_for("probabilities") is None:
        raise InputError(f"costs and threshold need probabilities, and {model.name} gives none.")


def overlap_notes(model: FittedModel, row_hashes: Callable[[], Array]) -> list[str]:
    if model.fingerprint is None:
        return []
    share = model.fingerprint.share_of(row_hashes())
    if share < _NOTED_OVERLAP:
        return []
    found = f"about {round(share, 1):.0%} of the scored rows are rows that the model was trained on"
    if share < 0.5:
        return [f"The scores flatter the model, since {found}."]
    return [
        f"This looks like the training file: {found}, so the scores flatter it. "
        "Score it on new rows, or use the test score and the held-out predictions from its fit."
    ]


def strangers_among(coding: TargetCoding, values: Array) -> Counter[Any]:
    """How many rows have each label that training never saw."""
    if not coding.has_labels:
        return Counter()
    known = set(coding.classes.tolist())
    return Counter(label for label in values.ravel().tolist() if label not in known)


def with_strangers(coding: TargetCoding, strangers: Counter[Any]) -> TargetCoding:
    if not strangers:
        return coding
    return replace(coding, task="multiclass", classes=np.array([*coding.classes.tolist(), *strangers], object))


def stranger_notes(coding: TargetCoding, strangers: Counter[Any], rows: int) -> list[str]:
    """Where most rows have a label that training never saw, the labels are spelt another way."""
    if not strangers:
        return []
    first, count = next(iter(strangers)), strangers.total()
    if 2 * count > rows:
        raise InputError(
            f"Most of these rows have a label that the model does not know, such as {first!r}. "
            f"It was trained on labels such as {coding.classes.tolist()[0]!r}."
        )
    return [f"Scored rows whose label training never saw, such as {first!r}, count as missed: {count}."]


def widened(outputs: Floats, trained: TargetCoding, coding: TargetCoding) -> Floats:
    if coding is trained:
        return outputs
    known = np.hstack([np.zeros_like(outputs), outputs]) if trained.is_binary else outputs
    return np.pad(known, [(0, 0), (0, coding.outputs - known.shape[1])], constant_values=-np.inf)
