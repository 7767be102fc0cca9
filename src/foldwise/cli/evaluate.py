"""`foldwise evaluate`."""

import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

from foldwise.cli.options import AsJson, Costs, Groups, OrderBy, Positive, Threshold, Weights, cost_pair, group_columns
from foldwise.cli.reading import with_reading_flags
from foldwise.data.formats.options import ReadOptions


@with_reading_flags
def evaluate(
    model: Annotated[Path, typer.Argument(help="A model file, as `foldwise fit` writes.")],
    file: Annotated[Path, typer.Argument(help="Rows with their targets.")],
    target: Annotated[
        list[str] | None, typer.Option(metavar="COL", help="The target, if it had another name in training.")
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
    from foldwise.evaluation import evaluate
    from foldwise.storage.model_file import load_model

    rows: dict[str, Any] = {"groups": group_columns(groups), "order_by": order_by, "sample_weight": sample_weight}
    rule: dict[str, Any] = {"positive": positive, "costs": cost_pair(costs), "threshold": threshold}
    with warnings.catch_warnings(record=True) as notes:
        scores = evaluate.evaluate(load_model(model), file, target=target, read=read, **rows, **rule)
    for note in notes:
        terminal.say(f"Note: {note.message}")
    if as_json:
        decision = {} if scores.decision is None else {"decision": scores.decision}
        print(terminal.as_json({name: score._asdict() for name, score in scores.items()} | decision))
        return
    terminal.show_scores(scores)
    if scores.decision is not None:
        terminal.show()
        terminal.show('The positive class is "{positive}": {positives:,} of {rows:,} rows.'.format(**scores.decision))
        if (least := scores.decision["threshold"]) is not None:
            terminal.show(f"A row gets it from a probability of {least:.4g} up.")
