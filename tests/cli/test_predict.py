import csv
import io
import json
import subprocess
import sys
from functools import partial

import numpy as np
import polars as pl
import pytest

import foldwise as fw
from foldwise.cli import terminal


@pytest.fixture
def run(command):
    return partial(command, "predict")


@pytest.fixture(scope="module")
def model_path(penguins_path, tmp_path_factory):
    table = fw.read_table(penguins_path)
    path = tmp_path_factory.mktemp("model") / "model.foldwise"
    fw.save(fw.SoftmaxClassifier().fit(table.drop("species"), table["species"]), path)
    return path


def test_a_row_out_for_each_row_in(run, model_path, penguins_path, tmp_path):
    assert run(model_path, penguins_path, "--out", tmp_path / "out.csv") == (0, "", "")
    written = pl.read_csv(tmp_path / "out.csv")
    model = fw.load(model_path)
    table = fw.read_table(penguins_path)
    assert written.columns == ["prediction", *(f"probability_{label}" for label in model.classes_), "unusual"]
    assert written["prediction"].to_list() == model.predict(table).tolist()
    np.testing.assert_array_equal(written[:, 1:-1].to_numpy(), model.predict_proba(table))


@pytest.mark.parametrize("row", [0, 3, 200])
def test_one_row_is_predicted_as_it_is_among_all(row, run, model_path, penguins_path, tmp_path):
    header, *lines = penguins_path.read_text().splitlines()
    (tmp_path / "one.csv").write_text(f"{header}\n{lines[row]}\n")
    alone, among = (json.loads(run(model_path, file, "--json")[1]) for file in (tmp_path / "one.csv", penguins_path))
    label, *probabilities, why = alone["predictions"][0].values()
    expected = list(among["predictions"][row].values())
    assert [label, pytest.approx(probabilities, rel=1e-12), why] == [expected[0], expected[1:-1], expected[-1]]


def test_kept_columns_are_copied_as_written(run, model_path, penguins_path, tmp_path):
    header, first, *_ = penguins_path.read_text().splitlines()
    (tmp_path / "rows.csv").write_text(f"id,prediction,{header}\n007,1.50,{first.replace('Torgersen', 'Mars')}\n")
    _, out, notes = run(model_path, tmp_path / "rows.csv", "--keep", 1, "--keep", "prediction", "--keep", "island")
    assert [line.split(",")[:4] for line in out.splitlines()] == [
        ["id", "prediction_2", "island", "prediction"],
        ["007", "1.50", "Mars", "Adelie"],
    ]
    assert '"Mars" in line 2 was not seen in training' in notes


def test_a_missing_column_is_named_and_the_earlier_output_kept(run, model_path, penguins_path, tmp_path):
    fw.read_table(penguins_path).drop("island").write_csv(tmp_path / "rows.csv")
    (out := tmp_path / "out.csv").write_text("earlier")
    status, printed, message = run(model_path, tmp_path / "rows.csv", "--out", out)
    assert (status, printed, out.read_text()) == (2, "", "earlier")
    assert 'lack "island"' in message


def test_an_input_is_never_written_over(run, model_path, penguins_path, tmp_path):
    (rows := tmp_path / "rows.csv").write_bytes(penguins_path.read_bytes())
    for out in (rows, model_path):
        assert "is an input" in run(model_path, rows, "--out", out)[2]
    with rows.open() as redirected:
        command = [sys.executable, "-m", "foldwise", "predict", model_path, "-", "--out", rows]
        assert b"is an input" in subprocess.run(command, stdin=redirected, capture_output=True).stderr
    assert rows.read_bytes() == penguins_path.read_bytes()


def test_spreadsheet_formulas_are_escaped(run, tmp_path):
    harmless = ["-1", "+", "-", "<=50K", "-1.5e3", "A+"]
    formulas = ["=1+1", "@SUM(A1)", "-2+3", "+cmd|x", "\t=1"]
    labels = [*harmless, *formulas]
    rows = pl.DataFrame({"x": [f"row {index}" for index in range(len(labels))], "=name": labels})
    rows.write_csv(tmp_path / "rows.csv")
    fw.save(fw.SoftmaxClassifier(alpha=0.01).fit(rows["x",], labels), tmp_path / "model")
    header, *lines = csv.reader(io.StringIO(run(tmp_path / "model", tmp_path / "rows.csv", "--keep", 2)[1]))
    assert header[0] == "'=name"
    assert [line[:2] for line in lines] == [[text] * 2 for text in (*harmless, *(f"'{text}" for text in formulas))]


def test_control_characters_are_escaped(capsys, monkeypatch):
    name = "\x1b[2J\x9b\r\u202e[bold]x[/red]"
    terminal.show_message(name)
    terminal.show(name)
    terminal.show_table([name], [[name]])
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    terminal.show_file(f"{name}\n".encode())
    printed = "".join(capsys.readouterr())
    assert printed.count(r"\x1b[2J\x9b\r\u202e[bold]x[/red]") == 5
    assert not set("\x1b\x9b\r\u202e") & set(printed)


def test_characters_that_the_encoding_lacks_are_escaped(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(buffer := io.BytesIO(), "ascii", write_through=True))
    terminal.show("é")
    terminal.show_table(["é"], [])
    assert buffer.getvalue().count(rb"\xe9") == 2


@pytest.mark.parametrize("command", ["predict", "evaluate", "inspect"])
def test_only_fit_imports_scikit_learn(command, model_path, penguins_path):
    files = [penguins_path] if command == "inspect" else [model_path, penguins_path]
    arguments = [sys.executable, "-X", "importtime", "-m", "foldwise", command, *files]
    imports = subprocess.run(arguments, capture_output=True, text=True, check=True).stderr
    assert " polars\n" in imports
    assert " sklearn\n" not in imports
