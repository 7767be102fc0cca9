"""The small-matrix kernels against LAPACK."""

import numpy as np
import pytest

from foldwise.kernels.linear.triangular import back_substitute, cholesky_panel, qr_append_diagonals

# Widths below, at and beyond a whole number of vectors.
WIDTHS = [1, 3, 8, 21]


def random_rows(width):
    return np.random.default_rng(width).normal(size=(3 * width, width))


@pytest.mark.parametrize("width", WIDTHS)
def test_cholesky_matches_lapack(width):
    X = random_rows(width)
    matrices = (X.T @ X)[None].copy()
    cholesky_panel(matrices, np.zeros((1, width)), 0, width)
    np.testing.assert_allclose(matrices[0], np.linalg.cholesky(X.T @ X).T, atol=1e-12)


def test_a_dependent_column_gets_a_zero_row_and_a_zero_weight():
    X = random_rows(4)
    X[:, 2] = X[:, 0] - X[:, 1]
    gram = X.T @ X
    factors = gram[None].copy()
    cholesky_panel(factors, 1e-12 * gram.diagonal()[None], 0, 4)
    assert not factors[0, 2].any()
    np.testing.assert_allclose(factors[0].T @ factors[0], gram, atol=1e-12)

    solution = np.ones((1, 4, 1))
    back_substitute(factors, solution)
    assert solution[0, 2, 0] == 0
    np.testing.assert_allclose(factors[0] @ solution[0, :, 0], [1, 1, 0, 1], atol=1e-12)


@pytest.mark.parametrize("width", WIDTHS)
def test_appending_a_diagonal_adds_its_squares_to_the_gram_matrix(width):
    X = random_rows(width)
    factors = np.ascontiguousarray(np.linalg.qr(X, mode="r")[None])
    diagonals = np.random.default_rng(0).uniform(size=(1, 2, width))
    diagonals[:, :, 0] = 0
    out = np.empty((1, 2, width, width))
    qr_append_diagonals(factors, diagonals, out, np.empty((width + 1, width)))
    for factor, diagonal in zip(out[0], diagonals[0], strict=True):
        assert not np.tril(factor, -1).any()
        np.testing.assert_allclose(factor.T @ factor, X.T @ X + np.diag(diagonal**2), atol=1e-11)
