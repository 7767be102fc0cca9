"""The findings and permutation importance allow for groups and serial correlation."""

import numpy as np
import polars as pl
import pytest

import foldwise as fw
from foldwise.diagnostics.importance import permutation_importance
from tests.diagnostics.series import autoregressive, days, findings_of

LEAK = "A column gives the target away"


def series(seed, curve=0.0, n_rows=800):
    rng = np.random.default_rng(seed)
    a, b, noise = autoregressive(rng, (n_rows, 3)).T
    return pl.DataFrame({"date": days(n_rows), "a": a, "b": b, "y": 2 * a + curve * b**2 + noise})


@pytest.mark.parametrize("options", [{"order_by": "date"}, {}])
@pytest.mark.parametrize("is_binary", [False, True])
def test_serial_errors_are_no_underfitting(options, is_binary):
    for seed in range(5):
        table = series(seed).sample(fraction=1, shuffle=True, seed=seed)
        assert "Underfitting" not in findings_of(table.with_columns(pl.col("y") > 0) if is_binary else table, **options)


@pytest.mark.parametrize("options", [{"order_by": "date"}, {}])
def test_a_missed_curve_shows_through_serial_errors(options):
    assert 'follow "b"' in findings_of(series(0, curve=1, n_rows=2000), **options)["Underfitting"]


def test_a_strong_model_of_a_series_beats_the_baseline():
    for seed in range(25):
        assert not {"Too few rows to tell", "No better than the baseline"} & {
            *findings_of(series(seed), order_by="date")
        }


@pytest.mark.parametrize("by", ["x", "y"])
def test_a_sorted_table_is_not_a_series(by):
    x, z, noise = np.random.default_rng(0).normal(size=(3, 300))
    assert "Underfitting" in findings_of(pl.DataFrame({"x": x, "z": z, "y": x**2 + z + noise}).sort(by))


def test_a_missed_curve_shows_within_groups():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(25), 40)
    x, noise = rng.normal(size=(2, 1000))
    table = pl.DataFrame({"x": x, "y": 3 * x + x**2 + rng.normal(size=25)[groups] + noise})
    assert "Underfitting" in findings_of(table, groups=groups)
    assert findings_of(table, groups=groups, models="polynomial") == {}


def test_what_a_group_shares_is_no_leak():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(20), 30)
    a, b, noise = rng.normal(size=(3, 20))[:, groups]
    table = pl.DataFrame({"a": a, "b": b, "c": rng.normal(size=600), "y": 2 * a + 0.5 * noise})
    assert LEAK not in findings_of(table, groups=groups)


@pytest.mark.parametrize(("time", "options"), [(days(600), {}), (np.arange(600), {"order_by": "day"})])
def test_a_trend_is_no_leak_but_a_leak_in_a_series_is(time, options):
    x, noise = np.random.default_rng(0).normal(size=(2, 600))
    assert LEAK not in findings_of(pl.DataFrame({"day": time, "x": x, "y": np.arange(600) + noise}), **options)
    table = series(0, n_rows=600).drop("date").with_columns(day=time, refund=(pl.col("y") / 5).exp())
    assert '"refund" alone' in findings_of(table, **options)[LEAK]


@pytest.mark.parametrize("n_copies", [1, 10])
def test_the_standard_error_of_importance_matches_theory(n_copies):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(600), n_copies)
    x = rng.normal(size=600)[groups]
    table = pl.DataFrame({"x": x, "y": x + 0.01 * rng.normal(size=len(x))})
    result = fw.select(table, target="y", groups=groups, models="linear", test_size=0.3)
    # The importance is twice the variance of the 180 test values, whose own variance is 2/180.
    assert permutation_importance(result.diagnostics).table["se"][0] == pytest.approx(2 * np.sqrt(2 / 180), rel=0.3)


def test_too_few_events_groups_or_rows_to_tell():
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 600))
    is_event = np.arange(600) % 50 == 0
    groups = np.arange(600) % 10
    models = ["baseline", "linear"]
    rare = findings_of(pl.DataFrame({"x": x + 0.5 * is_event, "y": is_event}), models=models, test_size=0)
    assert "only 12 rows" in rare["Too few events to tell"]
    assert "No better than the baseline" not in rare
    grouped = pl.DataFrame({"x": x[groups], "y": noise[groups] + 0.1 * x})
    assert "10 groups" in findings_of(grouped, models=models, groups=groups, test_size=0)["Too few groups to tell"]
    assert "Too few rows to tell" in findings_of(pl.DataFrame({"x": x, "y": 0.2 * x + noise})[:30], models=models)


def test_few_groups_of_independent_rows_can_show_that_there_is_nothing_to_learn():
    x, y = np.random.default_rng(0).normal(size=(2, 1500))
    assert list(findings_of(pl.DataFrame({"x": x, "y": y}), groups=np.arange(1500) % 20)) == [
        "No better than the baseline"
    ]
