"""`foldwise predict`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from foldwise.cli.options import AsJson, Costs, Positive, Threshold, cost_pair
from foldwise.cli.reading import with_reading_flags
from foldwise.data.reading.options import ReadOptions
from foldwise.storage.atomic import refuse_to_overwrite, write_files

if TYPE_CHECKING:
    import polars as pl

    from foldwise.data.table import Table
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
    interval: Annotated[
        float | None, typer.Option(metavar="LEVEL", help="Add each row's prediction interval, such as 0.95.")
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
    from foldwise.data.predictions import csv_bytes
    from foldwise.storage.model_file import load

    refuse_to_overwrite([out] if out else [], [model, file])
    loaded = load(model)
    fitted = getattr(loaded, "model_", loaded).with_decision(
        positive=positive, costs=cost_pair(costs), threshold=threshold
    )
    predictions, notes = _predict_file(fitted, file, read, keep or [], interval)
    for note in notes:
        terminal.say(f"Note: {note}")
    if out:
        write_files({out: csv_bytes(predictions)})
    if as_json:
        print(terminal.as_json({"rows": len(predictions), "predictions": predictions.to_dicts(), "notes": notes}))
    elif not out:
        terminal.show_file(csv_bytes(predictions))


def _predict_file(
    model: "Model", file: Path, read: ReadOptions, keep: list[str], level: float | None
) -> tuple["pl.DataFrame", list[str]]:
    from foldwise.data.limits import require_memory
    from foldwise.data.predictions import beside, prediction_frame, target_columns
    from foldwise.data.table import load_rows

    table = load_rows(file, model.schema, read)
    kept = [table.as_written(name) for name in dict.fromkeys(map(table.column, keep))]
    # Each output is held as a logit, a probability and some twenty characters.
    require_memory(64 * len(table.frame) * model.coding.outputs, "Writing these predictions", "Split the file.")
    features, notes = model.schema.features(table.frame), list(table.notes)
    outputs = model.outputs(features)
    predictions = prediction_frame(model.coding, outputs, model.decode(outputs))
    if level is not None:
        ends = model.around(outputs, model.interval_offsets(features, level))
        for side, header in enumerate(("low", "high")):
            predictions = predictions.with_columns(target_columns(header, model.coding.names, ends[..., side]))
    if model.profile is not None:
        predictions = predictions.with_columns(reasons := model.doubts(features))
        notes += _unusual_notes(reasons, table)
    return beside(kept, predictions), notes


def _unusual_notes(reasons: "pl.Series", table: "Table") -> list[str]:
    if not len(marked := reasons.is_not_null().arg_true()):
        return []
    return [
        f"{len(marked):,} of {len(reasons):,} rows {'is' if len(marked) == 1 else 'are'} unlike the training rows, "
        f'so the model may be far off there; see the column "unusual". In {table.place} {table.lines[marked[0]]}: '
        f"{reasons[marked[0]]}."
    ]
