"""The report's tables, as text in cells."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import log
from typing import Any

import numpy as np

from foldwise.diagnostics.record import Diagnostics
from foldwise.diagnostics.scored_rows import ScoredRows, output_names
from foldwise.metrics.definitions import find_metric, metrics_for
from foldwise.metrics.pooled import Predictions
from foldwise.report.sentences import Summary, score_text
from foldwise.report.wording import metric_name, rounded

_LONGEST_CELL = 80


@dataclass(frozen=True)
class Table:
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric: Sequence[int] = ()
    """The columns that are set to the right."""
    emphasised: int | None = None


def constant_scores(diagnostics: Diagnostics) -> dict[str, float]:
    """What a constant guess scores on the rows that the figures are drawn from."""
    rows, same = diagnostics.scored_rows, np.zeros(len(diagnostics.scored_rows), np.intp)
    answers = Predictions(rows.coding, rows.targets, diagnostics.baseline_outputs[same], rows.weights, same, same)
    metrics = metrics_for(rows.coding, rows.decision)
    return {metric.name: float(metric.report(metric.mean_loss(answers))) for metric in metrics}


def scores_table(summary: Summary, constant: Mapping[str, float]) -> Table | None:
    if summary["test"] is None:
        return None
    rows = [
        [
            _capitalised(metric_name(metric)),
            score_text(metric, score["value"]),
            f"{score_text(metric, score['low'])} to {score_text(metric, score['high'])}",
            score_text(metric, constant.get(metric)),
        ]
        for metric, score in summary["test"].items()
    ]
    return Table(("Metric", "Test score", "95% interval", "Constant guess"), rows, (1, 2, 3))


def leaderboard_table(summary: Summary) -> Table:
    board = summary["leaderboard"]
    rows = [
        [
            row["model"],
            rounded(row["validation"], 4),
            rounded(row["se"], 2),
            f"{row['weight']:.0%}" if row["weight"] else "",
            row["note"] or ("chosen" if row["chosen"] else "tied" if row["tied"] else ""),
            row["settings"] or "",
        ]
        for row in board
    ]
    headers = ("Model", f"Validation {metric_name(summary['metric'])}", "± se", "In blend", "Standing", "Settings")
    return Table(headers, rows, (1, 2, 3), [row["chosen"] for row in board].index(True))


def columns_table(summary: Summary, targets: Sequence[str]) -> Table:
    def remark(column: Mapping[str, Any]) -> str:
        return "target" if column["name"] in targets else column.get("reason", "")

    rows = [
        [c["name"], c["kind"], f"{c['missing']:,}", rounded(c["mean"], 4) if "mean" in c else "", remark(c)]
        for c in summary["columns"]
    ]
    return Table(("Column", "Read as", "Missing", "Mean", "Remark"), rows, (2, 3))


def surprises_table(diagnostics: Diagnostics, columns: Sequence[str]) -> Table:
    """`columns` are the inputs to show beside each row."""
    surprises = diagnostics.worst_rows
    outcomes = surprises.scored_rows
    answers = _quantities(outcomes) if not outcomes.coding.is_classification else _classes(diagnostics)
    cells = {"Where": surprises.locations, **answers}
    inputs = [[_cell(row.get(name)) for row in surprises.inputs] for name in columns]
    numeric = [place for place, name in enumerate(cells) if name != "Where" and (name == "Bits" or "Error" in cells)]
    for place, name in enumerate(columns, len(cells)):
        numeric += [place] * all(isinstance(row.get(name), int | float | None) for row in surprises.inputs)
    return Table([*cells, *columns], list(zip(*cells.values(), *inputs, strict=True)), numeric)


def _quantities(outcomes: ScoredRows) -> dict[str, list[str]]:
    """Of several targets, the one that each row missed by most."""
    rows, worst = np.arange(len(outcomes)), abs(outcomes.targets - outcomes.outputs).argmax(axis=1)
    actual, predicted = outcomes.targets[rows, worst], outcomes.outputs[rows, worst]
    which = {"Target": [output_names(outcomes.coding)[n] for n in worst]} if outcomes.coding.outputs > 1 else {}
    # A prediction needs enough digits to show how it differs.
    closeness = np.log10(abs(actual) + 1e-300) - np.log10(abs(actual - predicted) + 1e-300)
    digits = np.clip(3 + closeness, 4, 12).astype(int).tolist()
    return which | {
        "Actual": list(map(rounded, actual, digits)),
        "Predicted": list(map(rounded, predicted, digits)),
        "Error": [rounded(value) for value in actual - predicted],
    }


def _classes(diagnostics: Diagnostics) -> dict[str, list[str]]:
    outcomes = diagnostics.worst_rows.scored_rows
    names, is_multilabel = np.array(output_names(outcomes.coding)), outcomes.coding.is_multilabel
    predicted = [", ".join(np.atleast_1d(names[decision])) or "(none)" for decision in outcomes.decisions]
    cells = {"Labelled": [", ".join(names[has]) or "(none)" for has in outcomes.memberships], "Predicted": predicted}
    if not outcomes.has_probabilities:
        return cells
    if not is_multilabel:
        chances = outcomes.probabilities[np.arange(len(outcomes)), outcomes.decisions]
        cells["Predicted"] = [f"{name} ({_chance(chance)})" for name, chance in zip(predicted, chances, strict=True)]
    nats = outcomes.losses(find_metric(None, diagnostics.background)) * (len(names) if is_multilabel else 1)
    return cells | {"Bits": [f"{value / log(2):.1f}" for value in nats]}


def _chance(probability: float) -> str:
    return ">99%" if probability >= 0.995 else f"{probability:.0%}"


def _cell(value: Any) -> str:
    if value is None or value != value:
        return "–"
    text = f"{value:.{7 if abs(value) < 1e7 else 12}g}" if isinstance(value, float) else str(value)
    return text if len(text) <= _LONGEST_CELL else f"{text[: _LONGEST_CELL - 1]}…"


def _capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
