"""The figures in each section of the report, with their titles and captions."""

from dataclasses import dataclass

import numpy as np

from foldwise.diagnostics.analysis import ModelAnalysis
from foldwise.diagnostics.classification import classes_with_curves, cost_curve
from foldwise.diagnostics.fitted_curve import FittedCurve
from foldwise.diagnostics.importance import PermutationImportance
from foldwise.diagnostics.scored_rows import ScoredRows, output_names
from foldwise.metrics.definitions import metric_label
from foldwise.models.decision import DecisionOptions
from foldwise.report.figures import classification, curve_fits, regression, selection
from foldwise.report.figures.theme import Spec
from foldwise.report.run_summary import RunSummary

_MAX_TARGETS = 4
# With more classes, a confusion matrix needs the page's full width.
_MAX_CLASSES_AT_HALF_WIDTH = 12
# In pixels. On a phone, each entry of a legend may take a line.
_TITLE_HEIGHT = 60
_LEGEND_ENTRY_HEIGHT = 16


@dataclass(frozen=True)
class Panel:
    """A figure as the page shows it."""

    title: str
    caption: str
    figure: Spec
    is_wide: bool = False


def leaderboard_panel(run: RunSummary) -> Panel:
    caption = (
        "Bars are 95% intervals. A tie is judged row by row, so models whose bars overlap may still differ. "
        "The winner was picked for this score, which is therefore optimistic."
    )
    return _panel(selection.leaderboard(run.leaderboard, metric_label(run.metric)), caption, is_wide=True)


def quality_panels(scored: ScoredRows, analysis: ModelAnalysis) -> list[Panel]:
    if scored.coding.is_classification:
        return [_confusion_panel(scored), *_probability_panels(scored)]
    if analysis.fitted_curve is None:
        return _regression_panels(scored)
    return [_fitted_curve_panel(scored, analysis.fitted_curve), *_regression_panels(scored)]


def column_panels(scored: ScoredRows, analysis: ModelAnalysis) -> list[Panel]:
    """Permutation importance, and then the partial dependence on each of the top columns."""
    panels = [_importance_panel(analysis.importance, scored.role)]
    if not analysis.dependences:
        return panels
    # The figures share one scale, so that a column that hardly moves the prediction looks flat.
    means = np.concatenate([curve for dependence in analysis.dependences for curve in dependence.curves.values()])
    limits = (means.min(), means.max())
    for dependence in analysis.dependences:
        figure = selection.dependence_curves(dependence, scored.coding.is_classification, limits)
        panels.append(_panel(figure, "", title=f"The mean prediction, by {dependence.column.name}"))
    return panels


def _importance_panel(importance: PermutationImportance, role: str | None) -> Panel:
    caption = (
        f"How much worse the model does on {importance.n_rows:,} held-out rows when a column is shuffled, with 95% "
        "intervals. Columns that say the same thing share the credit."
    )
    if importance.is_screened:
        caption += " There were so many columns that they were first screened in blocks."
    return _panel(selection.importance_bars(importance, role), caption, title="Importance", is_wide=True)


def _fitted_curve_panel(scored: ScoredRows, curve: FittedCurve) -> Panel:
    caption = "The prediction band should hold 95% of new rows. A confidence band, if there is one, is for the curve."
    if scored.role != "test":
        caption += " This figure alone shows the final model on its own training rows."
    return _panel(curve_fits.curve_with_residuals(curve), caption, is_wide=True)


def _regression_panels(scored: ScoredRows) -> list[Panel]:
    names = output_names(scored.coding)
    panels = []
    for target, name in enumerate(names[:_MAX_TARGETS]):
        suffix = f": {name}" if len(names) > 1 else ""
        scatter = regression.predicted_against_actual(scored, target)
        residuals = regression.residuals(scored, target)
        panels += [
            _panel(scatter, "A perfect model's rows lie on the line.", title=f"Predicted against actual{suffix}"),
            _panel(residuals, "A curve is a missed pattern; a funnel is uneven error.", title=f"Residuals{suffix}"),
        ]
    return panels


def _confusion_panel(scored: ScoredRows) -> Panel:
    figure = classification.confusion_matrix(scored)
    if scored.coding.is_multilabel:
        return _panel(figure, "Each label's hits and misses.")
    is_wide = len(scored.coding.classes) > _MAX_CLASSES_AT_HALF_WIDTH
    return _panel(figure, "Rows off the diagonal are mistakes.", is_wide=is_wide)


def _probability_panels(scored: ScoredRows) -> list[Panel]:
    if not scored.has_probabilities:
        return []
    panels = []
    if classes_with_curves(scored):
        one_vs_rest = "" if scored.coding.is_binary else " Each line is one class against the rest."
        panels += [
            _panel(classification.roc(scored), f"The nearer the top left corner, the better.{one_vs_rest}"),
            _panel(classification.precision_recall(scored), f"What finding more costs in false alarms.{one_vs_rest}"),
        ]
    if scored.decision is not None and scored.decision.threshold is not None:
        figure = classification.cost_against_threshold(scored, cost_curve(scored, DecisionOptions()))
        where = "without these rows" if scored.role == "test" else "on these folds"
        panels.append(_panel(figure, f"The threshold was fixed {where}."))
    caption = "On the line, a probability can be taken at its word. Bars are 95% intervals."
    panels.append(_panel(classification.calibration(scored), caption))
    return panels


def _panel(figure: Spec, caption: str, title: str | None = None, is_wide: bool = False) -> Panel:
    """Adapt a figure to the page. Its title moves into the HTML, where it can wrap on a phone."""
    layout = dict(figure["layout"])
    figure_title = layout.pop("title")["text"]
    layout["margin"] = {"l": 64, "r": 20, "t": 12, "b": 50}
    layout["dragmode"] = False  # A drag scrolls the page and does not zoom.
    if "ticktext" not in layout["xaxis"]:
        layout["xaxis"] = layout["xaxis"] | {"tickangle": 0, "automargin": "bottom"}
    n_legend_entries = sum(bool(trace.get("showlegend")) for trace in figure["data"])
    layout["height"] += _LEGEND_ENTRY_HEIGHT * max(0, n_legend_entries - 2) - _TITLE_HEIGHT
    return Panel(title or figure_title, caption, figure | {"layout": layout}, is_wide)
