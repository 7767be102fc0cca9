"""Finding the `FittedModel` in whatever a user holds: a model, an estimator, a search or another library's model."""

from typing import Any

import numpy as np

from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.target import TargetCoding, classification_coding, regression_coding, target_array
from foldwise.errors import InputError
from foldwise.models.external import ExternalModel
from foldwise.models.fitted import FittedModel


def best_estimator(fitted: Any) -> Any:
    """A search's winner, however deeply searches are nested. Anything else is its own."""
    while not isinstance(fitted, FittedModel) and hasattr(fitted, "best_estimator_"):
        fitted = fitted.best_estimator_
    return fitted


def find_model(fitted: Any) -> FittedModel | None:
    """The model that foldwise made, or `None` for another library's estimator that it has not wrapped."""
    inner = best_estimator(fitted)
    model = inner if isinstance(inner, FittedModel) else getattr(inner, "model_", None)
    return model if isinstance(model, FittedModel) else None


def as_fitted_model(fitted: Any, y: Any) -> FittedModel:
    """Another library's estimator does not say what form its target had, so that is read from `y`."""
    return find_model(fitted) or ExternalModel(fitted, _external_coding(fitted, y))


def model_fitted_to(dataset: Dataset, fitted: Any) -> FittedModel:
    """The same for an estimator that foldwise fitted, whose columns and target are known."""
    return find_model(fitted) or ExternalModel(fitted, dataset.coding, dataset.schema)


def with_model(fitted: Any, model: FittedModel) -> Any:
    """What to give the user for `fitted` once its model has become `model`. An estimator is updated in place."""
    if isinstance(fitted, FittedModel) or find_model(fitted) is None:
        return model
    best_estimator(fitted).model_ = model
    return fitted


def _external_coding(estimator: Any, y: Any) -> TargetCoding:
    from sklearn.base import is_classifier  # Scoring one of foldwise's own models should not wait for scikit-learn.

    if not hasattr(estimator, "predict") or (is_classifier(estimator) and not hasattr(estimator, "classes_")):
        raise InputError(f"Only a fitted model can be scored, and this {type(estimator).__name__} is not one.")
    if not is_classifier(estimator):
        return regression_coding(y)
    values = target_array(y)
    return classification_coding(y if values.size != len(values) else np.repeat(estimator.classes_, 2))
