"""`evaluate` on a file, a batch at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from tempfile import TemporaryFile
from typing import Any

import polars as pl

from foldwise.data.dataset.labelled_data import ColumnNames, LabelledData, left_out_note, load_xy, with_targets
from foldwise.data.formats.options import ReadOptions
from foldwise.data.parsing.labels import as_text
from foldwise.data.table.batches import row_batches
from foldwise.data.table.loading import Table
from foldwise.errors import InputError
from foldwise.evaluation.scores import Scores, score_model
from foldwise.evaluation.spill import PredictionSpill
from foldwise.evaluation.streamed_scores import score_ledger
from foldwise.models.decision import DecisionOptions
from foldwise.models.model import Model
from foldwise.progress import progress_bar

_LINES_NOTED = 7


def score_file(
    model: Model,
    path: Any,
    target: ColumnNames,
    read: ReadOptions | None,
    metric: Any,
    decision_options: DecisionOptions,
    **roles: Any,
) -> Scores:
    """Each of `roles` is a column's name, several for `groups`, or `None`."""
    targets = [target] if isinstance(target, str | int) else list(target)
    schema = with_targets(model.schema, model.coding)
    also = [name for name in roles.values() if isinstance(name, str) and name not in targets]
    tables = row_batches(path, schema, read, also, targets)
    first = next(tables)
    if first.is_last:
        problem = load_xy(first, None, targets, **roles)
        scores, notes = score_model(model, problem, metric, decision_options=decision_options), problem.notes
    else:
        model = replace(model, decision=decision_options.resolve(model.coding, model.decision))
        tables = chain(iter([first]), tables)
        del first
        with TemporaryFile() as file:
            ledger = PredictionSpill(model, file, keys_are_times=roles["groups"] is None)
            notes = _fill(ledger, tables, targets, roles)
            scores = score_ledger(ledger, metric)
    scores.notes = (*notes, *scores.notes)
    return scores


def _fill(
    ledger: PredictionSpill, tables: Iterable[Table], targets: list[str | int], roles: dict[str, Any]
) -> tuple[str, ...]:
    """Enter the rows that have a target, and return the notes on reading them."""
    left_out, lines = 0, list[int]()
    for table in _with_progress(tables):
        gaps = table.frame.select(pl.any_horizontal(table.frame[table.column(name)].is_null() for name in targets))
        missing = gaps.to_series()
        left_out, lines = left_out + int(missing.sum()), [*lines, *table.lines.filter(missing)[:_LINES_NOTED]]
        del lines[_LINES_NOTED:]
        if missing.all():
            continue
        batch = load_xy(table, None, targets, **roles)
        if "sample_weight" in batch.roles and (batch.roles["sample_weight"] == 0).all():
            ledger.rows += len(batch)
        else:
            ledger.add(batch, _keys(batch, table))
    if ledger.is_empty:
        weightless = "Every sample_weight is zero, so there is nothing to score."
        raise InputError(weightless if ledger.rows else "The target is missing in every row.")
    return (*table.notes, *([left_out_note(left_out, table.place, lines)] if left_out else []))


def _with_progress(tables: Iterable[Table]) -> Iterator[Table]:
    with progress_bar("Scoring") as report:
        for table in tables:
            yield table
            if table.share is not None:
                report(table.share)


def _keys(batch: LabelledData, table: Table) -> pl.Series | None:
    """Each row's group, or else its time, in a form that is the same in every batch."""
    if (groups := batch.role_columns.get("groups")) is not None:
        names = [groups] if isinstance(groups, str) else groups
        return pl.DataFrame([as_text(table.frame[name]) for name in names]).hash_rows().gather(batch.positions)
    if not isinstance(order := batch.role_columns.get("order_by"), str):
        return None
    times = table.frame[order].gather(batch.positions)
    if times.dtype.is_temporal():
        return times.cast(pl.Datetime("us")).to_physical()
    return times.cast(pl.Float64 if times.dtype.is_numeric() else pl.String)
