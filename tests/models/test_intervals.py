import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from sklearn.linear_model import Ridge
from sklearn.preprocessing import PolynomialFeatures

import foldwise as fw
from foldwise.models.conformal import summarise_residuals


def sample(rows, seed=0):
    """The noise is skewed to the right."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 2))
    return X, X[:, 0] + np.sin(2 * X[:, 1]) + random.exponential(size=rows)


@pytest.mark.parametrize("degree", [1, 3])
@pytest.mark.parametrize("level", [0.5, 0.95])
def test_t_intervals_are_statsmodels(degree, level, tmp_path):
    (X, y), new, expand = sample(40), 3 * sample(15, seed=1)[0], PolynomialFeatures(degree).fit_transform
    fw.save(fw.PolynomialRegressor(degree).fit(X, y), tmp_path / "model")
    model, oracle = fw.load(tmp_path / "model"), sm.OLS(y, expand(X)).fit().get_prediction(expand(new))
    np.testing.assert_allclose(model.predict_interval(new, level), oracle.conf_int(True, 1 - level), rtol=1e-9)
    np.testing.assert_allclose(model.mean_interval(new, level), oracle.conf_int(False, 1 - level), rtol=1e-9)


def test_t_intervals_with_a_category_a_repeated_column_and_two_targets():
    X, y = sample(60)
    table = pl.DataFrame({"a": X[:, 0], "twice": 2 * X[:, 0], "kind": list("xyz") * 20})
    design = np.column_stack([X[:, 0], np.eye(3)[np.arange(60) % 3]])
    found = fw.PolynomialRegressor().fit(table, np.column_stack([y, y**2])).predict_interval(table)
    for target, values in enumerate((y, y**2)):
        np.testing.assert_allclose(found[:, target], sm.OLS(values, design).fit().get_prediction().conf_int(True))


def test_whole_weights_repeat_rows_and_the_scale_of_others_does_not_matter():
    (X, y), counts = sample(40), 1 + np.arange(40) % 3
    repeated = fw.PolynomialRegressor().fit(X.repeat(counts, axis=0), y.repeat(counts)).predict_interval(X)
    np.testing.assert_allclose(fw.PolynomialRegressor().fit(X, y, counts).predict_interval(X), repeated)
    oracle = sm.WLS(y, sm.add_constant(X), counts).fit().get_prediction(sm.add_constant(X), weights=counts.mean())
    found = fw.PolynomialRegressor().fit(X, y, counts / counts.sum()).predict_interval(X)
    np.testing.assert_allclose(found, oracle.conf_int(True))


@pytest.mark.parametrize(("rows", "level", "rank"), [(39, 0.95, 1), (99, 0.9, 5), (200, 0.95, 5), (999, 0.95, 25)])
def test_conformal_ends_are_order_statistics(rows, level, rank):
    errors = np.random.default_rng(0).lognormal(size=(rows, 1))
    ordered = np.sort(errors[:, 0])
    assert summarise_residuals(errors, np.ones(rows), rows).offsets(level).tolist() == [
        [ordered[rank - 1], ordered[-rank]]
    ]


def test_many_residuals_are_thinned_outwards_and_few_are_refused():
    many = summarise_residuals(np.linspace(-1, 1, 100_001)[:, None], np.ones(100_001), 100_001)
    assert len(many.ranks) < 500
    assert 0.95 <= many.offsets(0.95)[0, 1] < 0.952
    few = summarise_residuals(np.linspace(-1, 2, 19)[:, None], np.ones(19), 19)
    assert few.offsets(0.95).tolist() == [[-2, 2]]
    with pytest.raises(fw.InputError, match="needs 99 held-out rows, and this model had 19"):
        few.offsets(0.99)


WAYS = {
    "blend": lambda X, y: fw.select(X, y).model,
    "refitted": lambda X, y: fw.select(X, y, models=[fw.PolynomialRegressor(2, 1.0)], refit=True).model,
    "foreign": lambda X, y: fw.select(X, y, models=[Ridge()]).model,
    "search": lambda X, y: fw.Search(fw.PolynomialRegressor(3), {"alpha": [0.1, 10]}).fit(X, y),
    "large search": lambda X, y: fw.Search(fw.PolynomialRegressor(3), {"alpha": range(1, 50)}, cv="loo").fit(X, y),
    "validation": lambda X, y: fw.MLPRegressor().fit(X, y, validation_data=sample(1000, seed=2)),
    "calibrated": lambda X, y: fw.PolynomialRegressor(alpha=1).fit(X, y).calibrate(*sample(1000, seed=2)),
}


@pytest.mark.parametrize("way", WAYS)
def test_conformal_intervals_miss_as_often_on_each_side(way, tmp_path):
    model, (X, y) = WAYS[way](*sample(1000)), sample(5000, seed=1)
    if way != "foreign":
        fw.save(model, tmp_path / "model")
        np.testing.assert_array_equal(fw.load(tmp_path / "model").predict_interval(X), model.predict_interval(X))
    low, high = model.predict_interval(X, 0.9).T
    assert (np.mean(y < low), np.mean(y > high)) == pytest.approx((0.05, 0.05), abs=0.025)


def test_a_model_without_intervals_says_how_to_get_them():
    X, y = sample(150)
    with pytest.raises(fw.InputError, match="calibrate"):
        fw.PolynomialRegressor(alpha=1).fit(X, y).predict_interval(X)
    with pytest.raises(fw.InputError, match="level must be"):
        fw.PolynomialRegressor().fit(X, y).predict_interval(X, 95)
    with pytest.raises(fw.InputError, match="alpha=0"):
        fw.PolynomialRegressor(alpha=1).fit(X, y).mean_interval(X)


def test_calibration_skips_rows_of_weight_zero_but_counts_them_in_an_error():
    X, y = sample(50)
    model = fw.PolynomialRegressor(3, alpha=1).fit(X, y)
    X[[2, 9]] = 1e300
    with pytest.raises(fw.InputError, match="Row 10 holds values too large"):
        model.calibrate(X, y, np.arange(50) != 2)
