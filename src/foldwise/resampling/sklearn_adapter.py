"""Fitting any scikit-learn estimator or pipeline, and reading its predictions as foldwise's outputs.

scikit-learn is imported only where it is called, since scoring one of foldwise's own models needs none of it.
"""

from typing import Any

import numpy as np

from foldwise.arrays import Array, Floats, Rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.target import TargetCoding, classification_coding, regression_coding, target_array
from foldwise.data.dataset.task import guess_task
from foldwise.data.table.frames import is_sparse
from foldwise.data.table.stored import StoredRows
from foldwise.errors import InputError
from foldwise.metrics.definitions import Needs
from foldwise.metrics.logit_summary import needs_summary
from foldwise.models.frozen import Frozen

_PART_CELLS = 2**21


def require_estimator(estimator: Any) -> None:
    if isinstance(estimator, Frozen):
        estimator.fit()  # Which says why it cannot be.
    if isinstance(estimator, type) or not (hasattr(estimator, "fit") and hasattr(estimator, "get_params")):
        raise InputError(f"Expected an estimator, such as fw.SoftmaxClassifier(), not {estimator!r}.")


def dataset_for(estimator: Any, X: Any, y: Any, **roles: Any) -> Dataset:
    """The rows, with the target read as this estimator reads it."""
    from sklearn.base import is_classifier, is_regressor

    require_estimator(estimator)
    takes_classes = is_classifier(estimator) or (not is_regressor(estimator) and guess_task(y).is_classes)
    return Dataset.of(X, y, classification_coding(y) if takes_classes else regression_coding(y), **roles)


def take_rows(X: Any, rows: Rows) -> Any:
    if isinstance(X, StoredRows):
        return X.frame(rows)
    from sklearn.utils import _safe_indexing

    return _safe_indexing(X.tocsr() if is_sparse(X) else X, rows)


def in_parts(rows: Rows, dataset: Dataset) -> list[Rows]:
    """A foreign estimator may be slow to start, so it is asked about all the rows at once unless classes are many."""
    if not needs_summary(dataset.coding, len(dataset)):
        return [rows]
    return np.array_split(rows, 1 + len(rows) * dataset.coding.outputs // _PART_CELLS)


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
    if dataset.coding.loss == "categorical_crossentropy":
        return np.asarray(dataset.constraints.strata)
    return target_array(dataset.y)


def name_of(estimator: Any) -> str:
    """For messages: the model's own name, not that of the pipeline around it."""
    return name_of(estimator.steps[-1][1]) if hasattr(estimator, "steps") else type(estimator).__name__


def _receivers(estimator: Any, argument: str, last_only: bool = False) -> list[str]:
    from sklearn.utils.validation import has_fit_parameter

    if not hasattr(estimator, "steps"):
        return [argument] if has_fit_parameter(estimator, argument) else []
    steps = [(name, step) for name, step in estimator.steps[-1 if last_only else 0 :] if hasattr(step, "fit")]
    return [f"{name}__{inner}" for name, step in steps for inner in _receivers(step, argument, last_only)]


def offers(estimator: Any, needs: Needs, coding: TargetCoding) -> bool:
    """Whether the estimator gives what a metric needs. A decision function ranks, but is no probability."""
    if needs in ("labels", "values") or coding.task == "regression" or hasattr(estimator, "predict_proba"):
        return True
    return needs == "scores" and coding.task != "multiclass" and hasattr(estimator, "decision_function")


def foreign_outputs(fitted: Any, X: Any, coding: TargetCoding, needs: Needs) -> Floats:
    """Values or logits, with a column for every class of `coding`, even one that the model never saw."""
    if not offers(fitted, needs, coding):
        raise InputError(f'{name_of(fitted)} gives no probabilities. Score it with metric="accuracy" or "f1".')
    if coding.task == "regression":
        return np.asarray(fitted.predict(X), np.float64).reshape(-1, coding.outputs)
    if needs == "labels":
        return _logits(_certainties(np.asarray(fitted.predict(X)), coding), coding)
    if not hasattr(fitted, "predict_proba"):
        return np.asarray(fitted.decision_function(X), np.float64).reshape(-1, coding.outputs)
    given = fitted.predict_proba(X)
    if isinstance(given, list):  # One table for each 0/1 column.
        tables = zip(given, fitted.classes_, strict=True)
        return _logits(np.column_stack([table @ (np.asarray(labels) == 1) for table, labels in tables]), coding)
    if coding.task == "multilabel":
        return _logits(given, coding)
    probabilities = np.zeros((len(given), len(coding.classes)))
    numbers = coding.encode(fitted.classes_)[:, 0] if coding.has_labels else np.asarray(fitted.classes_)
    probabilities[:, numbers.astype(np.intp)] = given
    return _logits(probabilities, coding)


def _certainties(predictions: Array, coding: TargetCoding) -> Array:
    if predictions.size != len(predictions):
        return predictions
    numbers = {label: number for number, label in enumerate(coding.classes.tolist())}
    labels, positions = np.unique(predictions.ravel(), return_inverse=True)
    chosen = np.array([numbers.get(label, label) for label in labels.tolist()])[positions]
    return np.asarray(np.equal.outer(chosen, np.arange(len(numbers))))


def _logits(probabilities: Array, coding: TargetCoding) -> Floats:
    def log(values: Array) -> Floats:
        return np.log(np.maximum(values, np.finfo(np.float64).tiny))

    given = np.asarray(probabilities, np.float64)
    if coding.task == "multilabel":
        return log(given) - log(1 - given)
    return np.diff(log(given)) if coding.task == "binary" else log(given)
