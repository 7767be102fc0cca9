import mpmath
import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from foldwise.kernels.simd import elementary
from foldwise.kernels.simd.memory import address, lanes
from foldwise.kernels.simd.streaming import load_some, store_some

pytestmark = pytest.mark.parametrize("dtype", [np.float32, np.float64])
EXP, LOG, LOG1P, SIGMOID, TANH = range(5)


@numba.njit
def _fill(out, values):
    for at in range(0, values.size, lanes(address(values))):
        x = load_some(address(values) + at, values.size - at, address(values))
        results = (
            elementary.exp(x),
            elementary.log(x),
            elementary.log1p(x),
            elementary.sigmoid(x)[0],
            elementary.tanh_from(x, elementary.expm1(abs(x) * -2)),
        )
        for which, result in enumerate(results):
            store_some(address(out) + (which * values.size + at), values.size - at, result)


def computed(which, values, dtype):
    out = np.empty((5, len(values)), dtype)
    _fill(out, np.asarray(values, dtype))
    return out[which]


def spread(low, high):
    """Points that cover both every magnitude and every part of the range."""
    return np.r_[np.geomspace(low, high, 700), np.linspace(low, high, 700)]


def worst_error(which, exact, values, dtype):
    """In units of the last place."""
    values = values.astype(dtype)
    with mpmath.workdps(40):
        truths = [exact(mpmath.mpf(float(value))) for value in values]
        pairs = zip(computed(which, values, dtype), truths, strict=True)
        errors = [abs(float(result) - truth) / float(np.spacing(abs(dtype(truth)))) for result, truth in pairs]
    return np.max(np.array(errors, float))


def test_exp(dtype):
    assert worst_error(EXP, mpmath.exp, -spread(1e-30, -np.log(np.finfo(dtype).tiny) - 0.01), dtype) < 2
    assert_array_equal(computed(EXP, [0, -1e4, -1e30, -np.inf, np.nan], dtype), [1, 0, 0, 0, np.nan])


def test_log(dtype):
    limits = np.finfo(dtype)
    values = np.r_[spread(float(limits.smallest_subnormal), 1), 1 - spread(float(limits.eps), 0.5)]
    assert worst_error(LOG, mpmath.log, values, dtype) < 3
    assert_array_equal(computed(LOG, [1, 0, np.nan], dtype), [0, -np.inf, np.nan])


def test_log1p(dtype):
    values = np.r_[spread(1e-30, 3), spread(1, 1e30), -spread(1e-30, 1 - float(np.finfo(dtype).eps))]
    assert worst_error(LOG1P, mpmath.log1p, values, dtype) < 4
    assert_array_equal(computed(LOG1P, [0, np.nan], dtype), [0, np.nan])


def test_sigmoid(dtype):
    values = np.r_[spread(1e-30, 80), -spread(1e-30, 80)]
    assert worst_error(SIGMOID, lambda x: 1 / (1 + mpmath.exp(-x)), values, dtype) < 3
    assert_array_equal(computed(SIGMOID, [-np.inf, -1e4, 0, 1e4, np.inf, np.nan], dtype), [0, 0, 0.5, 1, 1, np.nan])


def test_tanh(dtype):
    assert worst_error(TANH, mpmath.tanh, np.r_[spread(1e-30, 30), -spread(1e-30, 3)], dtype) < 4
    assert_array_equal(computed(TANH, [-np.inf, -1e4, 0, 1e4, np.inf, np.nan], dtype), [-1, -1, 0, 1, 1, np.nan])
