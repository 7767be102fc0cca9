"""`partial_fit` against one `fit` on all the rows."""

import pickle

import numpy as np
import polars as pl
import pytest

import foldwise as fw
from foldwise.errors import FitError, InputError

RANDOM = np.random.default_rng(0)
ROWS = 600
A, B, NOISE = RANDOM.normal(size=(3, ROWS))
SORTED = np.sort(RANDOM.uniform(0, 10, ROWS))
INDEX = np.arange(ROWS)
KIND = np.array(list("mzab"))[INDEX * 4 // ROWS]
Y = np.sin(SORTED) + A * B + (KIND == "a") + 0.1 * NOISE
WEIGHTS = RANDOM.integers(3, size=ROWS) + (INDEX % 7 == 0)


def with_missing(values, where):
    return pl.Series(np.where(where, np.nan, values), nan_to_null=True)


CASES = {
    "plain": ({"a": A, "b": B}, 3),
    "sorted, at a high degree": ({"x": SORTED}, 15),
    "sorted timestamps": ({"x": 1.7e9 + 1e4 * SORTED, "a": A}, 4),
    "a range that explodes": ({"x": 10**SORTED}, 2),
    "constant at first": ({"x": np.where(INDEX < 300, 0.3, A), "b": B}, 3),
    "few values, one late": ({"x": np.where(INDEX < 500, 0.7 * (A > 0), 0.3), "b": B}, 4),
    "mutually exclusive 0/1 columns": ({"m": 1.0 * (KIND == "m"), "z": 1.0 * (KIND == "z"), "a": A}, 2),
    "a repeated column": ({"a": A, "b": B, "c": 2 * A}, 1),
    "late levels": ({"kind": KIND, "x": SORTED, "sign": pl.Series(["+", "-"] * 250 + [None] * 100)}, 2),
    "only levels": ({"kind": KIND}, 2),
    "late missing values": (
        {"x": with_missing(SORTED, (INDEX > 200) & (A > 1)), "kind": KIND, "b": with_missing(B, A < -1)},
        1,
    ),
    "empty at first": ({"x": with_missing(1e6 + SORTED, INDEX < 250), "kind": KIND}, 5),
}


def in_chunks(model, X, y, size, weights=None):
    for start in range(0, len(y), size):
        rows = slice(start, start + size)
        model.partial_fit(X[rows], y[rows], None if weights is None else weights[rows])
    return model


@pytest.mark.parametrize("alpha", [0, 2.5])
@pytest.mark.parametrize(("size", "weights"), [(7, WEIGHTS), (200, None)])
@pytest.mark.parametrize("case", CASES)
def test_it_equals_one_fit(case, size, weights, alpha):
    columns, degree = CASES[case]
    X = pl.DataFrame(columns)
    targets = np.column_stack([Y, 1e5 + SORTED + NOISE])
    whole = fw.PolynomialRegressor(degree, alpha).fit(X, targets, weights)
    chunked = in_chunks(fw.PolynomialRegressor(degree, alpha), X, targets, size, weights)
    assert chunked.terms_ == whole.terms_
    shuffled = pl.DataFrame([column.shuffle(seed) for seed, column in enumerate(X)])
    for rows in (X, shuffled):
        np.testing.assert_allclose(chunked.predict(rows), whole.predict(rows), rtol=1e-8, atol=1e-7)
    if alpha == 0:
        np.testing.assert_allclose(chunked.predict_interval(X), whole.predict_interval(X), rtol=1e-8, atol=1e-7)
    assert chunked.unusual(X).null_count() == whole.unusual(X).null_count()


def test_one_row_at_a_time_gives_numpys_coefficients():
    model = in_chunks(fw.PolynomialRegressor(3), SORTED[:, None], Y, 1)
    np.testing.assert_allclose([model.intercept_, *model.coef_], np.polyfit(SORTED, Y, 3)[::-1], rtol=1e-10)


def test_it_continues_from_fit_and_from_a_pickle_but_not_from_a_file(tmp_path):
    X = pl.DataFrame(CASES["late missing values"][0])
    model = pickle.loads(pickle.dumps(fw.PolynomialRegressor().fit(X[:250], Y[:250]))).partial_fit(X[250:], Y[250:])
    whole = fw.PolynomialRegressor().fit(X, Y)
    np.testing.assert_allclose(model.predict_interval(X), whole.predict_interval(X), atol=1e-9)
    fw.save(model, tmp_path / "model")
    assert np.array_equal(fw.load(tmp_path / "model").predict(X), model.predict(X))
    with pytest.raises(InputError, match="keeps too little"):
        fw.load(tmp_path / "model").partial_fit(X, Y)
    assert np.array_equal(model.fit(X, Y).predict(X), whole.predict(X))


def test_too_few_rows_are_kept_and_reported_by_predict():
    model = fw.PolynomialRegressor(5).partial_fit(A[:3, None], Y[:3])
    with pytest.raises(FitError, match="Degree 5 has 6 coefficients"):
        model.predict(A[:, None])
    model.partial_fit(A[3:, None], Y[3:])
    np.testing.assert_allclose(model.coef_, np.polyfit(A, Y, 5)[-2::-1], rtol=1e-9)


@pytest.mark.parametrize(
    ("columns", "settings", "message"),
    [
        ({"a": with_missing(A, INDEX == 400), "b": B}, {"degree": 2}, 'Column "a" has a missing value'),
        ({"kind": KIND}, {"max_levels": 3}, "more than max_levels=3 levels"),
    ],
)
def test_what_cannot_be_exact_is_refused_and_changes_nothing(columns, settings, message):
    X = pl.DataFrame(columns)
    model = fw.PolynomialRegressor(**settings).partial_fit(X[:300], Y[:300])
    with pytest.raises(InputError, match=message):
        model.partial_fit(X[300:], Y[300:])
    model.partial_fit(X[300:350], Y[300:350])
    np.testing.assert_allclose(model.coef_, fw.PolynomialRegressor(**settings).fit(X[:350], Y[:350]).coef_)


def test_numbers_in_a_column_that_began_empty_do_not_become_labels():
    model = fw.PolynomialRegressor().partial_fit(pl.DataFrame({"a": A[:9], "b": [None] * 9}), Y[:9])
    with pytest.raises(InputError, match='Column "b" was empty in the first chunk'):
        model.partial_fit(pl.DataFrame({"a": A, "b": B}), Y)


@pytest.mark.parametrize(("noise", "separation"), [(1, 1), (1e-7, 1), (1, 1e-5)])
def test_long_chunks_keep_full_precision(noise, separation):
    random = np.random.default_rng(0)
    X = random.normal(size=(9000, 3)) + 100
    X[:, 2] = X[:, 1] + separation * random.normal(size=len(X))
    y = X @ [1, -2, 3] + noise * random.normal(size=len(X))
    whole = fw.PolynomialRegressor().fit(X, y)
    model = fw.PolynomialRegressor()
    for rows in np.split(np.arange(len(X)), 3):
        model.partial_fit(X[rows], y[rows])
    np.testing.assert_allclose(model.coef_, whole.coef_, rtol=1e-12 / separation)
    np.testing.assert_allclose(model.summary()["se"], whole.summary()["se"], rtol=1e-6)
