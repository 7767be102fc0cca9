"""`foldwise evaluate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from foldwise.cli.options import AsJson, Costs, Groups, OrderBy, Positive, Threshold, Weights, parse_costs, parse_groups
from foldwise.cli.reading import with_reading_flags
from foldwise.data.formats.options import ReadOptions
from foldwise.notes import Interface, word_notes


@with_reading_flags
def evaluate(
    model: Annotated[Path, typer.Argument(help="A model file, as `foldwise fit` writes.")],
    file: Annotated[Path, typer.Argument(help="Rows with their targets.")],
    target: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="The target's column in this file, if its name differs from training."),
    ] = None,
    groups: Groups = None,
    order_by: OrderBy = None,
    sample_weight: Weights = None,
    positive: Positive = None,
    costs: Costs = None,
    threshold: Threshold = None,
    as_json: AsJson = False,
    *,
    read: ReadOptions,
) -> None:
    """Score a model on a labelled file, with 95% intervals."""
    from foldwise.cli import terminal
    from foldwise.evaluation.evaluate import score_data
    from foldwise.models.decision import DecisionOptions
    from foldwise.storage.model_file import load_model

    roles = {"groups": parse_groups(groups), "order_by": order_by, "sample_weight": sample_weight}
    options = DecisionOptions(positive, parse_costs(costs), threshold)
    scores = score_data(
        load_model(model), file, y=None, target=target, read=read, metric=None, decision_options=options, roles=roles
    )
    for note in word_notes(scores.note_records, Interface.CLI):
        terminal.show_message(f"Note: {note}")
    if as_json:
        content = {name: score._asdict() for name, score in scores.items()}
        if scores.decision is not None:
            content["decision"] = scores.decision
        print(terminal.as_json(content))
        return
    terminal.show_scores(scores)
    if scores.decision is not None:
        for line in _decision_lines(scores.decision):
            terminal.show(line)


def _decision_lines(decision: dict[str, Any]) -> list[str]:
    lines = ["", 'The positive class is "{positive}": {positives:,} of {rows:,} rows.'.format(**decision)]
    if decision["threshold"] is not None:
        lines.append(f"A row is predicted positive if its probability is at least {decision['threshold']:.4g}.")
    return lines
