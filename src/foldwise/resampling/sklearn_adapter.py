"""Fitting any scikit-learn estimator or pipeline, and reading its predictions as foldwise's outputs.

scikit-learn is imported only where it is called, since scoring one of foldwise's own models needs none of it.
"""

from typing import Any

import numpy as np

from foldwise.arrays import Array, Rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.target import classification_coding, regression_coding, target_array
from foldwise.data.dataset.task import guess_task
from foldwise.data.table.stored import take_rows
from foldwise.errors import InputError
from foldwise.models.external import name_of
from foldwise.models.model import Model


def require_estimator(estimator: Any) -> None:
    if isinstance(estimator, Model):
        estimator.fit()  # Which says why it cannot be.
    if isinstance(estimator, type) or not (hasattr(estimator, "fit") and hasattr(estimator, "get_params")):
        raise InputError(f"Expected an estimator, such as fw.SoftmaxClassifier(), not {estimator!r}.")


def dataset_for(estimator: Any, X: Any, y: Any, **roles: Any) -> Dataset:
    """The rows, with the target read as this estimator reads it."""
    from sklearn.base import is_classifier, is_regressor

    require_estimator(estimator)
    takes_classes = is_classifier(estimator) or (not is_regressor(estimator) and guess_task(y).is_classes)
    return Dataset.of(X, y, classification_coding(y) if takes_classes else regression_coding(y), **roles)


def inputs_of(estimator: Any, dataset: Dataset, rows: Rows, trained_on: Rows) -> Any:
    from sklearn.utils import get_tags

    chosen = take_rows(dataset.X, rows)
    return chosen[:, trained_on] if get_tags(estimator).input_tags.pairwise else chosen


def fit_foreign(estimator: Any, dataset: Dataset, rows: Rows) -> Any:
    """Fit in place. Weights, groups and times go to every step that takes them."""
    roles = {"groups": dataset.groups, "order_by": dataset.times}
    if (dataset.weights != 1).any():
        if not _receivers(estimator, "sample_weight", last_only=True):
            raise InputError(f"{name_of(estimator)} cannot be fitted with sample_weight.")
        roles["sample_weight"] = dataset.weights
    arguments = {
        name: values[rows]
        for role, values in roles.items()
        if values is not None
        for name in _receivers(estimator, role)
    }
    estimator.fit(inputs_of(estimator, dataset, rows, rows), _answers(dataset)[rows], **arguments)
    return estimator


def _answers(dataset: Dataset) -> Array:
    """scikit-learn's classifiers take one label a row, so rows of probabilities become their likeliest class."""
    if dataset.coding.has_soft_labels:
        return np.asarray(dataset.constraints.strata)
    return target_array(dataset.y)


def _receivers(estimator: Any, argument: str, last_only: bool = False) -> list[str]:
    from sklearn.utils.validation import has_fit_parameter

    if not hasattr(estimator, "steps"):
        return [argument] if has_fit_parameter(estimator, argument) else []
    steps = [(name, step) for name, step in estimator.steps[-1 if last_only else 0 :] if hasattr(step, "fit")]
    return [f"{name}__{inner}" for name, step in steps for inner in _receivers(step, argument, last_only)]
