import numpy as np
import pytest

from foldwise.models.linear.logistic.lbfgs import History

SIZE = 50
CAPACITY = 32


def bfgs_direction(pairs, gradient):
    """From the textbook update of a dense inverse Hessian, which starts as the scaled identity."""
    last_s, last_y = pairs[-1]
    inverse = np.eye(SIZE) * (last_s @ last_y) / (last_y @ last_y)
    for s, y in pairs:
        projection = np.eye(SIZE) - np.outer(s, y) / (s @ y)
        inverse = projection @ inverse @ projection.T + np.outer(s, s) / (s @ y)
    return -inverse @ gradient


@pytest.mark.parametrize("n_pairs", [1, 5, CAPACITY + 7])
def test_the_compact_form_equals_dense_bfgs_on_the_latest_pairs(n_pairs):
    random = np.random.default_rng(0)
    hessian = np.diag(random.uniform(1, 10, SIZE))
    pairs = [(s, hessian @ s) for s in random.normal(size=(n_pairs, SIZE))]
    history = History(SIZE)
    for s, y in pairs:
        history.add(s, y, y)
    gradient = random.normal(size=SIZE)
    expected = bfgs_direction(pairs[-CAPACITY:], gradient)
    np.testing.assert_allclose(history.direction(gradient, gradient), expected, atol=1e-12)


def test_a_pair_with_negative_curvature_is_ignored():
    history = History(SIZE)
    history.add(np.ones(SIZE), -np.ones(SIZE), -np.ones(SIZE))
    assert len(history) == 0
