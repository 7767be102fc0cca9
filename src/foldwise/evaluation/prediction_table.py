"""A model's outputs as a frame in the user's labels and units, and as CSV that is safe to open in a spreadsheet."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from foldwise.arrays import Array, Floats
from foldwise.data.dataset.target import TargetCoding
from foldwise.data.parsing.names import clean_names
from foldwise.data.parsing.values import is_text

# CSV injection: a spreadsheet runs a cell that starts like this, unless it is only a number or only signs.
_FORMULA_PATTERN = r"^\s*[-+=@]"
_HARMLESS_PATTERN = r"^\s*(?:[-+]?\p{Sc}?[0-9.,]+(?:[eE][-+]?[0-9]+)?%?|[-+]+|[=@])\s*$"
_MIN_CHUNK_ROWS = 1024
_CHUNK_CELLS = 2**19


def prediction_frame(
    coding: TargetCoding,
    outputs: Floats,
    predictions: Array,
    to_probabilities: Callable[[Floats], Floats],
    top: int | None = None,
) -> pl.DataFrame:
    """`prediction`, or `prediction_<name>` for each of several targets; then `probability_<label>` for each class.

    With `top`, the likeliest classes replace the probabilities, as `top_<rank>` and `top_<rank>_probability`.
    """
    columns = target_columns("prediction", coding.names, predictions)
    if top is not None:
        columns += _top_columns(coding, coding.ranking(outputs, top), to_probabilities(outputs))
    elif coding.is_classification:
        for label, probabilities in zip(coding.classes, to_probabilities(outputs).T, strict=True):
            columns.append(pl.Series(f"probability_{_label_text(label)}", probabilities))
    return pl.DataFrame(columns)


def target_columns(header: str, names: Sequence[str], values: Array) -> list[pl.Series]:
    """One column under `header`, or for several targets, one under `<header>_<name>` for each."""
    columns = values.reshape(len(values), -1).T
    headers = [header] if len(columns) == 1 else [f"{header}_{name}" for name in names or range(len(columns))]
    return [
        pl.Series(name, column.tolist() if column.dtype.kind == "O" else column)
        for name, column in zip(headers, columns, strict=True)
    ]


def prepend_columns(columns: list[pl.Series], predictions: pl.DataFrame) -> pl.DataFrame:
    """Input columns before the predictions. One whose name is taken by a prediction gets a numeric suffix."""
    names = [series.name for series in columns]
    prediction_names = set(predictions.columns)
    taken = [name for name in names if name in prediction_names]
    unique_names = clean_names([*taken, *names])[0][len(taken) :]
    renamed = [series.alias(name) for series, name in zip(columns, unique_names, strict=True)]
    return pl.DataFrame([*renamed, *predictions])


def csv_chunks(frames: Iterable[pl.DataFrame]) -> Iterator[bytes]:
    """UTF-8 CSV, with an apostrophe before any text that a spreadsheet would take for a formula."""
    has_header = True
    for frame in frames:
        for chunk in frame.iter_slices(max(_MIN_CHUNK_ROWS, _CHUNK_CELLS // frame.width)):
            yield _to_csv(chunk, has_header)
            has_header = False


def _top_columns(coding: TargetCoding, ranking: Array, probabilities: Floats) -> list[pl.Series]:
    top_probabilities = np.take_along_axis(probabilities, ranking, axis=1)
    columns = []
    for index in range(ranking.shape[1]):
        header = f"top_{index + 1}"
        columns += target_columns(header, (), coding.classes[ranking[:, index]])
        columns.append(pl.Series(f"{header}_probability", top_probabilities[:, index]))
    return columns


def _label_text(label: Any) -> str:
    """As the column of predictions writes it."""
    return str(label).lower() if isinstance(label, bool | np.bool_) else f"{label}"


def _to_csv(frame: pl.DataFrame, has_header: bool) -> bytes:
    names = _escape_formulas(pl.Series(frame.columns))
    columns = (_escape_formulas(series.cast(pl.String)) if is_text(series) else series for series in frame)
    escaped = pl.DataFrame([series.alias(name) for series, name in zip(columns, names, strict=True)])
    buffer = io.BytesIO()
    escaped.write_csv(buffer, include_header=has_header)
    return buffer.getvalue()


def _escape_formulas(text: pl.Series) -> pl.Series:
    is_formula = (text.str.contains(_FORMULA_PATTERN) & ~text.str.contains(_HARMLESS_PATTERN)).fill_null(False)
    return ("'" + text).zip_with(is_formula, text) if is_formula.any() else text
