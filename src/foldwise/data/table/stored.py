"""A table's rows, held once: as the features that models read, from which its columns can be had again."""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from foldwise.arrays import Rows
from foldwise.data.parsing.numbers import LARGEST_EXACT
from foldwise.data.table.column import Column
from foldwise.data.table.features import FIRST_LEVEL, UNSEEN, Features
from foldwise.data.table.frames import is_sparse

if TYPE_CHECKING:
    from foldwise.data.table.schema import Schema

_BLOCK_ROWS, _BLOCK_CELLS = 4096, 2**20


@dataclass(frozen=True, eq=False)
class StoredRows:
    """Stands in for a frame. Rows that lie side by side in the store are taken without a copy."""

    dtypes: Mapping[str, pl.DataType]
    """Every column of the frame, in order."""
    loose: Mapping[str, pl.Series]
    """The columns that their features would not give back exactly, and those that have none."""
    inputs: tuple[Column, ...]
    """What the features were read by."""
    store: Features
    places: Rows | None = None
    """Where each row lies in the store, if not in order."""

    @classmethod
    def out_of(cls, frame: pl.DataFrame, schema: "Schema", places: Rows) -> "StoredRows":
        """Takes the numbers out of `frame`, and lets go of each block of them as soon as it is stored."""
        dtypes, blocks = frame.schema, deque(frame[rows] for rows in row_blocks(frame.shape))
        for column in schema.numbers:
            if _is_exact_as_float(frame.get_column(column.name)):
                frame.drop_in_place(column.name)
        store = schema.features_by_blocks((blocks.popleft() for _ in range(len(blocks))), places)
        for column, has_unseen in zip(schema.categories, (store.codes == UNSEEN).any(axis=0), strict=True):
            if dtypes[column.name] in (pl.String, pl.Categorical) and not has_unseen:
                frame.drop_in_place(column.name)
        return cls(dtypes, {series.name: series for series in frame}, schema.inputs, store, places)

    def __len__(self) -> int:
        return len(self.store)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), len(self.dtypes)

    @cached_property
    def columns(self) -> list[str]:
        return list(self.dtypes)

    @property
    def features(self) -> Features:
        return self.store if self.places is None else self.store.take(self.places)

    def __getitem__(self, rows: Rows | slice) -> "StoredRows":
        chosen = rows if self.places is None else self.places[rows]
        if isinstance(chosen, np.ndarray) and len(chosen) and (np.diff(chosen) == 1).all():
            chosen = slice(chosen[0], chosen[-1] + 1)
        loose = {name: series[rows] for name, series in self.loose.items()}
        return replace(self, loose=loose, store=self.store.take(chosen), places=None)

    def frame(self, rows: Rows | slice = slice(None)) -> pl.DataFrame:
        return pl.DataFrame(list(self[rows].iter_columns()))

    def iter_columns(self) -> Iterator[pl.Series]:
        return map(self.get_column, self.dtypes)

    def get_column(self, name: str) -> pl.Series:
        if name in self.loose:
            return self.loose[name]
        (column, position), rows = self._positions[name], slice(None) if self.places is None else self.places
        if column.kind == "category":
            values = pl.Series(name, [None] * FIRST_LEVEL + list(column.levels), pl.String)
            return values.gather(self.store.codes[rows, position]).cast(self.dtypes[name])
        return pl.Series(name, self.store.numbers[rows, position].copy(), nan_to_null=True).cast(self.dtypes[name])

    @cached_property
    def _positions(self) -> dict[str, tuple[Column, int]]:
        """Each input, and its position among the numbers or among the codes."""
        kinds = ([c for c in self.inputs if (c.kind == "category") == is_coded] for is_coded in (False, True))
        return {column.name: (column, position) for columns in kinds for position, column in enumerate(columns)}


def _is_exact_as_float(values: pl.Series) -> bool:
    if values.dtype.is_integer():
        return bool((values.cast(pl.Float64).abs() < LARGEST_EXACT).all())
    return values.dtype.is_float()


def row_blocks(shape: tuple[int, int]) -> list[slice]:
    step = max(_BLOCK_ROWS, _BLOCK_CELLS // shape[1])
    return [slice(start, start + step) for start in range(0, shape[0], step)]


def frame_of(inputs: Any) -> Any:
    """The inputs in a form that other libraries know."""
    return inputs.frame() if isinstance(inputs, StoredRows) else inputs


def take_rows(X: Any, rows: Rows) -> Any:
    """These rows of any container, in a form that other libraries know."""
    if isinstance(X, StoredRows):
        return X.frame(rows)
    from sklearn.utils import _safe_indexing  # Reading a table should not wait for scikit-learn.

    return _safe_indexing(X.tocsr() if is_sparse(X) else X, rows)
