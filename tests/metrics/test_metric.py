from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from foldwise.metrics.definitions import METRICS


@pytest.mark.parametrize("scale", [1e-200, 1.0, 1e200])
def test_built_in_standard_errors_are_exact_at_any_scale(scale):
    loss = np.array([0.3, 2.0]) * scale
    error = loss / 7
    np.testing.assert_array_equal(METRICS["r2"].value_standard_error(loss, error), error)
    np.testing.assert_allclose(METRICS["rmse"].value_standard_error(loss, error), error / (2 * np.sqrt(loss)), 1e-15)
    assert METRICS["rmse"].value_standard_error(np.float64(0), np.float64(0)) == 0


@pytest.mark.parametrize(
    ("from_loss", "derivative"),
    [
        (np.exp, np.exp),
        (lambda loss: 100 * loss, lambda loss: 100),
        (lambda loss: -10 * np.log10(loss), lambda loss: 10 / (loss * np.log(10))),
        (np.cbrt, lambda loss: loss ** (-2 / 3) / 3),
        (expit, lambda loss: expit(loss) * expit(-loss)),
    ],
)
def test_the_standard_error_follows_any_smooth_scale(from_loss, derivative):
    loss = np.array([0.3, 2.0])
    error = np.array([0.02, 0.1])
    metric = replace(METRICS["mse"], from_loss=from_loss)
    np.testing.assert_allclose(metric.value_standard_error(loss, error), derivative(loss) * error, rtol=1e-8)
