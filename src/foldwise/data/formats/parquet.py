"""A Parquet file, or a folder of them, a slice of rows at a time."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from math import inf
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from foldwise.data.formats.cells import Cells, join_names, quoted
from foldwise.data.formats.json import FAULTS, require_room, typed_cells
from foldwise.data.formats.packing import packed
from foldwise.errors import InputError

Parts = Mapping[Path | bytes, Mapping[str, str | None]]
"""Each file, and the values that its folders' names give to all its rows."""

# A batch of Parquet has as many cells as a batch of text would with this many bytes a cell.
_BYTES_PER_CELL = 8
# Each column of a batch has a fixed cost, so a table that is held anyway comes in batches of many rows.
_PACKED_BATCH_BYTES, _FEWEST_HELD_ROWS = 2**25, 16_384


def parquet_files(folder: Path) -> list[Path]:
    """In the order of their names, without the markers and checksums that other programs leave."""
    files = (file for file in sorted(folder.rglob("*")) if file.is_file())
    visible = (file for file in files if not any(part[0] in "._" for part in file.relative_to(folder).parts))
    return list(filter(_is_parquet, visible))


def folder_parts(folder: Path) -> Parts:
    if not (files := parquet_files(folder)):
        raise InputError("It is a folder with no Parquet files in it.")
    return {file: _partition_values(file.relative_to(folder)) for file in files}


def _is_parquet(path: Path) -> bool:
    """One that is named so counts even if it is damaged, because its rows must not go missing unseen."""
    with path.open("rb") as file:
        return path.suffix.lower() in (".parquet", ".pq") or file.read(4) == b"PAR1"


def _partition_values(name: Path) -> dict[str, str | None]:
    pairs = (map(unquote, part.split("=", 1)) for part in name.parent.parts if "=" in part)
    return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}


def read_parquet(parts: Parts, batch_bytes: int | None, is_packed: bool) -> Iterator[Cells]:
    if batch_bytes or not is_packed:
        yield from _batches(parts, batch_bytes, is_held=batch_bytes is None)
        return
    frames = list[pl.DataFrame]()
    for cells in _batches(parts, _PACKED_BATCH_BYTES, is_held=True):
        frames.append(
            packed(cells.frame, frames[0] if frames else None) if frames or not cells.is_last else cells.frame
        )
        if cells.is_last:
            yield replace(cells, frame=_stacked(frames), lines=range(1, cells.lines[-1] + 1))


def _batches(parts: Parts, batch_bytes: int | None, is_held: bool) -> Iterator[Cells]:
    tables, counts = _scanned(parts)
    total, width = sum(counts.values()), len(next(iter(tables.values())).collect_schema())
    size = inf if batch_bytes is None else max(1, batch_bytes // (_BYTES_PER_CELL * max(1, width)))
    size = max(size, _FEWEST_HELD_ROWS) if is_held else size
    require_room(total if is_held else int(min(size, total)), width)
    frames, done, held = list[pl.DataFrame](), 0, 0
    for part, table in tables.items():
        first = 0
        while first < counts[part]:
            with _damage(part if len(parts) > 1 else None):
                frames.append(table.slice(first, int(min(size - held, counts[part] - first))).collect())
            if frames[-1].is_empty():
                raise InputError("It has fewer rows than it says. Was it changed while it was being read?")
            first, held = first + len(frames[-1]), held + len(frames[-1])
            if held == size or done + held == total:
                cells = typed_cells(_stacked(frames), range(done + 1, done + held + 1), "row")
                frames, done, held = [], done + held, 0
                yield replace(cells, is_last=done == total, share=done / total)


def _scanned(parts: Parts) -> tuple[dict[Path | bytes, pl.LazyFrame], dict[Path | bytes, int]]:
    """Each part, with its columns in the first one's order, and how many rows it has."""
    tables, counts, order = {}, {}, list[str]()
    for part, values in parts.items():
        with _damage(part if len(parts) > 1 else None):
            table = pl.scan_parquet(part, glob=False, hive_partitioning=False)
            counts[part], own = table.select(pl.len()).collect().item(), table.collect_schema().names()
        shared = {name: pl.lit(value, pl.String) for name, value in values.items() if name not in own}
        names = [*own, *shared]
        if odd := set(names) ^ set(order := order or names):
            raise InputError(f'"{part!s}" and the files before it differ in {join_names(map(quoted, sorted(odd)))}.')
        table = table.with_columns(**shared)
        tables[part] = table if names == order else table.select(pl.nth([names.index(name) for name in order]))
    return tables, counts


def _stacked(frames: list[pl.DataFrame]) -> pl.DataFrame:
    try:
        return frames[0] if len(frames) == 1 else pl.concat(frames, how="vertical_relaxed")
    except FAULTS as error:
        raise InputError(f"Its files do not make one table ({str(error).partition(chr(10))[0]}).") from None


@contextmanager
def _damage(part: Path | bytes | None) -> Iterator[None]:
    try:
        yield
    except FAULTS as error:
        name = f'"{part}"' if isinstance(part, Path) else "It"
        raise InputError(f"{name} is damaged Parquet ({str(error).partition(chr(10))[0]}).") from None
