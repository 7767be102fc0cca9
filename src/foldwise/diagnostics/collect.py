"""Gathering what a result keeps for its report, and no more."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from foldwise.arrays import Floats, Rows
from foldwise.automl.selector import ModelSelector
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.labelled_data import LabelledData
from foldwise.data.table.frames import as_array
from foldwise.data.table.schema import Schema
from foldwise.data.table.stored import frame_of
from foldwise.diagnostics.findings import findings_of
from foldwise.diagnostics.findings.review import gives_probabilities
from foldwise.diagnostics.fold_models import sample_of, trials_on_folds
from foldwise.diagnostics.record import Diagnostics, HoldoutSample, Provenance, WorstRows
from foldwise.diagnostics.scored_rows import ScoredRows
from foldwise.errors import InputError
from foldwise.metrics.definitions import Metric, find_metric
from foldwise.models.unwrap import find_model
from foldwise.report.figures.theme import sample_rows

_MOST_ROWS, _MOST_OUTPUTS = 50_000, 500_000
_SURPRISES = 10


@dataclass(frozen=True, eq=False)
class Tested:
    """The test rows, and the winner's outputs on them."""

    problem: LabelledData
    outputs: Floats
    is_separate: bool
    """Whether they came as `test_data`, and so have lines of their own."""


@dataclass(frozen=True, eq=False)
class _Side:
    """The development or the test rows: `outcomes` has a row for each of `rows`."""

    problem: LabelledData
    rows: Rows
    outcomes: ScoredRows
    where: str = ""


def gather_evidence(
    selector: ModelSelector,
    model: Any,
    fitted_rows: Rows,
    development: LabelledData,
    tested: Tested | None,
    origin: Provenance,
    n_jobs: int | None,
) -> Diagnostics:
    """`model` is the winner before any refit."""
    plan, dataset, known = selector.plan, selector.plan.dataset, find_model(model)
    assert known is not None
    rows = np.flatnonzero(plan.weights)
    outputs, traits = plan.by_row(selector.outputs())[rows], (gives_probabilities(selector, model), known.decision)
    held_out = ScoredRows(dataset.coding, dataset.targets[rows], outputs, dataset.weights[rows], "validation", *traits)
    sides = [_Side(development, rows, held_out)]
    if tested is None or (test := _scorable(tested, dataset)) is None:
        trials, sample = trials_on_folds(selector, n_jobs), sample_of(dataset, rows, plan.seed)
    else:
        rows, labelled = test
        outcomes = replace(held_out, targets=labelled.targets, outputs=tested.outputs[rows], weights=labelled.weights)
        sides.append(_Side(tested.problem, rows, replace(outcomes, role="test"), "test " * tested.is_separate))
        sample = sample_of(labelled, labelled.rows, plan.seed)
        trials = [HoldoutSample(known, sample)]
    shown = sides[-1].outcomes
    baseline = next(entrant.estimator for entrant in selector.entrants if entrant.family == "baseline")
    return Diagnostics(
        outcomes=shown.take(sample_rows(len(shown), min(_MOST_ROWS, max(1000, _MOST_OUTPUTS // outputs.shape[1])))),
        scored_rows=len(shown),
        constant=baseline.fit_member(dataset, fitted_rows).outputs(dataset.features, slice(1)),
        surprises=_surprises(sides, find_metric(None if traits[0] else "accuracy", dataset), dataset.schema),
        model=known,
        needs=plan.metric.needs,
        trials=trials,
        sample=sample,
        training_rows=len(fitted_rows),
        findings=findings_of(selector, model, fitted_rows),
        origin=origin,
    )


def _scorable(tested: Tested, trained: Dataset) -> tuple[Rows, Dataset] | None:
    """The test rows that have a weight, and a label that training saw."""
    problem, coding = tested.problem, trained.coding
    is_kept = problem.roles.get("sample_weight", np.ones(len(problem))) > 0
    with suppress(InputError):
        return (rows := np.flatnonzero(is_kept)), problem.take(rows).dataset(coding, trained.schema)
    known = set(coding.classes.tolist())
    rows = np.flatnonzero(is_kept & [label in known for label in as_array(problem.target).ravel().tolist()])
    return (rows, problem.take(rows).dataset(coding, trained.schema)) if len(rows) else None


def _surprises(sides: list[_Side], loss: Metric, schema: Schema) -> WorstRows:
    losses = np.concatenate([side.outcomes.losses(loss) for side in sides])
    worst = np.argpartition(-losses, min(_SURPRISES, len(losses)) - 1)[:_SURPRISES]
    worst = worst[np.lexsort((worst, -losses[worst]))]
    first = len(sides[0].rows)
    picks = [(sides[0], n) if n < first else (sides[1], n - first) for n in worst[losses[worst] > 0].tolist()]
    outcomes = sides[0].outcomes.take(worst[:0])
    if picks:
        names = ("targets", "outputs", "weights")
        parts: dict[str, Any] = {
            name: np.stack([getattr(side.outcomes, name)[n] for side, n in picks]) for name in names
        }
        outcomes = replace(outcomes, **parts)
    cells = [_cells(frame_of(side.problem.inputs[side.rows[n : n + 1]]), schema) for side, n in picks]
    return WorstRows(outcomes, [side.where + _place(side.problem, side.rows[n]) for side, n in picks], cells)


def _place(problem: LabelledData, row: int) -> str:
    """A frame's or an array's rows count from 1."""
    position, table = int(problem.positions[row]), problem.table
    return f"row {position + 1}" if table is None else f"{table.place} {table.lines[position]}"


def _cells(row: pl.DataFrame | Floats, schema: Schema) -> dict[str, Any]:
    if isinstance(row, pl.DataFrame) and schema.named:
        return row.row(0, named=True)
    values = row.row(0) if isinstance(row, pl.DataFrame) else row[0].tolist()
    return {column.name: value for column, value in zip(schema.columns, values, strict=False)}
