"""`read_table` beside Polars and pandas, and how its time and memory grow."""

import logging
import tempfile
from functools import partial
from pathlib import Path

import chardet
import numpy as np
import pandas as pd
import polars as pl

import foldwise as fw
from benchmarks.processes import measured
from benchmarks.timing import best_time, print_header, print_row
from foldwise.data.formats.encoding import ENCODINGS

ROWS = 1_000_000
READ = "import sys; from foldwise import read_table; [*map(read_table, sys.argv[1:])]"


def mixed_table(rows):
    rng = np.random.default_rng(0)
    numbers = {f"x{index}": rng.normal(size=rows).round(4) for index in range(6)}
    counts = {"count": rng.integers(0, 1000, rows), "age": rng.integers(0, 90, rows)}
    labels = {
        name: pl.Series(choices).gather(rng.integers(0, len(choices), rows))
        for name, choices in {"colour": ["red", "green", "blue"], "answer": ["yes", "no"]}.items()
    }
    return pl.DataFrame(numbers | counts | labels)


def cases():
    """Each case's name, its table, and how Polars writes and reads it."""
    table = mixed_table(ROWS)
    index = pl.int_range(pl.len())
    yield "8 numbers, 2 labels", table, {}
    yield "10 numbers, 17 digits", pl.DataFrame(np.random.default_rng(0).normal(size=(ROWS, 10))), {}
    yield (
        "with identifiers and dates",
        table.with_columns(id=pl.format("C{}", index), day=(index % 900).cast(pl.Date)),
        {},
    )
    yield "decimal commas", table, {"separator": ";", "decimal_comma": True}
    yield "quotes inside cells", table.with_columns(colour=pl.format('"{}"', "colour")), {}


def time_pandas(path, separator=",", decimal_comma=False, **options):
    """The seconds that each of its two engines takes."""
    read = partial(pd.read_csv, path, sep=separator, decimal="," if decimal_comma else ".", **options)
    return [best_time(partial(read, engine=engine), repeats=3, budget=0.5).seconds for engine in ("c", "pyarrow")]


def compare_dialects(path):
    headings = ("Polars, s", "foldwise", "chardet's part", "With `encoding=`", "pandas", "pandas with PyArrow")
    print_header(f"Reading {ROWS:,} rows of CSV", "Table", "MB", *headings)
    for name, table, dialect in cases():
        table.write_csv(path, **dialect)
        dates = ["day"] * ("day" in table.columns)
        readers = (
            partial(pl.read_csv, path, try_parse_dates=bool(dates), **dialect),
            partial(fw.read_table, path),
            partial(detect_in_blocks, path.read_bytes()),
            partial(fw.read_table, path, encoding="utf-8"),
        )
        peer, *others = (best_time(read, budget=1.0) for read in readers)
        assert others[0].result.equals(table)
        times = (*(timed.seconds for timed in others), *time_pandas(path, parse_dates=dates, **dialect))
        ratios = (f"{seconds / peer.seconds:.1f}" for seconds in times)
        print_row(name, round(path.stat().st_size / 1e6), f"{peer.seconds:.3f}", *ratios)


def detect_in_blocks(content, size=2**22):
    for start in range(0, len(content), size):
        chardet.detect(content[start : start + size], max_bytes=size, include_encodings=ENCODINGS)


def compare_sizes(path):
    print_header("By size: 8 numbers, 2 labels", "Format", "Rows", "Polars, ms", "foldwise", "pandas", "Peak MB")
    baseline_megabytes = measured("-c", READ).megabytes
    for rows in (100, 10_000, ROWS, 10 * ROWS):
        table = mixed_table(rows)
        for name, kind in (("CSV", "csv"), ("Parquet", "parquet")):
            getattr(table, f"write_{kind}")(path)
            readers = (getattr(pl, f"read_{kind}"), fw.read_table, getattr(pd, f"read_{kind}"))
            timed = partial(best_time, repeats=20, budget=0.5, warm_up=False)
            peer, *others = (timed(lambda read=read: len(read(path))).seconds for read in readers)
            ratios = (f"{seconds / peer:.1f}" for seconds in others)
            peak = measured("-c", READ, path).megabytes
            print_row(name, f"{rows:,}", f"{peer * 1e3:.4g}", *ratios, peak - baseline_megabytes)


def main():
    logging.disable()
    with tempfile.TemporaryDirectory() as folder:
        compare_dialects(Path(folder, "table"))
        compare_sizes(Path(folder, "table"))


if __name__ == "__main__":
    main()
