"""The figures that suit a run, each with the words that say how to read it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from foldwise.diagnostics.dependence import partial_dependence
from foldwise.diagnostics.importance import Importance
from foldwise.diagnostics.record import Diagnostics
from foldwise.diagnostics.scored_rows import ScoredRows, output_names
from foldwise.report.figures import classification, fits, regression, run
from foldwise.report.figures.theme import Spec
from foldwise.report.sentences import Summary

_MOST_TARGETS, _MOST_DEPENDENCES = 4, 4
# Rows beyond this many make a confusion matrix too large for half of the page.
_ROOMY_MATRIX = 12
# In pixels. On a phone, each of a legend's keys may take a line.
_TITLE_HEIGHT, _KEY_HEIGHT = 60, 16


@dataclass(frozen=True)
class Exhibit:
    title: str
    caption: str
    figure: Spec
    is_wide: bool = False


def _exhibit(figure: Spec, caption: str, title: str | None = None, is_wide: bool = False) -> Exhibit:
    """The page sets the title, which can then wrap on a phone. A drag scrolls the page and does not zoom."""
    layout = dict(figure["layout"])
    own_title = layout.pop("title")["text"]
    layout |= {"margin": {"l": 64, "r": 20, "t": 12, "b": 50}, "dragmode": False}
    if "ticktext" not in layout["xaxis"]:
        layout["xaxis"] = layout["xaxis"] | {"tickangle": 0, "automargin": "bottom"}
    keys = sum(bool(trace.get("showlegend")) for trace in figure["data"])
    layout["height"] += _KEY_HEIGHT * max(0, keys - 2) - _TITLE_HEIGHT
    return Exhibit(title or own_title, caption, figure | {"layout": layout}, is_wide)


def leaderboard_exhibit(summary: Summary) -> Exhibit:
    caption = (
        "Bars are 95% intervals. A tie is judged row by row, so models whose bars overlap may still differ. "
        "The winner was picked for this score, which therefore flatters it."
    )
    return _exhibit(run.leaderboard(summary["leaderboard"], summary["metric"]), caption, is_wide=True)


def quality_exhibits(diagnostics: Diagnostics) -> list[Exhibit]:
    if diagnostics.scored_rows.coding.is_classification:
        return _for_classes(diagnostics.scored_rows)
    return [*_for_one_input(diagnostics), *_for_quantities(diagnostics.scored_rows)]


def _for_one_input(diagnostics: Diagnostics) -> list[Exhibit]:
    schema, coding = diagnostics.background.schema, diagnostics.scored_rows.coding
    is_plain = len(schema.columns) == 1 or (schema.named and diagnostics.model.n_members is not None)
    if [column.kind for column in schema.inputs] != ["number"] or coding.outputs > 1 or not is_plain:
        return []
    x, y = (
        diagnostics.background.features.numbers,
        pl.Series(output_names(coding)[0], diagnostics.background.targets[:, 0]),
    )
    if np.isnan(x).all():
        return []
    inputs = pl.Series(schema.inputs[0].name, x[:, 0], nan_to_null=True) if schema.named else x
    caption = "The prediction band should hold 95% of new rows. A confidence band, if there is one, is for the curve."
    if diagnostics.scored_rows.role != "test":
        caption += " This figure alone shows the final model on its own training rows."
    return [_exhibit(fits.fitted_curve(diagnostics.model, inputs, y), caption, is_wide=True)]


def _for_quantities(outcomes: ScoredRows) -> list[Exhibit]:
    exhibits = []
    for target in range(min(_MOST_TARGETS, outcomes.coding.outputs)):
        which = f": {output_names(outcomes.coding)[target]}" if outcomes.coding.outputs > 1 else ""
        scatter, errors = regression.predicted_against_actual(outcomes, target), regression.residuals(outcomes, target)
        exhibits += [
            _exhibit(scatter, "A perfect model's rows lie on the line.", f"Predicted against actual{which}"),
            _exhibit(errors, "A curve is a missed pattern; a funnel is uneven error.", f"Residuals{which}"),
        ]
    return exhibits


def _for_classes(outcomes: ScoredRows) -> list[Exhibit]:
    task, count = outcomes.coding.task, len(outcomes.coding.classes)
    caption = "Each label's hits and misses." if task == "multilabel" else "Rows off the diagonal are mistakes."
    is_wide = count > _ROOMY_MATRIX and task != "multilabel"
    exhibits = [_exhibit(classification.confusion_matrix(outcomes), caption, is_wide=is_wide)]
    if not outcomes.has_probabilities:
        return exhibits
    each = "" if task == "binary" else " Each line is one class against the rest."
    if len(classification.classes_with_curves(outcomes)):
        exhibits += [
            _exhibit(classification.roc(outcomes), f"The nearer the top left corner, the better.{each}"),
            _exhibit(classification.precision_recall(outcomes), f"What finding more costs in false alarms.{each}"),
        ]
    if outcomes.decision is not None and outcomes.decision.threshold is not None:
        caption = f"The threshold was fixed {'without these rows' if outcomes.role == 'test' else 'on these folds'}."
        exhibits.append(_exhibit(classification.cost_curve(outcomes), caption))
    caption = "On the line, a probability can be taken at its word. Bars are 95% intervals."
    return [*exhibits, _exhibit(classification.calibration(outcomes), caption)]


def top_columns(measured: Importance) -> list[str]:
    """Those that clearly matter, or else the first."""
    clear = [name for name, value, error in measured.table.head(_MOST_DEPENDENCES).rows() if value > error]
    return clear or measured.table["column"].head(1).to_list()


def column_exhibits(diagnostics: Diagnostics, measured: Importance, columns: Sequence[str]) -> list[Exhibit]:
    caption = (
        f"How much worse the model does on {measured.rows:,} held-out rows when a column is shuffled, with 95% "
        "intervals. Columns that say the same thing share the credit."
    )
    if measured.is_screened:
        caption += " There were so many columns that they were first screened in blocks."
    exhibits = [_exhibit(run.importance(measured, diagnostics.scored_rows.colour), caption, "Importance", is_wide=True)]
    moves = [found for name in columns if (found := partial_dependence(diagnostics, name)).curves]
    # On one scale, a column that hardly moves the prediction looks flat.
    every = np.concatenate([np.empty(0), *(curve for found in moves for curve in found.curves.values())])
    for found in moves:
        figure = run.dependence(found, diagnostics.scored_rows.coding.is_classification, (every.min(), every.max()))
        exhibits.append(_exhibit(figure, "", f"The mean prediction, by {found.column.name}"))
    return exhibits
