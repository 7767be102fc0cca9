"""A classifier's score in bits: the label's entropy, and how much of it the model explains."""

from math import log

import numpy as np

from foldwise.arrays import Floats
from foldwise.data.dataset.dataset import Dataset
from foldwise.evaluation.scores import Scores
from foldwise.info import entropy


def bits_explained(dataset: Dataset, estimates: Scores, test: Scores | None) -> dict[str, float] | None:
    """For `Result.bits`: on the test rows if there are any. Several labels are summed, as if they were independent."""
    log_loss = (test and test.built_in_loss) or estimates.built_in_loss
    if not dataset.coding.is_classification or not log_loss:
        return None
    counts = _class_counts(dataset)
    label_entropy = sum(float(entropy(label, from_counts=True)) for label in counts)
    cross_entropy = len(counts) * log_loss.value / log(2)
    return {"entropy": label_entropy, "cross_entropy": cross_entropy, "explained": label_entropy - cross_entropy}


def _class_counts(dataset: Dataset) -> Floats:
    """Weighted, as labels × classes."""
    if dataset.coding.has_class_indices:
        return np.asarray(np.bincount(dataset.targets[:, 0].astype(np.intp), dataset.weights), np.float64)[np.newaxis]
    positives = dataset.weights @ dataset.targets
    if dataset.coding.is_multiclass:
        return positives[np.newaxis]
    return np.column_stack([positives, dataset.weights @ (1 - dataset.targets)])
