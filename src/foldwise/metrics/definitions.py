"""The registry of built-in metrics, and finding the `Metric` that a user asks for.

To add a metric, write its loss in `pointwise`, `pooled` or `ranking`, and give it an entry here.
"""

from dataclasses import replace
from functools import partial
from math import log
from typing import Any

import numpy as np

from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.target import TargetCoding
from foldwise.errors import InputError, unknown_name
from foldwise.metrics import pointwise, pooled, ranking
from foldwise.metrics.custom import CustomLoss
from foldwise.metrics.logit_summary import needs_summary, too_many_probabilities
from foldwise.metrics.metric import Metric, one_minus
from foldwise.metrics.predictions import Predictions
from foldwise.models.decision import Decision, default_decision
from foldwise.notes import Note

# The jackknife calls a user's function once for each sampling unit, so it gets few units.
_MAX_UNITS_FOR_CUSTOM = 40

# A metric from 0 to 1, where 1 is best.
_proportion = partial(Metric, from_loss=one_minus, interval="wilson")

_ONE_CLASS = "the rows are all of one class"
_NO_POSITIVES = "no row is positive"

_BUILT_IN = (
    Metric("log_loss", "log loss", "probabilities", pointwise.log_losses, chance_loss=log(2)),
    _proportion("accuracy", "accuracy", "labels", pointwise.zero_one_losses, is_percentage=True),
    _proportion(
        "balanced_accuracy",
        "balanced accuracy",
        "labels",
        pooled=pooled.balanced_accuracy_loss,
        undefined_when=_ONE_CLASS,
        is_percentage=True,
    ),
    _proportion("f1", "F1", "labels", pooled=pooled.f1_loss, undefined_when=_NO_POSITIVES),
    _proportion(
        "roc_auc",
        "ROC AUC",
        "scores",
        pooled=ranking.roc_auc_loss,
        undefined_when="it needs rows of two classes that one model scored",
        needs_both_classes=True,
        needs_all_probabilities=True,
    ),
    Metric("brier", "Brier score", "probabilities", pointwise.brier_losses, chance_loss=0.25),
    _proportion(
        "precision",
        "precision",
        "labels",
        pooled=pooled.precision_loss,
        undefined_when="no row is predicted positive",
        needs_positive_class=True,
        is_percentage=True,
    ),
    _proportion(
        "recall",
        "recall",
        "labels",
        pooled=pooled.recall_loss,
        undefined_when=_NO_POSITIVES,
        needs_positive_class=True,
        is_percentage=True,
    ),
    _proportion(
        "average_precision",
        "average precision",
        "scores",
        pooled=ranking.average_precision_loss,
        undefined_when=_NO_POSITIVES,
        needs_positive_class=True,
    ),
    Metric("cost", "cost a row", "labels", pointwise.decision_costs, needs_positive_class=True, needs_costs=True),
    Metric("mse", "MSE", "values", pointwise.squared_errors),
    Metric("rmse", "RMSE", "values", pointwise.squared_errors, from_loss=np.sqrt),
    Metric("mae", "MAE", "values", pointwise.absolute_errors),
    Metric("r2", "R²", "values", pooled=pooled.r2_loss, from_loss=one_minus, undefined_when="the target is constant"),
)

METRICS: dict[str, Metric] = {metric.name: metric for metric in _BUILT_IN}
"""In the order in which scores are listed."""


def metrics_for(coding: TargetCoding, decision: Decision | None = None) -> list[Metric]:
    """Every built-in metric that suits this target and decision rule."""
    suitable = (metric for metric in METRICS.values() if metric.suits(coding) and metric.is_defined_for(decision))
    return [_bind(metric, coding, decision) for metric in suitable]


def decision_metrics(decision: Decision) -> list[Metric]:
    """The metrics of the positive class."""
    of_positive_class = (metric for metric in METRICS.values() if metric.needs_positive_class)
    return [metric.with_decision(decision) for metric in of_positive_class if metric.is_defined_for(decision)]


def loss_metric(coding: TargetCoding) -> Metric:
    """The built-in metric that measures the target's training loss."""
    return _bind(METRICS[coding.loss.default_metric], coding, None)


def default_metric(coding: TargetCoding, has_probabilities: bool = True) -> Metric:
    """The target's loss, or accuracy for a classifier that gives no probabilities. It is never pooled."""
    return METRICS["accuracy"] if coding.is_classification and not has_probabilities else loss_metric(coding)


def metric_label(name: str) -> str:
    """The label for a key of `Scores`, which may be the name of a user's function."""
    return METRICS[name].label if name in METRICS else name.replace("_", " ")


def find_metric(
    metric: Any, dataset: Dataset, decision: Decision | None = None, *, estimator: Any = None, only_scores: bool = False
) -> Metric:
    """The metric for a user's `metric=`: a name, a function, a scorer or `None`.

    `estimator` is the one to be scored, if there is just one. With `only_scores`, no model will be chosen by the
    metric, so a function's direction is not inferred, which a few test rows could not do.
    """
    if metric is None:
        return default_metric(dataset.coding)
    decision = decision or default_decision(dataset.coding, dataset.constraints.strata)
    if callable(metric):
        loss = CustomLoss.of(metric, dataset, estimator)
        return _custom_metric(loss if only_scores else loss.checked_on(dataset)).with_decision(decision)
    if not isinstance(metric, str):
        raise InputError(f"metric must be one name, function or scorer, not {metric!r}.")
    found = built_in_metric(metric, dataset.coding, decision)
    if found.needs_all_probabilities and needs_summary(dataset.coding, len(dataset)):
        raise too_many_probabilities(found.label, dataset.coding)
    return found


def metric_notes(metric: Metric) -> list[Note]:
    """What was guessed about a user's function."""
    return metric.pooled.notes if isinstance(metric.pooled, CustomLoss) else []


def why_undefined(metric: Metric, predictions: Predictions) -> str:
    """The reason that the metric has no value on these rows. A user's function may have given one by raising."""
    failure = metric.pooled.failure(predictions, metric.decision) if isinstance(metric.pooled, CustomLoss) else None
    return failure or metric.undefined_when


def built_in_metric(name: str, coding: TargetCoding, decision: Decision | None) -> Metric:
    """The metric of this name, or an error that says why it cannot be used."""
    metric = METRICS.get(name)
    # A target of several labels has no positive class.
    if metric is not None and metric.suits(coding) and not (metric.needs_positive_class and coding.is_multilabel):
        if not metric.is_defined_for(decision):
            option = "costs=" if metric.needs_costs else "positive="
            raise InputError(f'"{name}" needs {option}, in select or evaluate.')
        return _bind(metric, coding, decision)
    suitable = [other.name for other in metrics_for(coding, decision)]
    if metric is None:
        raise unknown_name("metric", name, suitable)
    raise InputError(f'"{name}" does not suit a {coding.task} target. Use {", ".join(suitable)}.')


def _bind(metric: Metric, coding: TargetCoding, decision: Decision | None) -> Metric:
    if not metric.is_pooled and metric.pointwise is METRICS[coding.loss.default_metric].pointwise:
        metric = replace(metric, is_training_loss=True)
    return metric.with_decision(decision)


def _custom_metric(loss: CustomLoss) -> Metric:
    name = loss.function.name
    return Metric(
        name,
        metric_label(name),
        needs=loss.function.needs,
        pooled=loss,
        from_loss=np.negative if loss.greater_is_better else np.positive,
        interval="t",
        max_units=_MAX_UNITS_FOR_CUSTOM,
    )
