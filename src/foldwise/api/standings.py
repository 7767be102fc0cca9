"""A contest's outcome as frames: the leaderboard, and every row's held-out prediction."""

import re
from typing import Any

import numpy as np
import polars as pl

from foldwise.api.evidence import Tested
from foldwise.arrays import Rows
from foldwise.data.frames import as_array, column_names
from foldwise.data.predictions import beside, prediction_frame, target_columns
from foldwise.data.problem import Problem
from foldwise.data.schema import Schema
from foldwise.selection.contest import Contest
from foldwise.selection.evaluation import summaries_of
from foldwise.selection.judging import Judge

_NAMES_A_ROW = re.compile("identifier|numbers the rows|index|on request")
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


def held_out_predictions(
    judge: Judge, problem: Problem, development: Problem, model: Any, tested: Tested | None
) -> pl.DataFrame:
    """`row` counts the table's rows from 0. `fold` is the first that held the row out, from 1, or "test"."""
    marking, known = judge.marking, summaries_of(model)
    assert known is not None
    rows, first = np.unique(marking.answer_rows, return_index=True)
    positions, outputs = development.positions[rows], marking.by_row(judge.outputs())[rows]
    folds, test = marking.answer_folds[first], len(marking.folds)
    if tested is not None and not tested.is_separate:
        positions, outputs = np.append(positions, tested.problem.positions), np.vstack([outputs, tested.outputs])
        folds = np.append(folds, np.full(len(tested.outputs), test))
    names = pl.Series("fold", [*map(str, range(1, test + 1)), "test"])
    predicted = [
        names.gather(folds),
        *prediction_frame(known.coding, outputs, known.decode(outputs), known.coding.probabilities),
    ]
    actual = target_columns("actual", column_names(problem.target), as_array(problem.target))
    table, count = problem.table, problem.source_rows
    places = [pl.Series("row", np.arange(count) if table is None or table.positions is None else table.positions)]
    places += [] if table is None else [table.lines]
    columns = [*places, *_spread(predicted, positions, count), *_spread(actual, problem.positions, count)]
    identifiers = _identifiers(problem, known.schema)
    named = beside(identifiers, pl.DataFrame(columns)).get_columns()[: len(identifiers)]
    return pl.DataFrame([*places, *named, *columns[len(places) :]])


def _spread(columns: list[pl.Series], positions: Rows, count: int) -> list[pl.Series]:
    """Each value at its position among `count` rows, with nulls elsewhere."""
    sources = np.full(count, np.nan)
    sources[positions] = np.arange(len(positions))
    picks = pl.Series(sources, nan_to_null=True).cast(pl.UInt32)
    return [series.gather(picks) for series in columns]


def _identifiers(problem: Problem, schema: Schema) -> list[pl.Series]:
    """The columns that say who a row is: those ignored as identifiers or on request, and that of the groups."""
    if (table := problem.table) is None:
        return []
    names = {column.name for column in schema.columns if _NAMES_A_ROW.search(column.reason)}
    if isinstance(groups := problem.role_columns.get("groups"), str):
        names.add(groups)
    return [table.as_written(name) for name in table.frame.columns if name in names]
