"""The stacker against a general-purpose optimiser, on objectives written out in full."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_expit, log_softmax

from foldwise.automl.stacking import Stacker
from foldwise.losses.definitions import LOSSES
from foldwise.losses.definitions.squared_error import SquaredError

ROWS = 500


def stack(loss, targets, outputs, weights=None, start=None):
    stacker = Stacker(loss, targets, outputs[0].shape[1])
    models = np.stack([stacker.prepare(each) for each in outputs])
    return stacker.fit(models, np.ones(len(targets)) if weights is None else weights, len(targets), start)


def optimum(objective, n_models, sums_to_one=False):
    constraints = [{"type": "eq", "fun": lambda c: c.sum() - 1}] * sums_to_one
    start = np.full(n_models, 1 / n_models)
    return minimize(
        objective, start, method="SLSQP", bounds=[(0, None)] * n_models, constraints=constraints, tol=1e-13
    ).x


def noisy_copies(truth, rng, noise=(0.5, 0.7, 1.0)):
    return np.stack([truth + rng.normal(0, spread, truth.shape) for spread in noise])


@pytest.mark.parametrize("n_outputs", [1, 3])
def test_quantities_get_the_least_squares_weights_that_sum_to_one(n_outputs):
    rng = np.random.default_rng(0)
    targets = 1e6 + rng.normal(size=(ROWS, n_outputs))
    outputs = noisy_copies(targets, rng)
    weights = rng.uniform(0.2, 2, ROWS)

    def error(c):
        return np.average(np.square(np.tensordot(c, outputs - targets, 1)).sum(axis=1), weights=weights)

    best_single = min(map(error, np.eye(3)))
    expected = optimum(lambda c: error(c) / best_single + 2 * (c @ c) / ROWS, 3, sums_to_one=True)
    assert stack(SquaredError(), targets, outputs, weights) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("name", ["binary_crossentropy", "categorical_crossentropy", "sparse_categorical_crossentropy"])
@pytest.mark.parametrize("start", [None, np.array([3.0, 0.0, 0.1])])
def test_logits_get_the_weights_and_temperature_of_least_log_loss(name, start):
    rng = np.random.default_rng(1)
    logits = rng.normal(0, 1.5, (ROWS, 1 if name == "binary_crossentropy" else 4))
    outputs = 2 * noisy_copies(logits, rng)
    weights = rng.uniform(0.2, 2, ROWS)
    if name == "binary_crossentropy":
        targets = 1.0 * (logits + rng.logistic(size=logits.shape) > 0)
    else:
        labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
        targets = np.eye(4)[labels] if name == "categorical_crossentropy" else 1.0 * labels[:, np.newaxis]

    def objective(c):
        blend = np.tensordot(c, outputs, 1)
        if name == "binary_crossentropy":
            likelihoods = log_expit(blend * (2 * targets - 1))[:, 0]
        else:
            likelihoods = log_softmax(blend, axis=1)[np.arange(ROWS), labels]
        prior = np.square(c - c.mean()).sum() + 2 * (c.sum() - 1) ** 2
        return prior / ROWS - np.average(likelihoods, weights=weights)

    coefficients = stack(LOSSES[name], targets, outputs, weights, start)
    assert coefficients == pytest.approx(optimum(objective, 3), abs=2e-3)
    assert 1 / coefficients.sum() > 2  # The logits were doubled, and have noise too.


def test_a_loss_with_another_link_needs_only_its_derivatives():
    class Poisson(SquaredError):
        def gradient_and_hessian(self, targets, outputs):
            return np.exp(outputs) - targets, np.exp(outputs)

    rng = np.random.default_rng(2)
    log_means = rng.normal(2, 0.7, (20_000, 1))
    counts = 1.0 * rng.poisson(np.exp(log_means))
    outputs = noisy_copies(log_means, rng)

    def objective(c):
        blend = np.tensordot(c, outputs, 1)
        return np.mean(np.exp(blend) - counts * blend)

    assert stack(Poisson(), counts, outputs) == pytest.approx(optimum(objective, 3, sums_to_one=True), abs=2e-3)


def test_an_exact_model_takes_all_the_weight_and_a_useless_one_none():
    rng = np.random.default_rng(3)
    targets = rng.normal(size=(ROWS, 1))
    assert stack(SquaredError(), targets, noisy_copies(targets, rng, (1, 0, 2))) == pytest.approx([0, 1, 0])
    coefficients = stack(SquaredError(), targets, noisy_copies(targets, rng, (1, 1, 30)))
    assert coefficients[2] == 0
    assert coefficients.sum() == pytest.approx(1)


def test_the_temperature_stays_finite_on_separable_rows_and_rises_on_reversed_ones():
    targets = (np.arange(60.0) % 2)[:, np.newaxis]
    margins = 2 * targets - 1
    assert 1 < stack(LOSSES["binary_crossentropy"], targets, [margins]).sum() < 3
    assert 0 < stack(LOSSES["binary_crossentropy"], targets, [-5 * margins]).sum() < 0.01
