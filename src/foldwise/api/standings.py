"""A contest's outcome as frames: the leaderboard, and every row's held-out prediction."""

from typing import Any

import numpy as np
import polars as pl

from foldwise.arrays import Floats
from foldwise.data.predictions import prediction_frame
from foldwise.data.problem import Problem
from foldwise.data.target import TargetCoding
from foldwise.selection.contest import Contest
from foldwise.selection.judging import Judge

_LEADERBOARD = {
    "model": pl.String,
    "family": pl.String,
    "settings": pl.String,
    "validation": pl.Float64,
    "se": pl.Float64,
    "tied": pl.Boolean,
    "chosen": pl.Boolean,
    "weight": pl.Float64,
    "note": pl.String,
}


def leaderboard(contest: Contest) -> pl.DataFrame:
    judge, verdict = contest.judge, contest.judge.verdict
    units, metric = judge.marking.units, judge.marking.metric
    rows: list[dict[str, Any]] = [
        {"model": entrant.name, "family": entrant.family, "settings": _settings(judge, index)}
        for index, entrant in enumerate(judge.entrants)
    ]
    if verdict.blend is not None:
        for row, coefficient in zip(rows, verdict.blend, strict=True):
            row["weight"] = coefficient / verdict.blend.sum()
        is_classes = judge.marking.dataset.coding.task != "regression"
        settings = f"temperature={1 / verdict.blend.sum():.3g}" if is_classes else ""
        rows.append({"model": "blend", "family": "blend", "settings": settings})
    means, tied = units.mean(verdict.sums), units.is_tied(verdict.sums, verdict.sums[:, verdict.winner])
    errors = metric.report_error(means, units.standard_error(verdict.sums))
    for index, row in enumerate(rows):
        row.update(validation=metric.report(means[index]), se=errors[index])
        row.update(tied=bool(tied[index]), chosen=index == verdict.winner)
    unscored = [
        {"model": entrant.name, "family": entrant.family, "tied": False, "chosen": False, "note": reason}
        for entrant, reason in contest.unscored.items()
    ]
    return pl.DataFrame([rows[index] for index in np.argsort(means, kind="stable")] + unscored, _LEADERBOARD)


def _settings(judge: Judge, index: int) -> str:
    card = judge.cards[index]
    candidate, checkpoint = divmod(int(judge.verdict.columns[index]), card.checkpoints)
    chosen = dict(card.candidates[candidate])
    if members := card.members.get(candidate * card.checkpoints + checkpoint):
        chosen["epoch"] = members[0].predictor.epochs  # type: ignore[attr-defined]
    return ", ".join(
        f"{name}={value:g}" if isinstance(value, float) else f"{name}={value}" for name, value in chosen.items()
    )


def held_out_predictions(judge: Judge, development: Problem, tested: tuple[Problem, Floats] | None) -> pl.DataFrame:
    """`row` counts the table's rows from 0. `fold` is the first that held the row out, from 1, or "test"."""
    marking = judge.marking
    rows, first = np.unique(marking.answer_rows, return_index=True)
    folds = pl.Series(marking.answer_folds[first] + 1).cast(pl.String)
    parts = [_rows_frame(development.take(rows), folds, marking.dataset.coding, marking.by_row(judge.outputs())[rows])]
    if tested is not None:
        parts.append(_rows_frame(tested[0], pl.lit("test"), marking.dataset.coding, tested[1]))
    everyone = pl.DataFrame({"row": np.arange(development.source_rows)})
    return everyone.join(pl.concat(parts), on="row", how="left", maintain_order="left")


def _rows_frame(problem: Problem, fold: pl.Series | pl.Expr, coding: TargetCoding, outputs: Floats) -> pl.DataFrame:
    return prediction_frame(coding, outputs).select(pl.Series("row", problem.positions), fold.alias("fold"), pl.all())
