"""Tables that are too large for memory: reservoir sampling, and the check that suggests it."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from foldwise.arrays import Array, Rows
from foldwise.data.formats.concatenation import is_low_cardinality
from foldwise.data.formats.options import ReadOptions
from foldwise.data.formats.raw_table import RawTable
from foldwise.data.parsing.kinds import cell_kind
from foldwise.data.table import batches
from foldwise.data.table.column import Column
from foldwise.data.table.frames import declared_categories
from foldwise.data.table.ignored_columns import detect_integer_identifier, name_words
from foldwise.data.table.limits import memory_in_use, memory_limit, require_memory
from foldwise.data.table.loading import LoadedTable, open_table, parse_table
from foldwise.notes import Interface, Note

# The peak memory of fitting to a sample, per cell that was read as a number or as text.
_SAMPLED_NUMBER_BYTES = 24
_SAMPLED_TEXT_BYTES = 48
# The memory of fitting to a whole table: per number or category code, and per other text cell besides its characters.
_FEATURE_BYTES = 8
_TEXT_OVERHEAD_BYTES = 32
# A row's fold indices, weights and predictions.
_ROW_OVERHEAD_BYTES = 300
# The kernels, threads and report of any fit.
_FIT_OVERHEAD_BYTES = 450 * 2**20
# Hardly any file takes more than this many times its size in memory.
_MAX_EXPANSION = 100
_PROBE_BYTES = 2**20
_PROBE_CELLS = 20
_MAX_CHUNKS = 64
# No column of a table has an empty name, so this one cannot clash.
_LINE_COLUMN = ""


@dataclass(frozen=True)
class SampleUsed(Note):
    sample_rows: int
    total_rows: int

    def text(self, interface: Interface) -> str:
        return f"A random sample of {self.sample_rows:,} of the {self.total_rows:,} rows was used."


class _Chunk(NamedTuple):
    keys: Array
    positions: Rows
    frame: pl.DataFrame

    def below(self, threshold: float) -> "_Chunk":
        """A copy of the rows whose keys are below `threshold`."""
        rows = np.flatnonzero(self.keys < threshold)
        # Selected strings keep their whole source buffer alive until they are rewritten.
        frame = self.frame[rows].with_columns(pl.col(pl.String) + "")
        return _Chunk(self.keys[rows], self.positions[rows], frame)


class Reservoir:
    """Reservoir sampling that keeps the `size` rows with the lowest random keys, so batching does not affect it."""

    def __init__(self, size: int, seed: int) -> None:
        self.size = size
        self.rows_seen = 0
        self._rng = np.random.default_rng(seed)
        self._threshold = 1.0
        self._chunks: list[_Chunk] = []

    def add(self, frame: pl.DataFrame) -> None:
        keys = self._rng.random(len(frame))
        positions = self.rows_seen + np.arange(len(frame))
        self._chunks.append(_Chunk(keys, positions, frame).below(self._threshold))
        self.rows_seen += len(frame)
        if sum(len(chunk.keys) for chunk in self._chunks) > 1.25 * self.size:
            self._prune()

    def sample(self) -> tuple[pl.DataFrame, Rows]:
        """The sampled rows in their original order, and their positions in the table."""
        self._prune()
        merged = self._merged(rechunk=False)
        return merged.frame, merged.positions

    def _prune(self) -> None:
        keys = np.concatenate([chunk.keys for chunk in self._chunks])
        if len(keys) > self.size:
            self._threshold = np.partition(keys, self.size)[self.size]
        for index, chunk in enumerate(self._chunks):
            if (chunk.keys >= self._threshold).any():
                self._chunks[index] = chunk.below(self._threshold)
        # Chunks shrink as the table goes on. Merging keeps their number small however long it is.
        if len(self._chunks) > _MAX_CHUNKS:
            self._chunks = [self._merged(rechunk=True)]

    def _merged(self, rechunk: bool) -> _Chunk:
        keys, positions, frames = zip(*self._chunks, strict=True)
        frame = pl.concat(frames, how="vertical_relaxed", rechunk=rechunk)
        return _Chunk(np.concatenate(keys), np.concatenate(positions), frame)


def sample_table(source: Any, read: ReadOptions | None, rows: int, seed: int) -> LoadedTable:
    """Load a uniform sample of at most `rows` rows in one pass, keeping their order."""
    read = read or ReadOptions()
    with open_table(source, read, batch_bytes=batches.BATCH_BYTES) as read_batches:
        cells, positions = _sample_cells(read_batches(), rows, seed)
        table = parse_table(cells, read, declared_categories(source))
    if positions[-1] < len(positions):  # No row was skipped.
        return table
    return replace(table, positions=positions, columns={**table.columns, **_row_number_columns(table, positions)})


def _sample_cells(cell_batches: Iterable[RawTable], rows: int, seed: int) -> tuple[RawTable, Rows]:
    reservoir = Reservoir(rows, seed)
    for cells in cell_batches:
        reservoir.add(cells.frame.with_columns(pl.Series(_LINE_COLUMN, cells.lines, pl.Int64)))
        expected_rows = min(rows, reservoir.rows_seen / (cells.fraction_read or 1))
        dtypes = cells.frame.dtypes
        row_bytes = sum(_SAMPLED_TEXT_BYTES if dtype == pl.String else _SAMPLED_NUMBER_BYTES for dtype in dtypes)
        require_memory(expected_rows * row_bytes, f"A sample of {expected_rows:,.0f} rows", "Lower --max-rows.")
    frame, positions = reservoir.sample()
    notes = cells.notes
    if rows < reservoir.rows_seen:
        notes = (*notes, SampleUsed(rows, reservoir.rows_seen))
    return replace(cells, frame=frame.drop(_LINE_COLUMN), lines=frame[_LINE_COLUMN].to_list(), notes=notes), positions


def _row_number_columns(table: LoadedTable, positions: Rows) -> dict[str, Column]:
    """The columns that number the rows, marked as ignored. The gaps in a sample hide them from the usual check."""
    ignored = {}
    for series in table.frame.select(pl.selectors.integer()):
        is_candidate = table.columns[series.name].kind == "number" and series.name not in table.forced_columns
        if is_candidate and _follows_positions(series, positions):
            reason = detect_integer_identifier(np.arange(len(series)), name_words(series.name))
            if reason:
                ignored[series.name] = Column(series.name, "ignored", reason=reason)
    return ignored


def _follows_positions(values: pl.Series, positions: Rows) -> bool:
    return len(values) > 1 and bool(np.mean(np.diff(values.to_numpy()) == np.diff(positions)) > 0.9)


def require_memory_to_fit(source: Any, read: ReadOptions | None) -> None:
    """Estimate a fit's memory from a file's first rows, so that a file that is too large is rejected unread."""
    file_bytes = _size_on_disk(source)
    if file_bytes <= _PROBE_BYTES or _MAX_EXPANSION * file_bytes < memory_limit() - memory_in_use():
        return
    with open_table(source, read or ReadOptions(), batch_bytes=_PROBE_BYTES) as read_batches:
        first = next(read_batches())
    n_rows = len(first.frame) / (first.fraction_read or 1)
    row_bytes = _ROW_OVERHEAD_BYTES + sum(map(_bytes_per_cell, first.frame))
    fixed_bytes = memory_in_use() + _FIT_OVERHEAD_BYTES
    sampled_row_bytes = _ROW_OVERHEAD_BYTES + 2 * _SAMPLED_TEXT_BYTES * first.frame.width
    affordable_rows = max(0, memory_limit() - fixed_bytes) / sampled_row_bytes
    suggested_rows = max(100, _round_significant(affordable_rows, 1))
    require_memory(
        fixed_bytes + n_rows * row_bytes,
        f'"{source}" has about {_round_significant(n_rows, 2):,.0f} rows, and fitting to them all',
        f"To train on a random sample, use --max-rows, such as --max-rows {suggested_rows:.0f}.",
    )


def _size_on_disk(source: Any) -> int:
    """The bytes in a file or a folder, and 0 for any other source."""
    if not isinstance(source, str | os.PathLike):
        return 0
    path = Path(source).expanduser()
    files = path.rglob("*") if path.is_dir() else [path]
    return sum(file.stat().st_size for file in files if file.is_file())


def _bytes_per_cell(column: pl.Series) -> float:
    if column.dtype != pl.String:
        return _FEATURE_BYTES
    head = column.head(_PROBE_CELLS).drop_nulls().to_list()
    if all(cell_kind(cell.strip()) in ("number", "missing") for cell in head) or is_low_cardinality(column):
        return _FEATURE_BYTES
    return _TEXT_OVERHEAD_BYTES + sum(map(len, head)) / len(head)


def _round_significant(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")
