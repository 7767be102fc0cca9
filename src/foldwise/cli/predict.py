"""`foldwise predict`."""

from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from foldwise.cli.options import AsJson, Costs, Positive, Threshold, cost_pair
from foldwise.cli.reading import with_reading_flags
from foldwise.data.formats.options import ReadOptions
from foldwise.storage.atomic import Spool, refuse_to_overwrite, write_files

if TYPE_CHECKING:
    import polars as pl

    from foldwise.evaluation.predict import FilePredictions

_JSON_CELLS = 2**16


@with_reading_flags
def predict(
    model: Annotated[Path, typer.Argument(help="A model file, as `foldwise fit` writes.")],
    file: Annotated[
        Path, typer.Argument(help="The rows to predict: a file, a folder of Parquet, or - for standard input.")
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the CSV here, not to standard output.")
    ] = None,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="COL", help="A column to copy to the output. May be repeated.")
    ] = None,
    interval: Annotated[
        float | None, typer.Option(metavar="LEVEL", help="Add each row's prediction interval, such as 0.95.")
    ] = None,
    top: Annotated[
        int | None, typer.Option(metavar="K", help="Give the K likeliest classes, not every class's probability.")
    ] = None,
    positive: Positive = None,
    costs: Costs = None,
    threshold: Threshold = None,
    as_json: AsJson = False,
    *,
    read: ReadOptions,
) -> None:
    """Predict each row of a file, in order, and mark those that are unlike the training rows."""
    from foldwise.cli import terminal
    from foldwise.evaluation.predict import FilePredictions
    from foldwise.evaluation.prediction_table import csv_chunks
    from foldwise.storage.model_file import load_model

    refuse_to_overwrite([out] if out else [], [model, file])
    fitted = load_model(model).with_decision(positive=positive, costs=cost_pair(costs), threshold=threshold)
    top = None if top is None else fitted.checked_top(top)
    predictions, records = FilePredictions(fitted, file, read, keep or [], interval, top), Spool()
    frames = _recorded(predictions, records) if as_json else predictions
    lines = csv_chunks(frames)
    if out:
        write_files({out: lines})
    elif as_json:
        deque(frames, maxlen=0)
    shown = Spool(() if out or as_json else lines)
    for note in predictions.notes:
        terminal.say(f"Note: {note}")
    for chunk in _as_json(predictions, records) if as_json else shown:
        terminal.show_file(chunk)


def _recorded(frames: Iterable["pl.DataFrame"], records: Spool) -> Iterator["pl.DataFrame"]:
    """The same frames, while `records` gets their rows as the items of a JSON list."""
    from foldwise.cli.terminal import as_json

    comma = ""
    for frame in frames:
        for part in frame.iter_slices(1 + _JSON_CELLS // frame.width):
            items = as_json({"rows": part.to_dicts()}).split("\n")[2:-2]
            records.add((comma + "\n".join(items)).encode())
            comma = ",\n"
        yield frame


def _as_json(predictions: "FilePredictions", records: Spool) -> Iterator[bytes]:
    from foldwise.cli.terminal import as_json

    outline = as_json({"rows": predictions.rows, "predictions": [], "notes": predictions.notes})
    before, _, after = outline.partition("[]")
    yield f"{before}[\n".encode()
    yield from records
    yield f"\n  ]{after}\n".encode()
