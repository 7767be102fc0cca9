"""The score on later rows, for a table that has a date but no `order_by`."""

import html
import pickle

import numpy as np
import polars as pl
import pytest
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import foldwise as fw
from foldwise.diagnostics import collect
from foldwise.wording import format_number
from tests.diagnostics.series import days, random_walks


def select(table, **options):
    return fw.select(table, target="y", **{"models": "polynomial", "n_jobs": 1, "refit": False, **options})


def test_the_later_score_is_that_of_a_fit_to_the_earlier_rows():
    table = random_walks().sample(fraction=1, shuffle=True, seed=0)
    result = select(table, models=[fw.PolynomialRegressor(3)], test_size=0)
    earlier, later = table.sort("date")[:480], table.sort("date")[480:]
    errors = fw.PolynomialRegressor(3).fit(earlier.drop("y"), earlier["y"]).predict(later) - later["y"].to_numpy()
    assert (result.later.column, result.later.rows) == ("date", 120)
    assert result.later["mse"].value == pytest.approx(np.mean(errors**2))
    assert result.to_dict()["later"]["scores"]["mse"] == result.later["mse"]._asdict()
    assert pickle.loads(pickle.dumps(result.later)).column == "date"


def test_it_is_shown_beside_the_test_score():
    result = select(random_walks(), models=None)
    assert result.later["r2"].value < 0.5 < result.test["r2"].value
    assert 'pass order_by="date"' in result.notes[0]
    header = html.unescape(result.to_html().split("</header>")[0])
    assert 'latest rows by "date"' in header
    assert f"its RMSE is {format_number(result.later['rmse'].value)}" in header
    assert select(random_walks(), order_by="date").later is None


@pytest.mark.parametrize(
    ("change", "options"),
    [
        (lambda table: table.insert_column(0, days(600).shuffle(1).alias("joined")), {}),
        (lambda table: table.with_columns(table["date"].scatter(np.arange(0, 600, 9), None)), {}),
        (lambda table: table, {"groups": np.arange(600) % 40}),
        (lambda table: table, {"sample_weight": np.arange(600) % 3}),
        (lambda table: table, {"cv": "loo", "test_size": 0}),
        (lambda table: table, {"models": [KNeighborsRegressor()]}),
        (
            lambda table: table.with_columns(pl.col("y").diff(40).fill_null(0) > 0),
            {"models": [ExtraTreesClassifier(20, random_state=0)], "metric": "accuracy"},
        ),
    ],
    ids=["two dates", "missing dates", "groups", "weights", "no test set", "another library", "classes"],
)
def test_it_works_on_awkward_tables(change, options):
    assert select(change(random_walks()), **options).later.column == "date"


def test_series_side_by_side_by_year():
    """Neighbours in time are different shops here, so neither the target nor the errors are autocorrelated."""
    sales = np.random.default_rng(0).normal(size=(40, 15)).cumsum(axis=0).ravel()
    table = pl.DataFrame({"year": np.arange(1980, 2020).repeat(15), "shop": list("abcdefghijklmno") * 40, "y": sales})
    assert select(table, models=[ExtraTreesRegressor(20, random_state=0)]).later.column == "year"


@pytest.mark.parametrize("seed", range(4))
def test_an_irrelevant_date_is_quiet_even_in_a_high_polynomial(seed):
    x, noise = np.random.default_rng(seed).uniform(-1, 1, (2, 500))
    table = pl.DataFrame({"joined": days(500), "x": x, "y": np.sin(5 * x) + 0.2 * noise})
    result = select(table)
    assert result.later is result.to_dict()["later"] is None


def test_fewer_training_rows_alone_do_not_count(monkeypatch):
    monkeypatch.setattr("foldwise.diagnostics.holdout_samples._MAX_TRAINING_ROWS", 150)
    X = np.random.default_rng(0).normal(size=(1000, 61))
    table = pl.DataFrame(X[:, 1:]).with_columns(joined=days(1000), y=X[:, 1:].sum(axis=1) + 3 * X[:, 0])
    assert select(table, models="linear").later is None


def test_a_date_of_birth_does_not_order_the_rows():
    assert select(random_walks().rename({"date": "date_of_birth"})).later is None


def test_a_model_that_cannot_be_fitted_to_the_earlier_rows_is_no_error():
    x = np.random.default_rng(0).normal(size=300)
    table = pl.DataFrame({"date": days(300), "x": x, "y": np.arange(300) >= 270})
    assert select(table, models=[make_pipeline(StandardScaler(), LogisticRegression())]).later is None


def test_no_fit_starts_after_the_deadline(monkeypatch):
    check = collect.check_later_rows
    monkeypatch.setattr(collect, "check_later_rows", lambda context, metric, n_jobs, _: check(context, metric, 1, 0))
    result = select(random_walks())
    assert result.later is None
    assert any("no time to check" in note and "order_by" in note for note in result.notes)
