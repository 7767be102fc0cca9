"""How good a model of quantities is."""

from foldwise.diagnostics.scored_rows import ScoredRows
from foldwise.report.figures.theme import Spec, as_text, axis, figure, guide, points, sample_rows


def predicted_against_actual(outcomes: ScoredRows, target: str | int = 0) -> Spec:
    """Each row's prediction against its true value."""
    name, actual, predicted = outcomes.take(sample_rows(len(outcomes))).quantity(target)
    ends = [min(actual.min(), predicted.min()), max(actual.max(), predicted.max())]
    traces = [points(actual, predicted, None, outcomes.colour), guide(ends, ends)]
    axes = {"xaxis": axis(f"Actual {as_text(name, 30)}"), "yaxis": axis(f"Predicted {as_text(name, 30)}")}
    return figure("Predicted against actual", traces, 420, **axes)


def residuals(outcomes: ScoredRows, target: str | int = 0) -> Spec:
    """Each row's error against its prediction."""
    name, actual, predicted = outcomes.take(sample_rows(len(outcomes))).quantity(target)
    ends = [predicted.min(), predicted.max()]
    traces = [points(predicted, actual - predicted, None, outcomes.colour), guide(ends, [0, 0])]
    return figure("Residuals", traces, xaxis=axis(f"Predicted {as_text(name, 30)}"), yaxis=axis("Actual − predicted"))
