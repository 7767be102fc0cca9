"""The one or two numeric inputs that a figure has axes for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from sklearn.utils.validation import _num_samples

from foldwise.arrays import Array, Floats
from foldwise.data.table.frames import as_array, column_names
from foldwise.errors import InputError
from foldwise.report.figures.theme import Spec, as_text, axis

Curve = Callable[[Floats], Any]


@dataclass(frozen=True, eq=False)
class Quantities:
    values: Floats
    """Rows × columns."""
    names: tuple[str, ...]
    """Empty if the user gave none."""

    @classmethod
    def of(cls, data: Any, columns: int, argument: str) -> "Quantities":
        cells = as_array(data)
        cells = cells.reshape(-1, 1) if cells.ndim == 1 else cells
        if cells.ndim != 2 or cells.shape[1] != columns or cells.dtype.kind not in "biuf":
            wanted = "one column" if columns == 1 else f"{columns} columns"
            raise InputError(f"This figure needs {wanted} of numbers as {argument}, not {cells.dtype} {cells.shape}.")
        values = np.asfortranarray(cells, np.float64)  # A figure reads them column by column.
        if not np.isfinite(values).all(axis=1).any():
            raise InputError(f"No row of {argument} is complete, so there is nothing to draw.")
        return cls(values, column_names(data))

    def axis(self, column: int, unnamed: str) -> Spec:
        return axis(as_text(self.names[column]) if self.names else unnamed)

    def steps(self, column: int, count: int, margin: float = 0.0) -> Floats:
        """Even steps across a column's range, and a share of that range beyond each end."""
        low, high = np.nanmin(self.values[:, column]), np.nanmax(self.values[:, column])
        beyond = margin * (high - low or 1)
        return np.linspace(low - beyond, high + beyond, count)

    def like(self, values: Array) -> Any:
        """Other rows in the form that the model was given these."""
        rows = values.reshape(len(values), -1)
        return pl.DataFrame(rows, schema=list(self.names), orient="row") if self.names else rows


def x_and_y(x: Any, y: Any) -> tuple[Quantities, Quantities]:
    require_same_rows(x, y)
    return Quantities.of(x, 1, "x"), Quantities.of(y, 1, "y")


def require_same_rows(X: Any, y: Any) -> None:
    if _num_samples(X) != _num_samples(y):
        raise InputError(f"X has {_num_samples(X)} rows, but the target has {_num_samples(y)}.")
