"""A model's outputs as a frame in the user's own terms."""

import polars as pl

from foldwise.arrays import Floats
from foldwise.data.target import TargetCoding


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
