"""`read_table` against `polars.read_csv`, and how its time and memory grow."""

import logging
import subprocess
import sys
import tempfile
from pathlib import Path

import chardet
import numpy as np
import polars as pl

import foldwise as fw
from benchmarks.timing import best_time, print_header, print_row
from foldwise.data.reading.text import ENCODINGS

ROWS = 1_000_000
# A process of its own, so that the peak is this one reading's. Linux counts it in kilobytes.
PEAK = """
import re, sys, foldwise as fw
def peak(): return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
read, before = fw.read_table, peak()
read(sys.argv[1])
print((peak() - before) / 1024)
"""


def mixed(rows):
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
    table, index = mixed(ROWS), pl.int_range(pl.len())
    yield "8 numbers, 2 labels", table, {}
    yield "10 numbers, 17 digits", pl.DataFrame(np.random.default_rng(0).normal(size=(ROWS, 10))), {}
    yield (
        "with identifiers and dates",
        table.with_columns(id=pl.format("C{}", index), day=(index % 900).cast(pl.Date)),
        {},
    )
    yield "decimal commas", table, {"separator": ";", "decimal_comma": True}
    yield "quotes inside cells", table.with_columns(colour=pl.format('"{}"', "colour")), {}


def compare(path):
    print_header(f"Reading {ROWS:,} rows", "Table", "MB", "Polars (s)", "Ratio", "chardet's part", "With `encoding=`")
    for name, table, dialect in cases():
        table.write_csv(path, **dialect)
        content, dates = path.read_bytes(), "day" in table.columns
        works = (
            lambda dialect=dialect, dates=dates: pl.read_csv(path, try_parse_dates=dates, **dialect),
            lambda: fw.read_table(path),
            lambda content=content: chardet.detect(content, max_bytes=len(content), include_encodings=ENCODINGS),
            lambda: fw.read_table(path, encoding="utf-8"),
        )
        peer, ours, detection, told = (best_time(work, budget=1.0) for work in works)
        assert ours.result.equals(table)
        ratios = (f"{timed.seconds / peer.seconds:.1f}" for timed in (ours, detection, told))
        print_row(name, round(len(content) / 1e6), f"{peer.seconds:.3f}", *ratios)


def grow(path):
    print_header("Growth", "Rows", "MB", "Seconds", "Peak memory (MB)")
    for rows in (ROWS // 10, ROWS, 10 * ROWS):
        mixed(rows).write_csv(path)
        seconds = best_time(lambda: len(fw.read_table(path)), budget=2.0).seconds
        peak = float(subprocess.check_output([sys.executable, "-c", PEAK, path])) if sys.platform == "linux" else np.nan
        print_row(f"{rows:,}", round(path.stat().st_size / 1e6), f"{seconds:.3f}", f"{peak:.0f}")


def main():
    logging.disable()
    with tempfile.TemporaryDirectory() as folder:
        compare(Path(folder, "table.csv"))
        grow(Path(folder, "table.csv"))


if __name__ == "__main__":
    main()
