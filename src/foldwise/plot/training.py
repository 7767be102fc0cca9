"""Figures of training against validation scores: by epoch, by a hyperparameter and by the number of rows."""

from collections.abc import Sequence
from typing import Any

from plotly.graph_objects import Figure

from foldwise.arguments import check_choice
from foldwise.errors import InputError
from foldwise.metrics.definitions import find_metric, metric_label
from foldwise.models.unwrap import best_estimator
from foldwise.report.figures import training as figures
from foldwise.resampling import curves
from foldwise.resampling.search import Search
from foldwise.resampling.sklearn_adapter import dataset_for
from foldwise.resampling.splits import Split


def history(network: Any) -> Figure:
    """A fitted network's loss and accuracy by epoch, with the epoch that it kept."""
    network = best_estimator(network)
    if not getattr(network, "history_", None):
        raise InputError(f"Only a fitted MLPClassifier or MLPRegressor has a history, not {type(network).__name__}.")
    return Figure(figures.history(network.history_, network.kept_epoch_))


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
) -> Figure:
    """Training and validation scores for each of a parameter's `values`, with the choice marked.

    `show_test` adds the score on the test rows of `cv`, which must then be a `split(...)`.
    """
    if show_test and not (isinstance(cv, Split) and len(cv.test)):
        raise InputError("show_test needs test rows. Pass cv=fw.split(X, y), with a test_size above 0.")

    def run_search(splitter: Any) -> Search:
        grid = {parameter: list(values)}
        unfitted = Search(estimator, grid, cv=splitter, metric=metric, rule=rule, random_state=random_state)
        return unfitted.fit(X, y, sample_weight, groups=groups, order_by=order_by)

    fitted = run_search(cv)
    table = fitted.results_
    if show_test:
        on_test_rows = run_search(Split(cv.train, validation=cv.test, test=cv.test[:0]))
        table = table.with_columns(test=on_test_rows.results_["validation"])
    return Figure(figures.scores_against(table, parameter, metric_label(fitted.metric_), fitted.best_index_))


def search(fitted: Search, parameter: str | None = None) -> Figure:
    """A fitted `Search`'s scores against one parameter, with the others held at the winner's values."""
    if not hasattr(fitted, "best_index_"):
        raise InputError("Only a fitted Search has scores to draw. Call its fit first.")
    table = fitted.results_
    parameters = table.columns[: table.columns.index("train")]
    varied = [name for name in parameters if table[name].n_unique() > 1] or parameters
    if parameter is None and len(varied) != 1:
        raise InputError(f"This search varies {', '.join(varied) or 'nothing'}. Name the parameter to draw.")
    parameter = parameter or varied[0]
    check_choice("parameter", parameter, parameters)
    other_params = [{name: row[name] for name in varied if name != parameter} for row in table.to_dicts()]
    fixed_params = other_params[fitted.best_index_]
    rows = [row for row, params in enumerate(other_params) if params == fixed_params]
    chosen_row = rows.index(fitted.best_index_)
    label = metric_label(fitted.metric_)
    return Figure(figures.scores_against(table[rows], parameter, label, chosen_row, fixed_params))


def learning_curve(estimator: Any, X: Any, y: Any, *arguments: Any, **options: Any) -> Figure:
    """Training and validation scores against the number of training rows. It takes `fw.learning_curve`'s arguments."""
    table = curves.learning_curve(estimator, X, y, *arguments, **options)
    metric = find_metric(options.get("metric"), dataset_for(estimator, X, y))
    return Figure(figures.scores_against(table, "rows", metric.label))
