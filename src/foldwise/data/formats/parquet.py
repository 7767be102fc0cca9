"""Reading a Parquet file, or a folder of them with Hive partitioning, whole or in batches."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from math import inf
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import polars as pl

from foldwise.data.formats.concatenation import compact_chunk
from foldwise.data.formats.raw_table import POLARS_ERRORS, RawTable, error_summary, require_table_fits
from foldwise.errors import InputError
from foldwise.wording import join_quoted

ParquetFiles = Mapping[Path | bytes, Mapping[str, str | None]]
"""Each file's path or contents, and its partition values: those that its folders' names give to all its rows."""

# Converts a batch size in bytes of text to a number of cells.
_BYTES_PER_CELL = 8
_LOW_MEMORY_BATCH_BYTES = 2**25
# Each column of a batch has a fixed cost, so a table that will be held whole anyway is read in batches of many rows.
_MIN_ROWS_IF_HELD_WHOLE = 16_384


class _FileScan(NamedTuple):
    frame: pl.LazyFrame
    row_count: int
    name: str
    """The subject of an error message: the quoted path, or "It" for a table of one file."""


def parquet_files(folder: Path) -> list[Path]:
    """A folder's Parquet files, sorted, without the marker and checksum files that other programs leave."""
    files = (file for file in sorted(folder.rglob("*")) if file.is_file())
    visible = (file for file in files if not any(part[0] in "._" for part in file.relative_to(folder).parts))
    return list(filter(_is_parquet, visible))


def partitioned_files(folder: Path) -> ParquetFiles:
    files = parquet_files(folder)
    if not files:
        raise InputError("It is a folder with no Parquet files in it.")
    return {file: _partition_values(file.relative_to(folder)) for file in files}


def _is_parquet(path: Path) -> bool:
    """A file with a Parquet suffix counts even if it is damaged, so that its rows are not silently left out."""
    with path.open("rb") as file:
        return path.suffix.lower() in (".parquet", ".pq") or file.read(4) == b"PAR1"


def _partition_values(relative_path: Path) -> dict[str, str | None]:
    pairs = (map(unquote, part.split("=", 1)) for part in relative_path.parent.parts if "=" in part)
    return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}


def read_parquet(files: ParquetFiles, batch_bytes: int | None, low_memory: bool) -> Iterator[RawTable]:
    """The table in batches, or as a single batch if `batch_bytes` is `None`."""
    if batch_bytes or not low_memory:
        yield from _read_batches(files, batch_bytes, is_held_whole=batch_bytes is None)
        return
    chunks: list[pl.DataFrame] = []
    for raw in _read_batches(files, _LOW_MEMORY_BATCH_BYTES, is_held_whole=True):
        is_only_chunk = raw.is_last and not chunks
        chunks.append(raw.frame if is_only_chunk else compact_chunk(raw.frame, chunks[0] if chunks else None))
        if raw.is_last:
            yield replace(raw, frame=_concat(chunks), lines=range(1, raw.lines[-1] + 1))


def _read_batches(files: ParquetFiles, batch_bytes: int | None, is_held_whole: bool) -> Iterator[RawTable]:
    """A batch may span several files."""
    scans = _scan_files(files)
    total_rows = sum(scan.row_count for scan in scans)
    width = len(scans[0].frame.collect_schema())
    batch_rows = inf if batch_bytes is None else max(1, batch_bytes // (_BYTES_PER_CELL * max(1, width)))
    if is_held_whole:
        batch_rows = max(batch_rows, _MIN_ROWS_IF_HELD_WHOLE)
    require_table_fits(total_rows if is_held_whole else int(min(batch_rows, total_rows)), width)

    slices: list[pl.DataFrame] = []
    batch_start = 0
    rows_read = 0
    for scan in scans:
        offset = 0
        while offset < scan.row_count:
            length = int(min(batch_start + batch_rows - rows_read, scan.row_count - offset))
            with _reporting_damage(scan.name):
                slices.append(scan.frame.slice(offset, length).collect())
            if slices[-1].is_empty():
                raise InputError("It has fewer rows than it says. Was it changed while it was being read?")
            offset += len(slices[-1])
            rows_read += len(slices[-1])
            if rows_read in (batch_start + batch_rows, total_rows):
                raw = RawTable.from_typed_file(_concat(slices), range(batch_start + 1, rows_read + 1), "row")
                slices = []
                batch_start = rows_read
                yield replace(raw, is_last=rows_read == total_rows, fraction_read=rows_read / total_rows)


def _scan_files(files: ParquetFiles) -> list[_FileScan]:
    """Open each file lazily, with its partition values as columns, and all its columns in the first file's order."""
    scans = []
    order: list[str] = []
    for file, partition_values in files.items():
        name = f'"{file}"' if len(files) > 1 and isinstance(file, Path) else "It"
        with _reporting_damage(name):
            frame = pl.scan_parquet(file, glob=False, hive_partitioning=False)
            row_count = frame.select(pl.len()).collect().item()
            stored = frame.collect_schema().names()
        constants = {key: pl.lit(value, pl.String) for key, value in partition_values.items() if key not in stored}
        columns = [*stored, *constants]
        order = order or columns
        if differing := sorted(set(columns) ^ set(order)):
            raise InputError(f'"{file!s}" and the files before it differ in {join_quoted(differing)}.')
        frame = frame.with_columns(**constants)
        if columns != order:
            frame = frame.select(pl.nth([columns.index(column) for column in order]))
        scans.append(_FileScan(frame, row_count, name))
    return scans


def _concat(frames: list[pl.DataFrame]) -> pl.DataFrame:
    try:
        return frames[0] if len(frames) == 1 else pl.concat(frames, how="vertical_relaxed")
    except POLARS_ERRORS as error:
        raise InputError(f"Its files do not make one table ({error_summary(error)}).") from None


@contextmanager
def _reporting_damage(name: str) -> Iterator[None]:
    try:
        yield
    except POLARS_ERRORS as error:
        raise InputError(f"{name} is damaged Parquet ({error_summary(error)}).") from None
