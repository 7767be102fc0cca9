"""What `fit` and `inspect` say about each column."""

from typing import Any

import numpy as np
import polars as pl

from foldwise.arrays import Floats
from foldwise.data.table.column import Column
from foldwise.data.table.loading import LoadedTable
from foldwise.data.table.schema import Schema


def describe_columns(table: LoadedTable | pl.DataFrame | Floats, schema: Schema) -> list[dict[str, Any]]:
    """`name`, `kind` and `missing` for every column, with `mean` for numbers or the `reason` to ignore it."""
    if isinstance(table, np.ndarray):
        pairs = zip(schema.columns, table.T, strict=True)
        return [_describe(pl.Series(column.name, values, nan_to_null=True), column) for column, values in pairs]
    columns = {column.name: column for column in schema.columns}
    if isinstance(table, LoadedTable):  # It also has the target and any weights or groups, which the schema lacks.
        columns = {**table.columns, **columns}
        table = table.frame
    return [_describe(series, columns[series.name]) for series in table]


def _describe(series: pl.Series, column: Column) -> dict[str, Any]:
    description: dict[str, Any] = {"name": column.name, "kind": column.kind, "missing": series.null_count()}
    if column.kind == "number":
        description["mean"] = series.cast(pl.Float64).mean()
    if column.kind == "ignored":
        description["reason"] = str(column.reason)
    return description
