"""The top of the report: its title, a few plain sentences, and the key numbers."""

from collections.abc import Mapping, Sequence
from math import isnan
from typing import Any, NamedTuple

from foldwise.automl.leaderboard import baseline_row
from foldwise.automl.portfolio import BLEND, FAMILIES
from foldwise.data.dataset.target import TargetCoding
from foldwise.diagnostics.scored_rows import output_names
from foldwise.metrics.definitions import metric_label
from foldwise.report.run_summary import RunSummary, format_interval, format_score
from foldwise.wording import format_number, join_quoted, plural, quoted

_TASK_NAMES = {
    "binary": "binary classification",
    "multiclass": "multiclass classification",
    "multilabel": "multi-label classification",
    "regression": "regression",
}


class Tile(NamedTuple):
    """A key number, set large."""

    label: str
    value: str
    detail: str


def target_title(coding: TargetCoding) -> str:
    """What follows "Predicting" in the title."""
    if len(coding.names) > 2:
        return f"{len(coding.names)} {'labels' if coding.is_classification else 'quantities'}"
    return " and ".join(coding.names) or "the target"


def opening_paragraphs(run: RunSummary) -> list[str]:
    paragraphs = [_describe_task(run), _describe_winner(run.leaderboard), _describe_score(run)]
    return [*paragraphs, *filter(None, [_describe_later_score(run), run.refit_sentence])]


def _describe_task(run: RunSummary) -> str:
    coding = run.coding
    columns = plural(len(run.diagnostics.background.schema.inputs), "column")
    return (
        f"The task is to predict {_describe_target(coding)} from {columns} of {run.result['rows']:,} rows. "
        f"It is treated as {_TASK_NAMES[coding.task]}, since {run.result['task_reason']}. "
        f"So the loss is {_describe_loss(coding)}."
    )


def _describe_target(coding: TargetCoding) -> str:
    name = join_quoted(coding.names) or "the target"
    if coding.is_binary:
        return f"{name}, which is {' or '.join(map(quoted, output_names(coding)))},"
    if coding.is_multiclass:
        return f"{name}, one of {len(coding.classes)} classes,"
    return name


def _describe_loss(coding: TargetCoding) -> str:
    if coding.is_multilabel:
        return f"{coding.loss.label} for each label, since a row may have any number of them"
    return f"{coding.loss.label}, which is lowest when {coding.loss.lowest_when}"


def _describe_winner(leaderboard: Sequence[Mapping[str, Any]]) -> str:
    best = leaderboard[0]
    winner = next(row for row in leaderboard if row["chosen"])
    name = _winner_name(winner, leaderboard)
    n_models = sum(row["family"] != BLEND for row in leaderboard)
    if n_models == 1:
        return f"The only model is {name}."
    reason = ""
    if winner is not best and best is baseline_row(leaderboard):
        reason = ", though the constant guess scored better"
    elif winner is not best and winner["tied"]:
        reason = ", the simplest that is as good as the best"
    return f"Of {n_models} models compared on held-out rows, the winner is {name}{reason}."


def _winner_name(winner: Mapping[str, Any], leaderboard: Sequence[Mapping[str, Any]]) -> str:
    if winner["family"] == BLEND:
        members = [row["model"] for row in leaderboard if row["weight"]]
        return f"a blend of {len(members)} of them" if len(members) > 1 else f"the {members[0]}"
    family = FAMILIES.get(winner["family"])
    return quoted(winner["model"]) if family is None else family.phrase(winner["model"])


def _describe_score(run: RunSummary) -> str:
    headline = run.headline
    metric = headline.metric
    if headline.is_test:
        text = f"On {run.result['test_rows']:,} test rows, which took no part in training or choosing,"
    else:
        text = "By cross-validation, corrected for having chosen the winner,"
    text += f" its {metric_label(metric)} is {format_score(metric, headline.score.value)}"
    if headline.baseline is not None and not isnan(headline.baseline):
        text += f", against {format_score(metric, headline.baseline)} for a constant guess"
    period = "" if run.diagnostics.later is None else " and from the same period"
    text += f". On more rows like these{period}, expect {format_interval(metric, headline.score)} (a 95% interval)."
    bits = run.result["bits"]
    if bits is not None:
        entropy = format_number(bits["entropy"])
        explained = format_number(bits["explained"]) if bits["explained"] > 0 else "none"
        text += f" The target holds {entropy} bits of information, and the model accounts for {explained} of them."
    return text


def _describe_later_score(run: RunSummary) -> str | None:
    later = run.diagnostics.later
    metric = run.headline.metric
    if later is None or metric not in later:
        return None
    return (
        f"On the {later.rows:,} latest rows by {quoted(later.column)}, after training only on earlier ones, its "
        f"{metric_label(metric)} is {format_score(metric, later[metric].value)}."
    )


def key_tiles(run: RunSummary) -> list[Tile]:
    """The headline score, that on later rows, the baseline's, and how much of the target the model explains."""
    headline = run.headline
    metric = headline.metric
    label = f"{'Test' if headline.is_test else 'Estimated'} {metric_label(metric)}"
    tiles = [Tile(label, format_score(metric, headline.score.value), format_interval(metric, headline.score))]
    if (later := run.diagnostics.later) and metric in later:
        value = format_score(metric, later[metric].value)
        tiles.append(Tile("On later rows", value, format_interval(metric, later[metric])))
    if headline.baseline is not None:
        tiles.append(Tile("Constant guess", format_score(metric, headline.baseline), metric_label(metric)))
    bits = run.result["bits"]
    r2 = run.test_scores.get("r2")
    if bits is not None:
        explained = format_number(max(0, bits["explained"]))
        tiles.append(Tile("Bits explained", explained, f"of {format_number(bits['entropy'])}"))
    elif r2 is not None and r2 is not headline.score and not later:
        tiles.append(Tile("Test R²", format_number(r2.value), format_interval("r2", r2)))
    return tiles
