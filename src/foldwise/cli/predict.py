"""`foldwise predict`."""

from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from foldwise.cli.options import AsJson, Costs, Positive, Threshold, parse_costs
from foldwise.cli.reading import with_reading_flags
from foldwise.data.formats.options import ReadOptions
from foldwise.notes import Interface, word_notes
from foldwise.storage.atomic import SpooledOutput, refuse_to_overwrite, write_files

if TYPE_CHECKING:
    import polars as pl

_JSON_CHUNK_CELLS = 2**16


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
    fitted = load_model(model).with_decision(positive=positive, costs=parse_costs(costs), threshold=threshold)
    if top is not None:
        top = fitted.checked_top(top)
    predictions = FilePredictions(fitted, file, read, keep or [], interval, top)

    # Standard output is spooled, so that an error late in the file leaves nothing printed.
    spooled = SpooledOutput()
    frames = _spool_json_rows(predictions, spooled) if as_json else predictions
    if out:
        write_files({out: csv_chunks(frames)})
    elif as_json:
        deque(frames, maxlen=0)  # Exhaust the iterator.
    else:
        for chunk in csv_chunks(frames):
            spooled.add(chunk)

    notes = word_notes(predictions.notes, Interface.CLI)
    for note in notes:
        terminal.show_message(f"Note: {note}")
    for chunk in _json_document(predictions.n_rows, spooled, notes) if as_json else spooled:
        terminal.show_file(chunk)


def _spool_json_rows(frames: Iterable["pl.DataFrame"], spooled: SpooledOutput) -> Iterator["pl.DataFrame"]:
    """Yield the same frames, and add their rows to `spooled` as the items of a JSON list."""
    from foldwise.cli.terminal import as_json

    separator = ""
    for frame in frames:
        for chunk in frame.iter_slices(1 + _JSON_CHUNK_CELLS // frame.width):
            # The items are indented as in the whole document. The first and last two lines are the wrapper's.
            lines = as_json({"rows": chunk.to_dicts()}).split("\n")[2:-2]
            spooled.add((separator + "\n".join(lines)).encode())
            separator = ",\n"
        yield frame


def _json_document(n_rows: int, json_rows: SpooledOutput, notes: list[str]) -> Iterator[bytes]:
    from foldwise.cli.terminal import as_json

    outline = as_json({"rows": n_rows, "predictions": [], "notes": notes})
    before, _, after = outline.partition("[]")
    yield f"{before}[\n".encode()
    yield from json_rows
    yield f"\n  ]{after}\n".encode()
