"""The metrics. Each is held as a loss for every row, lower being better, and reported as people say it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from foldwise.arrays import Array, Floats
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.target import TargetCoding
from foldwise.errors import InputError, unknown_name
from foldwise.metrics import pooled as pooled
from foldwise.metrics.logit_summary import (
    digest_of_certainty,
    needs_summary,
    own_chances,
    predicted_classes,
    steered,
    too_many_probabilities,
)
from foldwise.metrics.pooled import CustomMetric, Predictions
from foldwise.models.decision import Decision, default_decision
from foldwise.models.fitted import Response

PROBABILITY_FLOOR = 1e-15
"""Log loss counts no probability as lower than this, so one row of a class unseen in training costs 34.5."""

RowLosses = Callable[[TargetCoding, Floats, Floats], Floats]
"""From targets, and outputs as rows × candidates × outputs, to losses as rows × candidates."""


def _log_losses(coding: TargetCoding, targets: Floats, outputs: Floats) -> Floats:
    if not coding.is_multiclass:
        margins = np.where(targets[:, np.newaxis] > 0.5, outputs, -outputs)
        surprises = np.maximum(-margins, 0) + np.log1p(np.exp(-abs(margins)))
        return _mean_over_outputs(np.minimum(surprises, -np.log(PROBABILITY_FLOOR)))
    if coding.has_labels:
        return -np.log(np.maximum(own_chances(coding, targets, outputs)[0], PROBABILITY_FLOOR))
    probabilities = np.maximum(coding.probabilities(outputs), PROBABILITY_FLOOR)
    losses: Floats = -np.einsum("ro,rco->rc", targets, np.log(probabilities))
    return losses


def _mistakes(coding: TargetCoding, targets: Floats, outputs: Floats) -> Floats:
    if coding.is_multiclass:
        labels = np.asarray(coding.class_indices(targets))[:, np.newaxis]
        return np.asarray(predicted_classes(coding, outputs) != labels, np.float64)
    return np.asarray(((outputs > 0) != (targets[:, np.newaxis] > 0.5)).any(axis=2), np.float64)


def _decided_mistakes(decision: Decision, coding: TargetCoding, targets: Floats, outputs: Floats) -> Floats:
    return _mistakes(coding, targets, steered(coding, outputs, decision))


def _costs(decision: Decision, coding: TargetCoding, targets: Floats, outputs: Floats) -> Floats:
    assert decision.costs is not None
    actual = pooled.is_positive(coding, targets, decision)[:, np.newaxis]
    return decision.costs.of(actual, predicted_classes(coding, outputs, decision) == decision.positive)


def _brier_losses(coding: TargetCoding, targets: Floats, outputs: Floats) -> Floats:
    if coding.is_multiclass and coding.has_labels:
        own, squares = own_chances(coding, targets, outputs)
        return np.maximum(squares - 2 * own + 1, 0)
    probabilities = coding.probabilities(outputs)
    if not coding.is_multiclass:
        return squared_errors(coding, targets, probabilities[..., -coding.outputs :])
    return squared_errors(coding, targets, probabilities) * coding.outputs


def squared_errors(coding: TargetCoding, targets: Floats, outputs: Floats) -> Floats:
    return _mean_over_outputs(np.square(outputs - targets[:, np.newaxis]))


def _absolute_errors(coding: TargetCoding, targets: Floats, outputs: Floats) -> Floats:
    return _mean_over_outputs(abs(outputs - targets[:, np.newaxis]))


def _mean_over_outputs(losses: Floats) -> Floats:
    return losses[..., 0] if losses.shape[2] == 1 else losses.mean(axis=2)


def _from_one(loss: Any) -> Any:
    return 1 - loss


@dataclass(frozen=True)
class Metric:
    name: str
    needs: Response
    rows: RowLosses | None = None
    """Set if the metric is a mean over rows, and so can be scored a chunk at a time."""
    pooled: Callable[[Predictions], Floats] | None = None
    report: Callable[[Any], Any] = np.positive
    """From a mean loss to the number that people quote."""
    bounds: Literal["positive", "share", "none"] = "positive"
    miss: float = 0.0
    """The loss of an even guess, which an interval allows for even if no row shows one."""
    most_units: int = 1024
    """Rows are resampled in at most this many bundles."""
    rests_on: Callable[[Predictions], Array] | None = None
    """The answers that a share is a share of, if they are not all."""
    has_threshold: bool = False
    """Whether it scores labels that a threshold makes of the probabilities."""

    @property
    def scores_decisions(self) -> bool:
        return self.has_threshold or self.needs == "labels"

    @property
    def is_training_loss(self) -> bool:
        return self.rows in (_log_losses, squared_errors)

    def losses(self, answers: Predictions) -> Floats:
        """A loss for each answer, whose weighted mean is the metric's."""
        if self.rows is not None:
            return self.rows(answers.coding, answers.targets, answers.outputs[:, np.newaxis])[:, 0]
        assert self.pooled is not None
        return self.pooled(answers)

    def mean_loss(self, answers: Predictions) -> float:
        if isinstance(self.pooled, CustomMetric):
            return self.pooled.sign * self.pooled.value(answers)
        return float(answers.mean(self.losses(answers)))

    def report_error(self, loss: Floats, error: Floats) -> Floats:
        """A mean loss's standard error, on the reported scale."""
        return error / (2 * np.sqrt(np.where(loss > 0, loss, 1))) if self.report is np.sqrt else error


_FOR_CLASSES = (
    Metric("log_loss", "probabilities", _log_losses, miss=np.log(2)),
    Metric("accuracy", "labels", _mistakes, report=_from_one, bounds="share"),
    Metric("balanced_accuracy", "labels", pooled=pooled.balanced_error, report=_from_one, bounds="share"),
    Metric("f1", "labels", pooled=pooled.f1_shortfall, report=_from_one, bounds="share"),
    Metric("roc_auc", "scores", pooled=pooled.auc_shortfall, report=_from_one, bounds="share"),
    Metric("brier", "probabilities", _brier_losses, miss=0.25),
)
_FOR_NUMBERS = (
    Metric("mse", "values", squared_errors),
    Metric("rmse", "values", squared_errors, report=np.sqrt),
    Metric("mae", "values", _absolute_errors),
    Metric("r2", "values", pooled=pooled.r2_shortfall, report=_from_one),
)
# A user's metric is called once more for each unit, so it gets few.
_UNITS_FOR_USERS_METRICS = 40


def metrics_for(coding: TargetCoding, decision: Decision | None = None) -> tuple[Metric, ...]:
    """Every metric that suits a target, the default first. Those of labels score what `decision` makes them."""
    if not coding.is_classification:
        return _FOR_NUMBERS
    if decision is None:
        return _FOR_CLASSES
    return (*(_following(decision, metric, coding) for metric in _FOR_CLASSES), *decision_metrics(decision))


def _following(decision: Decision, metric: Metric, coding: TargetCoding) -> Metric:
    if metric.needs != "labels":
        return metric
    if metric.pooled is None:
        return _at_threshold(decision, replace(metric, rows=partial(_decided_mistakes, decision)))
    shortfall = partial(pooled.when_decided, decision, metric.pooled)
    if metric.name == "f1" and coding.is_binary:
        shortfall = partial(pooled.positive_f1_shortfall, decision)
    return _at_threshold(decision, replace(metric, pooled=shortfall))


def _at_threshold(decision: Decision | None, metric: Metric) -> Metric:
    if metric.needs != "labels" or decision is None or decision.threshold is None:
        return metric
    return replace(metric, needs="probabilities", has_threshold=True)


def decision_metrics(decision: Decision) -> list[Metric]:
    """The metrics of the positive class. `cost` is the mean for a row."""
    shares: list[tuple[str, Response, Any, Any]] = [
        ("precision", "labels", pooled.precision_shortfall, pooled.alarms),
        ("recall", "labels", pooled.recall_shortfall, pooled.positives),
        ("average_precision", "scores", pooled.average_precision_shortfall, pooled.positives),
    ]
    metrics = [
        Metric(name, needs, None, partial(shortfall, decision), _from_one, "share", rests_on=partial(rows, decision))
        for name, needs, shortfall, rows in shares
    ]
    if (costs := decision.costs) is not None:
        metrics.append(Metric("cost", "labels", partial(_costs, decision), miss=max(costs.miss, costs.false_alarm)))
    return [_at_threshold(decision, metric) for metric in metrics]


def find_metric(metric: Any, dataset: Dataset, decision: Decision | None = None) -> Metric:
    """The metric that a name, a function or `None` stands for."""
    decision = decision or default_decision(dataset.coding, dataset.constraints.strata)
    if metric is None:
        return metrics_for(dataset.coding)[0]
    if callable(metric):
        return _at_threshold(decision, _users_metric(metric, dataset, decision))
    suitable = {known.name: known for known in metrics_for(dataset.coding, decision)}
    if metric == "roc_auc" and needs_summary(dataset.coding, len(dataset)):
        raise too_many_probabilities("AUC", dataset.coding)
    if metric in suitable:
        return suitable[metric]
    if metric in ("precision", "recall", "average_precision", "cost") and dataset.coding.is_classification:
        raise InputError(f'"{metric}" needs {"costs=" if metric == "cost" else "positive="}, in select or evaluate.')
    if any(metric == known.name for known in (*_FOR_CLASSES, *_FOR_NUMBERS)):
        raise InputError(f'"{metric}" does not suit a {dataset.coding.task} target. Use {", ".join(suitable)}.')
    raise unknown_name("metric", metric, suitable)


def _users_metric(function: Callable[..., float], dataset: Dataset, decision: Decision | None) -> Metric:
    """Find which way is better by scoring the true answers, and the same answers given for the wrong rows."""
    if hasattr(function, "_score_func"):
        raise InputError("metric takes a function (y_true, y_pred), not a scorer. Pass the function itself.")
    coding, random = dataset.coding, np.random.default_rng(0)
    ideal = _ideal_outputs(coding, dataset.targets)
    right, shuffled, reversed_ = (
        CustomMetric(function).value(Predictions.of_one_model(dataset, dataset.rows, ideal[order]))
        for order in (dataset.rows, random.permutation(len(dataset)), dataset.rows[::-1])
    )
    if not abs(gain := 2 * right - shuffled - reversed_) > 0:
        raise InputError("The metric scores right and shuffled answers alike, so it cannot tell which model is better.")
    measure, report = CustomMetric(function, -1 if gain > 0 else 1, decision), np.negative if gain > 0 else np.positive
    needs: Response = "probabilities" if measure.takes_probabilities else "labels"
    name = getattr(function, "__name__", "metric").strip("<>")
    return Metric(name, needs, pooled=measure, report=report, bounds="none", most_units=_UNITS_FOR_USERS_METRICS)


def _ideal_outputs(coding: TargetCoding, targets: Floats) -> Array:
    if not coding.is_classification:
        return targets
    if needs_summary(coding, len(targets)):
        return digest_of_certainty(targets)
    numbers = coding.class_indices(targets) if coding.is_multiclass else None
    return np.where(targets > 0.5 if numbers is None else np.equal.outer(numbers, np.arange(coding.outputs)), 5.0, -5.0)
