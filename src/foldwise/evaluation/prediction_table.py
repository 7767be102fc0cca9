"""A model's outputs as a frame in the user's own terms, and as CSV that is safe to open."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from foldwise.arrays import Array, Floats
from foldwise.data.dataset.target import TargetCoding
from foldwise.data.parsing.names import usable_names
from foldwise.data.parsing.values import is_text

# A spreadsheet runs a cell that starts like this, unless it is only a number or only signs.
_FORMULA = r"^\s*[-+=@]"
_HARMLESS = r"^\s*(?:[-+]?\p{Sc}?[0-9.,]+(?:[eE][-+]?[0-9]+)?%?|[-+]+|[=@])\s*$"
_CSV_ROWS, _CSV_CELLS = 1024, 2**19


def prediction_frame(
    coding: TargetCoding,
    outputs: Floats,
    predictions: Array,
    chances: Callable[[Floats], Floats],
    top: int | None = None,
) -> pl.DataFrame:
    """`prediction`, or `prediction_<name>` for each of several targets; then `probability_<label>` for each class.

    With `top`, the likeliest classes come instead, as `top_<place>` and `top_<place>_probability`.
    """
    columns = target_columns("prediction", coding.names, predictions)
    if top is not None:
        ranking = coding.ranking(outputs, top)
        likeliest = np.take_along_axis(chances(outputs), ranking, axis=1)
        for place, (labels, values) in enumerate(zip(coding.classes[ranking.T], likeliest.T, strict=True), 1):
            columns += [*target_columns(f"top_{place}", (), labels), pl.Series(f"top_{place}_probability", values)]
    elif coding.is_classification:
        by_class = zip(coding.classes, chances(outputs).T, strict=True)
        columns += [pl.Series(f"probability_{_as_cell(label)}", values) for label, values in by_class]
    return pl.DataFrame(columns)


def target_columns(header: str, names: Sequence[str], values: Array) -> list[pl.Series]:
    """One column under `header`, or for several targets, one under `<header>_<name>` for each."""
    columns = values.reshape(len(values), -1).T
    headers = [header] if len(columns) == 1 else [f"{header}_{name}" for name in names or range(len(columns))]
    return [
        pl.Series(name, column.tolist() if column.dtype.kind == "O" else column)
        for name, column in zip(headers, columns, strict=True)
    ]


def _as_cell(label: Any) -> Any:
    """A header spells a label as the column of predictions does."""
    return str(label).lower() if isinstance(label, bool | np.bool_) else label


def beside(kept: list[pl.Series], predictions: pl.DataFrame) -> pl.DataFrame:
    """Input columns before the predictions. One that has a prediction's name gets a number after it."""
    taken = set(predictions.columns)
    names = usable_names([*(s.name for s in kept if s.name in taken), *(s.name for s in kept)])[0][-len(kept) :]
    return pl.DataFrame([*map(pl.Series.alias, kept, names), *predictions])


def csv_chunks(frames: Iterable[pl.DataFrame]) -> Iterator[bytes]:
    """UTF-8 CSV, with an apostrophe before any text that a spreadsheet would take for a formula."""
    parts = (part for frame in frames for part in frame.iter_slices(max(_CSV_ROWS, _CSV_CELLS // frame.width)))
    return (_csv(part, has_header=number == 0) for number, part in enumerate(parts))


def _csv(frame: pl.DataFrame, has_header: bool) -> bytes:
    names = _as_plain_text(pl.Series(frame.columns))
    columns = (_as_plain_text(series.cast(pl.String)) if is_text(series) else series for series in frame)
    pl.DataFrame(list(map(pl.Series.alias, columns, names))).write_csv(text := io.BytesIO(), include_header=has_header)
    return text.getvalue()


def _as_plain_text(text: pl.Series) -> pl.Series:
    is_formula = (text.str.contains(_FORMULA) & ~text.str.contains(_HARMLESS)).fill_null(False)
    return ("'" + text).zip_with(is_formula, text) if is_formula.any() else text
