"""Figures of a regression model's quality."""

from foldwise.diagnostics.scored_rows import ScoredRows, sample_rows
from foldwise.report.figures.theme import Spec, axis, escape_label, figure, role_colour
from foldwise.report.figures.traces import points, reference_line


def predicted_against_actual(scored: ScoredRows, target: str | int = 0) -> Spec:
    name, actual, predicted = scored.take(sample_rows(len(scored))).regression_target(target)
    limits = [min(actual.min(), predicted.min()), max(actual.max(), predicted.max())]
    traces = [points(actual, predicted, None, role_colour(scored.role)), reference_line(limits, limits)]
    label = escape_label(name, 30)
    return figure("Predicted against actual", traces, xaxis=axis(f"Actual {label}"), yaxis=axis(f"Predicted {label}"))


def residuals(scored: ScoredRows, target: str | int = 0) -> Spec:
    """Each row's residual against its prediction."""
    name, actual, predicted = scored.take(sample_rows(len(scored))).regression_target(target)
    limits = [predicted.min(), predicted.max()]
    traces = [points(predicted, actual - predicted, None, role_colour(scored.role)), reference_line(limits, [0, 0])]
    label = escape_label(name, 30)
    return figure("Residuals", traces, xaxis=axis(f"Predicted {label}"), yaxis=axis("Actual − predicted"))
