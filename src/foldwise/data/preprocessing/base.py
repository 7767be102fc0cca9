"""The interface of a column transformer.

To add one, subclass `DenseTransformer` or `SparseTransformer` in a module of its own, and add a line for it to
`TRANSFORMERS` in `encoder.py`.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from foldwise.arrays import Array, Floats, Rows
from foldwise.data.preprocessing.config import EncoderConfig
from foldwise.data.preprocessing.training_data import EarlierChunks, TrainingData
from foldwise.data.table.features import Features
from foldwise.data.table.schema import Schema


@dataclass(frozen=True)
class Indicator:
    """The name of an output that is 1 where a condition on one input column holds, and 0 elsewhere."""

    column: str
    condition: Literal["missing", "equals", "not_in"]
    levels: tuple[str | None, ...] = ()
    """The level that the value equals, or those that it is not in. `None` stands for a missing value."""

    @property
    def suffix(self) -> str:
        """What follows the column's name."""
        if self.condition == "equals":
            return f"={self.levels[0]}"
        return " is missing" if self.condition == "missing" else " is another level"

    def __str__(self) -> str:
        return self.column + self.suffix


OutputName = str | Indicator


class SparseBlock(NamedTuple):
    """Rows in CSR form, laid out for the kernels: C-ordered, with no index twice in a row."""

    starts: Array
    """int64: SciPy's `indptr`."""
    indices: Array
    """int32, from 0 to the transformer's width − 1."""
    values: Array


class ColumnTransformer(ABC):
    """A fitted mapping from some of a table's columns to one block of the design matrix.

    It is a frozen dataclass (`eq=False`) of arrays and plain values, whose constructor's fields are saved in the model
    file. It numbers its outputs from 0; the `Encoder` knows where the block lies. Only the transformers that
    `FusedPass` computes subclass this directly.
    """

    is_dense: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def applies_to(cls, config: EncoderConfig, schema: Schema) -> bool:
        """Whether an encoder with this configuration, for these columns, includes the transformer."""

    @classmethod
    @abstractmethod
    def fit(cls, config: EncoderConfig, data: TrainingData) -> Self: ...

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of outputs."""

    @abstractmethod
    def output_names(self, schema: Schema) -> Sequence[OutputName]: ...

    @abstractmethod
    def is_valid(self, config: EncoderConfig, schema: Schema) -> bool:
        """Whether fields loaded from an untrusted file are safe to use. The kernels check no bounds."""

    def grow(self, config: EncoderConfig, chunk: TrainingData, earlier: EarlierChunks) -> tuple[Self, Array]:
        """Extend it to a later chunk of `partial_fit`. Also returns the new position of each present output.

        The present outputs must keep their order and their values on the earlier rows, where new outputs must be 0.
        """
        return self, np.arange(self.width)

    def one_hot_groups(self) -> list[Array]:
        """Sets of outputs that sum to 1 in every training row, each with its reference level first."""
        return []


class DenseTransformer(ColumnTransformer):
    """Gives dense columns. Linear models treat them as numeric inputs: they standardise them and take their powers.

    A polynomial's `partial_fit` tracks only the table's own numeric columns, so it does not support these.
    """

    is_dense = True

    @property
    @abstractmethod
    def means(self) -> Floats:
        """Each output's weighted mean on the training rows."""

    @abstractmethod
    def transform(self, features: Features, rows: Rows | slice) -> Floats:
        """Finite values, rows × width, scaled as the configuration asked when it was fitted.

        The rows come as indices, so that a cross-fitted transformer can recognise those that it was fitted on.
        """


class SparseTransformer(ColumnTransformer):
    """Gives columns that are mostly zero."""

    @abstractmethod
    def transform(self, features: Features, rows: Rows | slice, dtype: Any) -> SparseBlock:
        """The block for `rows`, with values of type `dtype`. It may share memory with `features`."""

    @abstractmethod
    def nonzeros_per_row(self, features: Features) -> float:
        """An estimate, for planning memory and threads."""


def as_kernel_array(values: Array, dtype: Any) -> Array:
    """`values` as a writable C-ordered array of `dtype`, the one layout that is compiled. Overflow gives infinity."""
    if values.dtype == dtype and values.flags.carray:
        return values
    with np.errstate(over="ignore"):
        return np.array(values, dtype, order="C")


def shift_indices(indices: Array, offset: int) -> Array:
    """Add `offset` to output indices, except to −1, which stands for no output."""
    return np.where(indices < 0, -1, indices + offset)
