"""What the user should know about a run, in plain sentences."""

from foldwise.data.schema import Schema
from foldwise.selection.contest import Contest
from foldwise.selection.intervals import is_heavy_tailed
from foldwise.selection.splits import rare_class_notes


def column_notes(schema: Schema) -> list[str]:
    ignored = [column for column in schema.columns if column.kind == "ignored"]
    notes = []
    for reason in dict.fromkeys(column.reason for column in ignored):
        names = [f'"{column.name}"' for column in ignored if column.reason == reason]
        listed = ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")
        notes.append(f"Ignored {listed}: {reason}.")
    return notes


def contest_notes(contest: Contest) -> list[str]:
    judge, marking = contest.judge, contest.judge.marking
    notes = rare_class_notes(marking.dataset, marking.folds)
    for entrant, reason in contest.unscored.items():
        if not reason.startswith("dropped"):
            notes.append(f'"{entrant.name}" has no score, {reason.rstrip(".")}.')
    if marking.metric.bounds == "positive" and marking.metric.rows is not None:
        answers = marking.answers(judge.outputs())
        if is_heavy_tailed(marking.metric.losses(answers), answers.weights):
            notes.append(
                f"The losses are heavy-tailed: a few rows carry much of the {marking.metric.name}, so its intervals "
                "may be too narrow. Look at the rows that the model missed by most."
            )
    if judge.verdict.is_blend:
        notes.append(
            "The estimate is cautious: it describes single models trained on one fold's rows, "
            "while the returned model averages several."
        )
    return notes
