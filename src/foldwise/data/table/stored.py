"""A table that is held in memory only once, as `Features`, from which its columns are rebuilt on demand."""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from foldwise.arrays import Rows
from foldwise.data.parsing.numbers import MAX_EXACT_INTEGER
from foldwise.data.table.column import Column
from foldwise.data.table.features import FIRST_LEVEL, UNSEEN, Features
from foldwise.data.table.frames import is_sparse

if TYPE_CHECKING:
    from foldwise.data.table.schema import Schema

_MIN_BLOCK_ROWS = 4096
_BLOCK_CELLS = 2**20


@dataclass(frozen=True, eq=False)
class StoredRows:
    """A stand-in for a Polars frame. Selecting rows that are consecutive in `store` makes no copy."""

    dtypes: Mapping[str, pl.DataType]
    """Every column of the frame, in order."""
    extra_columns: Mapping[str, pl.Series]
    """The columns that cannot be rebuilt exactly from the features, and those that are not inputs."""
    inputs: tuple[Column, ...]
    """The `Schema.inputs` that the features were made with."""
    store: Features
    order: Rows | None = None
    """Each row's index in `store`, or `None` if they are in the same order."""

    @classmethod
    def from_frame(cls, frame: pl.DataFrame, schema: "Schema", order: Rows) -> "StoredRows":
        """Drops the stored columns from `frame` in place, and frees each block of numbers once it is converted."""
        dtypes = frame.schema
        blocks = deque(frame[rows] for rows in row_blocks(frame.shape))
        for column in schema.numbers:
            if _is_exact_as_float(frame.get_column(column.name)):
                frame.drop_in_place(column.name)
        store = schema.concat_features((blocks.popleft() for _ in range(len(blocks))), order)
        for column, has_unseen in zip(schema.categories, (store.codes == UNSEEN).any(axis=0), strict=True):
            if dtypes[column.name] in (pl.String, pl.Categorical) and not has_unseen:
                frame.drop_in_place(column.name)
        return cls(dtypes, {series.name: series for series in frame}, schema.inputs, store, order)

    def __len__(self) -> int:
        return len(self.store)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), len(self.dtypes)

    @cached_property
    def columns(self) -> list[str]:
        return list(self.dtypes)

    def __getitem__(self, rows: Rows | slice) -> "StoredRows":
        in_store = rows if self.order is None else self.order[rows]
        if isinstance(in_store, np.ndarray) and len(in_store) and (np.diff(in_store) == 1).all():
            in_store = slice(in_store[0], in_store[-1] + 1)
        extra_columns = {name: series[rows] for name, series in self.extra_columns.items()}
        return replace(self, extra_columns=extra_columns, store=self.store.take(in_store), order=None)

    def features_for(self, schema: "Schema") -> Features:
        """The stored features, as far as `schema` has the same inputs. The rest are rebuilt and converted."""
        if schema.numbers != tuple(column for column in self.inputs if column.kind != "category"):
            return self._convert(schema)
        features = self.store if self.order is None else self.store.take(self.order)
        if schema.inputs == self.inputs:
            return features
        codes = self._convert(replace(schema, columns=schema.categories)).codes if schema.categories else None
        return replace(features, codes=features.codes[:, :0] if codes is None else codes)

    def _convert(self, schema: "Schema") -> Features:
        blocks = (self[rows] for rows in row_blocks(self.shape))
        frames = (pl.DataFrame([block.get_column(column.name) for column in schema.inputs]) for block in blocks)
        return schema.concat_features(frames, np.arange(len(self)))

    def frame(self, rows: Rows | slice = slice(None)) -> pl.DataFrame:
        return pl.DataFrame(list(self[rows].iter_columns()))

    def iter_columns(self) -> Iterator[pl.Series]:
        return map(self.get_column, self.dtypes)

    def get_column(self, name: str) -> pl.Series:
        if name in self.extra_columns:
            return self.extra_columns[name]
        column, index = self._feature_columns[name]
        rows = slice(None) if self.order is None else self.order
        if column.kind == "category":
            labels_by_code = pl.Series(name, [None] * FIRST_LEVEL + list(column.levels), pl.String)
            values = labels_by_code.gather(self.store.codes[rows, index])
        else:
            values = pl.Series(name, self.store.numbers[rows, index].copy(), nan_to_null=True)
        return values.cast(self.dtypes[name])

    @cached_property
    def _feature_columns(self) -> dict[str, tuple[Column, int]]:
        """Each input by name, with its column index in `store.numbers` or `store.codes`."""
        numbers = [column for column in self.inputs if column.kind != "category"]
        categories = [column for column in self.inputs if column.kind == "category"]
        return {column.name: (column, index) for group in (numbers, categories) for index, column in enumerate(group)}


def _is_exact_as_float(values: pl.Series) -> bool:
    if values.dtype.is_integer():
        return bool((values.cast(pl.Float64).abs() < MAX_EXACT_INTEGER).all())
    return values.dtype.is_float()


def row_blocks(shape: tuple[int, int]) -> list[slice]:
    """Slices that cut a table into blocks of about a million cells."""
    n_rows, n_columns = shape
    step = max(_MIN_BLOCK_ROWS, _BLOCK_CELLS // n_columns)
    return [slice(start, start + step) for start in range(0, n_rows, step)]


def materialize(inputs: Any) -> Any:
    """`StoredRows` as a Polars frame, which other libraries accept. Anything else is returned as it is."""
    return inputs.frame() if isinstance(inputs, StoredRows) else inputs


def safe_indexing(X: Any, rows: Rows) -> Any:
    """Select rows from any container, in a form that other libraries accept."""
    if isinstance(X, StoredRows):
        return X.frame(rows)
    from sklearn.utils import _safe_indexing  # Imported late, so that reading a file does not load scikit-learn.

    return _safe_indexing(X.tocsr() if is_sparse(X) else X, rows)
