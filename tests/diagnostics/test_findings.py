"""Each finding fires on a table that was made to deserve it, and none on clean tables."""

import re

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import load_iris, make_blobs
from sklearn.ensemble import ExtraTreesRegressor

import foldwise as fw

LEAK = "A column gives the target away"
EDGE = "At the edge of the grid"


def found(*arguments, **options):
    result = fw.select(*arguments, **options)
    findings = {finding.title: str(finding) for finding in result.diagnostics.findings}
    assert set(findings.values()) <= set(result.notes)
    return findings


def table(rows=1000, columns=4, seed=0):
    """Inputs, a linear signal and unit noise."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, columns))
    return X, 2 * X[:, 0] - X[:, 1], random.normal(size=rows)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("task", ["regression", "binary", "multiclass", "multilabel"])
def test_clean_tables_have_no_findings(task, seed):
    X, signal, noise = table(seed=seed)
    y = {
        "regression": signal + noise,
        "binary": signal + noise > 0,
        "multiclass": np.digitize(signal + noise, [-1, 1]),
        "multilabel": np.column_stack([signal + noise > 0, X[:, 2] + noise > 0]).astype(int),
    }[task]
    assert found(X, y, models=None if seed == 0 else ["linear", "polynomial"]) == {}


@pytest.mark.parametrize("target", ["species", "sex", "body_mass_g"])
def test_the_penguins_have_no_findings(penguins_path, target):
    assert found(penguins_path, target=target) == {}


def test_classes_that_hardly_overlap_are_not_underfitted():
    assert found(*load_iris(return_X_y=True)) == found(*make_blobs(600, random_state=2)) == {}


def test_uneven_and_skewed_noise_is_no_underfitting():
    X, signal, noise = table()
    assert found(X, 5 * signal + np.exp(X[:, 2]) * (np.exp(noise) - np.exp(0.5)), models="linear") == {}


def test_repeated_measures():
    X, signal, noise = table(rows=100)
    rows = np.repeat(np.arange(100), 4)
    frame = pl.DataFrame(X[rows]).with_columns(age=np.tile([1, 7, 28, 90], 100), y=(signal + noise)[rows])
    assert 'every input but "age"' in found(frame, target="y", models="linear")["Repeated measures"]


def test_a_precise_curve_of_one_input_is_no_leak():
    X, _, noise = table(columns=2)
    assert found(X[:, :1], X[:, 0] ** 3 + 1e-4 * noise, models=["linear", "polynomial"]) == {}


def test_underfitting_names_the_column_and_goes_once_the_model_can_bend():
    X, signal, noise = table()
    y = signal + X[:, 2] ** 2 + noise
    assert 'follow "x2",' in found(X, y, models="linear")["Underfitting"]
    assert found(X, y, models=["linear", "polynomial"]) == {}


def test_underfitting_of_an_interaction_between_classes():
    X, _, noise = table()
    assert '"x1" and "x3"' in found(X, X[:, 1] * X[:, 3] + 0.1 * noise > 0, models="linear")["Underfitting"]


def test_errors_that_a_group_shares_are_no_underfitting():
    X, signal, noise = table(rows=50)
    groups = np.repeat(np.arange(50), 20)
    y = (signal + noise)[groups] + 0.1 * table()[2]
    assert "Underfitting" not in found(X[groups], y, groups=groups, models="linear")


def test_overfitting():
    X, signal, noise = table(rows=400)
    assert "Overfitting" in found(X, signal + 2 * noise, models=[ExtraTreesRegressor(10, random_state=0)])
    assert "Overfitting" not in found(X, signal + 2 * noise, models="linear")


def test_no_better_than_the_baseline():
    X, _, noise = table()
    assert list(found(X, noise)) == list(found(X, noise > 0, models="linear")) == ["No better than the baseline"]


def test_more_rows_are_advised_where_they_then_help():
    X, _, noise = table(rows=3000, columns=60)
    y = X.sum(axis=1) + 3 * noise
    assert "More rows would help" in found(X[:170], y[:170], models="linear")
    assert found(X, y, models="linear") == {}
    errors = [fw.select(X[:rows], y[:rows], models="linear").estimate.value for rows in (170, 3000)]
    assert errors[1] < 0.75 * errors[0]


def test_a_search_that_ends_while_improving_says_so():
    X, _, noise = table(columns=2)
    x = 2 * np.tanh(X[:, :1])
    y = x[:, 0] ** 4 + x[:, 0] ** 3 + noise

    def search(**grid):
        return fw.Search(fw.PolynomialRegressor(4), grid)

    assert search(degree=[1, 2, 3]).fit(x, y).notes_[0].startswith(f"{EDGE}: degree=3 is the highest")
    assert "alpha=100 is the lowest" in search(alpha=[100, 1000]).fit(x, y).notes_[0]
    assert search(degree=range(1, 8), alpha=[0, 100]).fit(x, y).notes_ == []
    assert search(degree=[1, 2, 3]).fit(x, x[:, 0] + noise).notes_ == []
    assert "degree=3" in found(x, y, models=[search(degree=[1, 2, 3])])[EDGE]


def test_select_says_when_its_highest_degree_was_not_enough():
    x = np.linspace(-1, 1, 500) + np.random.default_rng(0).normal(0, 0.001, 500)
    assert "is the highest" in found(x[:, np.newaxis], np.cos(10 * x), models="polynomial")[EDGE]


@pytest.mark.parametrize("form", ["label", "number", "gap", "rare", "quantity", "sum"])
def test_a_column_that_gives_the_target_away_is_named(form):
    X, signal, noise = table(rows=3000)
    y = signal + noise if form in ("quantity", "sum") else signal + noise > (5 if form == "rare" else 0)
    leak = {
        "label": np.where(y, "closed", "open"),
        "number": y + 0.05 * X[:, 3],
        "gap": np.where(y, abs(noise), np.nan),
        "rare": y * (1 + abs(noise)),
        "quantity": np.exp(y / 5),
        "sum": y - 2 * X[:, 2],
    }[form]
    frame = pl.DataFrame(X).with_columns(refund=pl.Series(leak, nan_to_null=True), y=y)
    note = found(frame, target="y", models="linear")[LEAK]
    assert re.findall('"(.*?)"', note) == (["column_2", "refund"] if form == "sum" else ["refund"])


def test_a_file_sorted_by_its_target_is_no_leak():
    X, signal, noise = table(rows=400)
    frame = pl.DataFrame(X).with_columns(flag=(X[:, 3] > 2).astype(int), y=signal + noise > 0).sort("y")
    assert found(frame, target="y", models="linear") == {}


def test_rare_classes_are_named():
    X, signal, noise = table()
    y = np.where(np.arange(1000) < 5, "odd", np.where(signal + noise > 0, "up", "down"))
    assert '"odd" (4)' in found(X, y, models="linear")["Rare classes"]
