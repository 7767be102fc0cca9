"""A random sample of a table that is too large to hold, and the refusal that suggests one."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from foldwise.arrays import Array, Rows
from foldwise.data.formats.cells import Cells
from foldwise.data.formats.options import ReadOptions
from foldwise.data.formats.packing import repeats
from foldwise.data.parsing.kinds import cell_kind
from foldwise.data.table import batches
from foldwise.data.table.column import Column
from foldwise.data.table.frames import declared_categories
from foldwise.data.table.ignored_columns import name_words, why_not_a_quantity
from foldwise.data.table.limits import memory_in_use, memory_limit, require_memory
from foldwise.data.table.loading import Table, reading, typed_table

# What a cell of a sample takes at the height of a fit, if it came as a number and if it came as text.
_NUMBER_BYTES, _TEXT_BYTES = 24, 48
# What a fit to a whole table takes for a number or a label; for other text, beside its letters; and for a row's
# places in the folds, its weights and its predictions.
_STORED_BYTES, _LOOSE_BYTES, _ROW_BYTES = 8, 32, 300
# What any fit goes on to take, for its kernels, threads and report.
_FIT_BYTES = 450 * 2**20
# Hardly any file grows more than this in memory, so one that is smaller than its share is not looked into.
_MOST_GROWTH = 100
_PROBE_BYTES, _PROBED_CELLS = 2**20, 20


class Reservoir:
    """The `size` rows with the lowest random keys. The sample does not depend on how the rows are batched."""

    def __init__(self, size: int, seed: int) -> None:
        self.size, self.seen = size, 0
        self._random, self._bar = np.random.default_rng(seed), 1.0
        self._keys: list[Array] = []
        self._positions: list[Rows] = []
        self._frames: list[pl.DataFrame] = []

    def add(self, frame: pl.DataFrame) -> None:
        keys = self._random.random(len(frame))
        rows = np.flatnonzero(keys < self._bar)
        self._keys.append(keys[rows])
        self._positions.append(self.seen + rows)
        self._frames.append(_detached(frame[rows]))
        self.seen += len(frame)
        if sum(map(len, self._keys)) > 1.25 * self.size:
            self._thin()

    def _thin(self) -> None:
        if len(keys := np.concatenate(self._keys)) > self.size:
            self._bar = np.partition(keys, self.size)[self.size]
        for part, own in enumerate(self._keys):
            if len(rows := np.flatnonzero(own < self._bar)) < len(own):
                self._keys[part], self._positions[part] = own[rows], self._positions[part][rows]
                self._frames[part] = _detached(self._frames[part][rows])
        # Parts are joined as they dwindle, so that their number stays small however long the table.
        if len(self._keys) > 64:
            self._keys, self._positions = [np.concatenate(self._keys)], [np.concatenate(self._positions)]
            self._frames = [pl.concat(self._frames, how="vertical_relaxed", rechunk=True)]

    def sample(self) -> tuple[pl.DataFrame, Rows]:
        """The rows in the table's order, and where each stood in it."""
        self._thin()
        return pl.concat(self._frames, how="vertical_relaxed"), np.concatenate(self._positions)


def _detached(frame: pl.DataFrame) -> pl.DataFrame:
    """Text that is picked from a column still holds all that column's memory, until it is written afresh."""
    return frame.with_columns(pl.col(pl.String) + "")


def sampled_table(source: Any, read: ReadOptions | None, rows: int, seed: int) -> Table:
    """At most `rows` of the source's, drawn in one pass, in their own order."""
    read = read or ReadOptions()
    with reading(source, read, batch_bytes=batches.BATCH_BYTES) as read_batches:
        cells, positions = _sample(read_batches(), rows, seed)
        table = typed_table(cells, read, declared_categories(source))
    if positions[-1] < len(positions):
        return table
    return replace(table, positions=positions, columns={**table.columns, **_row_counters(table, positions)})


def _row_counters(table: Table, positions: Rows) -> dict[str, Column]:
    """A column that numbers the table's rows would no longer be known for one, with the gaps that a sample leaves."""
    counters = {}
    for series in table.frame.select(pl.selectors.integer()):
        is_input = table.columns[series.name].kind == "number" and series.name not in table.chosen
        if (
            is_input
            and len(series) > 1
            and _keeps_step(series, positions)
            and (reason := why_not_a_quantity(np.arange(len(series)), name_words(series.name)))
        ):
            counters[series.name] = Column(series.name, "ignored", reason=reason)
    return counters


def _keeps_step(numbers: pl.Series, positions: Rows) -> bool:
    return bool(np.mean(np.diff(numbers.to_numpy()) == np.diff(positions)) > 0.9)


def _sample(cell_batches: Iterable[Cells], rows: int, seed: int) -> tuple[Cells, Rows]:
    reservoir = Reservoir(rows, seed)
    for cells in cell_batches:
        # No column of a file is without a name, so this one cannot clash.
        reservoir.add(cells.frame.with_columns(pl.Series("", cells.lines, pl.Int64)))
        expected = min(rows, reservoir.seen / (cells.share or 1))
        size = expected * sum(_TEXT_BYTES if dtype == pl.String else _NUMBER_BYTES for dtype in cells.frame.dtypes)
        require_memory(size, f"A sample of {expected:,.0f} rows", "Lower --max-rows.")
    frame, positions = reservoir.sample()
    notes = [f"A random sample of {rows:,} of the {reservoir.seen:,} rows was used."] * (rows < reservoir.seen)
    return replace(cells, frame=frame.drop(""), lines=frame[""].to_list(), notes=(*cells.notes, *notes)), positions


def require_room_to_fit(source: Any, read: ReadOptions | None) -> None:
    """Judge a file by its first rows, so that one that cannot be held is refused before it is read."""
    if not isinstance(source, str | os.PathLike) or not (path := Path(source).expanduser()).exists():
        return
    size = sum(file.stat().st_size for file in (path.rglob("*") if path.is_dir() else [path]) if file.is_file())
    if size <= _PROBE_BYTES or _MOST_GROWTH * size < memory_limit() - memory_in_use():
        return
    with reading(source, read or ReadOptions(), batch_bytes=_PROBE_BYTES) as read_batches:
        first = next(read_batches())
    rows, row_bytes = len(first.frame) / (first.share or 1), _ROW_BYTES + sum(map(_cell_bytes, first.frame))
    taken = memory_in_use() + _FIT_BYTES
    affordable = float(f"{max(0, memory_limit() - taken) / (_ROW_BYTES + 2 * _TEXT_BYTES * first.frame.width):.1g}")
    require_memory(
        taken + rows * row_bytes,
        f'"{source}" has about {float(f"{rows:.2g}"):,.0f} rows, and fitting to them all',
        f"To train on a random sample, use --max-rows, such as --max-rows {max(100, affordable):.0f}.",
    )


def _cell_bytes(cells: pl.Series) -> float:
    if cells.dtype != pl.String:
        return _STORED_BYTES
    first = cells.head(_PROBED_CELLS).drop_nulls().to_list()
    if all(cell_kind(cell.strip()) in ("number", "missing") for cell in first) or repeats(cells):
        return _STORED_BYTES
    return _LOOSE_BYTES + sum(map(len, first)) / len(first)
