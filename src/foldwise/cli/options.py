"""Flags that several commands share."""

import csv
from typing import Annotated

import typer

from foldwise.errors import InputError

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
Groups = Annotated[
    list[str] | None,
    typer.Option(metavar="COL", help="Rows that share this value belong together. Several columns remain inputs."),
]
OrderBy = Annotated[str | None, typer.Option(metavar="COL", help="The column that puts the rows in time order.")]
Weights = Annotated[
    str | None, typer.Option("--sample-weight", "--weights", metavar="COL", help="The column of the rows' weights.")
]
Positive = Annotated[
    str | None, typer.Option(metavar="LABEL", help="The class of interest. The default is the rarer of two.")
]
Costs = Annotated[
    str | None, typer.Option(metavar="FN,FP", help="The costs of a false negative and a false positive, such as 5,1.")
]
Threshold = Annotated[
    float | None, typer.Option(help="Predict the positive class if its probability is at least this.")
]


def parse_groups(flags: list[str] | None) -> str | list[str] | None:
    """The columns of `--groups`, which may be repeated or hold a CSV row: a name with a comma goes in double quotes."""
    names = [name for row in csv.reader(flags or ()) for name in row]
    if not names:
        return None
    return names[0] if len(names) == 1 else names


def parse_costs(flag: str | None) -> float | tuple[float, ...] | None:
    """`--costs` as the `costs` argument: the cost of a false negative alone, or a pair."""
    if flag is None:
        return None
    try:
        costs = tuple(map(float, flag.replace(":", ",").split(",")))
    except ValueError:
        raise InputError(
            f'--costs must be those of a false negative and a false positive, such as 5,1, not "{flag}".'
        ) from None
    return costs[0] if len(costs) == 1 else costs
