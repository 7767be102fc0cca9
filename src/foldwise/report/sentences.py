"""The few plain sentences that a report opens with."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from foldwise.data.formats.cells import join_names, quoted
from foldwise.diagnostics.record import Diagnostics
from foldwise.diagnostics.scored_rows import output_names
from foldwise.report.wording import metric_name, rounded

Summary = Mapping[str, Any]
"""What `Result.to_dict` gives."""

_LOSSES = {
    "binary": "binary cross-entropy, which is lowest when the probability of each outcome is honest",
    "multiclass": "cross-entropy, which is lowest when the probabilities of the classes are honest",
    "multilabel": "binary cross-entropy for each label, since a row may have any number of them",
    "regression": "squared error, which is lowest when the prediction is the true mean",
}
_SHARES = ("accuracy", "balanced_accuracy", "precision", "recall")


def subject(diagnostics: Diagnostics) -> str:
    names = diagnostics.scored_rows.coding.names
    if len(names) > 2:
        return f"{len(names)} {'quantities' if diagnostics.scored_rows.coding.task == 'regression' else 'labels'}"
    return " and ".join(names) or "the target"


def score_text(metric: str, value: float | None) -> str:
    if metric not in _SHARES or value is None or value != value:
        return rounded(value)
    return f"{value:.1%}" if value == 1 or value < 0.9995 else f"{min(value, 0.9999):.2%}"


def opening(summary: Summary, diagnostics: Diagnostics, constant: Mapping[str, float]) -> list[str]:
    """Short paragraphs: the question, the winner, and how good it is."""
    return [_question(summary, diagnostics), _winner(summary), _quality(summary, constant)]


def _question(summary: Summary, diagnostics: Diagnostics) -> str:
    coding, inputs = diagnostics.scored_rows.coding, len(diagnostics.background.schema.inputs)
    target = join_names(map(quoted, coding.names)) or "the target"
    kind = {
        "binary": f", which is {' or '.join(map(quoted, output_names(coding)))},",
        "multiclass": f", one of {len(coding.classes)} classes,",
    }.get(coding.task, "")
    return (
        f"The task is to predict {target}{kind} from {inputs:,} column{'s' * (inputs > 1)} of {summary['rows']:,} "
        f"rows. It is treated as {coding.task.replace('multil', 'multi-l')}"
        f"{'' if coding.task == 'regression' else ' classification'}, since {summary['task_reason']}. "
        f"So the loss is {_LOSSES[coding.task]}."
    )


def _winner(summary: Summary) -> str:
    board = summary["leaderboard"]
    chosen, members = next(row for row in board if row["chosen"]), [row for row in board if row["weight"]]
    if chosen["family"] == "blend":
        heaviest = max(members, key=lambda row: row["weight"])["model"]
        name = f"a blend of {len(members)} of them" if len(members) > 1 else f"the {heaviest}"
    else:
        kinds = {"baseline": "the constant guess", "linear": "the linear model", "given": quoted(chosen["model"])}
        name = kinds.get(chosen["family"], f"the {chosen['model']}")
    count = sum(row["family"] != "blend" for row in board)
    why = "" if chosen is board[0] else ", the simplest that is as good as the best" if chosen["tied"] else ""
    if board[0]["family"] == "baseline" and chosen is not board[0]:
        why = ", though the constant guess scored better"
    if count == 1:
        return f"The only model is {name}."
    return f"Of {count} models compared on held-out rows, the winner is {name}{why}."


def headline_metric(summary: Summary) -> str:
    """The score that people ask for first, unless the user chose by another."""
    if summary["test"] is None or (
        summary["metric"] not in ("mse", "log_loss") and summary["metric"] in summary["test"]
    ):
        return str(summary["metric"])
    if (decision := summary["decision"]) and decision["threshold"] is not None:
        # A threshold gives up accuracy on purpose.
        return "cost" if decision["costs"] else "balanced_accuracy"
    return {"regression": "rmse", "multilabel": "f1"}.get(summary["task"], "accuracy")


def headline_scores(summary: Summary, constant: Mapping[str, float]) -> tuple[str, dict[str, float], float | None]:
    """A metric, the winner's score with its interval, and a constant guess's score."""
    if (metric := headline_metric(summary)) in (summary["test"] or ()):
        return metric, summary["test"][metric], constant.get(metric)
    guess = next(row["validation"] for row in summary["leaderboard"] if row["family"] == "baseline")
    if summary["metric"] == "mse":
        return "rmse", {end: float(np.sqrt(value)) for end, value in summary["estimate"].items()}, float(np.sqrt(guess))
    return summary["metric"], summary["estimate"], guess


def _quality(summary: Summary, constant: Mapping[str, float]) -> str:
    metric, score, guess = headline_scores(summary, constant)
    value, low, high = (score_text(metric, score[end]) for end in ("value", "low", "high"))
    where = f"On {summary['test_rows']:,} test rows, which took no part in training or choosing,"
    if metric not in (summary["test"] or ()):
        where = "By cross-validation, corrected for having chosen the winner,"
    against = "" if guess is None or guess != guess else f", against {score_text(metric, guess)} for a constant guess"
    text = f"{where} its {metric_name(metric)} is {value}{against}. On more rows like these, expect {low} to {high}"
    text += " (a 95% interval)."
    if (bits := summary["bits"]) is not None:
        share = f"accounts for {rounded(bits['explained'])}" if bits["explained"] > 0 else "accounts for none"
        text += f" The target holds {rounded(bits['entropy'])} bits of information, and the model {share} of them."
    return text
