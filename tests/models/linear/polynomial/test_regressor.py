import mpmath
import numpy as np
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler

import foldwise as fw


def make_data(rows, columns, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, columns)) * random.uniform(0.5, 4, columns) + random.normal(size=columns)
    return X, np.sin(X[:, 0]) + X[:, -1] * X[:, 0] + random.normal(size=rows)


def term_steps(degree):
    return StandardScaler(), PolynomialFeatures(degree, include_bias=False), StandardScaler()


def sklearn_pipeline(degree, alpha):
    return make_pipeline(*term_steps(degree), Ridge(alpha, solver="svd"))


@pytest.mark.parametrize("alpha", [1e-3, 1, 1e4])
@pytest.mark.parametrize(
    ("rows", "columns", "degree"), [(80, 1, 6), (90, 4, 3), (12, 30, 1), (40, 300, 1), (30, 8, 3), (400, 9, 3)]
)
def test_matches_scikit_learn(rows, columns, degree, alpha):
    X, y = make_data(rows + 20, columns)
    ours, theirs = (
        m.fit(X[:rows], y[:rows]) for m in (fw.PolynomialRegressor(degree, alpha), sklearn_pipeline(degree, alpha))
    )
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-7, atol=1e-7)
    by_hand = PolynomialFeatures(degree, include_bias=False).fit_transform(X) @ ours.coef_ + ours.intercept_
    np.testing.assert_allclose(by_hand, ours.predict(X), atol=1e-8)


@pytest.mark.parametrize(("degree", "alpha"), [(1, 0), (2, 0), (2, 3)])
def test_categories_and_missing_indicators_enter_linearly(degree, alpha):
    X, y = make_data(150, 2)
    X[::11, 1] = np.nan
    frame = pl.DataFrame({"a": X[:, 0], "b": X[:, 1], "kind": np.resize(list("pqqrs"), 150)}, nan_to_null=True)
    y += frame["kind"].is_in(["q"]).to_numpy() * 3
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), *term_steps(degree)), ["a", "b"]),
        (MissingIndicator(), ["a", "b"]),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["kind"]),
    )
    theirs = make_pipeline(columns, Ridge(alpha or 1e-6, solver="svd")).fit(frame.to_pandas(), y)
    ours = fw.PolynomialRegressor(degree, alpha).fit(frame, y)
    later = pl.concat([frame, frame.with_columns(kind=pl.lit("unseen"))])
    np.testing.assert_allclose(ours.predict(later), theirs.predict(later.to_pandas()), atol=1e-5)
    assert ours.terms_[-5:] == ["b is missing", "kind=p", "kind=q", "kind=r", "kind=s"]


@pytest.mark.parametrize("alpha", [0, 0.5])
@pytest.mark.parametrize(("origin", "unit"), [(2000, 1), (1.7e9, 3600), (0, 2.0**-200), (-1e15, 1), (0, -1e120)])
def test_predictions_ignore_origin_and_units(origin, unit, alpha):
    x = np.arange(60.0)[:, None]
    y = np.cos(x[:, 0] / 7) + make_data(60, 1)[1] / 50
    plain, moved = (fw.PolynomialRegressor(12, alpha).fit(X, y).predict(X) for X in (x, origin + unit * x))
    np.testing.assert_allclose(moved, plain, atol=1e-10)


@pytest.mark.parametrize(("shape", "degree"), [("even", 40), ("skewed", 14), ("outlier", 12)])
def test_ill_conditioned_inputs_match_mpmath(shape, degree):
    x, y = make_data(70, 1)
    x = {"even": np.linspace(0, 1, 70), "skewed": np.exp(x[:, 0]), "outlier": np.append(x[1:], 1e6)}[shape]
    with mpmath.workdps(260):
        powers = mpmath.matrix([[mpmath.mpf(v) ** k for k in range(degree + 1)] for v in x])
        exact = powers * mpmath.lu_solve(powers.T * powers, powers.T * mpmath.matrix(y))
    fitted = fw.PolynomialRegressor(degree).fit(x[:, None], y).predict(x[:, None])
    np.testing.assert_allclose(fitted, [float(v) for v in exact], atol=1e-9)


def test_nearly_dependent_columns_are_not_dropped():
    x = np.linspace(3, 9, 80)[:, None]
    y = make_data(80, 1)[1]
    powers = x ** np.arange(1, 11)
    expected = fw.PolynomialRegressor(10).fit(x, y).predict(x)
    np.testing.assert_allclose(fw.PolynomialRegressor().fit(powers, y).predict(powers), expected, atol=1e-5)


@pytest.mark.parametrize("alpha", [0, 2])
@pytest.mark.parametrize("degree", [1, 3])
def test_duplicated_constant_and_binary_columns(degree, alpha):
    X, y = make_data(120, 2)
    X = np.column_stack([np.full(120, 0.1), X, X[:, 0] * 1.8 + 32, X[:, 1] > 0])
    ours = fw.PolynomialRegressor(degree, alpha).fit(X, y)
    theirs = sklearn_pipeline(degree, alpha or 1e-7).fit(X[:, 1:], y)
    later = X + np.array([5, 0, 0, 1, 0])
    np.testing.assert_allclose(ours.predict(later), theirs.predict(later[:, 1:]), atol=2e-4)
    assert ours.coef_[0] == 0


@pytest.mark.parametrize(("rows", "columns"), [(1, 3), (5, 9), (30, 400)])
def test_too_few_rows_give_the_minimum_norm_solution(rows, columns):
    X, y = make_data(rows + 5, columns)
    X[rows // 2] = X[0]
    scaled = StandardScaler().fit(X[:rows]).transform(X)
    expected = scaled @ np.linalg.pinv(scaled[:rows], 1e-10) @ (y[:rows] - y[:rows].mean()) + y[:rows].mean()
    np.testing.assert_allclose(fw.PolynomialRegressor().fit(X[:rows], y[:rows]).predict(X), expected, atol=1e-9)


@pytest.mark.parametrize(("columns", "degree", "alpha"), [(3, 2, 0), (3, 2, 5), (200, 1, 5)])
def test_weights_are_repeats_and_targets_are_independent(columns, degree, alpha):
    X, y = make_data(50, columns)
    Y = np.column_stack([y, X[:, 1] ** 3])
    counts = np.arange(50) % 4
    together = fw.PolynomialRegressor(degree, alpha).fit(X, Y, counts)
    for target in range(2):
        alone = fw.PolynomialRegressor(degree, alpha).fit(X.repeat(counts, 0), Y[:, target].repeat(counts))
        np.testing.assert_allclose(together.coef_[target], alone.coef_, atol=1e-9)
        np.testing.assert_allclose(together.predict(X)[:, target], alone.predict(X), atol=1e-9)


@pytest.mark.parametrize(
    ("X", "params", "message"),
    [
        (make_data(10, 3)[0], {"degree": 3}, "has 20 coefficients, and the training rows determine only 10"),
        (make_data(10, 30)[0], {"degree": 3}, "has 5,456 coefficients, and the training rows are only 10"),
        (np.arange(50)[:, None] % 4, {"degree": 4}, "has 5 coefficients, and the training rows determine only 4"),
        (make_data(5, 2)[0].repeat(9, 0), {"degree": 2}, "has 6 coefficients, and the training rows determine only 5"),
        (make_data(10, 100)[0], {"degree": 6, "alpha": 1}, "makes 1,705,904,746 terms"),
        (make_data(10, 1)[0], {"degree": 10**9, "alpha": 1}, "degree can be at most 200"),
        (make_data(10, 1)[0], {"degree": 1.5}, "degree must be a whole number"),
        (make_data(10, 1)[0], {"alpha": -1}, "alpha must be a finite number"),
    ],
)
def test_invalid_or_underdetermined_fits_raise(X, params, message):
    with pytest.raises(fw.FoldwiseError, match=message):
        fw.PolynomialRegressor(**params).fit(X, np.arange(len(X)))


def test_a_long_float32_table_is_exact_on_any_thread_count():
    X, y = make_data(400_000, 6)
    X = (X + 1000).astype(np.float32)
    one, two = (fw.PolynomialRegressor(n_jobs=n).fit(X, y).coef_ for n in (1, 2))
    centred = X - X.mean(axis=0, dtype=np.float64)
    np.testing.assert_allclose(one, np.linalg.lstsq(centred, y - y.mean())[0], atol=1e-12)
    assert one.tobytes() == two.tobytes()
