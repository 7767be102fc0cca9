"""A classifier's score in bits: what the label holds, and how much of that the model accounts for."""

from math import log

import numpy as np

from foldwise.info import entropy
from foldwise.models.estimator import Estimator
from foldwise.selection.intervals import Score
from foldwise.selection.judging import Judge
from foldwise.selection.metrics import find_metric


def bits_explained(judge: Judge, test: dict[str, Score] | None, estimate: Score) -> dict[str, float] | None:
    """The model's cross-entropy is the test's where there is one. Several labels are summed, as if independent."""
    marking, dataset = judge.marking, judge.marking.dataset
    if dataset.coding.task == "regression":
        return None
    if test is not None and "log_loss" in test:
        nats = test["log_loss"].value
    elif marking.metric.name == "log_loss":
        nats = estimate.value
    elif not (judge.verdict.is_blend or isinstance(judge.entrants[judge.verdict.winner].estimator, Estimator)):
        return None  # Another library's model was asked for no probabilities.
    else:
        nats = find_metric("log_loss", dataset).mean_loss(marking.answers(judge.outputs()))
    if dataset.coding.has_labels:
        counts = np.bincount(dataset.targets[:, 0].astype(np.intp), dataset.weights)[np.newaxis]
    elif dataset.coding.task == "multiclass":
        counts = np.einsum("r,rc->c", dataset.weights, dataset.targets)[np.newaxis]
    else:
        counts = np.einsum("r,src->cs", dataset.weights, [dataset.targets, 1 - dataset.targets])
    held, spent = sum(float(entropy(label, from_counts=True)) for label in counts), len(counts) * nats / log(2)
    return {"entropy": held, "cross_entropy": spent, "explained": held - spent}
