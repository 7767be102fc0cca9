"""Training against validation: by epoch, by a parameter and by the number of rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from foldwise.arrays import Array
from foldwise.errors import InputError, unknown_name
from foldwise.metrics.definitions import find_metric
from foldwise.report.figures.theme import (
    INK,
    ROLE_COLOURS,
    Spec,
    as_text,
    axis,
    band,
    figure,
    in_panel,
    labelled_axis,
    line,
    mark,
    panels,
    points,
)
from foldwise.report.wording import metric_name
from foldwise.resampling import curves
from foldwise.resampling.search import Search
from foldwise.resampling.sklearn_adapter import dataset_for
from foldwise.resampling.splits import Split

# Settings, and scores, that span more than these ratios get a logarithmic axis.
_WIDE_SETTINGS, _WIDE_SCORES = 100, 8


def history(network: Any) -> Spec:
    """A fitted network's loss and accuracy by epoch, with the epoch that it kept."""
    network = getattr(network, "best_estimator_", network)
    if not (recorded := getattr(network, "history_", None)):
        raise InputError(f"Only a fitted MLPClassifier or MLPRegressor has a history, not {type(network).__name__}.")
    measures, traces = [name for name in ("loss", "accuracy") if name in recorded], []
    for panel, measure in enumerate(measures):
        for role, key in (("training", measure), ("validation", f"val_{measure}")):
            if values := recorded.get(key):
                place: Spec = in_panel(panel) | {"legendgroup": role, "showlegend": panel == 0}
                traces.append(line(np.arange(1, len(values) + 1), values, role, ROLE_COLOURS[role], 1.5, **place))
    marks = [mark(network.kept_epoch_, panel) for panel in range(len(measures))]
    marks[0] |= {"name": f"kept epoch, {network.kept_epoch_}", "showlegend": True}
    layout = panels([(axis("Epoch"), axis(measure.capitalize())) for measure in measures], len(measures))
    return figure(f"{' and '.join(measures).capitalize()} by epoch", traces, shapes=marks, **layout)


def validation_curve(
    estimator: Any,
    X: Any,
    y: Any,
    parameter: str,
    values: Sequence[Any],
    *,
    cv: Any = 5,
    metric: Any = None,
    rule: str = "best",
    show_test: bool = False,
    groups: Any = None,
    order_by: Any = None,
    sample_weight: Any = None,
    random_state: Any = 0,
) -> Spec:
    """Training and validation scores for each of a parameter's `values`, with the choice marked.

    `show_test` adds the score on the test rows of `cv`, which must then be a `split(...)`.
    """
    if show_test and not (isinstance(cv, Split) and len(cv.test)):
        raise InputError("show_test needs test rows. Pass cv=fw.split(X, y), with a test_size above 0.")

    def searched(folds: Any) -> Search:
        grid = {parameter: list(values)}
        unfitted = Search(estimator, grid, cv=folds, metric=metric, rule=rule, random_state=random_state)
        return unfitted.fit(X, y, sample_weight, groups=groups, order_by=order_by)

    found = searched(cv)
    table = found.results_
    if show_test:
        table = table.with_columns(test=searched(Split(cv.train, cv.test, cv.test[:0])).results_["validation"])
    return _against(table, parameter, found.metric_, found.best_index_)


def search(fitted: Search, parameter: str | None = None) -> Spec:
    """A fitted `Search`'s scores against one parameter, with the others held at the winner's values."""
    if not hasattr(fitted, "best_index_"):
        raise InputError("Only a fitted Search has scores to draw. Call its fit first.")
    table, winner = fitted.results_, fitted.best_index_
    names = table.columns[: table.columns.index("train")]
    varied = [name for name in names if table[name].n_unique() > 1] or names
    if parameter is None and len(varied) != 1:
        raise InputError(f"This search varies {', '.join(varied) or 'nothing'}. Name the parameter to draw.")
    if (parameter := parameter or varied[0]) not in names:
        raise unknown_name("parameter", parameter, names)
    others = [{name: row[name] for name in varied if name != parameter} for row in table.to_dicts()]
    kept = [number for number, settings in enumerate(others) if settings == others[winner]]
    held = "".join(f", at {name} = {value}" for name, value in others[winner].items())
    return _against(table[kept], parameter, fitted.metric_, kept.index(winner), held)


def learning_curve(estimator: Any, X: Any, y: Any, *arguments: Any, **options: Any) -> Spec:
    """Training and validation scores against the number of training rows. It takes `fw.learning_curve`'s arguments."""
    table = curves.learning_curve(estimator, X, y, *arguments, **options)
    return _against(table, "rows", find_metric(options.get("metric"), dataset_for(estimator, X, y)).name)


def _against(table: pl.DataFrame, parameter: str, metric: str, chosen: int | None = None, held: str = "") -> Spec:
    x, x_axis = _positions(table[parameter])
    order, traces = np.argsort(x), []
    scores = {name: table[name].to_numpy() for name in ("train", "validation", "test") if name in table.columns}
    for role, values in zip(ROLE_COLOURS, scores.values(), strict=False):
        name, dash = ("test (not for choosing)", "dot") if role == "test" else (role, "solid")
        traces.append(line(x[order], values[order], name, ROLE_COLOURS[role], dash=dash, mode="lines+markers"))
    y_axis = axis(as_text(metric_name(metric)), **_scale(np.concatenate(list(scores.values())), _WIDE_SCORES))
    centre, error = scores["validation"], table["se"].to_numpy()
    low = np.maximum(centre - error, centre / 10) if y_axis["type"] == "log" else centre - error
    if len(known := order[np.isfinite(error[order])]):
        traces.append(band(x[known], low[known], (centre + error)[known], None, ROLE_COLOURS["validation"]))
    if chosen is not None:
        name, ring = as_text(f"chosen: {table[parameter].to_list()[chosen]}"), {"symbol": "circle-open", "size": 16}
        traces.append(points(x[[chosen]], centre[[chosen]], name, INK, ring | {"line": {"width": 2}}))
    return figure(as_text(f"Scores against {parameter}{held}", 90), traces, xaxis=x_axis, yaxis=y_axis)


def _positions(values: pl.Series) -> tuple[Array, Spec]:
    """Numbers stand at their values. Other settings, and penalties from 0 to thousands, stand at even steps."""
    title = axis(as_text(values.name))
    if not values.dtype.is_numeric() or values.has_nulls():
        return np.arange(len(values)), labelled_axis(values.to_list(), **title)
    numbers = values.to_numpy()
    if numbers.min() == 0 and _scale(numbers[numbers > 0])["type"] == "log":
        distinct, ranks = np.unique(numbers, return_inverse=True)
        return ranks, labelled_axis([f"{value:g}" for value in distinct], **title)
    return numbers, title | _scale(numbers)


def _scale(values: Array, ratio: float = _WIDE_SETTINGS) -> Spec:
    known = values[np.isfinite(values)]
    if not (len(known) and 0 < ratio * known.min() < known.max()):
        return {"type": "linear"}
    if known.max() < 1000 * known.min():
        return {"type": "log", "dtick": "D2", "tickformat": ",~g"}
    return {"type": "log", "exponentformat": "power"}
