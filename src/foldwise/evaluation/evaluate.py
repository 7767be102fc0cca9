"""`evaluate`: a fitted model's scores on labelled rows."""

import os
import warnings
from typing import Any

import numpy as np

from foldwise.data.dataset.dataset import one_per_row
from foldwise.data.dataset.labelled_data import ColumnNames, LabelledData, load_xy, with_targets
from foldwise.data.formats.options import ReadOptions
from foldwise.data.table.frames import as_array
from foldwise.evaluation.scores import Scores, score_model
from foldwise.evaluation.streamed import score_file
from foldwise.models.decision import DecisionOptions
from foldwise.models.model import Model
from foldwise.models.unwrap import as_fitted_model, find_model
from foldwise.notes import word_notes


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
    """Every metric that suits the target, each with a 95% interval, and `metric` too if it is a function.

    `data` is a path or a frame that holds the target under its name in training, or under `target`; or it is
    the inputs, with `y`; or the pair `(X, y)`. `groups` and `order_by` say which rows resemble each other,
    which widens the intervals. `positive`, `costs` and `threshold` stand in for the model's own.
    A file is read in batches, so it may be larger than memory.
    """
    roles = {"groups": groups, "order_by": order_by, "sample_weight": sample_weight}
    decision_options, own = DecisionOptions(positive, costs, threshold), find_model(model)
    names = target if target is not None or own is None else own.coding.names or None
    if isinstance(own, Model) and names is not None and y is None and _can_stream(data, metric, roles):
        scores = score_file(own, data, names, read, metric, decision_options, **roles)
    else:
        problem = labelled_rows(model, data, y, target, read, **roles)
        scores = score_model(as_fitted_model(model, problem.target), problem, metric, decision_options=decision_options)
        scores.notes = (*problem.notes, *scores.notes)
    scores.notes = tuple(word_notes(scores.notes))
    for note in scores.notes:
        warnings.warn(note, stacklevel=2)
    return scores


def _can_stream(data: Any, metric: Any, roles: dict[str, Any]) -> bool:
    """A function of the user's needs all the rows at once, and so do values that are given for each row."""
    groups = roles["groups"]
    are_names = isinstance(groups, list | tuple) and {*map(type, groups)} == {str} and len({*groups}) == len(groups)
    given = [value for role, value in roles.items() if not (role == "groups" and are_names)]
    is_file = isinstance(data, str | os.PathLike)
    return is_file and not callable(metric) and all(isinstance(value, str | None) for value in given)


def labelled_rows(
    model: Any, data: Any, y: Any, target: ColumnNames | None = None, read: ReadOptions | None = None, **roles: Any
) -> LabelledData:
    """The rows, read as the model's training rows were."""
    if isinstance(data, tuple) and len(data) == 2 and y is None:
        data, y = data
    own = find_model(model)
    if own is not None and y is None and target is None:
        target = own.coding.names or None
    if own is None and y is not None and not isinstance(y, str):
        # Another library's model gets its inputs untouched, whatever they are.
        rows = len(as_array(y))
        given = {role: one_per_row(values, role, rows) for role, values in roles.items() if values is not None}
        return LabelledData(data, y, np.arange(rows), rows, roles=given)
    return load_xy(
        data,
        y,
        target,
        read,
        None if own is None or own.schema is None else with_targets(own.schema, own.coding),
        **roles,
    )
