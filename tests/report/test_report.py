"""What the report measures and says."""

import html
import pickle
import re
import shlex
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.svm import LinearSVC

import foldwise as fw
from foldwise.diagnostics.importance import permutation_importance


def words(result):
    """The page's text, without its scripts and tags."""
    return html.unescape(re.sub(r"(?s)<(script|style)>.*?</\1>|<[^>]*>", " ", result.to_html()))


def importances(result):
    return dict(permutation_importance(result.diagnostics).table.select("column", "importance").rows())


def test_it_opens_with_the_score_against_a_constant_guess(posed):
    result = fw.select(posed("answer"), target="answer", models="linear")
    accuracy, actual = result.test["accuracy"], result.predictions.filter(fold="test")["actual"]
    text = words(result)
    assert f"accuracy is {accuracy.value:.1%}, against {(actual == 'no').mean():.1%} for a constant guess" in text
    assert f"expect {accuracy.low:.1%} to {accuracy.high:.1%}" in text
    assert "the winner is the linear model" in text
    assert "binary cross-entropy" in text


def test_importance_and_dependence_match_a_linear_truth(posed):
    result = fw.select(posed("amount"), target="amount", models="linear", test_size=0.6)
    found = importances(result)
    # Shuffling a column of unit variance adds twice its squared slope to the squared error.
    assert [found["strong"], found["weak"], found["noise"]] == pytest.approx([18, 2, 0], rel=0.25, abs=0.05)
    curve = fw.plot.dependence(result, "strong").data[0]
    np.testing.assert_allclose(np.diff(curve.y) / np.diff(curve.x), result.model.coef_[0])
    assert fw.plot.dependence(result, "kind").layout.yaxis.ticktext == ("a", "b", "c")


def test_importance_is_in_bits(posed):
    result = fw.select(posed("answer").drop("weak", "noise", "kind"), target="answer", models="linear")
    tested = result.predictions.filter(fold="test")
    chances, is_yes = tested["probability_yes"].to_numpy(), (tested["actual"] == "yes").to_numpy()
    bits = -np.log2(np.where(is_yes[:, np.newaxis], chances, 1 - chances))
    assert importances(result)["strong"] == pytest.approx(bits.mean() - np.diag(bits).mean(), rel=0.1)


@pytest.mark.parametrize(
    "options", [{}, {"refit": True}, {"test_size": 0}, {"test_size": 0, "refit": True}, {"test_size": 0, "cv": "loo"}]
)
def test_a_model_that_memorises_noise_gives_it_no_importance(options):
    random = np.random.default_rng(0)
    rows = 40 if "cv" in options else 300
    frame = pl.DataFrame({"noise": random.normal(size=rows), "y": random.normal(size=rows)})
    result = fw.select(frame, target="y", models=[ExtraTreesRegressor(1, random_state=0)], **options)
    # On rows that it trained on the tree is exact, so its error there would be 0 and shuffling would add 2.
    for trial in result.diagnostics.trials:
        assert np.abs(trial.fitted.predict(trial.rows.X) - trial.rows.y).min() > 0
    assert abs(importances(result)["noise"]) < 1.2


def test_without_a_test_set_the_models_probed_are_the_folds_own(posed):
    frame = posed("amount").with_columns(pl.col("amount") + 3 * pl.col("weak").abs())
    result = fw.select(frame, target="amount", test_size=0, models=["linear", "network"])
    held_out = dict(result.predictions.select("actual", "prediction").rows())
    assert result.winner == "blend"
    for trial in result.diagnostics.trials:
        np.testing.assert_allclose(trial.fitted.predict(trial.rows.X), [held_out[y] for y in trial.rows.y], atol=1e-4)


def test_the_telling_columns_are_found_among_hundreds():
    X = np.random.default_rng(0).normal(size=(1500, 300))
    found = permutation_importance(
        fw.select(X, 2 * X[:, 211] + X[:, 7] + np.sin(X[:, 0] * 99), models="linear").diagnostics
    )
    assert found.is_screened
    assert found.table["column"].to_list()[:2] == ["x211", "x7"]


def test_wrong_labels_are_listed_by_their_line(penguins_path, tmp_path):
    lines = ["# A title", "", *penguins_path.read_text().splitlines()]
    for line in (20, 40, 61):
        lines[line - 1] = lines[line - 1].replace("Adelie", "Gentoo")
    (path := tmp_path / "penguins.csv").write_text("\n".join(lines))
    result = fw.select(path, target="species", models="linear")
    assert set(re.findall(r"line (\d+) +Gentoo +Adelie", words(result))[:3]) == {"20", "40", "61"}
    with pytest.raises(fw.InputError, match="cannot be written over"):
        result.report(path)


def test_the_call_on_the_page_repeats_the_run(penguins_path):
    read = fw.ReadOptions(ignore=["year"])
    result = fw.select(penguins_path, target="sex", models=["linear"], cv=3, read=read, random_state=None)
    call = re.search(r"fw\.select\(.*\)", words(result))[0]
    assert eval(call).to_html() == result.to_html()


def test_fit_writes_the_report_with_its_command(penguins_path, tmp_path):
    arguments = ["fit", str(penguins_path), "--target", "sex", "--models", "linear", "--out", str(tmp_path / "a b")]
    subprocess.run([sys.executable, "-m", "foldwise", *arguments], check=True, capture_output=True)
    assert shlex.join(["foldwise", *arguments]) in html.unescape((tmp_path / "a b" / "report.html").read_text("utf-8"))


def test_what_is_kept_and_drawn_stops_growing():
    random = np.random.default_rng(0)
    X = random.normal(size=(300_000, 6))
    result = fw.select(X, X[:, 0] + random.normal(size=len(X)), models="linear")
    assert len(pickle.dumps(result.diagnostics)) < 2_000_000
    assert len(result.to_html().encode()) < 6_000_000
    assert "a sample of 50,000 of" in words(result)


def test_a_notebook_shows_the_tables_in_full(posed):
    models = {f"<i>ridge {n}": fw.PolynomialRegressor(alpha=n) for n in range(14)}
    shown = fw.select(posed("amount"), target="amount", models=models)._repr_html_()
    assert all(f"<td>{html.escape(name)}</td>" in shown for name in models)
    assert "<script" not in shown


def _rows(count, **columns):
    random = np.random.default_rng(1)
    return pl.DataFrame({"x": random.normal(size=count), "z": random.normal(size=count), **columns})


AWKWARD = {
    "five rows": lambda: fw.select(_rows(5, y=[1.5, 2, 3, 4, 9]), target="y"),
    "baseline alone": lambda: fw.select(_rows(120, y=["a", "b"] * 60), target="y", models="baseline"),
    "exact fit": lambda: fw.select(np.arange(50.0)[:, None] / 7, np.arange(50.0) / 7, models="linear"),
    "one class tested": lambda: fw.select(_rows(60, y=["a", "b"] * 30), target="y", test_data=_rows(3, y=["a"] * 3)),
    "new label tested": lambda: fw.select(_rows(60, y=["a", "b"] * 30), target="y", test_data=_rows(3, y=list("abc"))),
    "one row tested": lambda: fw.select(_rows(60, y=np.sin(range(60))), target="y", test_data=_rows(1, y=[0.5])),
    "labels only": lambda: fw.select(_rows(150, y=list("abc") * 50), target="y", models=[LinearSVC()], metric="f1"),
    "sixty classes": lambda: fw.select(_rows(300, y=[f"c{n % 60}" for n in range(300)]), target="y", models="linear"),
    "soft labels": lambda: fw.select(_rows(120), np.random.default_rng(0).dirichlet([1] * 3, 120), models="linear"),
    "two quantities": lambda: fw.select(_rows(120, a=np.sin(range(120)), b=np.cos(range(120))), target=["a", "b"]),
    "time order": lambda: fw.select(_rows(120, y=np.sin(range(120))), target="y", order_by="x", test_size=0),
    "a split": lambda: fw.select(_rows(90), np.sin(range(90)), cv=fw.split(_rows(90), test_size=0)),
    "weights and groups": lambda: fw.select(
        _rows(120), np.sin(range(120)), sample_weight=np.arange(120) % 3, groups=np.arange(120) // 4, test_size=0
    ),
    "own metric": lambda: fw.select(_rows(120), np.sin(range(120)), metric=lambda a, b: abs(a - b).max(), test_size=0),
    "dates and gaps": lambda: fw.select(
        pl.DataFrame({"day": [None, *np.arange(119).astype("datetime64[D]").tolist()], "y": np.arange(120) / 7}),
        target="y",
    ),
}


@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_runs_still_get_a_report(case):
    text = words(AWKWARD[case]())
    assert "Importance" in text
    assert not re.search(r"\b(nan|None|inf)\b", text)
