"""A classifier's score in bits: the label's entropy, and how much of it the model explains."""

from math import log

import numpy as np

from foldwise.arrays import Floats
from foldwise.automl.selector import ModelSelector
from foldwise.data.dataset.dataset import Dataset
from foldwise.evaluation.scores import Scores
from foldwise.info import entropy
from foldwise.metrics.definitions import loss_metric
from foldwise.metrics.intervals import Score


def bits_explained(selector: ModelSelector, test: Scores | None, estimate: Score) -> dict[str, float] | None:
    """For `Result.bits`. Several labels are summed, as if they were independent."""
    dataset = selector.plan.dataset
    if not dataset.coding.is_classification or (nats := _log_loss(selector, test, estimate)) is None:
        return None
    counts = _class_counts(dataset)
    label_entropy = sum(float(entropy(label, from_counts=True)) for label in counts)
    cross_entropy = len(counts) * nats / log(2)
    return {"entropy": label_entropy, "cross_entropy": cross_entropy, "explained": label_entropy - cross_entropy}


def _log_loss(selector: ModelSelector, test: Scores | None, estimate: Score) -> float | None:
    """On the test rows if there are any, and otherwise out of fold."""
    plan = selector.plan
    if test is not None and test.built_in_loss is not None:
        return test.built_in_loss.value
    if plan.metric.is_log_loss:
        return estimate.value
    if selector.oof_response != "probabilities":
        return None
    return loss_metric(plan.dataset.coding).mean_loss(plan.predictions(selector.oof_outputs))


def _class_counts(dataset: Dataset) -> Floats:
    """Weighted, as labels × classes."""
    if dataset.coding.has_class_indices:
        return np.asarray(np.bincount(dataset.targets[:, 0].astype(np.intp), dataset.weights), np.float64)[np.newaxis]
    positives = dataset.weights @ dataset.targets
    if dataset.coding.is_multiclass:
        return positives[np.newaxis]
    return np.column_stack([positives, dataset.weights @ (1 - dataset.targets)])
