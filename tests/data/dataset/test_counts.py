"""A table of counts gives what its expanded rows give."""

import numpy as np
import polars as pl
import pytest

import foldwise as fw
from foldwise.data.dataset.counts import cut_into_pieces, is_table_of_counts
from foldwise.data.dataset.loading import load_xy

QUICK = {"target": "y", "models": "linear", "n_jobs": 1, "refit": True}
RATES = np.array([[0.7, 0.2, 0.1], [0.1, 0.6, 0.3], [0.3, 0.3, 0.4], [0.5, 0.5, 0.0]])


def counted(cases):
    cells = [
        (ward, y, round(cases * rate))
        for ward, rates in zip("pqrs", RATES, strict=True)
        for y, rate in zip("abc", rates, strict=True)
    ]
    return pl.DataFrame(cells, schema=["ward", "y", "n"], orient="row")


def expanded(table):
    return table[np.repeat(np.arange(len(table)), table["n"])].drop("n")


def test_counts_give_the_scores_and_intervals_of_the_expanded_rows():
    table = counted(200).filter(pl.col("n") > 0)
    result = fw.select(table, sample_weight="n", **QUICK)
    expected = fw.select(expanded(table), **QUICK)
    assert result.estimate == pytest.approx(expected.estimate)
    assert result.test["log_loss"] == pytest.approx(expected.test["log_loss"])
    np.testing.assert_allclose(result.model.predict_proba(table), expected.model.predict_proba(table), atol=1e-6)
    assert result.rows == len(table)
    assert result.predictions["actual"].to_list() == table["y"].to_list()
    assert not result.predictions["fold"].has_nulls()


@pytest.mark.parametrize("cases", [300, 5_000_000])
def test_the_probabilities_are_the_frequencies(cases):
    result = fw.select(counted(cases), sample_weight="n", test_data=counted(100), **QUICK)
    np.testing.assert_allclose(result.model.predict_proba(pl.DataFrame({"ward": list("pqrs")})), RATES, atol=0.02)
    entropy = -np.sum(RATES[RATES > 0] * np.log(RATES[RATES > 0])) / 4
    assert result.estimate.low < entropy < result.estimate.high


def test_a_dose_in_arrays():
    dose = np.arange(6.0).repeat(2)
    died = np.tile([1, 0], 6)
    rate = 1 / (1 + np.exp(2.5 - dose))
    counts = np.round(100 * np.where(died, rate, 1 - rate))
    result = fw.select(dose, died, sample_weight=counts, models="linear", refit=True)
    np.testing.assert_allclose(result.model.predict_proba(dose)[:, 1], rate, atol=0.02)


def test_pieces_are_bounded_and_add_up():
    table = counted(10**9).with_columns(pl.col("n").replace(0, 7))
    pieces = cut_into_pieces(load_xy(table, target="y", sample_weight="n"))
    assert len(pieces) < 21_000
    assert np.bincount(pieces.positions, pieces.roles["sample_weight"]).tolist() == table["n"].to_list()
    assert np.bincount(pieces.positions)[-1] == 7


@pytest.mark.parametrize("n_people", [40, 300, 3000])
@pytest.mark.parametrize("inputs", ["measured", "rounded", "two levels"])
@pytest.mark.parametrize("target", ["class", "amount"])
def test_survey_weights_are_not_counts(n_people, inputs, target):
    rng = np.random.default_rng(n_people)
    x = rng.normal(size=n_people)
    x = {"measured": x, "rounded": np.round(15 * x), "two levels": np.sign(x)}[inputs]
    y = rng.random(n_people) < 0.3 if target == "class" else rng.lognormal(5, 1, n_people).round()
    assert not is_table_of_counts(load_xy(x, y, sample_weight=rng.integers(200, 3000, n_people)))


def test_many_classes_by_a_coded_site_beside_a_row_number():
    rng = np.random.default_rng(0)
    counts = np.array([rng.multinomial(100, rates) for rates in rng.dirichlet([0.1] * 10, 30)])
    sites = pl.Series("site_id", [f"S{site}" for site in range(30)])
    table = pl.DataFrame([sites.gather(np.arange(300) // 10)]).with_columns(
        y=np.tile(list("abcdefghij"), 30), n=counts.ravel(), line=pl.int_range(300)
    )
    for data, weights in ((table, "n"), (expanded(table.drop("line")), None)):
        result = fw.select(data, sample_weight=weights, **QUICK)
        np.testing.assert_allclose(result.model.predict_proba(sites.to_frame()), counts / 100, atol=0.05)


def test_the_users_own_folds_and_a_long_leave_one_out_keep_rows_whole():
    for cv in ("loo", [(range(0, 12, 2), range(1, 12, 2))]):
        assert "taken as counts" not in " ".join(fw.select(counted(5000), sample_weight="n", cv=cv, **QUICK).notes)
    assert "taken as counts" in fw.select(counted(10), sample_weight="n", cv="loo", **QUICK).to_html()
