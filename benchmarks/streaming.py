"""Data four times a memory cap, and a tenth of that; and a search on a cluster. It needs Linux and 15 GB of disk."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import foldwise as fw
from benchmarks.processes import COMMAND, measured
from benchmarks.timing import print_header, print_row

# Python, the libraries and their threads take about 600 MB of this before a row is read.
CAP = 2**30
THIS, HEADS = ("-m", "benchmarks.streaming"), ("A tenth, s", "Peak MB", "Full size, s", "Peak MB")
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
    with LocalCluster(2, threads_per_worker=1, **loopback) as local, Client(local), parallel_config("dask"):
        grid.fit(table[INPUTS], table["label"])


def cases(folder, model):
    fit = (*COMMAND, "fit", folder / "rows.csv", "--target", "label", "--ignore", "amount", "--out", folder / "fit")
    for name, source in (("CSV", "rows.csv"), ("Parquet", "rows.parquet"), ("folder", "parts")):
        yield f"`predict`, {name}", (*COMMAND, "predict", model, folder / source, "--out", folder / "out.csv"), 0
        yield f"`evaluate`, {name}", (*COMMAND, "evaluate", model, folder / source), 0
    yield "`fit`, CSV: the refusal", fit, 2
    yield "`fit --max-rows 10000`, CSV", (*fit, "--max-rows", 10_000), 0
    for kind in ("polynomial", "network"):
        yield f"`partial_fit`, {kind}", (*THIS, "in_chunks", kind, folder / "parts"), 0


def files():
    with TemporaryDirectory() as name:
        root, rows = Path(name), chunk(10**6)
        fw.save(fw.MLPClassifier(hidden=(64,), epochs=3).fit(rows[INPUTS], rows["label"]), model := root / "model")
        fw.select(rows.head(2000).drop("amount"), target="label")  # Compiles whatever the capped runs need.
        counts = write_data(root / "tenth", 4 * CAP // 10), write_data(root / "full", 4 * CAP)
        in_chunks("polynomial", root / "tenth" / "parts")
        csv, parquet = (
            f"{(root / 'full' / file).stat().st_size / 2**30:.1f} GB" for file in ("rows.csv", "rows.parquet")
        )
        title = f"{counts[1]:,} rows under a cap of {CAP // 2**30} GB: {csv} as CSV, {parquet} as Parquet"
        print_header(title, "Case", *HEADS)
        for sizes in zip(cases(root / "tenth", model), cases(root / "full", model), strict=True):
            print_usages(sizes[0][0], [measured(*arguments, cap=CAP, status=status) for _, arguments, status in sizes])


def cluster():
    search(500, "threads")  # Compiles the kernels.
    print_header("A search of 2 networks × 5 folds on 200,000 × 50", "Runs on", *HEADS)
    for workers in ("threads", "cluster"):
        print_usages(workers, [measured(*THIS, "search", rows, workers) for rows in (20_000, 200_000)])


def print_usages(case, usages):
    print_row(case, *(cell for seconds, peak in usages for cell in (f"{seconds:.1f}", peak)))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (files, cluster, in_chunks, search)}
    for part, *arguments in [sys.argv[1:]] if sys.argv[1:] else [["files"], ["cluster"]]:
        parts[part](*arguments)
