"""Fitting any scikit-learn estimator or pipeline to rows of a `Dataset`."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from foldwise.arrays import Array, Rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.target import classification_coding, regression_coding, target_array
from foldwise.data.dataset.task import guess_task
from foldwise.data.table.stored import safe_indexing
from foldwise.errors import InputError
from foldwise.models.external import name_of
from foldwise.models.model import Model


def require_estimator(estimator: Any) -> None:
    if isinstance(estimator, Model):
        estimator.fit()  # Raises, and says what to do instead.
    if isinstance(estimator, type) or not (hasattr(estimator, "fit") and hasattr(estimator, "get_params")):
        raise InputError(f"Expected an estimator, such as fw.SoftmaxClassifier(), not {estimator!r}.")


def dataset_for(
    estimator: Any, X: Any, y: Any, *, groups: Any = None, order_by: Any = None, sample_weight: Any = None
) -> Dataset:
    """A dataset whose target is read as classes or as quantities, whichever this estimator predicts."""
    require_estimator(estimator)
    takes_classes = is_classifier(estimator) or (not is_regressor(estimator) and guess_task(y).is_classification)
    coding = classification_coding(y) if takes_classes else regression_coding(y)
    return Dataset.of(X, y, coding, groups=groups, order_by=order_by, sample_weight=sample_weight)


def inputs_of(estimator: Any, dataset: Dataset, rows: Rows, training_rows: Rows) -> Any:
    """These rows of `X`. A precomputed kernel or distance matrix also keeps only the training rows' columns."""
    inputs = safe_indexing(dataset.X, rows)
    return inputs[:, training_rows] if get_tags(estimator).input_tags.pairwise else inputs


def fit_external(estimator: Any, dataset: Dataset, rows: Rows) -> Any:
    """Fit in place. Weights, groups and times go to every step whose `fit` takes them."""
    metadata = {"groups": dataset.groups, "order_by": dataset.times}
    if (dataset.weights != 1).any():
        if not _fit_param_names(estimator, "sample_weight", last_step_only=True):
            raise InputError(f"{name_of(estimator)} cannot be fitted with sample_weight.")
        metadata["sample_weight"] = dataset.weights
    fit_params = {
        name: values[rows]
        for argument, values in metadata.items()
        if values is not None
        for name in _fit_param_names(estimator, argument)
    }
    estimator.fit(inputs_of(estimator, dataset, rows, rows), _target(dataset)[rows], **fit_params)
    return estimator


def _target(dataset: Dataset) -> Array:
    """scikit-learn's classifiers take one label a row, so soft labels become their argmax."""
    return np.asarray(dataset.constraints.strata) if dataset.coding.has_soft_labels else target_array(dataset.y)


def _fit_param_names(estimator: Any, argument: str, last_step_only: bool = False) -> list[str]:
    """The keywords, such as `ridge__sample_weight`, by which `argument` reaches each step that takes it."""
    if not hasattr(estimator, "steps"):
        return [argument] if has_fit_parameter(estimator, argument) else []
    steps = estimator.steps[-1:] if last_step_only else estimator.steps
    return [
        f"{name}__{inner}"
        for name, step in steps
        if hasattr(step, "fit")
        for inner in _fit_param_names(step, argument, last_step_only)
    ]
