"""A contest's outcome as frames: the leaderboard, and every row's held-out prediction."""

import re
from typing import Any

import numpy as np
import polars as pl

from foldwise.arrays import Array, Floats
from foldwise.automl.racing import Contest
from foldwise.automl.selector import ModelSelector
from foldwise.data.dataset.labelled_data import LabelledData
from foldwise.data.parsing.missing import blanked
from foldwise.data.table.frames import as_array, column_names
from foldwise.data.table.schema import Schema
from foldwise.diagnostics.collect import Tested
from foldwise.evaluation.prediction_table import beside, prediction_frame, target_columns
from foldwise.models.unwrap import find_model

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
    selector, selection = contest.selector, contest.selector.selection
    units, metric = selector.plan.units, selector.plan.metric
    rows: list[dict[str, Any]] = [
        {"model": entrant.name, "family": entrant.family, "settings": _settings(selector, index)}
        for index, entrant in enumerate(selector.entrants)
    ]
    if selection.blend is not None:
        for row, coefficient in zip(rows, selection.blend, strict=True):
            row["weight"] = coefficient / selection.blend.sum()
        is_classes = selector.plan.dataset.coding.is_classification
        settings = f"temperature={1 / selection.blend.sum():.3g}" if is_classes else ""
        rows.append({"model": "blend", "family": "blend", "settings": settings})
    means, tied = units.mean(selection.sums), units.is_tied(selection.sums, selection.sums[:, selection.winner])
    errors = metric.report_error(means, units.standard_error(selection.sums))
    for index, row in enumerate(rows):
        row.update(validation=metric.report(means[index]), se=errors[index])
        row.update(tied=bool(tied[index]), chosen=index == selection.winner)
    unscored = [
        {"model": entrant.name, "family": entrant.family, "tied": False, "chosen": False, "note": reason}
        for entrant, reason in contest.unscored.items()
    ]
    return pl.DataFrame([rows[index] for index in np.argsort(means, kind="stable")] + unscored, _LEADERBOARD)


def _settings(selector: ModelSelector, index: int) -> str:
    card = selector.cards[index]
    candidate, checkpoint = divmod(int(selector.selection.columns[index]), card.checkpoints)
    chosen = dict(card.candidates[candidate])
    if members := card.members.get(candidate * card.checkpoints + checkpoint):
        chosen["epoch"] = members[0].predictor.epochs  # type: ignore[attr-defined]
    return ", ".join(
        f"{name}={value:g}" if isinstance(value, float) else f"{name}={value}" for name, value in chosen.items()
    )


def held_out_predictions(
    selector: ModelSelector, problem: LabelledData, development: LabelledData, model: Any, tested: Tested | None
) -> pl.DataFrame:
    """`row` counts the table's rows from 0. `fold` is the first that held the row out, from 1, or "test"."""
    known, table, count = find_model(model), problem.table, problem.source_rows
    assert known is not None
    assert known.schema is not None
    outputs, folds = _in_table_order(selector, development, tested, count)
    names = pl.Series("fold", [*map(str, range(1, len(selector.plan.folds) + 1)), "test"])
    predicted = prediction_frame(known.coding, outputs, known.decode(outputs), known.coding.probabilities)
    has_none = pl.Series(folds < 0)
    columns = [*(blanked(series, has_none) for series in (names.gather(folds), *predicted)), *_actual(problem)]
    places = [pl.Series("row", np.arange(count) if table is None or table.positions is None else table.positions)]
    places += [] if table is None else [table.lines]
    identifiers = _identifiers(problem, known.schema)
    renamed = beside(identifiers, pl.DataFrame([*places, *columns])).get_columns()[: len(identifiers)]
    return pl.DataFrame([*places, *renamed, *columns])


def _in_table_order(
    selector: ModelSelector, development: LabelledData, tested: Tested | None, count: int
) -> tuple[Floats, Array]:
    """Each row's outputs, and the number of its fold. The test rows' is one past the last, and −1 is none."""
    plan, answers = selector.plan, selector.outputs()
    rows, first = np.unique(plan.oof_rows, return_index=True)
    outputs, folds, positions = np.zeros((count, answers.shape[1])), np.full(count, -1), development.positions[rows]
    outputs[positions], folds[positions] = plan.by_row(answers)[rows], plan.oof_folds[first]
    if tested is not None and not tested.is_separate:
        outputs[tested.problem.positions], folds[tested.problem.positions] = tested.outputs, len(plan.folds)
    return outputs, folds


def _actual(problem: LabelledData) -> list[pl.Series]:
    """A copy, since the user may change the original, with nulls for the rows that were left out."""
    columns = target_columns("actual", column_names(problem.target), as_array(problem.target))
    picks = pl.Series(dtype=pl.UInt32).clear(problem.source_rows).scatter(problem.positions, np.arange(len(problem)))
    return [series.gather(picks) for series in columns]


def _identifiers(problem: LabelledData, schema: Schema) -> list[pl.Series]:
    """The columns that say who a row is: those ignored as identifiers or on request, and that of the groups."""
    if (table := problem.table) is None:
        return []
    names = {column.name for column in schema.columns if _NAMES_A_ROW.search(column.reason)}
    if isinstance(groups := problem.role_columns.get("groups"), str):
        names.add(groups)
    columns = (table.as_written(name) for name in table.frame.columns if name in names)
    # Numbers may lie in the memory of the user's frame.
    return [series.gather(np.arange(len(series))) if series.dtype.is_numeric() else series for series in columns]
