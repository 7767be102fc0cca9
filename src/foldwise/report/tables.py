"""The report's tables, with every cell formatted as text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from foldwise.diagnostics.record import WorstRows
from foldwise.diagnostics.scored_rows import ScoredRows, output_names
from foldwise.metrics.definitions import metric_label
from foldwise.report.run_summary import RunSummary, format_interval, format_score
from foldwise.wording import format_number

_MAX_CELL_LENGTH = 80


@dataclass(frozen=True)
class TextColumn:
    header: str
    cells: Sequence[str]
    is_numeric: bool = False
    """Numeric columns are aligned to the right."""


@dataclass(frozen=True)
class TextTable:
    columns: Sequence[TextColumn]
    highlighted_row: int | None = None

    @property
    def n_rows(self) -> int:
        return len(self.columns[0].cells)


def scores_table(run: RunSummary) -> TextTable:
    """Every metric's estimate, test score and score on later rows, as far as the run has them, and the baseline's."""
    metrics = run.scored_metrics
    columns = [TextColumn("Metric", [_capitalise_first(metric_label(metric)) for metric in metrics])]
    for heading, scores in run.score_columns.items():
        values = [format_score(metric, scores[metric].value if metric in scores else None) for metric in metrics]
        intervals = [format_interval(metric, scores[metric]) if metric in scores else "" for metric in metrics]
        columns.append(TextColumn(heading, values, is_numeric=True))
        columns.append(TextColumn("95% interval", intervals, is_numeric=True))
    baselines = [format_score(metric, run.baseline_scores.get(metric)) for metric in metrics]
    return TextTable([*columns, TextColumn("Constant guess", baselines, is_numeric=True)])


def _capitalise_first(text: str) -> str:
    """Unlike `str.capitalize`, this leaves "ROC AUC" alone."""
    return text[:1].upper() + text[1:]


def leaderboard_table(run: RunSummary) -> TextTable:
    rows = run.leaderboard
    scores = [format_number(row["validation"], 4) for row in rows]
    columns = [
        TextColumn("Model", [row["model"] for row in rows]),
        TextColumn(f"Validation {metric_label(run.metric)}", scores, is_numeric=True),
        TextColumn("± se", [format_number(row["se"], 2) for row in rows], is_numeric=True),
        TextColumn("In blend", [f"{row['weight']:.0%}" if row["weight"] else "" for row in rows], is_numeric=True),
        TextColumn("Standing", [_status(row) for row in rows]),
        TextColumn("Settings", [row["settings"] or "" for row in rows]),
    ]
    return TextTable(columns, highlighted_row=[row["chosen"] for row in rows].index(True))


def _status(row: Mapping[str, Any]) -> str:
    if row["note"]:
        return str(row["note"])
    if row["chosen"]:
        return "chosen"
    return "tied" if row["tied"] else ""


def columns_table(run: RunSummary) -> TextTable:
    """How each of the data's columns was read."""
    rows = run.result["columns"]
    means = [format_number(row["mean"], 4) if "mean" in row else "" for row in rows]
    remarks = ["target" if row["name"] in run.coding.names else row.get("reason", "") for row in rows]
    columns = [
        TextColumn("Column", [row["name"] for row in rows]),
        TextColumn("Read as", [row["kind"] for row in rows]),
        TextColumn("Missing", [f"{row['missing']:,}" for row in rows], is_numeric=True),
        TextColumn("Mean", means, is_numeric=True),
        TextColumn("Remark", remarks),
    ]
    return TextTable(columns)


def worst_rows_table(worst: WorstRows, input_names: Sequence[str]) -> TextTable:
    """The held-out rows with the highest loss, each with its values of the inputs that are named."""
    scored = worst.scored_rows
    predictions = _class_columns(scored) if scored.coding.is_classification else _regression_columns(scored)
    inputs = [_input_column(name, [row.get(name) for row in worst.inputs]) for name in input_names]
    return TextTable([TextColumn("Where", worst.locations), *predictions, *inputs])


def _regression_columns(scored: ScoredRows) -> list[TextColumn]:
    """Of several targets, each row shows the one with the largest error."""
    rows = np.arange(len(scored))
    worst_targets = abs(scored.targets - scored.predicted_values).argmax(axis=1)
    actual = scored.targets[rows, worst_targets]
    predicted = scored.predicted_values[rows, worst_targets]
    errors = actual - predicted
    # Show three digits past those on which the prediction and the actual value agree.
    agreeing_digits = np.log10(abs(actual) + 1e-300) - np.log10(abs(errors) + 1e-300)
    digits = np.clip(3 + agreeing_digits, 4, 12).astype(int).tolist()
    columns = [
        TextColumn("Actual", list(map(format_number, actual, digits)), is_numeric=True),
        TextColumn("Predicted", list(map(format_number, predicted, digits)), is_numeric=True),
        TextColumn("Error", list(map(format_number, errors)), is_numeric=True),
    ]
    names = output_names(scored.coding)
    if len(names) > 1:
        columns.insert(0, TextColumn("Target", [names[target] for target in worst_targets], is_numeric=True))
    return columns


def _class_columns(scored: ScoredRows) -> list[TextColumn]:
    names = np.array(output_names(scored.coding))
    actual = [_join_labels(names[indicators]) for indicators in scored.label_indicators]
    predicted = [_join_labels(np.atleast_1d(names[labels])) for labels in scored.predicted_labels]
    if scored.has_probabilities and not scored.coding.is_multilabel:
        confidences = scored.probabilities[np.arange(len(scored)), scored.predicted_labels]
        predicted = [
            f"{label} ({_format_probability(confidence)})"
            for label, confidence in zip(predicted, confidences, strict=True)
        ]
    columns = [TextColumn("Labelled", actual), TextColumn("Predicted", predicted)]
    if scored.has_probabilities:
        columns.append(TextColumn("Bits", [f"{bits:.1f}" for bits in scored.cross_entropy_bits], is_numeric=True))
    return columns


def _join_labels(labels: Any) -> str:
    return ", ".join(labels) or "(none)"


def _format_probability(probability: float) -> str:
    return ">99%" if probability >= 0.995 else f"{probability:.0%}"


def _input_column(name: str, values: Sequence[Any]) -> TextColumn:
    is_numeric = all(isinstance(value, int | float | None) for value in values)
    return TextColumn(name, [_format_input(value) for value in values], is_numeric)


def _format_input(value: Any) -> str:
    is_missing = value is None or value != value  # NaN, of whatever type.
    if is_missing:
        return "–"
    if isinstance(value, float):
        return f"{value:.7g}" if abs(value) < 1e7 else f"{value:.12g}"
    text = str(value)
    return text if len(text) <= _MAX_CELL_LENGTH else f"{text[: _MAX_CELL_LENGTH - 1]}…"
