import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf
from polars.testing import assert_frame_equal

import foldwise as fw

STATISTICS = ["coefficient", "se", "low", "high"]


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    a = random.normal(5, 2, 300)
    b = random.normal(size=300)
    kind = random.choice(list("pqr"), 300)
    y = a + b * a / 3 + (kind == "q") + random.normal(size=300) * 3
    return pl.DataFrame({"a": a, "b": b, "kind": kind, "y": y, "flag": (y > 5) * 1, "grade": np.digitize(y, [3, 7])})


def statsmodels_table(fit, level=0.95):
    interval = np.asarray(fit.conf_int(1 - level))
    return np.column_stack([np.asarray(fit.params).T.ravel(), np.asarray(fit.bse).T.ravel(), interval])


@pytest.mark.parametrize("weighted", [False, True])
def test_least_squares_agrees_with_statsmodels(table, weighted):
    weights = np.linspace(0.1, 0.9, 300) if weighted else np.ones(300)
    ours = fw.PolynomialRegressor(2).fit(table["a", "b", "kind"], table["y"], weights).summary(0.9)
    theirs = smf.wls("y ~ kind + a + b + I(a**2) + a:b + I(b**2)", table.to_pandas(), weights=weights).fit()
    assert ours["term"].to_list() == ["intercept", "a", "b", "a^2", "a b", "b^2", "kind=q", "kind=r"]
    np.testing.assert_allclose(ours[STATISTICS], statsmodels_table(theirs, 0.9)[[0, 3, 4, 5, 6, 7, 1, 2]], rtol=1e-9)


@pytest.mark.parametrize(("target", "oracle"), [("flag", smf.logit), ("grade", smf.mnlogit)])
def test_softmax_agrees_with_statsmodels(table, target, oracle):
    ours = fw.SoftmaxClassifier(0).fit(table["a", "b", "kind"], table[target]).summary()
    theirs = statsmodels_table(oracle(f"{target} ~ kind + a + b", table.to_pandas()).fit(disp=0))
    np.testing.assert_allclose(ours[STATISTICS], theirs.reshape(-1, 5, 4)[:, [0, 3, 4, 1, 2]].reshape(-1, 4), rtol=1e-6)
    if target == "grade":
        assert ours["class"].to_list() == [1] * 5 + [2] * 5


UNPENALISED = [(fw.PolynomialRegressor(), "y"), (fw.SoftmaxClassifier(0), "flag"), (fw.SoftmaxClassifier(0), "grade")]


@pytest.mark.parametrize(("model", "target"), UNPENALISED)
def test_integer_weights_equal_repeated_rows(table, model, target):
    counts = np.arange(300) % 3
    repeated = table[np.arange(300).repeat(counts)]
    weighted = model.fit(table["a", "kind"], table[target], counts).summary()
    assert_frame_equal(weighted, model.fit(repeated["a", "kind"], repeated[target]).summary(), rel_tol=1e-6)


@pytest.mark.parametrize(("model", "target"), UNPENALISED)
def test_unidentifiable_coefficients_have_no_standard_errors(table, model, target):
    plain = model.fit(table["a", "b", "kind"], table[target]).summary()
    inputs = table.select("a", "b", "kind", twice=pl.col("a") * 2, constant=0.3)
    padded = model.fit(inputs, table[target]).summary()
    assert set(padded.filter(pl.col("se").is_null())["term"]) == {"a", "twice", "constant"}
    kept = pl.col("term").is_in(["intercept", "b", "kind=q", "kind=r"])
    assert_frame_equal(padded.filter(kept), plain.filter(kept), rel_tol=1e-6)


def test_a_penalised_fit_has_no_standard_errors(table):
    model = fw.PolynomialRegressor(alpha=1).fit(table["a", "kind"], table["y", "b"])
    summary = model.summary()
    assert summary["se"].null_count() == len(summary) == 10
    assert summary["target"].unique(maintain_order=True).to_list() == ["y", "b"]
    np.testing.assert_array_equal(summary["coefficient"], np.column_stack([model.intercept_, model.coef_]).ravel())


def test_pooled_levels_are_named(table):
    inputs = pl.DataFrame({"kind": ["p"] * 200 + [None] * 90 + list("qr") * 5})
    model = fw.PolynomialRegressor(max_levels=2).fit(inputs, table["y"])
    assert model.terms_ == ["kind is missing", "kind=p", "kind is another level"]


@pytest.mark.parametrize(("model", "target"), [*UNPENALISED, (fw.PolynomialRegressor(3, 1), "y")])
def test_a_saved_model_keeps_its_summary(table, model, target, tmp_path):
    fw.save(model.fit(table["a", "b", "kind"], table[target]), tmp_path / "model")
    loaded = fw.load(tmp_path / "model")
    assert_frame_equal(loaded.summary(), model.summary(), check_exact=True)
    np.testing.assert_array_equal(loaded.predict(table), model.predict(table))
