"""Scoring a fitted model on rows that are all in memory."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from foldwise.arrays import Array, Floats
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.holdout import Fold
from foldwise.data.dataset.labelled_data import LabelledData
from foldwise.data.dataset.row_hashes import RowValues
from foldwise.errors import InputError
from foldwise.evaluation.scores import Scores, decision_record, score_all
from foldwise.evaluation.unseen_labels import check_unseen_labels, count_unseen_labels, encode_for_model
from foldwise.metrics.definitions import find_metric, metric_notes, why_undefined
from foldwise.metrics.logit_summary import needs_summary, summarise_model
from foldwise.metrics.loss_sample import LossSample, References
from foldwise.metrics.metric import Metric
from foldwise.metrics.predictions import Predictions, is_positive
from foldwise.models.decision import Decision, DecisionOptions, default_decision
from foldwise.models.external import ExternalModel
from foldwise.models.fitted import FittedModel, Response
from foldwise.notes import Interface, Note, Severity
from foldwise.resampling.plan import CVPlan
from foldwise.threads import one_blas_thread


@dataclass(frozen=True)
class MetricLeftOut(Note):
    name: str
    reason: str
    severity = Severity.WARNING

    def text(self, interface: Interface) -> str:
        return f'The metric "{self.name}" is left out of the scores, since {self.reason}.'


def score_model(
    model: FittedModel,
    data: LabelledData,
    metric: Any = None,
    seed: int = 0,
    decision_options: DecisionOptions | None = None,
    known_outputs: Mapping[Response, Floats] | None = None,
    references: References | None = None,
) -> Scores:
    """Every metric that suits the model and these rows, with the user's `metric` first.

    `known_outputs` holds any outputs that the caller has already computed for these rows. `references` are the
    out-of-fold losses, if these are the test rows of `select`.
    """
    with data.source_row_errors():
        dataset = encode_for_model(data, model)
        notes = check_unseen_labels(model.coding, count_unseen_labels(dataset), int(np.count_nonzero(dataset.weights)))

        decision = model.decision or default_decision(model.coding, dataset.constraints.strata)
        if decision_options is not None:
            decision = decision_options.resolve(model.coding, decision)
        require_probabilities(model, decision)

        requested = None
        if metric is not None:
            estimator = model.estimator if isinstance(model, ExternalModel) else None
            requested = find_metric(metric, dataset, decision, estimator=estimator, only_scores=True)
            notes += metric_notes(requested)
        rows = _InMemorySet(model.replace(decision=decision), dataset, seed, known_outputs or {})
        scores = score_all(rows, requested, references)
    if requested and requested.is_custom and requested.name not in scores:
        if model.response_for(requested.needs) is not None:
            scores.left_out[requested.name] = rows.why_undefined(requested)
        notes.append(MetricLeftOut(requested.name, scores.left_out[requested.name]))
    if references is not None:
        _leave_out_unbounded(scores)
    scores.note_records = (*notes, *scores.note_records)
    return scores


def _leave_out_unbounded(scores: Scores) -> None:
    """A `Result` holds only finite numbers. `evaluate` keeps such scores, since their values are of use."""
    for name in [name for name, score in scores.items() if not np.isfinite(score).all()]:
        del scores[name]
        scores.left_out[name] = "one row or group alone gives no interval"


def describe_decision(decision: Decision, dataset: Dataset, rows: Array) -> dict[str, Any]:
    """`Scores.decision` for these rows."""
    return decision_record(decision, dataset.coding, *_count_positives(decision, dataset, rows))


def require_probabilities(model: FittedModel, decision: Decision | None) -> None:
    if decision is not None and decision.threshold is not None and model.response_for("probabilities") is None:
        raise InputError(f"costs and threshold need probabilities, and {model.name} gives none.")


class _InMemorySet:
    """An `EvaluationSet`. The rows are scored as the one fold of a `CVPlan`."""

    def __init__(
        self, model: FittedModel, dataset: Dataset, seed: int, known_outputs: Mapping[Response, Floats]
    ) -> None:
        self.model = model
        self.is_summarised = needs_summary(model.coding, len(dataset))
        self._dataset = dataset
        self._grouped = dataset if model.schema is None else dataset.with_duplicates_grouped()
        self._seed = seed
        self._known_outputs = known_outputs
        self._outputs: dict[Response, Floats] = {}
        self._plans: dict[int, CVPlan] = {}

    def losses(self, metric: Metric) -> LossSample:
        outputs = np.asfortranarray(self._outputs_for(metric))
        # Of a metric, only `max_units` shapes the sampling units, so the built-in ones share a plan.
        if (plan := self._plans.get(metric.max_units)) is None:
            rows = self._dataset.rows
            plan = CVPlan(self._grouped, [Fold(train=rows[:0], test=rows)], metric, self._seed)
            self._plans[metric.max_units] = plan
        with one_blas_thread:
            return plan.loss_sample(plan.predictions(outputs), metric)

    def why_undefined(self, metric: Metric) -> str:
        outputs = self._outputs_for(metric)
        return why_undefined(metric, Predictions.of_one_model(self._dataset, self._dataset.rows, outputs))

    def count_positives(self, decision: Decision) -> tuple[int, int]:
        return _count_positives(decision, self._dataset, self._dataset.rows)

    def row_hashes(self) -> Array:
        return RowValues.of(self._dataset.features, self._dataset.targets).hashes

    def _outputs_for(self, metric: Metric) -> Floats:
        response = self.model.response_for(metric.needs)
        assert response is not None
        if response not in self._outputs:
            self._outputs[response] = self._predict(response)
        return self._outputs[response]

    def _predict(self, response: Response) -> Floats:
        if self.is_summarised:
            return summarise_model(self.model, self._dataset, response)
        outputs = self._known_outputs.get(response)
        if outputs is None:
            outputs = self.model.outputs(self.model.inputs_of(self._dataset), response)
        return outputs


def _count_positives(decision: Decision, dataset: Dataset, rows: Array) -> tuple[int, int]:
    rows = rows[dataset.weights[rows] > 0]
    return int(is_positive(dataset.coding, dataset.targets[rows], decision).sum()), len(rows)
