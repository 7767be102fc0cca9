"""The public loss functions against their formulas, SciPy and mpmath."""

import math
import subprocess
import sys
import tracemalloc

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import foldwise as fw
from foldwise import losses
from foldwise.losses import binary_crossentropy as binary
from foldwise.losses import categorical_crossentropy as categorical
from foldwise.losses import sparse_categorical_crossentropy as sparse

INF = math.inf
both_precisions = pytest.mark.parametrize("dtype", [np.float32, np.float64])
# Either side of a vector's width, and of the change from lanes over rows to lanes over classes.
both_layouts = pytest.mark.parametrize("classes", [2, 3, 15, 16, 17, 256, 257, 272, 4999])


def assert_close(actual, expected, dtype, floor=0.0):
    limits = np.finfo(dtype)
    assert_allclose(actual, expected, rtol=30 * limits.eps, atol=max(floor * limits.eps, limits.tiny))


def random_labels_and_logits(shape, dtype=np.float64):
    generator = np.random.default_rng(shape)
    return generator.integers(shape[-1], size=shape[:-1]), (2 * generator.standard_normal(shape)).astype(dtype)


def test_reference_values():
    assert fw.losses.sigmoid(25) == pytest.approx(0.999999999986112, rel=1e-15)
    assert_allclose(losses.softmax([1, 3, 2.5]), [0.07769558, 0.57409699, 0.34820743], atol=5e-9)
    assert binary([1, 0, 1, 1, 0], [0.7, 0.45, 0.9, 0.5, 0.3]) == pytest.approx(0.4219389169701714, rel=1e-15)
    assert str(binary([1, 0, 1], [1, 0, 1])) == "0.0"
    predicted = [[0.9, 0.05, 0.05], [0.05, 0.89, 0.06], [0.05, 0.01, 0.94]]
    assert categorical(np.eye(3), predicted) == pytest.approx(0.09459, abs=5e-6)


@both_precisions
@both_layouts
@pytest.mark.parametrize("smoothing", [0.0, 0.1, 1.0])
def test_losses_over_classes_follow_their_formulas(dtype, classes, smoothing):
    labels, logits = random_labels_and_logits((5, 7, classes), dtype)
    logs = special.log_softmax(logits.astype(float), axis=-1)
    soft = np.random.default_rng(1).dirichlet(np.ones(classes), (5, 7))
    hard = losses.one_hot(labels, classes)
    options = {"label_smoothing": smoothing, "reduction": "none"}
    for loss, gradient, y_true, targets in [
        (sparse, losses.sparse_categorical_crossentropy_gradient, labels, hard),
        (categorical, losses.categorical_crossentropy_gradient, hard, hard),
        (categorical, losses.categorical_crossentropy_gradient, soft, soft),
    ]:
        smoothed = targets * (1 - smoothing) + smoothing / classes
        expected = -(smoothed * logs).sum(axis=-1)
        assert_close(loss(y_true, logits, from_logits=True, **options), expected, dtype, floor=2)
        assert_close(loss(y_true, np.exp(logs).astype(dtype), **options), expected, dtype, floor=2)
        assert_close(loss(y_true, logits, from_logits=True, label_smoothing=smoothing), expected.mean(), dtype)
        assert_close(gradient(y_true, logits, **options), np.exp(logs) - smoothed, dtype, floor=8)
    assert_close(losses.softmax(logits), np.exp(logs), dtype)
    assert_close(losses.log_softmax(logits), logs, dtype, floor=2)


@both_precisions
@pytest.mark.parametrize("rows", [1, 15, 16, 17, 1000])
def test_binary_equals_a_softmax_of_two_classes(dtype, rows):
    logits = random_labels_and_logits((1, rows), dtype)[1][0]
    targets = np.random.default_rng(2).random(rows).round(1)
    pairs = np.c_[0 * logits, logits]
    pair_targets = np.c_[1 - targets, targets]
    options = {"label_smoothing": 0.2, "reduction": "none"}
    expected = categorical(pair_targets, pairs, from_logits=True, **options)
    assert_close(binary(targets, logits, from_logits=True, **options), expected, dtype)
    assert_allclose(binary(targets, special.expit(logits.astype(float)), **options), expected, rtol=1e-5)
    assert_close(losses.sigmoid(logits), losses.softmax(pairs)[:, 1], dtype)
    gradients = losses.categorical_crossentropy_gradient(pair_targets, pairs, **options)[:, 1]
    assert_close(losses.binary_crossentropy_gradient(targets, logits, **options), gradients, dtype, floor=4)


@both_precisions
@pytest.mark.parametrize("logit", [-1e4, -700, -80, -30, -1e-20, 0, 1e-8, 17, 40, 80, 700, 1e4, 1e30])
@pytest.mark.parametrize("padding", [0, 300])
def test_extreme_logits_agree_with_mpmath(dtype, logit, padding):
    logit = dtype(logit)
    with mpmath.workdps(60):
        loss = float(mpmath.log1p(mpmath.exp(-mpmath.mpf(float(logit)))))
        gradient = float(-1 / (1 + mpmath.exp(float(logit))))
    row = np.array([0, logit] + [-INF] * padding, dtype)
    assert_close(binary(1, logit, from_logits=True), loss, dtype)
    assert_close(binary(0, -logit, from_logits=True), loss, dtype)
    assert_close(sparse(1, row, from_logits=True), loss, dtype)
    assert_close(categorical(losses.one_hot(1, len(row)), row, from_logits=True), loss, dtype)
    assert_close(losses.log_softmax(row)[1], -loss, dtype)
    assert_close(losses.binary_crossentropy_gradient(1, logit), gradient, dtype)
    assert_close(losses.sparse_categorical_crossentropy_gradient(1, row), [-gradient, gradient] + [0] * padding, dtype)


@both_precisions
def test_extreme_probabilities_agree_with_mpmath(dtype):
    limits = np.finfo(dtype)
    for p in np.array([limits.smallest_subnormal, limits.tiny, 1e-30, 1e-9, 0.5, 1 - limits.epsneg], dtype):
        assert_close(binary(1, p), float(-mpmath.log(float(p))), dtype)
        assert_close(binary(0, p), float(-mpmath.log1p(-float(p))), dtype)
        assert_close(sparse(0, np.array([p, 1 - p])), float(-mpmath.log(float(p))), dtype)


@both_precisions
@pytest.mark.parametrize("margin", [-1e4, -15, -2, 0, 6, 14, 60])
@pytest.mark.parametrize("smoothing", [0, 0.1])
def test_a_binary_sum_equals_its_terms(dtype, margin, smoothing):
    generator = np.random.default_rng(3)
    targets = generator.integers(2, size=3000).astype(dtype)
    logits = ((2 * targets - 1) * (margin + generator.standard_normal(3000))).astype(dtype)
    targets[1500] = 0.5 if margin == 0 else targets[1500]
    for predicted, from_logits in ((logits, True), (losses.sigmoid(logits), False)):
        options = {"from_logits": from_logits, "label_smoothing": smoothing}
        terms = binary(targets, predicted.astype(float), reduction="none", **options)
        assert_close(binary(targets, predicted, reduction="sum", **options), terms.sum(), dtype)


def test_certain_predictions_have_zero_or_infinite_loss():
    expected = [0, INF, INF, 0]
    assert_array_equal(binary([0, 0, 1, 1], [0, 1, 0, 1], reduction="none"), expected)
    assert_array_equal(binary([0, 0, 1, 1], [-INF, INF, -INF, INF], from_logits=True, reduction="none"), expected)
    for predicted, from_logits in (([[1, 0], [0, 1]] * 2, False), ([[0, -INF], [-INF, 0]] * 2, True)):
        options = {"from_logits": from_logits, "reduction": "none"}
        assert_array_equal(sparse([0, 0, 1, 1], predicted, **options), expected)
        assert_array_equal(categorical(losses.one_hot([0, 0, 1, 1]), predicted, **options), expected)
        assert_array_equal(sparse([0, 0, 1, 1], predicted, label_smoothing=1, **options), [INF] * 4)
        assert sparse([0, 0, 1, 1], predicted, from_logits=from_logits) == INF


@both_precisions
@pytest.mark.parametrize("eps", [1e-3, 1e-7, 1e-15])
def test_eps_caps_the_loss(dtype, eps):
    assert binary([1], np.zeros(1, dtype), eps=eps) == pytest.approx(-math.log(eps))
    assert binary([0], np.ones(1, dtype), eps=eps) == pytest.approx(-math.log(eps), rel=0.02)
    assert sparse([0], np.array([[0, 1]], dtype), eps=eps) == pytest.approx(-math.log(eps))


@pytest.mark.parametrize("rows", [9, 30_000])
def test_an_integer_weight_equals_repeating_the_row(rows):
    labels, logits = random_labels_and_logits((rows, 4))
    weights = np.arange(rows) % 3
    repeated = labels.repeat(weights), logits.repeat(weights, axis=0)
    for reduction in ("mean", "sum"):
        weighted = sparse(labels, logits, from_logits=True, sample_weight=weights, reduction=reduction)
        assert weighted == pytest.approx(sparse(*repeated, from_logits=True, reduction=reduction), rel=1e-13)
    each = sparse(labels, logits, from_logits=True, reduction="none")
    assert_array_equal(
        sparse(labels, logits, from_logits=True, sample_weight=weights, reduction="none"), each * weights
    )


@pytest.mark.parametrize("shape", [(3, 3), (7000, 3), (3, 7000)])
def test_weights_line_up_with_the_first_axes(shape):
    truth, predicted = np.random.default_rng(0).random((2, *shape))
    by_row = np.arange(shape[0])
    by_column = np.arange(shape[1])[None]
    for weights, aligned in ((by_row, by_row[:, None]), (by_column, by_column)):
        expected = np.average((truth - predicted) ** 2, weights=np.broadcast_to(aligned, shape))
        assert losses.mean_squared_error(truth, predicted, sample_weight=weights) == pytest.approx(expected, rel=1e-13)


@pytest.mark.parametrize("classes", [4, 300])
def test_ignored_rows_may_hold_anything(classes):
    labels, logits = random_labels_and_logits((6, classes))
    labels[[1, 4]] = -100
    logits[1] = np.nan
    logits[4] = -INF
    kept = labels >= 0
    expected = sparse(labels[kept], logits[kept], from_logits=True)
    assert sparse(labels, logits, from_logits=True, ignore_label=-100) == pytest.approx(expected, rel=1e-14)
    gradient = losses.sparse_categorical_crossentropy_gradient(labels, logits, ignore_label=-100)
    assert_allclose(gradient[kept], losses.sparse_categorical_crossentropy_gradient(labels[kept], logits[kept]))
    assert not gradient[~kept].any()
    assert binary([1, -1], [0.5, 7], ignore_label=-1) == binary([1, 1], [0.5, 0], sample_weight=[1, 0]) == math.log(2)


@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_gradients_match_finite_differences(reduction):
    labels, logits = random_labels_and_logits((4, 3))
    soft = special.softmax(logits[::-1], axis=1)
    options = {"sample_weight": [1, 0, 2, 0.5], "label_smoothing": 0.1, "reduction": reduction}
    for loss, truth in ((sparse, labels), (categorical, soft.round(3)), (binary, soft)):
        steps = 1e-6 * np.eye(12).reshape(12, 4, 3)
        differences = [
            loss(truth, logits + step, from_logits=True, **options)
            - loss(truth, logits - step, from_logits=True, **options)
            for step in steps
        ]
        gradient = getattr(losses, f"{loss.__name__}_gradient")(truth, logits, **options)
        assert_allclose(gradient.ravel(), np.array(differences) / 2e-6, atol=1e-8)


@pytest.mark.parametrize("shape", [(4, 5, 6), (300, 20, 6), (2, 9000, 3)])
def test_layout_and_type_do_not_matter(shape):
    labels, logits = random_labels_and_logits(shape, np.float16)
    expected = sparse(labels, logits.astype(np.float32), from_logits=True, reduction="none")
    padded = np.pad(logits, 1)[1:-1, 1:-1, 1:-1]
    for y, x in [(labels[..., None], np.asfortranarray(logits)), (labels.astype(">i4"), padded.astype(">f4"))]:
        assert_array_equal(sparse(y, x, from_logits=True, reduction="none"), expected)
    assert_array_equal(sparse(labels.astype(np.uint8), padded, from_logits=True, reduction="none"), expected)
    assert binary(logits > 0, logits, from_logits=True) == binary(1 * (logits > 0), logits, from_logits=True)
    assert_close(losses.softmax(logits, axis=0), special.softmax(logits.astype(float), axis=0), np.float32)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int8, np.bool_, ">f4"])
def test_sigmoid_keeps_the_shape_and_chooses_the_precision(dtype):
    logits = np.arange(-6, 6).reshape(3, 4).T.astype(dtype)
    precision = np.float32 if dtype in (np.float16, np.float32, ">f4") else np.float64
    probabilities = losses.sigmoid(logits)
    assert probabilities.dtype == precision
    assert_close(probabilities, 1 / (1 + np.exp(-logits.astype(float))), precision)
    assert type(losses.sigmoid(logits[0, 0])) is precision


def test_sigmoid_of_extreme_and_long_inputs():
    assert_array_equal(losses.sigmoid([-INF, -1e4, 0, 1e4, INF]), [0, 0, 0.5, 1, 1])
    logits = np.linspace(-30, 30, 300_001)
    assert_close(losses.sigmoid(logits, n_jobs=2), 1 / (1 + np.exp(-logits)), np.float64)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("rows", [5, 600_001])
def test_squared_errors_are_computed_in_float64(dtype, rows):
    y_true, y_pred = np.random.default_rng(0).uniform(0, 255, (2, rows)).astype(dtype)
    expected = (y_true.astype(float) - y_pred.astype(float)) ** 2
    assert_array_equal(losses.mean_squared_error(y_true, y_pred, reduction="none"), expected)
    means = {losses.mean_squared_error(y_true, y_pred, n_jobs=n_jobs) for n_jobs in (1, 2)}
    assert list(means) == [pytest.approx(expected.mean(), rel=1e-13)]


def test_squared_errors_may_overflow_or_be_ignored():
    assert losses.mean_squared_error([0, 0], [1e200, INF]) == INF
    assert losses.mean_squared_error([1, INF], [3, INF], sample_weight=[1, 0]) == 4


def test_inputs_stay_writable_and_may_be_empty():
    labels, logits = random_labels_and_logits((3, 3))
    weights = np.ones(3)
    sparse(labels, logits, from_logits=True, sample_weight=weights)
    assert all(array.flags.writeable for array in (labels, logits, weights))
    assert sparse(labels[:0], logits[:0], reduction="sum") == 0
    assert sparse(labels[:0], logits[:0], reduction="none", ignore_label=-1).shape == (0,)


def test_long_float32_sums_are_accurate_and_the_same_on_any_threads():
    labels, logits = random_labels_and_logits((400_003, 5), np.float32)
    results = {sparse(labels, logits, from_logits=True, n_jobs=n_jobs) for n_jobs in (1, 2, 3)}
    assert len(results) == 1
    assert results.pop() == pytest.approx(sparse(labels, logits.astype(float), from_logits=True), rel=1e-7)
    row = np.r_[0, np.full(1_000_000, -0.1)].astype(np.float32)
    assert sparse(0, row, from_logits=True) == pytest.approx(math.log1p(1e6 * math.exp(-0.1)), rel=1e-6)


@pytest.mark.parametrize("options", [{}, {"ignore_label": 0}, {"sample_weight": np.ones(400_000, np.float32)}])
@pytest.mark.parametrize("order", ["C", "F"])
def test_extra_memory_is_a_small_fraction_of_the_input(options, order):
    labels, logits = random_labels_and_logits((400_000, 5), np.float32)
    logits = np.asarray(logits, order=order)
    sparse(labels, logits, from_logits=True, **options)
    tracemalloc.start()
    sparse(labels, logits, from_logits=True, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.05 * logits.nbytes


def test_losses_and_info_import_no_heavy_library():
    program = "import sys, foldwise.losses, foldwise.info; sys.exit(bool({'sklearn', 'polars'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", program], check=True)
