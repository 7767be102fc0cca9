"""The properties that every `Loss` must have. To cover a new loss, add its entry to `CASES`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import mpmath
import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize

from foldwise.data.dataset.target import classification_coding, regression_coding
from foldwise.kernels.jit.linking import KernelCompiler
from foldwise.kernels.loss.fused import FusedLoss, loss_and_gradient_in_place
from foldwise.kernels.simd.matmul import Matrix
from foldwise.kernels.simd.memory import address
from foldwise.kernels.simd.processor import round_up_to_lanes
from foldwise.losses.definitions import LOSSES, default_loss
from foldwise.metrics.definitions import METRICS

# More rows than one vector holds, and not a whole number of vectors.
N_ROWS = 21
N_OUTPUTS = 3
SHAPE = (N_ROWS, N_OUTPUTS)


def exact_binary(targets, *logits):
    return sum(exact_categorical([1 - t, t], 0, z) for t, z in zip(targets, logits, strict=True))


def exact_categorical(targets, *logits):
    log_sum_exp = mpmath.log(sum(map(mpmath.exp, logits)))
    return sum(t * (log_sum_exp - z) for t, z in zip(targets, logits, strict=True))


def exact_sparse(targets, *logits):
    return exact_categorical([int(label == targets[0]) for label in range(len(logits))], *logits)


def exact_squared_error(targets, *outputs):
    return sum((z - t) ** 2 for t, z in zip(targets, outputs, strict=True))


@dataclass(frozen=True)
class Case:
    draw_targets: Callable
    exact_loss: Callable
    """One row's loss from its textbook formula, in mpmath, summed over independent outputs."""
    n_averaged: int
    """What `row_losses` divides that sum by."""
    unsupported_row: list


CASES = {
    "binary_crossentropy": Case(lambda rng: rng.integers(2, size=SHAPE), exact_binary, N_OUTPUTS, [0, 1, 2]),
    "categorical_crossentropy": Case(
        lambda rng: rng.dirichlet(np.ones(N_OUTPUTS), N_ROWS), exact_categorical, 1, [0.5, 0.5, 0.5]
    ),
    "sparse_categorical_crossentropy": Case(
        lambda rng: rng.integers(N_OUTPUTS, size=(N_ROWS, 1)), exact_sparse, 1, [0.5]
    ),
    "mean_squared_error": Case(lambda rng: rng.normal(3, 2, SHAPE), exact_squared_error, N_OUTPUTS, [0, 1, np.inf]),
}


@pytest.fixture(params=LOSSES)
def loss(request):
    return LOSSES[request.param]


@pytest.fixture
def case(loss):
    return CASES[loss.name]


@pytest.fixture
def targets(case):
    return case.draw_targets(np.random.default_rng(0)).astype(np.float64)


@pytest.fixture
def outputs():
    return np.random.default_rng(1).normal(0, 2, SHAPE)


@pytest.fixture
def weights():
    return np.random.default_rng(2).uniform(0.1, 2, N_ROWS)


@pytest.mark.parametrize("scale", [1e-8, 1, 50])
def test_row_losses_match_mpmath(loss, case, targets, outputs, scale):
    outputs = scale * outputs
    with mpmath.workdps(50):
        exact = [case.exact_loss(t, *map(mpmath.mpf, z)) for t, z in zip(targets.tolist(), outputs, strict=True)]
    assert_allclose(loss.row_losses(targets, outputs), np.array(exact, float) / case.n_averaged, rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize("scale", [1, 50])
def test_gradient_and_hessian_match_mpmath(loss, case, targets, outputs, scale):
    outputs = scale * outputs
    gradient, hessian = loss.gradient_and_hessian(targets, outputs)
    assert gradient.shape == hessian.shape == SHAPE
    with mpmath.workdps(30):
        for row, column in np.ndindex(5, N_OUTPUTS):
            row_loss = partial(case.exact_loss, targets[row].tolist())
            for order, actual in ((1, gradient), (2, hessian)):
                orders = [order * (index == column) for index in range(N_OUTPUTS)]
                exact = float(mpmath.diff(row_loss, outputs[row].tolist(), orders))
                assert actual[row, column] == pytest.approx(exact, rel=1e-11, abs=1e-14)


def test_derivatives_along_directions_match_finite_differences(loss, case, targets, outputs, weights):
    directions = np.random.default_rng(3).standard_normal((2, N_OUTPUTS, N_ROWS))

    def total_loss(coefficients):
        moved = outputs + np.tensordot(coefficients, directions, 1).T
        return case.n_averaged * weights @ loss.row_losses(targets, moved)

    def first_difference(step, at=0):
        return total_loss(at + step) - total_loss(at - step)

    size = 1e-4
    steps = size * np.eye(2)
    gradient, hessian = loss.derivatives_along(directions, targets, outputs, weights)
    second_differences = [[first_difference(a, b) - first_difference(a, -b) for a in steps] for b in steps]
    assert_allclose(gradient, [first_difference(step) / (2 * size) for step in steps], rtol=1e-6)
    assert_allclose(hessian, np.array(second_differences) / (2 * size) ** 2, rtol=1e-4)


def test_the_best_constant_minimises_the_loss(loss, targets, weights):
    def mean_loss(constant):
        return np.average(loss.row_losses(targets, np.tile(constant, (N_ROWS, 1))), weights=weights)

    best = loss.best_constant(targets, weights, N_OUTPUTS)
    numerical = minimize(mean_loss, np.zeros(N_OUTPUTS))
    assert mean_loss(best) <= numerical.fun + 1e-12
    assert_allclose(loss.inverse_link(best), loss.inverse_link(numerical.x), atol=1e-3)


def test_the_best_constant_is_finite_and_within_bounds_for_a_single_row(loss, targets):
    best = loss.best_constant(targets[:1], np.ones(1), N_OUTPUTS)
    lowest, highest = loss.output_bounds(targets, N_OUTPUTS)
    assert np.isfinite(best).all()
    assert ((lowest <= best) & (best <= highest)).all()


def test_the_link_inverts_the_inverse_link(loss, outputs):
    """The round trip starts from the means, since a softmax determines its logits only up to a constant."""
    means = loss.inverse_link(outputs)
    assert_allclose(loss.inverse_link(loss.link(means)), means, rtol=1e-12)


def test_predicting_the_targets_gives_finite_outputs_and_no_gradient(loss, targets):
    perfect = loss.link(loss.dense_targets(targets, N_OUTPUTS))
    assert np.isfinite(perfect).all()
    assert_allclose(loss.gradient_and_hessian(targets, perfect)[0], 0, atol=1e-12)


@pytest.mark.parametrize("scale", [1e-8, 1, 50])
def test_row_losses_are_never_negative(loss, targets, outputs, scale):
    perfect = loss.link(loss.dense_targets(targets, N_OUTPUTS))
    assert (loss.row_losses(targets, scale * outputs) >= 0).all()
    assert (loss.row_losses(targets, perfect + scale * outputs) >= 0).all()


def test_a_perfect_prediction_has_no_loss(loss, targets):
    if loss.name == "categorical_crossentropy":  # Soft labels cost their entropy.
        targets = np.eye(N_OUTPUTS)[targets.argmax(axis=1)]
    perfect = loss.link(loss.dense_targets(targets, N_OUTPUTS))
    assert_allclose(loss.row_losses(targets, perfect), 0, atol=1e-12)


def test_the_hessian_diagonal_is_positive(loss, targets, outputs):
    assert (loss.gradient_and_hessian(targets, outputs)[1] > 0).all()
    if not loss.has_temperature:
        for extreme in (50 * outputs, loss.link(targets)):
            assert (loss.gradient_and_hessian(targets, extreme)[1] > 0).all()


def test_the_default_metric_is_pointwise_and_has_the_same_values(loss, targets, outputs):
    metric = METRICS[loss.default_metric]
    coding = (regression_coding if metric.needs == "values" else classification_coding)(targets)
    vars(coding)["loss"] = loss
    assert not metric.is_pooled
    values = metric.row_losses(coding, targets, outputs[:, np.newaxis])[:, 0]
    assert_allclose(values, loss.row_losses(targets, outputs), rtol=1e-12)


def test_only_the_squared_error_is_least_squares(loss, targets, outputs):
    is_squared_error = np.allclose(loss.row_losses(targets, outputs), np.square(outputs - targets).mean(axis=1))
    assert loss.is_least_squares == (is_squared_error and np.array_equal(loss.inverse_link(outputs), outputs))


def test_nan_outputs_affect_only_their_own_row(loss, outputs):
    expected = loss.inverse_link(outputs).copy()
    expected[4] = np.nan
    outputs[4] = np.nan
    assert_array_equal(loss.inverse_link(outputs), expected)


def test_the_cap_limits_only_large_losses(loss, targets, outputs):
    assert_array_equal(loss.row_losses(targets, outputs, cap=500), loss.row_losses(targets, outputs))
    assert loss.row_losses(targets, 100 * outputs).max() > 5
    assert loss.row_losses(targets, 100 * outputs, cap=5).max() <= 5 + 1e-12


def test_targets_broadcast_against_several_candidates(loss, targets, outputs):
    candidates = [outputs, -outputs]
    expected = np.column_stack([loss.row_losses(targets, candidate) for candidate in candidates])
    assert_allclose(loss.row_losses(targets[:, np.newaxis], np.stack(candidates, axis=1)), expected, rtol=1e-14)


def test_one_unsupported_target_is_detected(loss, case, targets):
    assert loss.supports(targets)
    assert not loss.supports(np.vstack([targets, case.unsupported_row]))


@pytest.mark.parametrize("loss", [loss for loss in LOSSES.values() if loss.is_affine_equivariant], ids=lambda x: x.name)
def test_an_equivariant_loss_follows_a_rescaled_target(loss, targets, weights):
    best = loss.best_constant(targets, weights, N_OUTPUTS)
    assert_allclose(loss.best_constant(3 * targets - 7, weights, N_OUTPUTS), 3 * best - 7)


@numba.njit(pipeline_class=KernelCompiler)
def run_fused_kernel(fused_loss, outputs, targets, weights, scale):
    matrix = Matrix(address(outputs), outputs.shape[1])
    return loss_and_gradient_in_place(fused_loss, matrix, address(targets), address(weights), scale, N_OUTPUTS, N_ROWS)


def in_kernel_layout(array, dtype):
    """Outputs × rows. The padding is NaN, so that a kernel which counted it would be caught."""
    padded = np.full((array.shape[1], round_up_to_lanes(N_ROWS)), np.nan, dtype)
    padded[:, :N_ROWS] = array.T
    return padded


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_fused_kernel_agrees_with_the_definition(loss, case, targets, outputs, weights, dtype):
    scale = 0.25
    buffers = [in_kernel_layout(array, dtype) for array in (outputs, targets, weights[:, np.newaxis])]
    total, _ = run_fused_kernel(loss.fused_loss, *buffers, scale)
    gradient = loss.gradient_and_hessian(targets, outputs)[0] / case.n_averaged
    tolerance = 50 * float(np.finfo(dtype).eps)
    assert total == pytest.approx(weights @ loss.row_losses(targets, outputs), rel=tolerance)
    assert_allclose(buffers[0][:, :N_ROWS].T, scale * weights[:, np.newaxis] * gradient, atol=tolerance)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_fused_loss_without_a_branch_gives_nan(outputs, weights, dtype):
    buffers = [in_kernel_layout(array, dtype) for array in (outputs, outputs, weights[:, np.newaxis])]
    total, _ = run_fused_kernel(FusedLoss(-1), *buffers, 1.0)
    assert np.isnan(total)
    assert np.isnan(buffers[0]).all()


def test_binary_crossentropy_takes_soft_targets_as_its_kernel_does(outputs, weights):
    loss = LOSSES["binary_crossentropy"]
    targets = np.random.default_rng(0).uniform(size=SHAPE)
    exact = [float(exact_binary(t, *z)) / N_OUTPUTS for t, z in zip(targets.tolist(), outputs.tolist(), strict=True)]
    buffers = [in_kernel_layout(array, np.float64) for array in (outputs, targets, weights[:, np.newaxis])]
    assert_allclose(loss.row_losses(targets, outputs), exact, rtol=1e-12)
    assert run_fused_kernel(loss.fused_loss, *buffers, 1.0)[0] == pytest.approx(weights @ exact, rel=1e-12)


def test_an_infinite_logit_costs_nothing_only_if_it_is_right():
    targets = np.array([[0], [0.5], [1]])
    loss = LOSSES["binary_crossentropy"]
    assert loss.row_losses(targets, np.full((3, 1), np.inf)).tolist() == [np.inf, np.inf, 0]
    assert loss.row_losses(targets, np.full((3, 1), -np.inf)).tolist() == [0, np.inf, np.inf]


@pytest.mark.parametrize(
    ("task", "has_class_indices", "name"),
    [
        ("binary", True, "binary_crossentropy"),
        ("multilabel", False, "binary_crossentropy"),
        ("multiclass", True, "sparse_categorical_crossentropy"),
        ("multiclass", False, "categorical_crossentropy"),
        ("regression", False, "mean_squared_error"),
    ],
)
def test_the_default_loss_follows_the_task(task, has_class_indices, name):
    assert default_loss(task, has_class_indices).name == name
