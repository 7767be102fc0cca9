"""Extending a schema with the levels that first appear in a later chunk of `partial_fit`."""

from dataclasses import replace
from typing import Any

import polars as pl

from foldwise.data.formats.options import ReadOptions
from foldwise.data.parsing.label_cleaning import normalize_labels
from foldwise.data.parsing.labels import label_indices, match_labels
from foldwise.data.table.column import Column
from foldwise.data.table.frames import as_table, has_names
from foldwise.data.table.schema import Schema, infer_schema
from foldwise.errors import InputError


def with_new_levels(schema: Schema, X: Any) -> Schema:
    """A copy of `schema` whose categorical columns also have the levels found in `X`, still sorted."""
    frame = schema.named_frame(as_table(X), schema.named and has_names(X))
    columns = [
        _add_levels(column, frame[column.name]) if column.kind == "category" else column for column in schema.columns
    ]
    return replace(schema, columns=tuple(columns))


def _add_levels(column: Column, values: pl.Series) -> Column:
    labels = match_labels(values, column)
    unseen = labels.filter(label_indices(labels, column.levels).is_null()).drop_nulls()
    if unseen.is_empty():
        return column
    if not column.levels:
        _require_categorical(column.name, values)
    new_levels = normalize_labels(column.name, unseen, ReadOptions(), na_in_numbers=False).values.drop_nulls()
    return replace(column, levels=tuple(sorted({*column.levels, *new_levels.unique()})))


def _require_categorical(name: str, values: pl.Series) -> None:
    kind = infer_schema(values.to_frame()).columns[0].kind
    if kind != "category":
        raise InputError(
            f'Column "{name}" was empty in the first chunk and so was taken for labels, but now it holds '
            f"{kind}s. Give it its type in every chunk."
        )
