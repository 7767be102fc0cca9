import numpy as np
import polars as pl
import pytest
from scipy.stats import kstest

import foldwise as fw
from foldwise.data.table.sampling import sample_table
from foldwise.errors import InputError


@pytest.fixture(scope="module")
def table():
    x = np.random.default_rng(0).normal(size=20_000)
    return pl.DataFrame({"entry": np.arange(20_000) + 7, "x": x, "kind": np.where(x > 1, "high", "low"), "y": x**2})


def test_the_sample_is_uniform_and_the_same_from_any_source(table, tmp_path, in_batches):
    table.write_csv(tmp_path / "rows.csv")
    table.write_parquet(tmp_path / "rows.parquet")
    sample = sample_table(table, None, 500, seed=1)
    assert sample.frame.equals(table[sample.positions])
    assert len(np.unique(sample.positions)) == 500
    assert kstest(sample.positions / len(table), "uniform").pvalue > 0.01
    assert not sample_table(table, None, 500, seed=2).frame.equals(sample.frame)
    in_batches()
    for name, first_line in (("rows.csv", 2), ("rows.parquet", 1)):
        other = sample_table(tmp_path / name, None, 500, seed=1)
        assert other.frame.equals(sample.frame)
        assert other.lines.to_list() == (sample.positions + first_line).tolist()


def test_fit_notes_the_sample_and_reports_source_row_numbers(table, tmp_path, in_batches, command):
    in_batches(50_000)
    path = tmp_path / "rows.csv"
    table.write_csv(path)
    status, printed, _ = command(
        "fit", path, "--target", "y", "--max-rows", 300, "--models", "linear", "--out", tmp_path
    )
    assert status == 0
    assert "A random sample of 300 of the 20,000 rows was used" in printed
    assert "it numbers the rows" in printed
    held_out = pl.read_csv(tmp_path / "predictions.csv")
    assert held_out["actual"].to_list() == table["y"][held_out["row"]].to_list()
    assert held_out["line"].to_list() == (held_out["row"] + 2).to_list()


def test_a_sample_of_everything_changes_nothing(penguins_path):
    plain, sampled = (fw.select(penguins_path, target="species", models=["linear"], max_rows=n) for n in (None, 999))
    assert sampled.to_dict() == plain.to_dict()


def test_values_for_each_row_cannot_be_sampled(table):
    with pytest.raises(InputError, match="max_rows samples a table that holds its target"):
        fw.select(table.drop("y"), table["y"], max_rows=100)


def test_a_file_that_cannot_fit_is_refused_before_it_is_read(table, tmp_path, monkeypatch, command):
    path = tmp_path / "rows.csv"
    path.write_text(pl.concat([table] * 10).write_csv() + "a broken line,1\n")
    for module in ("limits", "sampling"):
        monkeypatch.setattr(f"foldwise.data.table.{module}.memory_limit", lambda: 2**24)
    status, _, message = command("fit", path, "--target", "y")
    assert status == 2
    assert "rows, and fitting to them all needs about" in message
    assert "use --max-rows" in message
