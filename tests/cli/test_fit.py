import json
import re
import subprocess
import sys

import polars as pl
import pytest

import foldwise as fw
from foldwise.cli import main
from tests.diagnostics.series import random_walks


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    def run(*arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["foldwise", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_:
            main()
        return exit_.value.code, *capsys.readouterr()

    return run


def test_fit_prints_the_result_and_saves_a_model_that_predicts(command, penguins_path, tmp_path):
    status, printed, _ = command("fit", penguins_path, "--target", "species")
    assert status == 0
    for phrase in ("multiclass", "Selection log_loss", "baseline", "corrected for choosing", "Test score", "accuracy"):
        assert phrase in printed
    summary = json.loads((tmp_path / "foldwise-out" / "result.json").read_text())
    assert summary == fw.select(penguins_path, target="species").to_dict()

    status, printed, _ = command("predict", "foldwise-out/model.foldwise", penguins_path)
    assert (status, len(printed.splitlines())) == (0, 345)
    assert printed.splitlines()[1].startswith("Adelie,")
    status, printed, _ = command("evaluate", "foldwise-out/model.foldwise", penguins_path, "--json")
    assert json.loads(printed)["accuracy"]["value"] > 0.97


def test_fit_shows_the_score_on_later_rows_beside_the_others(command, tmp_path):
    random_walks().write_csv(tmp_path / "walks.csv")
    printed = command("fit", "walks.csv", "--target", "y", "--models", "polynomial")[1]
    assert re.search("Estimate +Test score +Later rows", printed)
    assert "pass --order-by date" in printed
    assert "trained on all 600 rows" in printed


def test_json_is_all_that_is_printed_and_flags_reach_select(command, penguins_path):
    flags = ["--models", "baseline,linear", "--cv", "3", "--metric", "mae", "--test-size", "50", "--seed", "4"]
    status, printed, _ = command("fit", penguins_path, "--target", "-3", "--json", "--weights", "year", *flags)
    options = {"models": ["baseline", "linear"], "cv": 3, "metric": "mae", "test_size": 50, "random_state": 4}
    assert status == 0
    assert (
        json.loads(printed) == fw.select(penguins_path, target="body_mass_g", sample_weight="year", **options).to_dict()
    )


@pytest.mark.parametrize(
    ("text", "target", "message"),
    [
        (None, "y", "table.csv"),
        ("x,y\n1,a\n2,b\n", "z", 'No column "z"'),
        ("x,y\n" + "1,a\n2,a\n" * 20, "y", "one class only"),
        ("x,y\n" + "1,a\n2,b\n" * 20 + "inf,a\n", "y", '"inf" in line 42'),
        ("x,y\n" + "1,1.5\n2,2.5\n3,0.5\n" * 20 + "4,-inf\n", "y", '"-inf" in line 62'),
        ("x,y\n1,a\n2,b\n", "y", "5 folds need 5 rows, not 2"),
    ],
)
def test_bad_input_gets_one_sentence_and_no_output(command, tmp_path, text, target, message):
    if text:
        (tmp_path / "table.csv").write_text(text)
    status, printed, said = command("fit", "table.csv", "--target", target)
    assert (status, printed) == (2, "")
    assert message in said
    assert len(said.splitlines()) == 1
    assert not (tmp_path / "foldwise-out").exists()


def test_help_imports_nothing_heavy():
    script = "import sys, foldwise.cli; print([name for name in ('numpy', 'polars', 'numba') if name in sys.modules])"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"


def test_a_decision_goes_from_fit_to_predict_and_evaluate(command, penguins_path, tmp_path):
    flags = ["--target", "sex", "--models", "linear", "--positive", "male", "--costs", "9,1"]
    status, printed, _ = command("fit", penguins_path, *flags)
    assert status == 0
    for phrase in (
        'The positive class is "male"',
        "probability of at least 0.1",
        "test rows are positive",
        "recall",
        "cost",
    ):
        assert phrase in printed
    assert 'P("male") = 1/(1 + exp(-logit))' in printed
    held_out = pl.read_csv(tmp_path / "foldwise-out" / "predictions.csv")
    assert held_out["line"].to_list() == list(range(2, 346))

    for flags, least in (([], 0.1), (["--threshold", "0.7"], 0.7)):
        rows = pl.read_csv(command("predict", "foldwise-out/model.foldwise", penguins_path, *flags)[1].encode())
        assert ((rows["prediction"] == "male") == (rows["probability_male"] >= least)).all()
    _, printed, said = command("evaluate", "foldwise-out/model.foldwise", penguins_path, "--json")
    assert json.loads(printed)["decision"]["positives"] == 168
    assert "the training file" in said
    assert command("predict", "foldwise-out/model.foldwise", penguins_path, "--interval", "0.9")[0] == 2


def test_predict_gives_intervals_and_marks_strangers(command, penguins_path, tmp_path):
    flags = ["--target", "body_mass_g", "--models", "linear", "--groups", "island,year", "--groups", "species"]
    assert "It holds for bill_length_mm from" in command("fit", penguins_path, *flags)[1]
    rows = fw.read_table(penguins_path).head(2).with_columns(flipper_length_mm=pl.Series([181.0, 18.6]))
    rows.write_csv(tmp_path / "rows.csv")
    _, printed, said = command("predict", "foldwise-out/model.foldwise", "rows.csv", "--interval", "0.9")
    written, model = pl.read_csv(printed.encode()), fw.load(tmp_path / "foldwise-out" / "model.foldwise")
    assert written.columns == ["prediction", "low", "high", "unusual"]
    assert written["low", "high"].to_numpy().tolist() == model.predict_interval(rows, 0.9).tolist()
    assert written["unusual"].is_null().to_list() == [True, False]
    assert "In line 3: flipper_length_mm is 18.6, far outside" in said
