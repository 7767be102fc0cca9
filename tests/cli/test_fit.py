import json
import subprocess
import sys

import pytest

import foldwise as fw
from foldwise.cli import main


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
