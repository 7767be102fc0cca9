"""Data four times a memory cap, and a tenth of that; and a search on a cluster. It needs Linux and 15 GB of disk."""

import os
import resource
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import foldwise as fw
from benchmarks.timing import print_header, print_row

MEGABYTE = 2**20
# Python, the libraries and their threads take about 600 MB of this before a row is read.
CAP = 1024 * MEGABYTE
COLUMNS, CHUNK_ROWS = 50, 20_000
INPUTS = [f"x{column}" for column in range(COLUMNS)]


def chunk(seed):
    random = np.random.default_rng(seed)
    inputs = random.normal(size=(CHUNK_ROWS, COLUMNS))
    amount = inputs[:, 0] * inputs[:, 1] + inputs[:, 2] + random.normal(size=CHUNK_ROWS)
    return pl.DataFrame(inputs, INPUTS).with_columns(amount=amount, label=pl.Series(np.where(amount > 1, "yes", "no")))


def write_data(folder, size):
    """The same rows as CSV, as Parquet and as a folder of Parquet, each of at least `size` bytes."""
    (folder / "parts").mkdir(parents=True)
    count = -(-size // (8 * COLUMNS * CHUNK_ROWS))
    for number in range(count):
        chunk(number).write_parquet(folder / "parts" / f"{number:05}.parquet", compression="uncompressed")
    pl.scan_parquet(folder / "parts").sink_parquet(folder / "rows.parquet", compression="uncompressed")
    pl.scan_parquet(folder / "parts").sink_csv(folder / "rows.csv", float_precision=5)
    return count * CHUNK_ROWS


def measured(*arguments, cap=CAP, status=0):
    """The seconds and the peak resident megabytes of a new Python process."""
    limit = partial(resource.setrlimit, resource.RLIMIT_DATA, (cap, cap)) if cap else None
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, preexec_fn=limit)
    _, outcome, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(outcome)
    if process.returncode != status:
        raise RuntimeError(f"{arguments} ended with {process.returncode}")
    return time.perf_counter() - start, usage.ru_maxrss // 1024


def in_chunks(kind, folder):
    model = fw.PolynomialRegressor() if kind == "polynomial" else fw.MLPClassifier(hidden=(64,))
    for path in sorted(Path(folder).iterdir()):
        rows = pl.read_parquet(path)
        if kind == "polynomial":
            model.partial_fit(rows[INPUTS], rows["amount"])
        else:
            model.partial_fit(rows[INPUTS], rows["label"], classes=["no", "yes"])


def search(rows, workers):
    from distributed import Client, LocalCluster
    from joblib import parallel_config

    table = pl.concat([chunk(seed) for seed in range(-(-int(rows) // CHUNK_ROWS))]).head(int(rows))
    grid = fw.Search(fw.MLPClassifier(epochs=5, n_jobs=1), {"hidden": [(32,), (64,)]})
    if workers == "threads":
        grid.fit(table[INPUTS], table["label"])
        return
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with LocalCluster(2, threads_per_worker=1, **loopback) as cluster, Client(cluster), parallel_config("dask"):
        grid.fit(table[INPUTS], table["label"])


def cases(folder, model):
    command, this = ("-m", "foldwise"), ("-m", "benchmarks.streaming")
    fit = (*command, "fit", folder / "rows.csv", "--target", "label", "--ignore", "amount", "--out", folder / "fit")
    for name, source in (("CSV", "rows.csv"), ("Parquet", "rows.parquet"), ("folder", "parts")):
        yield f"`predict`, {name}", (*command, "predict", model, folder / source, "--out", folder / "out.csv"), 0
        yield f"`evaluate`, {name}", (*command, "evaluate", model, folder / source), 0
    yield "`fit`, CSV: the refusal", fit, 2
    yield "`fit --max-rows 10000`, CSV", (*fit, "--max-rows", 10_000), 0
    for kind in ("polynomial", "network"):
        yield f"`partial_fit`, {kind}", (*this, "in_chunks", kind, folder / "parts"), 0


def prepare(root):
    root = Path(root)
    rows = chunk(10**6)
    fw.save(fw.MLPClassifier(hidden=(64,), epochs=3).fit(rows[INPUTS], rows["label"]), root / "model.foldwise")
    fw.select(rows.head(2000).drop("amount"), target="label")  # Compiles whatever the capped runs need.
    print(f"{write_data(root / 'tenth', 4 * CAP // 10):,} and {write_data(root / 'full', 4 * CAP):,} rows.")
    in_chunks("polynomial", root / "tenth" / "parts")


def main():
    heads = ("A tenth (s)", "Peak (MB)", "Full size (s)", "Peak (MB)")
    with TemporaryDirectory() as name:
        # A child's peak starts from its parent's, so this process does no work of its own.
        measured("-m", "benchmarks.streaming", "prepare", root := Path(name), cap=None)
        sizes = ", ".join(f"{path.name} {path.stat().st_size // MEGABYTE:,} MB" for path in root.glob("full/rows.*"))
        print_header(f"Under a cap of {CAP // MEGABYTE} MB: {sizes}", "Case", *heads)
        for tenth, full in zip(
            *(cases(root / size, root / "model.foldwise") for size in ("tenth", "full")), strict=True
        ):
            print_row(
                full[0],
                *(cell for _, arguments, status in (tenth, full) for cell in measured(*arguments, status=status)),
            )
    print_header("A search of 2 networks × 5 folds on 200,000 × 50", "Runs on", *heads)
    for workers in ("threads", "cluster"):
        runs = (measured("-m", "benchmarks.streaming", "search", rows, workers, cap=None) for rows in (20_000, 200_000))
        print_row(workers, *(cell for run in runs for cell in run))


if __name__ == "__main__":
    {"main": main, "prepare": prepare, "in_chunks": in_chunks, "search": search}[[*sys.argv, "main"][1]](*sys.argv[2:])
