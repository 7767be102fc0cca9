"""What `fit` and `inspect` say about each column."""

from typing import Any

import numpy as np
import polars as pl

from foldwise.arrays import Floats
from foldwise.data.table.column import Column
from foldwise.data.table.schema import Schema, infer_schema


def describe_columns(table: pl.DataFrame | Floats, schema: Schema) -> list[dict[str, Any]]:
    """`name`, `kind` and `missing` for every column, with `mean` for numbers or the `reason` to ignore it."""
    if isinstance(table, np.ndarray):
        pairs = zip(schema.columns, table.T, strict=True)
        return [_describe(pl.Series(column.name, values, nan_to_null=True), column) for column, values in pairs]
    # The target and the columns of weights or groups are not in the schema.
    inputs = {column.name: column for column in schema.columns}
    return [
        _describe(series, inputs.get(series.name) or infer_schema(series.to_frame()).columns[0]) for series in table
    ]


def _describe(series: pl.Series, column: Column) -> dict[str, Any]:
    description: dict[str, Any] = {"name": column.name, "kind": column.kind, "missing": series.null_count()}
    if column.kind == "number":
        description["mean"] = series.cast(pl.Float64).mean()
    if column.kind == "ignored":
        description["reason"] = column.reason
    return description
