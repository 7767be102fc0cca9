"""Figures of a `select` run, and of any fitted model's quality."""

from dataclasses import replace
from typing import Any

from plotly.graph_objects import Figure

from foldwise.api.result import Result
from foldwise.data.dataset.labelled_data import LabelledData
from foldwise.data.table.stored import safe_indexing
from foldwise.diagnostics.classification import cost_curve as compute_cost_curve
from foldwise.diagnostics.dependence import partial_dependence
from foldwise.diagnostics.importance import permutation_importance
from foldwise.diagnostics.scored_rows import MAX_SCATTER_ROWS, ScoredRows, sample_rows
from foldwise.errors import InputError
from foldwise.evaluation.evaluate import load_evaluation_data
from foldwise.metrics.definitions import metric_label
from foldwise.models.decision import DecisionOptions, default_decision
from foldwise.models.unwrap import as_fitted_model
from foldwise.plot.data import require_same_rows
from foldwise.report.figures import classification, regression, selection


def leaderboard(result: Result) -> Figure:
    """Each model's validation score with its 95% interval, and which are tied with the winner."""
    _require_result(result)
    return Figure(selection.leaderboard(result.leaderboard.to_dicts(), metric_label(result.metric)))


def importance(result: Result) -> Figure:
    """Permutation importance: how much the loss on held-out rows rises when each column is shuffled."""
    _require_result(result)
    diagnostics = result.diagnostics
    return Figure(selection.importance_bars(permutation_importance(diagnostics), diagnostics.scored_rows.role))


def dependence(result: Result, column: str) -> Figure:
    """Partial dependence: the mean prediction when every row is given the same value of `column`."""
    _require_result(result)
    diagnostics = result.diagnostics
    is_classification = diagnostics.scored_rows.coding.is_classification
    return Figure(selection.dependence_curves(partial_dependence(diagnostics, column), is_classification))


def confusion_matrix(source: Any, X: Any = None, y: Any = None) -> Figure:
    """Rows by actual and predicted class. For several labels, each label's hits and misses."""
    return Figure(classification.confusion_matrix(_scored_rows(source, X, y)))


def roc(source: Any, X: Any = None, y: Any = None) -> Figure:
    """The ROC curve of the positive class, or of each class against the rest."""
    return Figure(classification.roc(_scored_rows(source, X, y)))


def precision_recall(source: Any, X: Any = None, y: Any = None) -> Figure:
    """Precision against recall, for the positive class or for each class against the rest."""
    return Figure(classification.precision_recall(_scored_rows(source, X, y)))


def calibration(source: Any, X: Any = None, y: Any = None) -> Figure:
    """A reliability diagram: the observed frequency against the predicted probability, with 95% intervals."""
    return Figure(classification.calibration(_scored_rows(source, X, y)))


def cost_curve(source: Any, X: Any = None, y: Any = None, *, costs: Any = None, positive: Any = None) -> Figure:
    """The mean cost of a row at each threshold. `costs` and `positive` override the model's own."""
    scored = _scored_rows(source, X, y)
    curve = compute_cost_curve(scored, DecisionOptions(positive, costs))
    return Figure(classification.cost_against_threshold(scored, curve))


def predicted_against_actual(source: Any, X: Any = None, y: Any = None, *, target: str | int = 0) -> Figure:
    """Each row's prediction against its value. `target` picks one of several, by name or by position from 0."""
    return Figure(regression.predicted_against_actual(_scored_rows(source, X, y, MAX_SCATTER_ROWS), target))


def residuals(source: Any, X: Any = None, y: Any = None, *, target: str | int = 0) -> Figure:
    """Each row's residual against its prediction. `target` picks one of several, by name or by position from 0."""
    return Figure(regression.residuals(_scored_rows(source, X, y, MAX_SCATTER_ROWS), target))


def _require_result(result: Any) -> None:
    if not isinstance(result, Result):
        raise InputError(f"This figure takes what fw.select returns, not a {type(result).__name__}.")


def _scored_rows(source: Any, X: Any, y: Any, max_rows: int | None = None) -> ScoredRows:
    """A result's held-out rows, or a model's outputs on `X` and `y`, which are as for `evaluate`.

    A figure that draws only `max_rows` has only those predicted.
    """
    if X is None and isinstance(source, Result):
        return source.diagnostics.scored_rows
    if X is None:
        raise InputError("Pass either what fw.select returns, or a fitted model with X and y.")
    model = source.model if isinstance(source, Result) else source
    data = load_evaluation_data(model, X, y)
    fitted = as_fitted_model(model, data.target)
    if max_rows is not None and len(data) > max_rows:
        data = _sample(data, max_rows)
    dataset = data.dataset(fitted.coding, fitted.schema)
    has_probabilities = fitted.response_for("probabilities") is not None
    return ScoredRows(
        fitted.coding,
        dataset.targets,
        fitted.outputs(data.inputs, "probabilities" if has_probabilities else "labels"),
        dataset.weights,
        has_probabilities=has_probabilities,
        decision=fitted.decision or default_decision(fitted.coding, dataset.constraints.strata),
    )


def _sample(data: LabelledData, n_rows: int) -> LabelledData:
    require_same_rows(data.inputs, data.target)
    rows = sample_rows(len(data), n_rows)
    inputs = safe_indexing(data.inputs, rows)
    target = safe_indexing(data.target, rows)
    return replace(data, inputs=inputs, target=target, positions=data.positions[rows])
