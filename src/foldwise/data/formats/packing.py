"""The pieces of a large table that is read for a fit, in little memory, which each gives back as it is dropped."""

import mmap

import numpy as np
import polars as pl

_SAMPLED_CELLS = 4000


def packed(piece: pl.DataFrame, first: pl.DataFrame | None) -> pl.DataFrame:
    """Text that repeats becomes categorical, at 4 bytes a cell and not 16. The `first` piece settles which does."""
    moved = _in_own_memory([s for s in piece if s.dtype == pl.Float64 or (s.dtype == pl.Int64 and not s.has_nulls())])
    columns = []
    for series in piece:
        is_labels = series.dtype == pl.String and (
            repeats(series) if first is None else first.get_column(series.name).dtype == pl.Categorical
        )
        columns.append(series.cast(pl.Categorical) if is_labels else moved.get(series.name, series))
    return pl.DataFrame(columns)


def repeats(text: pl.Series) -> bool:
    sample = text.gather_every(len(text) // _SAMPLED_CELLS + 1)
    return 2 * sample.n_unique() <= len(sample)


def _in_own_memory(numbers: list[pl.Series]) -> dict[str, pl.Series]:
    """Polars keeps freed memory for some seconds, so a table and the features made from it would both be held."""
    if not (cells := sum(map(len, numbers))):
        return {}
    moved = {}
    for series, room in zip(
        numbers, np.frombuffer(mmap.mmap(-1, 8 * cells, access=mmap.ACCESS_COPY)).reshape(len(numbers), -1), strict=True
    ):
        values = series.to_numpy()
        room.view(values.dtype)[:] = values
        moved[series.name] = pl.Series(series.name, room.view(values.dtype), nan_to_null=series.has_nulls())
    return moved
