import datetime
import json
import math

import numpy as np
import polars as pl
import pytest
from scipy import stats
from typer.testing import CliRunner

import foldwise as fw
from foldwise.api.inspect import inspect_table
from foldwise.cli import app

ROWS = 4000


def inspect(*arguments):
    return CliRunner().invoke(app, ["inspect", *map(str, arguments)], catch_exceptions=False).stdout


def shared_bits(frame, *targets):
    return {column["name"]: column["mutual_information"] for column in inspect_table(frame, targets).columns}


def test_columns_are_described_as_fit_describes_them(penguins_path):
    found = json.loads(inspect(penguins_path, "--target", "species", "--json"))
    fitted = fw.select(penguins_path, target="species", models=["baseline"]).to_dict()
    assert found["rows"] == fitted["rows"] == 344
    for own, theirs, series in zip(found["columns"], fitted["columns"], fw.read_table(penguins_path), strict=True):
        assert own.items() >= theirs.items()
        assert own["entropy"] == pytest.approx(stats.entropy(series.value_counts()["count"], base=2))


def test_the_table_puts_the_most_telling_columns_first(penguins_path):
    lines = inspect(penguins_path, "--target", "species").splitlines()
    assert lines[1] == "The target holds 1.514 bits."
    names = [line.split()[0] for line in lines[5:13]]
    assert names[0] == "species"
    assert set(names[-2:]) == {"sex", "year"}
    assert "Shared" not in inspect(penguins_path)


@pytest.mark.parametrize("is_numeric", [False, True])
def test_noise_and_identifiers_share_nothing_even_in_a_sorted_file(is_numeric):
    generator = np.random.default_rng(0)
    signal = np.sort(generator.standard_normal(ROWS))
    useless = {
        "id": np.arange(ROWS),
        "name": [f"person {row}" for row in range(ROWS)],
        "noise": generator.standard_normal(ROWS),
        "town": [f"town {town}" for town in generator.integers(500, size=ROWS)],
        "day": np.datetime64("2020-01-01") + generator.integers(900, size=ROWS),
        "tick": generator.random(ROWS) < 0.5,
        "constant": np.ones(ROWS),
        "empty": [None] * ROWS,
    }
    target = signal if is_numeric else np.where(signal > np.median(signal), "high", "low")
    bits = shared_bits(pl.DataFrame({**useless, "sign": signal > np.median(signal), "y": target}), "y")
    assert all(0 <= bits[name] < 0.02 for name in useless)
    assert bits["id"] == bits["name"] == 0
    assert bits["sign"] == pytest.approx(1, abs=0.01)


def test_correlated_normals_share_their_known_bits():
    x, noise = np.random.default_rng(0).standard_normal((2, 20_000))
    bits = shared_bits(pl.DataFrame({"x": x, "warped": np.exp(5 * x), "y": x + noise}), "y")
    assert bits["x"] == bits["warped"] == pytest.approx(0.5, abs=0.03)


def test_gaps_and_values_beside_a_common_one_count_as_information():
    is_rare = np.arange(ROWS) % 50 == 0
    amount = np.random.default_rng(0).random(ROWS) + 1
    columns = {"above": amount * is_rare, "below": -amount * is_rare, "gaps": np.where(is_rare, np.nan, amount)}
    bits = shared_bits(pl.DataFrame({**columns, "y": is_rare}), "y")
    assert [bits[name] for name in columns] == pytest.approx([fw.info.entropy([0.02, 0.98])] * 3, abs=0.01)


def test_several_targets_count_jointly_and_rows_without_one_are_left_out():
    x = np.arange(ROWS) % 4
    frame = pl.DataFrame({"x": x, "odd": x % 2, "high": np.where(np.arange(ROWS) < 400, np.nan, x // 2)})
    found = inspect_table(frame, ["odd", "high"])
    assert (found.rows, found.target.rows, found.target.entropy) == (ROWS, ROWS - 400, 2)
    assert found.columns[0]["mutual_information"] == pytest.approx(2, abs=0.01)


def test_tables_that_cannot_be_fitted_can_be_inspected():
    frame = pl.DataFrame(
        {"id": range(20), "lists": [[1]] * 20, "y": [datetime.date(2020, 1, d + 1) for d in range(20)]}
    )
    assert shared_bits(frame, "y") == {"id": 0, "lists": None, "y": None}
    assert inspect_table(frame["y"].to_frame(), ["y"]).columns[0]["entropy"] == pytest.approx(math.log2(20))
    assert shared_bits(pl.DataFrame({"x": [1.5], "y": [2.5]}), "y")["x"] == 0


def test_a_target_that_is_absent_empty_or_ignored_is_refused():
    frame = pl.DataFrame({"size": [1, 2], "label": [None, None]})
    with pytest.raises(fw.InputError, match='Did you mean "size"'):
        inspect_table(frame, ["sise"])
    with pytest.raises(fw.InputError, match="missing in every row"):
        inspect_table(frame, ["label"])
    with pytest.raises(fw.InputError, match="is ignored"):
        inspect_table(frame, ["size"], fw.ReadOptions(ignore=("size",)))
