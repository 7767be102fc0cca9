"""`foldwise predict`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from foldwise.cli.options import AsJson
from foldwise.cli.reading import with_reading_flags
from foldwise.data.reading.options import ReadOptions
from foldwise.storage.atomic import refuse_to_overwrite, write_files

if TYPE_CHECKING:
    import polars as pl

    from foldwise.models.model import Model


@with_reading_flags
def predict(
    model: Annotated[Path, typer.Argument(help="A model file, as `foldwise fit` writes.")],
    file: Annotated[Path, typer.Argument(help="The rows to predict, or - for standard input.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the CSV here, not to standard output.")
    ] = None,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="COL", help="A column to copy to the output. May be repeated.")
    ] = None,
    as_json: AsJson = False,
    *,
    read: ReadOptions,
) -> None:
    """Predict each row of a file, in order."""
    from foldwise.cli import terminal
    from foldwise.data.predictions import csv_bytes
    from foldwise.storage.model_file import load

    refuse_to_overwrite([out] if out else [], [model, file])
    loaded = load(model)
    predictions, notes = _predict_file(getattr(loaded, "model_", loaded), file, read, keep or [])
    for note in notes:
        terminal.say(f"Note: {note}")
    if out:
        write_files({out: csv_bytes(predictions)})
    if as_json:
        print(terminal.as_json({"rows": len(predictions), "predictions": predictions.to_dicts(), "notes": notes}))
    elif not out:
        terminal.show_file(csv_bytes(predictions))


def _predict_file(model: "Model", file: Path, read: ReadOptions, keep: list[str]) -> tuple["pl.DataFrame", list[str]]:
    from foldwise.data.limits import require_memory
    from foldwise.data.predictions import beside, prediction_frame
    from foldwise.data.table import load_rows

    table = load_rows(file, model.schema, read)
    kept = [table.as_written(name) for name in dict.fromkeys(map(table.column, keep))]
    # Each output is held as a logit, a probability and some twenty characters.
    require_memory(64 * len(table.frame) * model.coding.outputs, "Writing these predictions", "Split the file.")
    predictions = prediction_frame(model.coding, model.outputs(model.schema.features(table.frame)))
    return beside(kept, predictions), list(table.notes)
