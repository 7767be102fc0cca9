"""Scoring a fitted model on a file of any length, a batch at a time."""

from collections.abc import Iterable, Iterator
from itertools import chain
from tempfile import TemporaryFile
from typing import Any

import polars as pl

from foldwise.data.dataset.dataset import ALL_WEIGHTS_ZERO
from foldwise.data.dataset.loading import ColumnNames, RowsWithoutTarget, load_xy, requested_columns, schema_with_target
from foldwise.data.formats.options import ReadOptions
from foldwise.data.table.batches import row_batches
from foldwise.data.table.loading import LoadedTable
from foldwise.errors import InputError, offset_row_errors
from foldwise.evaluation.in_memory import score_model
from foldwise.evaluation.scores import Scores, score_all
from foldwise.evaluation.spill import PredictionSpill
from foldwise.evaluation.unseen_labels import check_unseen_labels
from foldwise.metrics.definitions import built_in_metric
from foldwise.models.decision import DecisionOptions
from foldwise.models.model import Model
from foldwise.notes import Note
from foldwise.progress import progress_bar
from foldwise.wording import MAX_NAMES_NEEDED


def score_file(
    model: Model,
    path: Any,
    target: ColumnNames,
    read: ReadOptions | None,
    metric: str | None,
    decision_options: DecisionOptions,
    roles: dict[str, Any],
) -> Scores:
    """`roles` holds `groups`, `order_by` and `sample_weight`, as column names or `None`."""
    columns = requested_columns(target, roles)
    targets = columns["target"]
    schema = schema_with_target(model.schema, model.coding)
    tables = row_batches(path, schema, read, columns)
    first = next(tables)
    if first.is_last:  # The whole file is one batch.
        data = load_xy(first, None, targets, schema=schema, **roles)
        scores = score_model(model, data, metric, decision_options=decision_options)
        scores.note_records = (*data.notes, *scores.note_records)
        return scores

    tables = chain(iter([first]), tables)
    del first  # So that it is freed once it has been scored.
    model = model.replace(decision=decision_options.resolve(model.coding, model.decision))
    with TemporaryFile() as file:
        spill = PredictionSpill(model, file)
        notes = _spill_labelled_rows(spill, tables, targets, roles)
        notes += check_unseen_labels(model.coding, spill.unseen_labels, spill.n_weighted_rows)
        requested = None if metric is None else built_in_metric(metric, spill.coding, model.decision)
        scores = score_all(spill, requested)
    scores.note_records = (*notes, *scores.note_records)
    return scores


def _spill_labelled_rows(
    spill: PredictionSpill, tables: Iterable[LoadedTable], targets: list[str | int], roles: dict[str, Any]
) -> list[Note]:
    """Add the rows that have a target, and return the notes on reading the file."""
    n_unlabelled = 0
    unlabelled_lines: list[int] = []
    for table in with_progress(tables, "Scoring"):
        is_unlabelled = _lacks_target(table, targets)
        unlabelled_lines += table.lines.filter(is_unlabelled).head(MAX_NAMES_NEEDED - len(unlabelled_lines)).to_list()
        if not is_unlabelled.all():
            with offset_row_errors(spill.n_rows + n_unlabelled):
                spill.add(load_xy(table, None, targets, schema=spill.model.schema, **roles))
        n_unlabelled += int(is_unlabelled.sum())
    if spill.n_rows == 0:
        raise InputError("The target is missing in every row.")
    if spill.n_weighted_rows == 0:
        raise InputError(ALL_WEIGHTS_ZERO)
    notes: list[Note] = list(table.notes)  # The last batch has the notes on all the rows.
    if n_unlabelled:
        notes.append(RowsWithoutTarget(n_unlabelled, table.place, tuple(unlabelled_lines)))
    return notes


def _lacks_target(table: LoadedTable, targets: list[str | int]) -> pl.Series:
    is_null = [table.frame[table.column(name)].is_null() for name in targets]
    return table.frame.select(pl.any_horizontal(is_null)).to_series()


def with_progress(tables: Iterable[LoadedTable], description: str) -> Iterator[LoadedTable]:
    """The same batches, while a progress bar shows how much of the file has been read."""
    with progress_bar(description) as report:
        for table in tables:
            yield table
            if table.fraction_read is not None:
                report(table.fraction_read)
