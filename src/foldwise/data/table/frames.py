"""Whatever table the user holds in memory, as a Polars frame or a plain array."""

from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import polars as pl
from narwhals.dependencies import is_into_dataframe, is_into_series, is_pandas_dataframe, is_pandas_series
from narwhals.exceptions import DuplicateError

from foldwise.arrays import Array, Floats
from foldwise.data.table.series import (
    as_series,
    from_narwhals,
    from_objects,
    is_numpy_number,
    is_plain_number,
    numbered_labels,
)
from foldwise.errors import InputError

_TICKS_A_DAY, _PYTHON_DAYS = {"ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}, 700_000

_KINDS: dict[type, str | None] = {}


def is_frame(data: Any) -> bool:
    return _kind_of(data) == "frame"


def _kind_of(data: Any) -> str | None:
    """Asking Narwhals takes longer than predicting a row, so it is asked once for each type."""
    if (kind := type(data)) not in _KINDS:
        is_column = not isinstance(data, np.ndarray) and is_into_series(data)
        is_table = not isinstance(data, np.ndarray) and is_into_dataframe(data)
        _KINDS[kind] = "frame" if is_table else "series" if is_column else None
    return _KINDS[kind]


def is_sparse(data: Any) -> bool:
    return not is_frame(data) and hasattr(data, "tocsr")


def has_names(data: Any) -> bool:
    """Whether `data` is records, or a frame whose columns have names and not just numbers."""
    if isinstance(data, pl.DataFrame) or _records(data) is not None:
        return True
    return is_frame(data) and any(isinstance(name, str) for name in _names(data))


def _names(frame: Any) -> list[Any]:
    if isinstance(frame, pl.DataFrame):
        return frame.columns
    return frame.columns.tolist() if is_pandas_dataframe(frame) else _wrapped(frame).columns


def _records(data: Any) -> Sequence[Mapping[Any, Any]] | None:
    """A dict of one row's values, or a list of such dicts, as a list."""
    records = [data] if isinstance(data, dict) else data
    is_records = isinstance(records, list) and records and all(isinstance(record, dict) for record in records)
    return records if is_records else None


def only_record(data: Any) -> Mapping[Any, Any] | None:
    """The values of `data` by name, if it is a single row with names."""
    if isinstance(data, pl.DataFrame):
        is_plain = len(data) == 1 and all(map(_suits_python, data.get_columns()))
        return data.row(0, named=True) if is_plain else None
    if is_pandas_dataframe(data):
        is_one = len(data) == 1 and data.columns.is_unique
        return dict(zip(data.columns.tolist(), data.to_numpy(object)[0], strict=True)) if is_one else None
    records = _records(data)
    return records[0] if records is not None and len(records) == 1 else None


def _suits_python(cells: pl.Series) -> bool:
    """Polars holds dates, past the year 9999, that Python cannot."""
    if not (dtype := cells.dtype).is_temporal():
        return not dtype.is_nested()
    ticks_a_day = 1 if dtype == pl.Date else _TICKS_A_DAY.get(getattr(dtype, "time_unit", ""), 0)
    return abs(cells.to_physical().item() or 0) < _PYTHON_DAYS * ticks_a_day


def declared_categories(data: Any) -> list[str]:
    """The columns that the user has given a categorical type, which are labels whatever they look like."""
    if not is_frame(data):
        return []
    if is_pandas_dataframe(data):
        return [str(name) for name, dtype in data.dtypes.items() if dtype.type.__name__ == "CategoricalDtypeType"]
    return [str(name) for name, dtype in _wrapped(data).schema.items() if dtype in (nw.Categorical, nw.Enum)]


def as_frame(data: Any) -> pl.DataFrame:
    """A pandas, Polars or Arrow frame, or records, as a Polars frame."""
    if isinstance(data, pl.DataFrame):
        return data
    if records := _records(data):
        names = dict.fromkeys(name for record in records for name in record)
        return pl.DataFrame([from_objects(str(name), [record.get(name) for record in records]) for name in names])
    if is_pandas_dataframe(data) and data.columns.is_unique:
        return pl.DataFrame([as_series(column) for _, column in data.items()])
    return pl.DataFrame([from_narwhals(column) for column in _wrapped(data).iter_columns()])


def number_columns(data: Any) -> tuple[list[str], Array | list[Array]] | None:
    """The names and the columns of a frame that holds nothing but plain, named numbers, which need no reading."""
    if isinstance(data, pl.DataFrame) and data.width and all(map(is_plain_number, data.dtypes)):
        return data.columns, [series.to_numpy() for series in data.get_columns()]
    if is_frame(data) and is_pandas_dataframe(data) and all(map(is_numpy_number, data.dtypes.values)):
        names = data.columns.tolist()
        if set(map(type, names)) == {str} and len(set(names)) == len(names):
            return names, data.to_numpy().T
    return None


def float_columns(data: Any) -> Iterator[Array]:
    """Those of a pandas or Polars frame, with NaN where they are missing."""
    if isinstance(data, pl.DataFrame):
        yield from (series.to_numpy() for series in data.get_columns() if series.dtype.is_float())
    elif is_pandas_dataframe(data):
        yield from (c.to_numpy() for _, c in data.items() if is_numpy_number(c.dtype) and c.dtype.kind == "f")


def _wrapped(data: Any) -> nw.DataFrame[Any]:
    try:
        frame: nw.DataFrame[Any] = nw.from_native(data, eager_only=True)
    except DuplicateError as error:
        raise InputError(f"A frame's columns must have distinct names. {' '.join(str(error).split())}") from None
    return frame


def as_column(data: Any) -> Any:
    """A one-dimensional array, series or list of numbers as a table of one column. Anything else stays as it is."""
    if isinstance(data, list | tuple):
        return np.reshape(data, (-1, 1)) if data and all(isinstance(cell, Real) for cell in data) else data
    if getattr(data, "ndim", None) == 1 or isinstance(data, pl.Series):
        return as_array(data).reshape(-1, 1)
    return data


def as_table(data: Any) -> pl.DataFrame | Floats:
    """A frame where there are names or text; otherwise a two-dimensional float array."""
    if is_frame(data) or _records(data):
        return as_frame(data)
    cells = np.asarray(data, dtype=object) if isinstance(data, list | tuple) else data
    is_textual = isinstance(cells, np.ndarray) and cells.ndim == 2 and cells.dtype.kind in "OU"
    if is_textual and any(isinstance(cell, str) for cell in cells.flat):
        columns = cells.T.tolist()
        return pl.DataFrame([from_objects(f"x{index}", column) for index, column in enumerate(columns)])
    if isinstance(data, np.ndarray) and data.ndim == 2 and data.size and data.dtype.char in "fd":
        # The usual case, which scikit-learn takes 40 µs to approve. Kernels read only this machine's order of bytes.
        return np.asarray(data, data.dtype.type)
    if is_sparse(data):
        raise InputError(
            "A sparse matrix cannot be used here. Give it to SoftmaxClassifier, MLPClassifier or MLPRegressor, "
            "alone or in Search or cross_validate; or, if it is narrow, pass X.toarray()."
        )
    from sklearn.utils import check_array  # Reading a file should not wait for scikit-learn.

    try:
        array: Floats = check_array(data, dtype=[np.float64, np.float32], ensure_all_finite=False)
    except ValueError as error:
        raise InputError(str(error)) from None
    return array


def as_array(values: Any) -> Array:
    """A column, or several, as an array. A missing value becomes NaN or None."""
    if is_frame(values):
        return as_frame(values).to_numpy()
    if _kind_of(values) != "series" or (is_pandas_series(values) and is_numpy_number(values.dtype)):
        return np.asarray(values)
    numbered = numbered_labels(values)
    return as_series(values).to_numpy() if numbered is None else np.asarray(numbered[0][numbered[1]])


def column_names(values: Any) -> tuple[str, ...]:
    """The names of a frame's columns or of a series, if it has any."""
    if has_names(values):
        return tuple(map(str, _names(values)))
    name = getattr(values, "name", None)
    return (name,) if isinstance(name, str) and name else ()
