"""Results that others have published or certified."""

import re
from fractions import Fraction

import numpy as np
import polars as pl
import pytest

import foldwise as fw

# Mean squared errors on the training, validation and test rows, computed with 80 digits.
ERRORS_BY_DEGREE = {
    1: (0.047119105, 0.078928659, 0.051304575),
    2: (0.013712559, 0.019970393, 0.017701632),
    4: (0.0066106238, 0.010037354, 0.012342322),
    8: (0.0060389609, 0.010330103, 0.012844887),
    10: (0.0059548415, 0.012966059, 0.015621831),
    15: (0.0045236548, 0.010679788, 0.017102718),
}
# Leave-one-out mean squared errors of mpg on horsepower, for degrees 1 to 10.
AUTO_ERRORS = (
    24.231514,
    19.248213,
    19.334984,
    19.424430,
    19.033214,
    18.978644,
    18.833045,
    18.961151,
    19.068630,
    19.490932,
)


@pytest.fixture(scope="module")
def curve():
    random = np.random.RandomState(40)
    x = np.linspace(0, np.pi / 4, 100)
    y = np.sin((x + np.pi / 2) ** 2) + 0.1 * random.randn(100)
    return x[:, None], y, np.split(random.permutation(100), [35, 50])


def test_errors_by_degree_match_an_80_digit_computation(curve):
    X, y, parts = curve
    models = {degree: fw.PolynomialRegressor(degree).fit(X[parts[0]], y[parts[0]]) for degree in ERRORS_BY_DEGREE}
    errors = np.array([[np.mean((m.predict(X[rows]) - y[rows]) ** 2) for rows in parts] for m in models.values()])
    np.testing.assert_allclose(errors, list(ERRORS_BY_DEGREE.values()), rtol=1e-7)
    assert np.array(list(models))[errors.argmin(axis=0)].tolist() == [15, 4, 4]


def test_a_search_reports_the_same_errors_by_degree(curve):
    X, y, (train, validation, _) = curve
    search = fw.Search(fw.PolynomialRegressor(), {"degree": list(ERRORS_BY_DEGREE)}, cv=[(train, validation)]).fit(X, y)
    expected = np.array(list(ERRORS_BY_DEGREE.values()))[:, :2]
    np.testing.assert_allclose(search.results_["train", "validation"].to_numpy(), expected, rtol=1e-7)
    assert search.best_params_ == {"degree": 4}


@pytest.mark.parametrize(
    ("name", "degree"), [("Filip", 10), ("Pontius", 2), ("Wampler1", 5), ("Wampler3", 5), ("Longley", 1)]
)
def test_nist_certified_coefficients_and_standard_errors(public_data, name, degree):
    lines = (public_data / "published" / f"{name}.dat").read_text().splitlines()
    certified = np.array([line.split()[1:] for line in lines[:60] if re.match(r"\s*B\d+\s", line)], float)
    table = np.loadtxt(lines[60:])
    model = fw.PolynomialRegressor(degree).fit(table[:, 1:], table[:, 0])
    np.testing.assert_allclose([model.intercept_, *model.coef_], certified[:, 0], rtol=1e-13)
    np.testing.assert_allclose(
        model.summary()["se"], certified[:, 1], rtol=1e-10, atol=0 if certified[:, 1].any() else 1e-12
    )


def test_coefficients_are_exact_beside_huge_residuals():
    """The residuals are seventh differences, which are orthogonal to every polynomial of degree 6 or less."""
    x = np.arange(100.0, 124)
    truth = [3, -2, 5, 1, -1, 2]
    noise = np.tile([1, -7, 21, -35, 35, -21, 7, -1], 3) * 10**7
    y = [float(sum(c * Fraction(v) ** k for k, c in enumerate(truth))) for v in x] + noise
    model = fw.PolynomialRegressor(5).fit(x[:, None], y)
    np.testing.assert_allclose([model.intercept_, *model.coef_], truth, rtol=1e-13)


def test_leave_one_out_errors_on_the_auto_data(public_data):
    auto = pl.read_csv(public_data / "published" / "Auto.csv", null_values="?").drop_nulls("horsepower")
    search = fw.Search(fw.PolynomialRegressor(), {"degree": range(1, 11)}, cv="loo").fit(
        auto[["horsepower"]], auto["mpg"]
    )
    np.testing.assert_allclose(search.results_["validation"], AUTO_ERRORS, atol=5e-7, rtol=0)


def test_logistic_coefficients_on_the_default_data(public_data):
    table = pl.read_csv(public_data / "published" / "Default.csv")
    model = fw.SoftmaxClassifier(alpha=0).fit(table[["balance"]], table["default"])
    assert model.intercept_[0] == pytest.approx(-10.651331, abs=5e-7)
    assert model.coef_[0, 0] == pytest.approx(0.00549892, abs=5e-9)


def test_softmax_error_counts_on_the_vowel_data(public_data):
    train, test = (
        np.loadtxt(public_data / "published" / f"vowel.{part}", delimiter=",", skiprows=1) for part in ("train", "test")
    )
    model = fw.SoftmaxClassifier(alpha=0).fit(train[:, 2:], train[:, 1])
    assert [np.count_nonzero(model.predict(t[:, 2:]) != t[:, 1]) for t in (train, test)] == [118, 237]
