"""`select` holds a table's numbers once, and lets go of them when it returns."""

import gc
import subprocess
import sys
import tracemalloc
from datetime import date

import numpy as np
import polars as pl
import pytest

import foldwise as fw
from foldwise.data.dataset.loading import load_xy

RISE = """
import re, sys
from foldwise import select

def resident(name):
    return 1024 * int(re.search(name + r":\\s*(\\d+)", open("/proc/self/status").read())[1])

select([[0.0], [1.0], [3.0]] * 50, [0, 1, 1] * 50, models="baseline")
open("/proc/self/clear_refs", "w").write("5")
before = resident("VmRSS")
select(sys.argv[1], target="y", models="baseline")
print(resident("VmHWM") - before)
"""


def table_of(rows, columns):
    """Digits, which are quick to write and to read, and take as much memory as any other numbers."""
    X = np.random.default_rng(0).integers(10, size=(columns, rows), dtype=np.int8).T
    return pl.DataFrame(X, orient="row").cast(pl.Int64).with_columns(y=np.where(X[:, 0] > 4, "yes", "no"))


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
def test_a_file_takes_well_under_twice_the_memory_of_its_numbers(name, tmp_path):
    table = table_of(300_000, 120)
    table[250_000, "column_3"] = None
    if name == "rows.csv":
        table.write_csv(tmp_path / name, null_value="NA")
    else:
        table.write_parquet(tmp_path / name, row_group_size=50_000)
    rise = int(subprocess.check_output([sys.executable, "-c", RISE, tmp_path / name]))
    assert rise < 1.9 * 8 * 300_000 * 120


@pytest.mark.parametrize("is_frame", [True, False])
def test_folds_and_splits_copy_no_numbers_and_the_result_keeps_none(is_frame, monkeypatch):
    # Samples are made as small a part of this table as they are of a large one.
    monkeypatch.setattr("foldwise.data.preprocessing.training_data._ROWS_FOR_QUANTILES", 2000)
    monkeypatch.setattr("foldwise.models.novelty.profile._SAMPLE_ROWS", 2000)
    table, size = table_of(120_000, 100).cast({pl.Int64: pl.Float64}), 8 * 120_000 * 100
    inputs = table.drop("y") if is_frame else table.drop("y").to_numpy(order="c")
    models = [fw.SoftmaxClassifier(), fw.MLPClassifier(hidden=(4,), epochs=1)]
    fw.select(inputs[:500], table["y"][:500], models=models)
    gc.disable()
    tracemalloc.start()
    try:
        result = fw.select(inputs, table["y"], models=models, cv=2, n_jobs=1)
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    assert result.test["accuracy"].value > 0.98
    assert peak < 1.75 * size
    assert kept < 0.2 * size


def test_stored_rows_give_their_frame_back():
    frame = pl.DataFrame(
        {
            "single": pl.Series([0.1, None, 0.3, 7, 0.1, 2], dtype=pl.Float32),
            "count": [3, 1, None, 3, 1, 8],
            "huge": [2**60 + 1, 0, 1, 0, 1, 0],
            "town": ["a", "b", None, "a", "b", "a"],
            "rare": ["x", "only aside", "x", "z", "x", "z"],
            "paid": [True, False, None, True, True, False],
            "day": [date(2024, 1, day) for day in (1, 9, 3, 3, 5, 1)],
            "same": [1] * 6,
        }
    )
    given, kept, aside = frame.clone(), np.array([0, 2, 3, 4, 5]), np.array([1])
    problem = load_xy(given, np.arange(6.0))
    schema = problem.schema(kept)
    stored = problem.compact(schema, kept).inputs
    assert set(stored.extra_columns) == {"huge", "rare", "paid", "day", "same"}
    assert given.equals(frame)
    for rows in (kept, aside, np.array([5, 1, 1]), slice(None)):
        assert (stored.frame(rows).schema, stored.frame(rows).rows()) == (frame.schema, frame[rows].rows())
        np.testing.assert_array_equal(schema.features(stored[rows]).numbers, schema.features(frame[rows]).numbers)
        np.testing.assert_array_equal(schema.features(stored[rows]).codes, schema.features(frame[rows]).codes)
    assert np.shares_memory(schema.features(stored[kept]).numbers, stored.store.numbers)
