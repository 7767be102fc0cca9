"""`evaluate`: a fitted model's scores on labelled rows."""

import os
import warnings
from typing import Any

import numpy as np

from foldwise.data.dataset.dataset import one_per_row
from foldwise.data.dataset.labelled_data import LabelledData
from foldwise.data.dataset.loading import ColumnNames, load_xy, schema_with_target
from foldwise.data.formats.options import ReadOptions
from foldwise.data.table.frames import as_array
from foldwise.evaluation.in_memory import score_model
from foldwise.evaluation.scores import Scores
from foldwise.evaluation.streamed import score_file
from foldwise.models.decision import DecisionOptions
from foldwise.models.fitted import FittedModel
from foldwise.models.model import Model
from foldwise.models.unwrap import as_fitted_model, find_model


def evaluate(
    model: Any,
    data: Any,
    y: Any = None,
    *,
    target: ColumnNames | None = None,
    metric: Any = None,
    groups: Any = None,
    order_by: Any = None,
    sample_weight: Any = None,
    positive: Any = None,
    costs: Any = None,
    threshold: float | None = None,
    read: ReadOptions | None = None,
) -> Scores:
    """Every metric that suits the target, each with a 95% interval, and `metric` too if it is a function or a scorer.

    `data` is a path or a frame that holds the target under its name in training, or under `target`; or it is
    the inputs, with `y`; or the pair `(X, y)`. `groups` and `order_by` say which rows are not independent,
    which widens the intervals. `positive`, `costs` and `threshold` override the model's own.
    A file is read in batches, so it may be larger than memory.
    """
    roles = {"groups": groups, "order_by": order_by, "sample_weight": sample_weight}
    scores = score_data(model, data, y, target, read, metric, DecisionOptions(positive, costs, threshold), roles)
    for note in scores.notes:
        warnings.warn(note, stacklevel=2)
    return scores


def score_data(
    model: Any,
    data: Any,
    y: Any,
    target: ColumnNames | None,
    read: ReadOptions | None,
    metric: Any,
    decision_options: DecisionOptions,
    roles: dict[str, Any],
) -> Scores:
    """`evaluate`, for a caller that shows the notes itself. `roles` holds `groups`, `order_by` and `sample_weight`."""
    fitted = find_model(model)
    if isinstance(fitted, Model) and y is None and _can_stream(data, metric, roles):
        target_names = _target_names(fitted, target)
        if target_names is not None:
            return score_file(fitted, data, target_names, read, metric, decision_options, roles)
    rows = load_evaluation_data(model, data, y, target, read, **roles)
    scores = score_model(as_fitted_model(model, rows.target), rows, metric, decision_options=decision_options)
    scores.note_records = (*rows.notes, *scores.note_records)
    return scores


def load_evaluation_data(
    model: Any, data: Any, y: Any, target: ColumnNames | None = None, read: ReadOptions | None = None, **roles: Any
) -> LabelledData:
    """All the rows, read in the same way as the model's training rows."""
    if isinstance(data, tuple) and len(data) == 2 and y is None:
        data, y = data
    fitted = find_model(model)
    if fitted is None:
        if y is None or isinstance(y, str):
            return load_xy(data, y, target, read, **roles)
        return _unparsed(data, y, roles)
    if y is None:
        target = _target_names(fitted, target)
    schema = None if fitted.schema is None else schema_with_target(fitted.schema, fitted.coding)
    return load_xy(data, y, target, read, schema, **roles)


def _unparsed(X: Any, y: Any, roles: dict[str, Any]) -> LabelledData:
    """Another library's model gets its inputs untouched, whatever they are."""
    n_rows = len(as_array(y))
    arrays = {role: one_per_row(values, role, n_rows) for role, values in roles.items() if values is not None}
    return LabelledData(X, y, np.arange(n_rows), n_rows, roles=arrays)


def _target_names(model: FittedModel, target: ColumnNames | None) -> ColumnNames | None:
    """The user's, or else those that the target had in training, if any."""
    if target is not None:
        return target
    return model.coding.names or None


def _can_stream(data: Any, metric: Any, roles: dict[str, Any]) -> bool:
    """A user's metric needs all the rows at once, and so does a role that is given as a value for each row."""
    if not isinstance(data, str | os.PathLike) or callable(metric):
        return False
    return all(
        isinstance(value, str | None) or (role == "groups" and _are_column_names(value))
        for role, value in roles.items()
    )


def _are_column_names(groups: Any) -> bool:
    if not isinstance(groups, list | tuple):
        return False
    return set(map(type, groups)) == {str} and len(set(groups)) == len(groups)
