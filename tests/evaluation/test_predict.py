"""`foldwise predict` on a file that is read in batches."""

import io
import json
import sys
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import foldwise as fw

ROWS = 3000


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    days = [f"{day:02}/{month:02}/2020" for day, month in random.integers(1, [28, 12], (ROWS, 2))]
    x = random.normal(size=ROWS)
    kind = random.choice(["a", "b", "c"], ROWS)
    return pl.DataFrame({"x": x, "kind": kind, "day": days, "y": x + (kind == "a") + random.normal(size=ROWS)})


@pytest.fixture(scope="module")
def model(table, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.foldwise"
    fw.save(fw.PolynomialRegressor(2).fit(table.drop("y"), table["y"]), path)
    return path


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr("foldwise.evaluation.predict._MAX_BLOCK_ROWS", 512)


def with_cells(table, path, **cells):
    frame = table.cast(pl.String)
    for name, changes in cells.items():
        frame = frame.with_columns(frame[name].scatter(list(changes), list(changes.values())))
    frame.write_csv(path)
    return path


@pytest.mark.parametrize("flags", [(), ("--json",), ("--keep", "day", "--keep", "y", "--interval", "0.9")])
def test_batches_change_no_byte_and_no_note(flags, command, in_batches, table, model, tmp_path):
    path = with_cells(table, tmp_path / "rows.csv", x={700: "1e3", 2500: "oops", 2900: "?!"}, kind={9: "z", 2000: "w"})
    whole = command("predict", model, path, "--number", "x", *flags)
    assert '"oops" in line 2502 (and 1 more) counted as missing' in whole[2]
    assert '"z" in line 11 (and 1 more) was not seen' in whole[2]
    assert "3 of 3,000 rows are unlike" in whole[2]
    in_batches()
    assert command("predict", model, path, "--number", "x", *flags) == whole
    if "--json" in flags:
        assert whole[1] == json.dumps(json.loads(whole[1]), indent=2) + "\n"


def test_every_source_gives_the_models_predictions(command, in_batches, monkeypatch, table, model, tmp_path):
    in_batches()
    table.write_csv(tmp_path / "rows.csv")
    table.write_parquet(tmp_path / "rows.parquet", row_group_size=700)
    (tmp_path / "parts").mkdir()
    for number, part in enumerate(table.iter_slices(450)):
        part.write_parquet(tmp_path / "parts" / f"{number}.parquet")
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(table.write_csv().encode())))
    [(_, printed, _)] = {command("predict", model, tmp_path / name) for name in ("rows.csv", "rows.parquet", "parts")}
    assert command("predict", model, "-")[1] == printed
    np.testing.assert_allclose(pl.read_csv(printed.encode())["prediction"], fw.load(model).predict(table), rtol=1e-12)
    assert "is an input" in command("predict", model, tmp_path / "parts", "--out", tmp_path / "parts" / "3.parquet")[2]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"x": {2800: "oops"}}, '"oops" in line 2802'),
        ({"x": {2800: "1e200"}}, "Row 2801 holds values too large"),
        ({"day": dict.fromkeys(range(1000, ROWS), "12/25/2020")}, "--month-first or --day-first"),
    ],
)
def test_an_error_in_a_late_batch_is_located_and_nothing_is_written(
    cells, message, command, in_batches, table, model, tmp_path
):
    path = with_cells(table, tmp_path / "rows.csv", **cells)
    out = tmp_path / "out.csv"
    whole = command("predict", model, path)
    assert whole[:2] == (2, "")
    assert message in whole[2]
    in_batches()
    out.write_text("earlier")
    assert command("predict", model, path) == command("predict", model, path, "--out", out) == whole
    assert (out.read_text(), len(list(tmp_path.iterdir()))) == ("earlier", 2)


def test_an_infinite_value_is_located_by_its_row_in_the_whole_file(command, in_batches, table, model, tmp_path):
    in_batches()
    table.with_columns(table["x"].clone().scatter(2800, np.inf)).write_parquet(tmp_path / "rows.parquet")
    assert "infinite value in row 2801" in command("predict", model, tmp_path / "rows.parquet")[2]


def test_a_kept_number_is_copied_as_it_was_written(command, in_batches, table, model, tmp_path):
    in_batches()
    path = with_cells(table, tmp_path / "rows.csv", x={700: "1.50", 2500: "2e0", 2600: "NA"})
    for column in ("x", "X", "1"):
        copied = pl.read_csv(command("predict", model, path, "--keep", column)[1].encode(), infer_schema=False)
        assert copied["x"].gather([700, 2500, 2600]).to_list() == ["1.50", "2e0", "NA"]
    assert pl.read_csv(command("predict", model, path)[1].encode())["prediction"].equals(
        copied["prediction"].cast(float)
    )


def test_decimal_points_in_one_column_settle_thousands_in_another(command, in_batches, table, tmp_path):
    frame = table.select("x", "y", count=pl.int_range(ROWS))
    fw.save(fw.PolynomialRegressor().fit(frame.drop("y"), frame["y"]), model := tmp_path / "model.foldwise")
    expected = command("predict", model, with_cells(frame, tmp_path / "plain.csv"))
    path = with_cells(frame, tmp_path / "rows.csv", count={2500: "2,500"})
    assert command("predict", model, path) == expected
    in_batches()
    assert command("predict", model, path) == expected


def test_booleans_are_written_alike_in_the_header_and_the_cells(command, table, tmp_path):
    fw.save(fw.SoftmaxClassifier().fit(table[["x"]], table["y"] > 0), model := tmp_path / "model.foldwise")
    header, first = command("predict", model, with_cells(table, tmp_path / "rows.csv"))[1].split("\n")[:2]
    assert header.startswith("prediction,probability_false,probability_true")
    assert first.startswith(("true,", "false,"))
