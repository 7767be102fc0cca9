"""Collecting what a result keeps for its report, and no more."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from foldwise.arrays import Floats, Rows
from foldwise.automl.final_test import EvaluatedTestSet
from foldwise.automl.partition import TrainTestSplit
from foldwise.automl.selector import ModelSelector
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.labelled_data import LabelledData
from foldwise.data.table.ignored_columns import ignored_column_notes
from foldwise.data.table.repeated_identifiers import GroupedByIdentifier
from foldwise.data.table.schema import Schema
from foldwise.data.table.stored import materialize
from foldwise.diagnostics.findings import run_checks
from foldwise.diagnostics.findings.context import CheckContext
from foldwise.diagnostics.holdout_samples import sample_dataset, sample_from_test_set, samples_from_folds
from foldwise.diagnostics.later_rows import FlatteredByShuffling, check_later_rows
from foldwise.diagnostics.record import Diagnostics, Provenance, WorstRows
from foldwise.diagnostics.scored_rows import ScoredRows, sample_rows
from foldwise.evaluation.unseen_labels import encode_for_model
from foldwise.metrics.metric import Metric
from foldwise.metrics.predictions import is_unseen
from foldwise.models.fitted import FittedModel
from foldwise.notes import Note

_MIN_ROWS = 1000
_MAX_ROWS = 50_000
_MAX_OUTPUTS = 500_000
_WORST_ROWS = 10


@dataclass(frozen=True, eq=False)
class _HeldOutPart:
    """The out-of-fold rows or the test rows. `scored` has an entry for each of these `rows` of `data`."""

    data: LabelledData
    rows: Rows
    scored: ScoredRows
    location_prefix: str = ""


def collect_diagnostics(
    fitted: Any,
    selector: ModelSelector,
    split: TrainTestSplit,
    test: EvaluatedTestSet | None,
    notes: Sequence[Note],
    provenance: Provenance,
    n_jobs: int | None,
    metric: Any,
    deadline: float,
) -> Diagnostics:
    """`fitted` is the winner before any refit. `notes` are those that the run has made so far.

    `metric` is the user's argument. No check starts a fit after `deadline`.
    """
    context = CheckContext(selector, split, fitted)
    plan = selector.plan
    dataset = plan.dataset
    parts = [_out_of_fold_part(context)]
    scorable = None if test is None else _scorable_rows(test.data, context.model)
    if test is None or scorable is None:
        background = sample_dataset(dataset, parts[0].rows, plan.seed)
        holdout_samples = samples_from_folds(selector, n_jobs)
    else:
        rows, test_set = scorable
        scored = replace(
            parts[0].scored, targets=test_set.targets, outputs=test.outputs[rows], weights=test_set.weights, role="test"
        )
        parts.append(_HeldOutPart(test.data, rows, scored, "test " if split.has_separate_test else ""))
        holdout_samples = [sample_from_test_set(context.model, test_set, scored.outputs, plan)]
        background = holdout_samples[0].rows

    shown = parts[-1].scored
    n_kept = int(np.clip(_MAX_OUTPUTS // shown.outputs.shape[1], _MIN_ROWS, _MAX_ROWS))
    baseline = selector.baseline.learner.estimator.fit_member(dataset, context.training_rows)
    findings = run_checks(context)
    later = None
    note = check_later_rows(context, metric, n_jobs, deadline)
    if isinstance(note, FlatteredByShuffling):
        findings.insert(0, note)
        later = note.scores
    elif note is not None:
        notes = [*notes, note]
    # An identifier that became the groups has a note of its own.
    grouped_by = {name for each in notes if isinstance(each, GroupedByIdentifier) for name in each.columns}
    columns = [column for column in dataset.schema.columns if column.name not in grouped_by]
    return Diagnostics(
        model=context.model,
        needs=plan.metric.needs,
        n_training_rows=len(context.training_rows),
        n_refit_rows=len(split.all_rows) + (len(test.data) if test is not None and split.has_separate_test else 0),
        scored_rows=shown.take(sample_rows(len(shown), n_kept)),
        n_scored_rows=len(shown),
        baseline_outputs=baseline.outputs(dataset.features, slice(1)),
        worst_rows=_worst_rows(parts, context.loss_metric, dataset.schema),
        holdout_samples=holdout_samples,
        background=background,
        provenance=provenance,
        reading_notes=[*split.all_rows.notes, *ignored_column_notes(columns)],
        findings=findings,
        other_notes=notes,
        later=later,
    )


def _out_of_fold_part(context: CheckContext) -> _HeldOutPart:
    plan = context.selector.plan
    rows = np.flatnonzero(plan.weights)
    scored = ScoredRows(
        plan.dataset.coding,
        plan.dataset.targets[rows],
        plan.by_row(context.selector.oof_outputs)[rows],
        plan.dataset.weights[rows],
        role="validation",
        has_probabilities=context.has_full_response,
        decision=context.model.decision,
    )
    return _HeldOutPart(context.split.train, rows, scored)


def _scorable_rows(test: LabelledData, model: FittedModel) -> tuple[Rows, Dataset] | None:
    """The test rows that have a weight and a label that training saw, as indices and as a dataset."""
    dataset = encode_for_model(test, model)
    rows = np.flatnonzero((dataset.weights > 0) & ~is_unseen(dataset.coding, dataset.targets))
    if not len(rows):
        return None
    return rows, dataset if len(rows) == len(dataset) else dataset.take(rows)


def _worst_rows(parts: list[_HeldOutPart], loss: Metric, schema: Schema) -> WorstRows:
    losses = np.concatenate([part.scored.losses(loss) for part in parts])
    worst = np.argpartition(-losses, min(_WORST_ROWS, len(losses)) - 1)[:_WORST_ROWS]
    worst = worst[np.lexsort((worst, -losses[worst]))]
    worst = worst[losses[worst] > 0]
    n_first = len(parts[0].rows)
    picks = [(parts[0], index) if index < n_first else (parts[1], index - n_first) for index in worst.tolist()]

    scored = parts[0].scored.take(worst[:0])
    if picks:
        scored = replace(
            scored,
            targets=np.stack([part.scored.targets[index] for part, index in picks]),
            outputs=np.stack([part.scored.outputs[index] for part, index in picks]),
            weights=np.stack([part.scored.weights[index] for part, index in picks]),
        )
    locations = [part.location_prefix + part.data.location(part.rows[index]) for part, index in picks]
    inputs = [_cells(materialize(part.data.inputs[part.rows[index : index + 1]]), schema) for part, index in picks]
    return WorstRows(scored, locations, inputs)


def _cells(row: pl.DataFrame | Floats, schema: Schema) -> dict[str, Any]:
    if isinstance(row, pl.DataFrame) and schema.named:
        return row.row(0, named=True)
    values = row.row(0) if isinstance(row, pl.DataFrame) else row[0].tolist()
    return {column.name: value for column, value in zip(schema.columns, values, strict=False)}
