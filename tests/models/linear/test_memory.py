"""Folds are row indices, so a linear model's extra memory is small beside the table."""

import tracemalloc

import numpy as np
import pytest

import foldwise as fw


def peak_bytes(work):
    work()
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize("estimator", [fw.SoftmaxClassifier(), fw.PolynomialRegressor(alpha=1)])
@pytest.mark.parametrize("has_missing", [False, True])
def test_folds_make_no_copy_of_the_table(estimator, has_missing):
    X = np.random.default_rng(0).standard_normal((40_000, 200))
    y = (X[:, 0] + X[:, 1] > X[:, 2] ** 3).astype(int)
    if has_missing:
        X[::7, 3] = np.nan
    assert peak_bytes(lambda: fw.cross_validate(estimator, X, y, cv=2, n_jobs=1)) < X.nbytes / 3


def test_single_precision_rows_are_read_to_full_precision():
    X = (np.random.default_rng(0).standard_normal((500, 11)) + 1000).astype(np.float32)
    y = (X[:, :3] + np.random.default_rng(1).normal(size=(500, 3))).argmax(axis=1)
    single, double = (fw.SoftmaxClassifier().fit(rows, y).coef_ for rows in (X, X.astype(np.float64)))
    np.testing.assert_allclose(single, double, rtol=1e-9)
