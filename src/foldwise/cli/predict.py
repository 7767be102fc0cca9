"""`foldwise predict`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from foldwise.storage.atomic import refuse_to_overwrite as refuse_to_overwrite


def predict(
    model: Annotated[Path, typer.Argument(help="A model file, as `foldwise fit` writes.")],
    file: Annotated[Path, typer.Argument(help="The rows to predict.")],
    out: Annotated[Path | None, typer.Option(help="Write the CSV here, not to standard output.")] = None,
) -> None:
    """Predict each row of a file, in order."""
    from foldwise.data.predictions import prediction_frame
    from foldwise.data.table import load_table
    from foldwise.storage.atomic import write_files
    from foldwise.storage.model_file import load

    refuse_to_overwrite([out] if out else [], [model, file])
    loaded = load(model)
    fitted = getattr(loaded, "model_", loaded)
    outputs = fitted.outputs(fitted.schema.features(load_table(file).frame))
    text = prediction_frame(fitted.coding, outputs).write_csv().encode()
    if out:
        write_files({out: text})
    else:
        sys.stdout.buffer.write(text)
