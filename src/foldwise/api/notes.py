"""What the user should know about a run, in plain sentences."""

import json
import re
import shlex
from collections.abc import Sequence

import numpy as np

from foldwise.arrays import Array
from foldwise.automl.racing import Contest
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.duplicates import find_repeated_measures
from foldwise.data.dataset.holdout import Fold
from foldwise.data.dataset.row_hashes import RowValues
from foldwise.data.table.schema import Schema
from foldwise.diagnostics.record import Finding
from foldwise.metrics.intervals import is_heavy_tailed
from foldwise.resampling.splits import rare_class_notes

_MOST_NAMES, _FOLDS_LOOKED_AT, _NOTED_LEAK = 30, 25, 0.02
# A loss this far below the baseline's is an exact fit, and its spread is only rounding.
_ROUNDING = 1e-12


def column_notes(schema: Schema) -> list[str]:
    ignored = [column for column in schema.columns if column.kind == "ignored"]
    notes = []
    for reason in dict.fromkeys(column.reason for column in ignored):
        names = [f'"{column.name}"' for column in ignored if column.reason == reason]
        listed = ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")
        notes.append(f"Ignored {listed}: {reason if len(names) == 1 else re.sub('^it ', 'each ', reason)}.")
    return notes


def copy_notes(copies: Array | None, folds: Sequence[Fold], are_bound: bool) -> list[str]:
    if copies is None:
        return []
    count = len(copies) - int(copies.max()) - 1
    found = f"{count:,} of the training rows {'is a duplicate' if count == 1 else 'are duplicates'} of other rows"
    if are_bound:
        return [f"{found}. Duplicates were kept in the same fold."]
    some = (folds[number] for number in range(0, len(folds), -(-len(folds) // _FOLDS_LOOKED_AT)))
    leaked = np.concatenate([np.isin(copies[test], copies[train]) for train, test in some]).mean()
    if leaked < _NOTED_LEAK:
        return []
    return [
        f"{found}, and with the cv, groups or order_by given, about {leaked:.0%} of the held-out rows have one in "
        "training. That flatters the scores, unless new rows will repeat old ones too."
    ]


def specimen_findings(dataset: Dataset, inputs: RowValues) -> list[Finding]:
    if dataset.groups is not None or (found := find_repeated_measures(dataset, inputs)) is None:
        return []
    schema = dataset.schema
    others = [column.name for column in schema.inputs if column.name != found.varying]
    if not schema.named:
        left_out = [place for place, column in enumerate(schema.columns) if column.name not in others]
        how = f"groups=np.delete(X, {left_out}, axis=1)"
    elif len(others) > _MOST_NAMES:
        how = f'groups= a list of every input but "{found.varying}"'
    else:
        flag = ",".join('"{}"'.format(name.replace('"', '""')) if "," in name else name for name in others)
        how = f"groups={json.dumps(others, ensure_ascii=False)} (--groups {shlex.quote(flag)})"
    observation = (
        f'{found.share:.0%} of the rows match another on every input but "{found.varying}", so the training rows may '
        f"be {found.count:,} specimens, each measured repeatedly. The scores then describe specimens that the model "
        "has already seen."
    )
    return [Finding("Repeated specimens", observation, f"To test it on new ones, pass {how}.")]


def contest_notes(contest: Contest) -> list[str]:
    selector, plan = contest.selector, contest.selector.plan
    notes = rare_class_notes(plan.dataset, plan.folds, "were left out of the comparison and the estimate")
    for entrant, reason in contest.unscored.items():
        if not reason.startswith("dropped"):
            notes.append(f'"{entrant.name}" has no score, {reason.rstrip(".")}.')
    if plan.metric.bounds == "positive" and plan.metric.rows is not None:
        answers = plan.predictions(selector.outputs())
        losses, baseline = plan.metric.losses(answers), plan.units.mean(selector.selection.sums[:, 0])
        if answers.mean(losses) > _ROUNDING * baseline and is_heavy_tailed(losses, answers.weights):
            notes.append(
                "The losses are heavy-tailed: a few rows carry much of the error, so the intervals "
                "may be too narrow. Look at the rows that the model missed by most."
            )
    if selector.selection.is_blend:
        notes.append(
            "The estimate is cautious: it describes single models trained on one fold's rows, "
            "while the returned model averages several."
        )
    return notes
