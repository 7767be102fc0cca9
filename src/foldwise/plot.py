"""Figures. Each function returns a Plotly figure, which shows by itself in a notebook.

Those about a model's quality take a `Result`, and then draw its held-out rows; or a fitted model, `X` and `y`.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any, ParamSpec

from plotly.graph_objects import Figure

from foldwise.api.result import Result
from foldwise.data.table.stored import take_rows
from foldwise.diagnostics.dependence import partial_dependence
from foldwise.diagnostics.importance import permutation_importance
from foldwise.diagnostics.scored_rows import ScoredRows
from foldwise.errors import InputError
from foldwise.evaluation.evaluate import labelled_rows
from foldwise.models.decision import default_decision
from foldwise.models.unwrap import as_fitted_model
from foldwise.report.export import save
from foldwise.report.figures import classification, fits, regression, rows, run, theory, training
from foldwise.report.figures.plane import require_same_rows
from foldwise.report.figures.theme import MOST_POINTS, Spec, sample_rows

__all__ = [
    "calibration",
    "classes",
    "coin_entropy",
    "confusion_matrix",
    "cost_curve",
    "dependence",
    "distributions",
    "fitted_curve",
    "folds",
    "history",
    "importance",
    "information",
    "leaderboard",
    "learning_curve",
    "polynomial_fits",
    "precision_recall",
    "predicted_against_actual",
    "residuals",
    "roc",
    "save",
    "search",
    "split",
    "validation_curve",
]

Arguments = ParamSpec("Arguments")


def _as_figure(draw: Callable[Arguments, Spec]) -> Callable[Arguments, Figure]:
    @wraps(draw)
    def drawn(*arguments: Arguments.args, **options: Arguments.kwargs) -> Figure:
        return Figure(draw(*arguments, **options))

    return drawn


information = _as_figure(theory.information)
coin_entropy = _as_figure(theory.coin_entropy)
distributions = _as_figure(theory.distributions)
history = _as_figure(training.history)
validation_curve = _as_figure(training.validation_curve)
search = _as_figure(training.search)
learning_curve = _as_figure(training.learning_curve)
classes = _as_figure(rows.classes)
folds = _as_figure(rows.folds)
split = _as_figure(rows.split)
polynomial_fits = _as_figure(fits.polynomial_fits)
fitted_curve = _as_figure(fits.fitted_curve)


def leaderboard(result: Result) -> Figure:
    """Each model's validation score with its 95% interval, and which are tied with the winner."""
    return Figure(run.leaderboard(_run(result).leaderboard.to_dicts(), result.metric))


def importance(result: Result) -> Figure:
    """How much the loss on held-out rows rises when each column is shuffled."""
    diagnostics = _run(result).diagnostics
    return Figure(run.importance(permutation_importance(diagnostics), diagnostics.scored_rows.colour))


def dependence(result: Result, column: str) -> Figure:
    """The mean prediction when every row is given the same value of `column`."""
    return Figure(run.dependence(partial_dependence(_run(result).diagnostics, column), result.task != "regression"))


def confusion_matrix(source: Any, X: Any = None, y: Any = None) -> Figure:
    """Rows by actual and predicted class. For several labels, each label's hits and misses."""
    return Figure(classification.confusion_matrix(_outcomes(source, X, y)))


def roc(source: Any, X: Any = None, y: Any = None) -> Figure:
    """The ROC curve of the positive class, or of each class against the rest."""
    return Figure(classification.roc(_outcomes(source, X, y)))


def precision_recall(source: Any, X: Any = None, y: Any = None) -> Figure:
    """Precision against recall, for the positive class or for each class against the rest."""
    return Figure(classification.precision_recall(_outcomes(source, X, y)))


def calibration(source: Any, X: Any = None, y: Any = None) -> Figure:
    """How often things happen against the probability that they were given, with 95% intervals."""
    return Figure(classification.calibration(_outcomes(source, X, y)))


def cost_curve(source: Any, X: Any = None, y: Any = None, *, costs: Any = None, positive: Any = None) -> Figure:
    """The mean cost of a row at each threshold. `costs` and `positive` stand in for the model's own."""
    return Figure(classification.cost_curve(_outcomes(source, X, y), costs, positive))


def predicted_against_actual(source: Any, X: Any = None, y: Any = None, *, target: str | int = 0) -> Figure:
    """Each row's prediction against its value. `target` picks one of several, by name or by position from 0."""
    return Figure(regression.predicted_against_actual(_outcomes(source, X, y, MOST_POINTS), target))


def residuals(source: Any, X: Any = None, y: Any = None, *, target: str | int = 0) -> Figure:
    """Each row's error against its prediction. `target` picks one of several, by name or by position from 0."""
    return Figure(regression.residuals(_outcomes(source, X, y, MOST_POINTS), target))


def _run(result: Any) -> Result:
    if not isinstance(result, Result):
        raise InputError(f"This figure takes what fw.select returns, not a {type(result).__name__}.")
    return result


def _outcomes(source: Any, X: Any, y: Any, most_rows: int | None = None) -> ScoredRows:
    if X is None and isinstance(source, Result):
        return source.diagnostics.scored_rows
    if X is None:
        raise InputError("Pass either what fw.select returns, or a fitted model with X and y.")
    return _answers(source.model if isinstance(source, Result) else source, X, y, most_rows)


def _answers(model: Any, X: Any, y: Any, most_rows: int | None) -> ScoredRows:
    """`X` and `y` are as for `evaluate`. A figure that draws only `most_rows` has only those predicted."""
    problem = labelled_rows(model, X, y)
    fitted = as_fitted_model(model, problem.target)
    coding = fitted.coding
    if most_rows is not None and len(problem) > most_rows:
        require_same_rows(problem.inputs, problem.target)
        drawn = sample_rows(len(problem), most_rows)
        inputs, target = take_rows(problem.inputs, drawn), take_rows(problem.target, drawn)
        problem = replace(problem, inputs=inputs, target=target, positions=problem.positions[drawn])
    rows = problem.dataset(coding, fitted.schema)
    has_probabilities = fitted.response_for("probabilities") is not None
    outputs = fitted.outputs(problem.inputs, "probabilities" if has_probabilities else "labels")
    decision = fitted.decision or default_decision(coding, rows.constraints.strata)
    return ScoredRows(coding, rows.targets, outputs, rows.weights, None, has_probabilities, decision)
