"""A model's outputs as a frame in the user's own terms, and as CSV that is safe to open."""

import polars as pl

from foldwise.arrays import Floats
from foldwise.data.reading.names import usable_names
from foldwise.data.reading.values import is_text
from foldwise.data.target import TargetCoding

# A spreadsheet runs a cell that starts like this, unless it is only a number or only signs.
_FORMULA = r"^\s*[-+=@]"
_HARMLESS = r"^\s*(?:[-+]?\p{Sc}?[0-9.,]+(?:[eE][-+]?[0-9]+)?%?|[-+]+|[=@])\s*$"


def prediction_frame(coding: TargetCoding, outputs: Floats) -> pl.DataFrame:
    """`prediction`, or `prediction_<name>` for each of several targets; then `probability_<label>` for each class."""
    predictions = coding.decode(outputs).reshape(len(outputs), coding.outputs if coding.task != "multiclass" else 1)
    names = coding.names or range(predictions.shape[1])
    headers = ["prediction"] if predictions.shape[1] == 1 else [f"prediction_{name}" for name in names]
    columns = [
        pl.Series(header, values.tolist() if values.dtype.kind == "O" else values)
        for header, values in zip(headers, predictions.T, strict=True)
    ]
    if coding.task != "regression":
        by_class = zip(coding.classes, coding.probabilities(outputs).T, strict=True)
        columns += [pl.Series(f"probability_{label}", values) for label, values in by_class]
    return pl.DataFrame(columns)


def beside(kept: list[pl.Series], predictions: pl.DataFrame) -> pl.DataFrame:
    """Input columns before the predictions. One that has a prediction's name gets a number after it."""
    taken = set(predictions.columns)
    names = usable_names([*(s.name for s in kept if s.name in taken), *(s.name for s in kept)])[0][-len(kept) :]
    return pl.DataFrame([*map(pl.Series.alias, kept, names), *predictions])


def csv_bytes(frame: pl.DataFrame) -> bytes:
    """UTF-8 CSV, with an apostrophe before any text that a spreadsheet would take for a formula."""
    names = _as_plain_text(pl.Series(frame.columns))
    columns = (_as_plain_text(series.cast(pl.String)) if is_text(series) else series for series in frame)
    return pl.DataFrame(list(map(pl.Series.alias, columns, names))).write_csv().encode()


def _as_plain_text(text: pl.Series) -> pl.Series:
    is_formula = (text.str.contains(_FORMULA) & ~text.str.contains(_HARMLESS)).fill_null(False)
    return ("'" + text).zip_with(is_formula, text) if is_formula.any() else text
