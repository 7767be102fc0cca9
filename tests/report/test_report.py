"""What the report says."""

import html
import pickle
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import pytest
from sklearn.svm import LinearSVC

import foldwise as fw
from foldwise.diagnostics.analysis import analyse_model
from foldwise.notes import Finding, Interface, Note
from foldwise.report.page import report_html
from tests.report.synthetic import inputs_with


def page_text(result):
    """The page's text, without its scripts and tags."""
    return html.unescape(re.sub(r"(?s)<(script|style)>.*?</\1>|<[^>]*>", " ", result.to_html()))


def test_it_opens_with_the_score_against_a_constant_guess():
    result = fw.select(inputs_with("answer"), target="answer", models="linear")
    accuracy = result.test["accuracy"]
    actual = result.predictions.filter(fold="test")["actual"]
    text = page_text(result)
    assert f"accuracy is {accuracy.value:.1%}, against {(actual == 'no').mean():.1%} for a constant guess" in text
    assert f"expect {accuracy.low:.1%} to {accuracy.high:.1%}" in text
    assert "the winner is the linear model" in text
    assert "binary cross-entropy" in text


def test_estimates_stand_beside_the_test_scores_or_alone():
    table = inputs_with("answer")
    result = fw.select(table, target="answer", models="linear")
    text = page_text(result)
    assert re.search(
        rf"Accuracy +{result.estimates['accuracy'].value:.1%} .* {result.test['accuracy'].value:.1%}", text
    )
    assert f"the returned one was then trained on all {len(table):,} rows" in text

    result = fw.select(table, target="answer", models="linear", test_size=0)
    text = page_text(result)
    assert f"its accuracy is {result.estimates['accuracy'].value:.1%}" in text
    assert "Calibration slope" in text
    assert "Test score" not in text
    assert "the returned one" not in text


def test_a_metric_that_is_left_out_has_its_reason():
    result = fw.select(_frame(200, y=np.arange(200) % 20 == 0), target="y", models="linear")
    assert "precision (no row is predicted positive)" in page_text(result)


def test_wrong_labels_are_listed_by_their_line(penguins_path, tmp_path):
    lines = ["# A title", "", *penguins_path.read_text().splitlines()]
    for line in (20, 40, 61):
        lines[line - 1] = lines[line - 1].replace("Adelie", "Gentoo")
    path = tmp_path / "penguins.csv"
    path.write_text("\n".join(lines))
    result = fw.select(path, target="species", models="linear")
    assert set(re.findall(r"line (\d+) +Gentoo +Adelie", page_text(result))[:3]) == {"20", "40", "61"}
    with pytest.raises(fw.InputError, match="cannot be written over"):
        result.report(path)


def test_the_call_on_the_page_repeats_the_run(penguins_path):
    read = fw.ReadOptions(ignore=["year"])
    result = fw.select(penguins_path, target="sex", models=["linear"], cv=3, read=read, random_state=None)
    call = re.search(r"fw\.select\(.*\)", page_text(result))[0]
    assert eval(call).to_html() == result.to_html()


def test_fit_writes_the_report_with_its_command(penguins_path, tmp_path):
    arguments = ["fit", str(penguins_path), "--target", "sex", "--models", "linear", "--out", str(tmp_path / "a b")]
    subprocess.run([sys.executable, "-m", "foldwise", *arguments], check=True, capture_output=True)
    assert shlex.join(["foldwise", *arguments]) in html.unescape((tmp_path / "a b" / "report.html").read_text("utf-8"))


def test_diagnostics_and_page_are_bounded_in_size():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300_000, 6))
    result = fw.select(X, X[:, 0] + rng.normal(size=len(X)), models="linear")
    assert len(pickle.dumps(result.diagnostics)) < 2_000_000
    assert len(result.to_html().encode()) < 6_000_000
    assert "a sample of 50,000 of" in page_text(result)


def test_a_notebook_shows_the_tables_in_full():
    models = {f"<i>ridge {n}": fw.PolynomialRegressor(alpha=n) for n in range(14)}
    shown = fw.select(inputs_with("amount"), target="amount", models=models)._repr_html_()
    assert all(f"<td>{html.escape(name)}</td>" in shown for name in models)
    assert "<script" not in shown


def test_each_kind_of_note_has_its_place_and_is_worded_for_the_interface():
    @dataclass(frozen=True)
    class Remark(Note):
        sentence: str

        def text(self, interface):
            return self.sentence

    class Leak(Finding):
        title = "A leak"
        observation = "one column is the target."

        def advice(self, interface):
            return f"Pass {interface.option('ignore')}"

    result = fw.select(inputs_with("amount"), target="amount", models="linear")
    diagnostics = replace(
        result.diagnostics,
        provenance=replace(result.diagnostics.provenance, interface=Interface.CLI),
        reading_notes=[Remark("A reading note.")],
        findings=[Leak()],
        other_notes=[Remark("A leak: not one.")],
    )
    page = report_html(result.to_dict(), diagnostics, analyse_model(diagnostics))
    sections = dict(re.findall(r'(?s)<section id="(\w+)">(.*?)</section>', page))
    assert sections["findings"].count('class="finding"') == 1
    assert "Pass --ignore" in sections["findings"]
    assert re.findall("<li>(.*)</li>", sections["findings"]) == ["A leak: not one."]
    assert re.findall("<li>(.*)</li>", sections["reading"]) == ["A reading note."]


def _frame(n_rows, **columns):
    rng = np.random.default_rng(1)
    return pl.DataFrame({"x": rng.normal(size=n_rows), "z": rng.normal(size=n_rows), **columns})


EDGE_CASES = {
    "five rows": lambda: fw.select(_frame(5, y=[1.5, 2, 3, 4, 9]), target="y"),
    "baseline alone": lambda: fw.select(_frame(120, y=["a", "b"] * 60), target="y", models="baseline"),
    "exact fit": lambda: fw.select(np.arange(50.0)[:, None] / 7, np.arange(50.0) / 7, models="linear"),
    "one class tested": lambda: fw.select(_frame(60, y=["a", "b"] * 30), target="y", test_data=_frame(3, y=["a"] * 3)),
    "new label tested": lambda: fw.select(
        _frame(60, y=["a", "b"] * 30), target="y", test_data=_frame(3, y=list("abc"))
    ),
    "one row tested": lambda: fw.select(_frame(60, y=np.sin(range(60))), target="y", test_data=_frame(1, y=[0.5])),
    "labels only": lambda: fw.select(_frame(150, y=list("abc") * 50), target="y", models=[LinearSVC()], metric="f1"),
    "sixty classes": lambda: fw.select(_frame(300, y=[f"c{n % 60}" for n in range(300)]), target="y", models="linear"),
    "soft labels": lambda: fw.select(_frame(120), np.random.default_rng(0).dirichlet([1] * 3, 120), models="linear"),
    "two quantities": lambda: fw.select(_frame(120, a=np.sin(range(120)), b=np.cos(range(120))), target=["a", "b"]),
    "time order": lambda: fw.select(_frame(120, y=np.sin(range(120))), target="y", order_by="x", test_size=0),
    "a split": lambda: fw.select(_frame(90), np.sin(range(90)), cv=fw.split(_frame(90), test_size=0)),
    "weights and groups": lambda: fw.select(
        _frame(120), np.sin(range(120)), sample_weight=np.arange(120) % 3, groups=np.arange(120) // 4, test_size=0
    ),
    "own metric": lambda: fw.select(_frame(120), np.sin(range(120)), metric=lambda a, b: abs(a - b).max(), test_size=0),
    "dates and gaps": lambda: fw.select(
        pl.DataFrame({"day": [None, *np.arange(119).astype("datetime64[D]").tolist()], "y": np.arange(120) / 7}),
        target="y",
    ),
}


@pytest.mark.parametrize("case", EDGE_CASES)
def test_edge_cases_still_get_a_report(case):
    text = page_text(EDGE_CASES[case]())
    assert "Importance" in text
    assert not re.search(r"\b(nan|None|inf)\b", text)
