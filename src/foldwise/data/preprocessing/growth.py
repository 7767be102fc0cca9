"""Making room for what a later chunk of training rows has and the earlier ones lacked: levels and gaps."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from foldwise.arrays import Array, Rows
from foldwise.data.formats.options import ReadOptions
from foldwise.data.parsing.labels import match_labels, positions, settle_labels
from foldwise.data.preprocessing.encoder import Encoder, count_codes
from foldwise.data.table.column import Column
from foldwise.data.table.features import FIRST_LEVEL, UNSEEN, Features
from foldwise.data.table.frames import as_table, has_names
from foldwise.data.table.schema import Schema, infer_schema
from foldwise.errors import InputError


def with_new_levels(schema: Schema, X: Any) -> Schema:
    frame = schema.named_frame(as_table(X), schema.named and has_names(X))
    columns = (_grown(column, frame[column.name]) if column.kind == "category" else column for column in schema.columns)
    return replace(schema, columns=tuple(columns))


def _grown(column: Column, cells: pl.Series) -> Column:
    labels = match_labels(cells, column)
    new = labels.filter(positions(labels, column.levels).is_null()).drop_nulls()
    if new.is_empty():
        return column
    if not column.levels and (kind := infer_schema(cells.to_frame()).columns[0].kind) != "category":
        raise InputError(
            f'Column "{column.name}" was empty in the first chunk and so was taken for labels, but now it holds '
            f"{kind}s. Give it its type in every chunk."
        )
    merged = settle_labels(column.name, new, ReadOptions(), na_marks_values=False).values.drop_nulls()
    return replace(column, levels=tuple(sorted({*column.levels, *merged.unique()})))


def grown_encoder(encoder: Encoder, old: Schema, new: Schema, features: Features, rows: Rows) -> tuple[Encoder, Array]:
    """An encoder with an input for each gap and level of `rows` too, and the new place of each old sparse input."""
    places, knots = np.arange(encoder.sparse_width), len(encoder.knots)
    had_gaps = has_gaps = encoder.missing_slots >= 0
    if not features.is_complete:
        has_gaps = had_gaps | np.isnan(features.numbers[rows]).any(axis=0)
    missing_slots = np.where(has_gaps, knots + np.cumsum(has_gaps) - 1, -1)
    places[encoder.missing_slots[had_gaps]] = missing_slots[had_gaps]

    taken, level_slots, sizes = knots + int(has_gaps.sum()), [np.empty(0, np.int64)], count_codes(new, encoder.dates)
    every_code = features.with_calendar(encoder.dates)[rows]
    old_slots = np.split(encoder.level_slots, np.cumsum(encoder.code_counts))[:-1]
    for index, (before, codes, size) in enumerate(zip(old_slots, every_code.T, sizes, strict=True)):
        moved = np.arange(size) if len(before) == size else _new_codes(old.categories[index], new.categories[index])
        own = np.zeros(size, bool)
        own[moved] = (before >= 0) & (before != before[UNSEEN])
        slots = _slots(own, np.bincount(codes, minlength=size), before[UNSEEN] >= 0, encoder.recipe.max_levels)
        level_slots.append(np.where(slots < 0, -1, taken + slots))
        places[before[before >= 0]] = level_slots[-1][moved[before >= 0]]
        taken += slots.max() + 1
    grown = replace(encoder, missing_slots=missing_slots, level_slots=np.concatenate(level_slots), code_counts=sizes)
    return grown, places


def _new_codes(old: Column, new: Column) -> Array:
    levels = positions(pl.Series(old.levels, dtype=pl.String), new.levels).to_numpy().astype(np.intp)
    return np.concatenate([np.arange(FIRST_LEVEL), FIRST_LEVEL + levels])


def _slots(own: Array, counts: Array, pools: bool, most: int | None) -> Array:
    """Codes keep the inputs that they `own`, and the commonest new ones get one until there are `most`."""
    new = np.flatnonzero((counts > 0) & ~own)
    room = 0 if pools else len(new) if most is None else most - int(own.sum())
    own[new[np.argsort(-counts[new], kind="stable")[:room]]] = True
    return np.where(own, np.cumsum(own) - 1, own.sum() if pools or len(new) > room else -1)
