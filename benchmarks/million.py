"""`foldwise fit` on a million rows as a whole process, and one-row predictions."""

import json
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit

import foldwise as fw
from benchmarks.by_hand import boosted
from benchmarks.processes import COMMAND, measured
from benchmarks.timing import PENGUINS, once, print_header, print_row

COLUMNS = 50


def numbers(rows):
    """Normal columns in float32, and a noisy label that bends with a dozen of them."""
    random, parts = np.random.default_rng(0), []
    for start in range(0, rows, 50_000):
        X = random.standard_normal((min(50_000, rows - start), COLUMNS), np.float32)
        logits = X[:, :6].sum(axis=1) / 2 + X[:, 6] * X[:, 7] + np.sin(2 * X[:, 8]) + abs(X[:, 9:12]).sum(axis=1) - 2.4
        parts.append(pl.DataFrame(X).with_columns(label=np.where(random.random(len(X)) < expit(logits), "yes", "no")))
    return pl.concat(parts)


def untidy(rows):
    """The same with gaps in 20 columns, and text in place of 15 others."""
    table, random = numbers(rows), np.random.default_rng(1)
    gapped = (series.clone().scatter(random.integers(rows, size=rows // 200), None) for series in table[:, :20])
    return table.with_columns(*gapped).with_columns(
        pl.format("size {}", (2 * pl.col(name)).round().cast(pl.Int8)).alias(name) for name in table.columns[35:COLUMNS]
    )


def large_fits(folder):
    cases = {
        "numbers, CSV": lambda rows, path: numbers(rows).write_csv(path),
        "numbers, Parquet": lambda rows, path: numbers(rows).write_parquet(path),
        "15 of text, gaps, CSV": lambda rows, path: untidy(rows).write_csv(path, null_value="NA"),
    }
    columns = ("Table", "Rows", "File, MB", "Seconds", "Peak MB", "4 × float32 size + 500 MB", "Test log loss")
    print_header(f"`foldwise fit` at its defaults, {COLUMNS} columns", *columns)
    fit = (*COMMAND, "fit", path := Path(folder, "table"), "--target", "label", "--out", folder)
    untidy(500).write_csv(path)
    measured(*fit)  # Compiles the kernels.
    for name, write in cases.items():
        for rows in (100_000, 1_000_000):
            write(rows, path)
            sizes = (path.stat().st_size / 1e6, *measured(*fit), 16 * rows * COLUMNS / 1e6 + 500)
            loss = json.loads(Path(folder, "result.json").read_text())["test"]["log_loss"]["value"]
            print_row(name, f"{rows:,}", *(f"{size:.0f}" for size in sizes), loss)


def beside_catboost():
    print_header("`select` on that table of numbers", "Rows", "Seconds", "Test log loss", "CatBoost's", "Its log loss")
    fw.select(numbers(500), target="label")  # Loads the kernels.
    for table in map(numbers, (10_000, 100_000)):
        ours, theirs = once(partial(fw.select, table, "label")), once(partial(boosted, table))
        cells = (f"{ours.seconds:.1f}", ours.result.test["log_loss"].value, f"{theirs.seconds:.1f}", theirs.result)
        print_row(f"{len(table):,}", *cells)


def serving():
    table, X = fw.read_table(PENGUINS), np.random.default_rng(0).normal(size=(2000, 20))
    table = table.with_columns(day=pl.date("year", 11, pl.int_range(pl.len()) % 28 + 1))
    network, blend = fw.MLPClassifier().fit(X, X[:, 0] > 0), fw.select(table, target="sex", models="network").model
    record = table.row(0, named=True)
    cases = {
        "a default network, an array row of 20": (network, X[:1]),
        f"a blend of {len(blend.members)}, a dict with labels and a date": (blend, record),
        "the same, all in text, with an unseen label": (
            blend,
            {k: str(v) for k, v in record.items()} | {"island": "Anvers"},
        ),
        "the same, a one-row Polars frame": (blend, table.head(1)),
        "the same, a one-row pandas frame": (blend, table.head(1).to_pandas()),
    }
    print_header("One prediction", "Model and input", "µs")
    for name, (model, row) in cases.items():
        times = timeit.repeat(lambda model=model, row=row: model.predict_proba(row), number=1, repeat=2000)
        print_row(name, f"{np.median(times) * 1e6:.0f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        large_fits(scratch)
    beside_catboost()
    serving()
