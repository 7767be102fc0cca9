"""A classifier's score in bits: what the label holds, and how much of that the model accounts for."""

from math import log

import numpy as np

from foldwise.automl.selector import ModelSelector
from foldwise.info import entropy
from foldwise.metrics.definitions import find_metric
from foldwise.metrics.intervals import Score
from foldwise.models.estimator import Estimator


def bits_explained(selector: ModelSelector, test: dict[str, Score] | None, estimate: Score) -> dict[str, float] | None:
    """The model's cross-entropy is the test's where there is one. Several labels are summed, as if independent."""
    plan, dataset = selector.plan, selector.plan.dataset
    if not dataset.coding.is_classification:
        return None
    if test is not None and "log_loss" in test:
        nats = test["log_loss"].value
    elif plan.metric.name == "log_loss":
        nats = estimate.value
    elif not (
        selector.selection.is_blend or isinstance(selector.entrants[selector.selection.winner].estimator, Estimator)
    ):
        return None  # Another library's model was asked for no probabilities.
    else:
        nats = find_metric("log_loss", dataset).mean_loss(plan.predictions(selector.outputs()))
    if dataset.coding.has_labels:
        counts = np.bincount(dataset.targets[:, 0].astype(np.intp), dataset.weights)[np.newaxis]
    elif dataset.coding.is_multiclass:
        counts = np.einsum("r,rc->c", dataset.weights, dataset.targets)[np.newaxis]
    else:
        counts = np.einsum("r,src->cs", dataset.weights, [dataset.targets, 1 - dataset.targets])
    held, spent = sum(float(entropy(label, from_counts=True)) for label in counts), len(counts) * nats / log(2)
    return {"entropy": held, "cross_entropy": spent, "explained": held - spent}
