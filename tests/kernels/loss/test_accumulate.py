"""The weighted sums of losses against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from foldwise.kernels.loss.accumulate import add_losses
from foldwise.kernels.simd.processor import round_up_to_lanes


@pytest.mark.parametrize("n_candidates", [1, 8, 19])
@pytest.mark.parametrize("has_targets", [False, True])
def test_losses_are_added_to_their_groups(n_candidates, has_targets):
    rng = np.random.default_rng(0)
    values = rng.random((30, n_candidates))
    targets = rng.random(30 if has_targets else 0)
    weights = rng.random(30)
    groups = rng.integers(4, size=30)
    weights[7] = 0
    losses = (values - targets[:, np.newaxis]) ** 2 if has_targets else values
    expected = np.ones((4, n_candidates))
    np.add.at(expected, groups, weights[:, np.newaxis] * losses)

    values[7] = np.nan  # A row of weight 0 must be skipped.
    sums = np.ones((4, round_up_to_lanes(n_candidates)))
    add_losses(values, targets, weights, groups, sums)
    assert_allclose(sums[:, :n_candidates], expected)
