"""Holding a table's chunks in little memory until they are concatenated.

Text takes at least 16 bytes a cell, so plain numbers (those written as a program writes them, such as -12.5) are
parsed as each chunk arrives, and repeated labels may become categorical.
"""

import mmap
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from foldwise.data.formats.header import TableLayout
from foldwise.data.formats.options import ReadOptions, TrainedColumns
from foldwise.data.formats.raw_table import RawTable
from foldwise.data.formats.row_filter import RowBlock, RowFilter, concat_blocks
from foldwise.data.parsing.missing import missing_markers, nullify_markers
from foldwise.data.parsing.names import clean_names, find_name
from foldwise.data.parsing.numbers import are_zero_padded_codes, plain_number_dtype, try_cast

# The overhead of a text cell. Polars' `estimated_size` counts only its characters.
_TEXT_CELL_BYTES = 16
_CARDINALITY_SAMPLE_SIZE = 4000


class StorageType(NamedTuple):
    """How a column is held while it is read: as plain numbers written with this decimal mark, or as text."""

    dtype: pl.DataType
    decimal: str = "."


_TEXT = StorageType(pl.String())


def guess_storage_types(
    sample: list[list[str]], layout: TableLayout, read: ReadOptions, trained: TrainedColumns
) -> list[StorageType]:
    """A storage type for each column, from the first rows. Columns whose text may be needed are held as text."""
    header = layout.header or [""] * layout.width
    # A column with no name and no values may be dropped, which would shift the positions that the user counts by.
    may_shift = not all(map(any, zip(header, *sample, strict=False)))
    is_rectangular = {len(cells) for cells in sample} == {layout.width}
    if not is_rectangular or (read.types and (may_shift or trained.names)):
        return [_TEXT] * layout.width

    names, _ = clean_names(header)
    kept_as_text = {find_name("column", column, names) for column in read.types}
    decimal = read.decimal
    if trained.names:
        kept_as_text = set(names) if read.decimal == "," else set(names).difference(trained.plain_numbers)
        decimal = "."
    markers = missing_markers(read.missing)
    storage_types = []
    for name, cells in zip(names, zip(*sample, strict=True), strict=True):
        if name in kept_as_text:
            storage_types.append(_TEXT)
        else:
            storage_types.append(_guess_storage_type([cell for cell in cells if cell.lower() not in markers], decimal))
    return storage_types


def _guess_storage_type(cells: list[str], required_decimal: str | None) -> StorageType:
    joined = "".join(cells)
    decimal = "," if "," in joined and "." not in joined else "."
    dtype = plain_number_dtype([cell.replace(decimal, ".") for cell in cells])
    if dtype == pl.Int64 or (dtype == pl.Float64 and required_decimal in (None, decimal)):
        return StorageType(dtype, decimal)
    return _TEXT


def next_chunk_dtype(parsed: pl.Series, requested: pl.DataType) -> pl.DataType:
    """The dtype to request for a column in the next chunk: text if this chunk's cells were not plain numbers."""
    if parsed.dtype != requested and _to_numbers(parsed, StorageType(requested)) is None:
        return pl.String()
    return requested


class ChunkAccumulator:
    """The rows read so far. A column is held as numbers for as long as each cell is a plain number or is missing."""

    def __init__(self, storage_types: Sequence[StorageType], user_markers: Sequence[str], low_memory: bool) -> None:
        self.storage_types = list(storage_types)
        self.parser_dtypes = [
            pl.String() if user_markers or decimal == "," else dtype for dtype, decimal in storage_types
        ]
        """The dtypes to request from the parser for the next chunk."""
        self.blocks: list[RowBlock] = []
        self.estimated_bytes = 0
        self.needs_reread = False
        """True if a column turned out to be text after earlier chunks of it had been converted to numbers."""
        self._user_markers = user_markers
        self._low_memory = low_memory
        self._na_in_numbers = False

    def add(self, block: RowBlock, is_last: bool) -> None:
        frame = block.frame
        if pl.String in frame.dtypes:
            frame = pl.DataFrame([self._to_storage_type(index, series) for index, series in enumerate(frame)])
        is_only_chunk = is_last and not self.blocks
        if self._low_memory and not is_only_chunk:
            frame = compact_chunk(frame, self.blocks[0].frame if self.blocks else None)
        self.blocks.append(block._replace(frame=frame))
        text_cells = frame.dtypes.count(pl.String()) * len(block.lines)
        self.estimated_bytes += int(frame.estimated_size()) + _TEXT_CELL_BYTES * text_cells

    def to_table(self, row_filter: RowFilter) -> RawTable:
        """The whole table, with what the discarded text showed about its number format."""
        raw = row_filter.to_table(concat_blocks(self.blocks))
        decimal_comma_columns = frozenset(
            series.name
            for index, series in zip(row_filter.output_indices, raw.frame, strict=True)
            if self.storage_types[index].decimal == "," and series.dtype.is_float()
        )
        return replace(raw, decimal_comma_columns=decimal_comma_columns, na_in_numbers=self._na_in_numbers)

    def _to_storage_type(self, index: int, series: pl.Series) -> pl.Series:
        """Convert a column of one chunk. If that fails, the column is held as text from now on."""
        storage_type = self.storage_types[index]
        if series.dtype != pl.String or storage_type.dtype == pl.String:
            return series
        numbers = None if self._user_markers else _to_numbers(series, storage_type)
        if numbers is not None:
            return numbers
        self.parser_dtypes[index] = pl.String()  # Polars would fail on the next chunk too.
        numbers = _to_numbers(nullify_markers(series, self._user_markers), storage_type)
        if numbers is not None:
            self._na_in_numbers |= (series == "NA").any()
            return numbers
        self.storage_types[index] = _TEXT
        self.needs_reread |= bool(self.blocks)
        return series


def _to_numbers(text: pl.Series, storage_type: StorageType) -> pl.Series | None:
    """The text as finite numbers, or `None` if any cell is not a plain number or would lose its leading zeros."""
    if storage_type.dtype == pl.Int64 and are_zero_padded_codes(text):
        return None
    if storage_type.decimal == ",":
        if text.str.contains(".", literal=True).any():
            return None
        text = text.str.replace(",", ".", literal=True)
    return try_cast(text, storage_type.dtype)


def compact_chunk(chunk: pl.DataFrame, first_chunk: pl.DataFrame | None) -> pl.DataFrame:
    """The chunk in less memory, for a large table that is read for a fit.

    Low-cardinality text becomes categorical, at 4 bytes a cell in place of 16. The compacted `first_chunk` decides
    which columns do, so that all chunks agree. Numbers move to memory that is released as soon as they are dropped.
    """
    remapped = _copy_to_mmap([series for series in chunk if _fits_numpy_buffer(series)])
    columns = []
    for series in chunk:
        if series.dtype != pl.String:
            is_categorical = False
        elif first_chunk is None:
            is_categorical = is_low_cardinality(series)
        else:
            is_categorical = first_chunk.get_column(series.name).dtype == pl.Categorical
        columns.append(series.cast(pl.Categorical) if is_categorical else remapped.get(series.name, series))
    return pl.DataFrame(columns)


def is_low_cardinality(text: pl.Series) -> bool:
    """Whether a sample of the column has at most half as many distinct values as cells."""
    sample = text.gather_every(len(text) // _CARDINALITY_SAMPLE_SIZE + 1)
    return 2 * sample.n_unique() <= len(sample)


def _fits_numpy_buffer(series: pl.Series) -> bool:
    return series.dtype == pl.Float64 or (series.dtype == pl.Int64 and not series.has_nulls())


def _copy_to_mmap(columns: list[pl.Series]) -> dict[str, pl.Series]:
    """Copies of 8-byte columns in one anonymous memory map, by name.

    Polars' allocator keeps freed memory for some seconds, so a table and the features made from it would both be held.
    """
    cell_count = sum(map(len, columns))
    if not cell_count:
        return {}
    buffers = np.frombuffer(mmap.mmap(-1, 8 * cell_count, access=mmap.ACCESS_COPY)).reshape(len(columns), -1)
    copies = {}
    for series, buffer in zip(columns, buffers, strict=True):
        values = series.to_numpy()
        destination = buffer.view(values.dtype)
        destination[:] = values
        copies[series.name] = pl.Series(series.name, destination, nan_to_null=series.has_nulls())
    return copies
