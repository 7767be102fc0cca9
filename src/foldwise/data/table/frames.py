"""Recognising the user's in-memory containers, and converting them to a Polars frame or a NumPy array.

*Records* are a dict of one row's values by column name, or a list of such dicts.
"""

from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import Any, Literal

import narwhals.stable.v2 as nw
import numpy as np
import polars as pl
from narwhals.dependencies import is_into_dataframe, is_into_series, is_pandas_dataframe, is_pandas_series
from narwhals.exceptions import DuplicateError

from foldwise.arrays import Array, Floats
from foldwise.data.table.series import (
    as_series,
    factorize_text,
    from_narwhals,
    from_objects,
    is_numpy_compatible,
    is_numpy_number,
)
from foldwise.errors import InputError

_ContainerKind = Literal["frame", "series", "other"]
_KIND_BY_TYPE: dict[type, _ContainerKind] = {}


def _container_kind(data: Any) -> _ContainerKind:
    """Cached by type, because asking Narwhals takes longer than predicting a row."""
    container_type = type(data)
    if container_type not in _KIND_BY_TYPE:
        _KIND_BY_TYPE[container_type] = _ask_narwhals(data)
    return _KIND_BY_TYPE[container_type]


def _ask_narwhals(data: Any) -> _ContainerKind:
    if isinstance(data, np.ndarray):
        return "other"
    if is_into_dataframe(data):
        return "frame"
    return "series" if is_into_series(data) else "other"


def is_frame(data: Any) -> bool:
    return _container_kind(data) == "frame"


def is_sparse(data: Any) -> bool:
    return not is_frame(data) and hasattr(data, "tocsr")


def as_records(data: Any) -> Sequence[Mapping[Any, Any]] | None:
    """`data` as a list of dicts, or `None` if it is not records."""
    if isinstance(data, dict):
        return [data]
    is_records = isinstance(data, list) and data and all(isinstance(record, dict) for record in data)
    return data if is_records else None


def has_names(data: Any) -> bool:
    """True for records, and for a frame whose columns have names and not just numbers."""
    if isinstance(data, pl.DataFrame) or as_records(data) is not None:
        return True
    return is_frame(data) and any(isinstance(name, str) for name in _frame_names(data))


def column_names(values: Any) -> tuple[str, ...]:
    """The names of a frame's columns or of a series, if it has any."""
    if has_names(values):
        return tuple(map(str, _frame_names(values)))
    name = getattr(values, "name", None)
    return (name,) if isinstance(name, str) and name else ()


def _frame_names(frame: Any) -> list[Any]:
    if isinstance(frame, pl.DataFrame):
        return frame.columns
    return frame.columns.tolist() if is_pandas_dataframe(frame) else _narwhals_frame(frame).columns


def _narwhals_frame(data: Any) -> nw.DataFrame[Any]:
    try:
        frame: nw.DataFrame[Any] = nw.from_native(data, eager_only=True)
    except DuplicateError as error:
        raise InputError(f"A frame's columns must have distinct names. {' '.join(str(error).split())}") from None
    return frame


def declared_categories(data: Any) -> list[str]:
    """The columns with a categorical dtype, which are categories whatever their values look like."""
    if not is_frame(data):
        return []
    if is_pandas_dataframe(data):
        return [str(name) for name, dtype in data.dtypes.items() if dtype.type.__name__ == "CategoricalDtypeType"]
    return [str(name) for name, dtype in _narwhals_frame(data).schema.items() if dtype in (nw.Categorical, nw.Enum)]


def numeric_columns(data: Any) -> tuple[list[str], Array | list[Array]] | None:
    """The names and arrays of a pandas or Polars frame, if all its columns are named integers or floats."""
    if isinstance(data, pl.DataFrame) and data.width and all(map(is_numpy_compatible, data.dtypes)):
        return data.columns, [series.to_numpy() for series in data.get_columns()]
    if is_frame(data) and is_pandas_dataframe(data) and all(map(is_numpy_number, data.dtypes.values)):
        names = data.columns.tolist()
        if set(map(type, names)) == {str} and len(set(names)) == len(names):
            return names, data.to_numpy().T
    return None


def float_columns(data: Any) -> Iterator[Array]:
    """The float columns of a pandas or Polars frame, with NaN for missing values."""
    if isinstance(data, pl.DataFrame):
        yield from (series.to_numpy() for series in data.get_columns() if series.dtype.is_float())
    elif is_pandas_dataframe(data):
        for _, column in data.items():
            if is_numpy_number(column.dtype) and column.dtype.kind == "f":
                yield column.to_numpy()


def as_frame(data: Any) -> pl.DataFrame:
    """Convert records, or a pandas, Polars or Arrow frame, to a Polars frame."""
    if isinstance(data, pl.DataFrame):
        return data
    if records := as_records(data):
        names = dict.fromkeys(name for record in records for name in record)
        return pl.DataFrame([from_objects(str(name), [record.get(name) for record in records]) for name in names])
    if is_pandas_dataframe(data) and data.columns.is_unique:
        return pl.DataFrame([as_series(column) for _, column in data.items()])
    return pl.DataFrame([from_narwhals(column) for column in _narwhals_frame(data).iter_columns()])


def as_table(data: Any) -> pl.DataFrame | Floats:
    """Convert dense rows to a Polars frame if they have names or text, and otherwise to a 2-D float array."""
    if isinstance(data, np.ndarray) and data.ndim == 2 and data.size and data.dtype.char in "fd":
        # This skips `check_array`, which takes 40 µs. Kernels need the native byte order.
        return np.asarray(data, data.dtype.type)
    if is_frame(data) or as_records(data):
        return as_frame(data)
    cells = np.asarray(data, dtype=object) if isinstance(data, list | tuple) else data
    if _is_matrix_with_text(cells):
        return pl.DataFrame([from_objects(f"x{index}", column) for index, column in enumerate(cells.T.tolist())])
    if is_sparse(data):
        raise InputError(
            "A sparse matrix cannot be used here. Give it to SoftmaxClassifier, MLPClassifier or MLPRegressor, "
            "alone or in Search or cross_validate; or, if it is narrow, pass X.toarray()."
        )
    from sklearn.utils import check_array  # Imported late, so that reading a file does not load scikit-learn.

    try:
        array: Floats = check_array(data, dtype=[np.float64, np.float32], ensure_all_finite=False)
    except ValueError as error:
        raise InputError(str(error)) from None
    return array


def _is_matrix_with_text(cells: Any) -> bool:
    may_hold_text = isinstance(cells, np.ndarray) and cells.ndim == 2 and cells.dtype.kind in "OU"
    return may_hold_text and any(isinstance(cell, str) for cell in cells.flat)


def table_to_frame(table: pl.DataFrame | Floats) -> pl.DataFrame:
    """Either result of `as_table` as a frame. An array's NaNs become nulls."""
    return pl.DataFrame(table, orient="row", nan_to_null=True) if isinstance(table, np.ndarray) else table


def as_column(data: Any) -> Any:
    """Reshape a 1-D array, series or list of numbers to one column. Anything else is returned as it is."""
    if isinstance(data, list | tuple):
        return np.reshape(data, (-1, 1)) if data and all(isinstance(cell, Real) for cell in data) else data
    if getattr(data, "ndim", None) == 1 or isinstance(data, pl.Series):
        return as_array(data).reshape(-1, 1)
    return data


def as_array(values: Any) -> Array:
    """Convert one or more columns to an array. A missing value becomes NaN or None."""
    if is_frame(values):
        return as_frame(values).to_numpy()
    if _container_kind(values) != "series" or (is_pandas_series(values) and is_numpy_number(values.dtype)):
        return np.asarray(values)
    factorized = factorize_text(values)
    if factorized is None:
        return as_series(values).to_numpy()
    labels, codes = factorized
    return np.asarray(labels[codes])
