"""`foldwise fit` on a million rows as a whole process, and one-row predictions."""

import json
import os
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit

import foldwise as fw
from benchmarks.timing import print_header, print_row

COLUMNS = 50
PENGUINS = Path(__file__).parents[1] / "examples" / "penguins.csv"


def write_table(path, rows):
    """Normal columns in float32, and a noisy label that bends with a dozen of them."""
    random = np.random.default_rng(0)
    with path.open("wb") as file:
        for start in range(0, rows, 50_000):
            X = random.standard_normal((min(50_000, rows - start), COLUMNS), np.float32)
            logits = (
                X[:, :6].sum(axis=1) / 2 + X[:, 6] * X[:, 7] + np.sin(2 * X[:, 8]) + abs(X[:, 9:12]).sum(axis=1) - 2.4
            )
            labels = np.where(random.random(len(X)) < expit(logits), "yes", "no")
            pl.DataFrame(X).with_columns(label=labels).write_csv(file, include_header=start == 0)


def fit_in_a_process(path, folder):
    """Seconds, peak megabytes and the result."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "foldwise", "fit", path, "--target", "label", "--out", folder]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    assert status == 0
    return (
        time.perf_counter() - start,
        usage.ru_maxrss * 1024 / 1e6,
        json.loads(Path(folder, "result.json").read_text()),
    )


def large_fits():
    columns = ("Rows", "File, MB", "Seconds", "Peak MB", "4 × float32 size + 500 MB", "Test log loss")
    print_header(f"`foldwise fit` at its defaults, {COLUMNS} columns", *columns)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for rows in (500, 100_000, 1_000_000):
            write_table(path, rows)
            seconds, peak, result = fit_in_a_process(path, folder)
            if rows > 500:  # The first run only compiles.
                sizes = (path.stat().st_size / 1e6, seconds, peak, 16 * rows * COLUMNS / 1e6 + 500)
                print_row(f"{rows:,}", *(f"{size:.0f}" for size in sizes), result["test"]["log_loss"]["value"])


def serving():
    table, X = fw.read_table(PENGUINS), np.random.default_rng(0).normal(size=(2000, 20))
    network, blend = fw.MLPClassifier().fit(X, X[:, 0] > 0), fw.select(table, target="sex", models="network").model
    cases = {
        "a default network, an array row of 20": (network, X[:1]),
        f"a blend of {len(blend.members)}, a dict": (blend, table.row(0, named=True)),
        "the same, a one-row Polars frame": (blend, table.head(1)),
    }
    print_header("One prediction", "Model and input", "µs")
    for name, (model, row) in cases.items():
        times = timeit.repeat(lambda model=model, row=row: model.predict_proba(row), number=1, repeat=2000)
        print_row(name, f"{np.median(times) * 1e6:.0f}")


if __name__ == "__main__":
    large_fits()
    serving()
