"""The vectorised elementary functions against mpmath."""

import mpmath
import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from foldwise.kernels.jit.linking import KernelCompiler
from foldwise.kernels.simd import elementary
from foldwise.kernels.simd.memory import address, lanes, load_partial, store_partial

pytestmark = pytest.mark.parametrize("dtype", [np.float32, np.float64])
EXP, LOG, LOG1P, SIGMOID, TANH = range(5)


@numba.njit(pipeline_class=KernelCompiler)
def _fill(out, values):
    for offset in range(0, values.size, lanes(address(values))):
        x = load_partial(address(values) + offset, values.size - offset, address(values))
        results = (
            elementary.exp(x),
            elementary.log(x),
            elementary.log1p(x),
            elementary.sigmoid(x)[0],
            elementary.tanh_from_expm1(x, elementary.expm1(abs(x) * -2)),
        )
        for function, result in enumerate(results):
            store_partial(address(out) + (function * values.size + offset), values.size - offset, result)


def computed(function, values, dtype):
    out = np.empty((5, len(values)), dtype)
    _fill(out, np.asarray(values, dtype))
    return out[function]


def sample_points(low, high):
    """Points spaced both geometrically and linearly over the range."""
    return np.r_[np.geomspace(low, high, 700), np.linspace(low, high, 700)]


def max_ulp_error(function, exact, values, dtype):
    """The largest error, in units in the last place."""
    values = values.astype(dtype)
    with mpmath.workdps(40):
        exact_values = [exact(mpmath.mpf(float(value))) for value in values]
        pairs = zip(computed(function, values, dtype), exact_values, strict=True)
        errors = [
            abs(float(result) - exact_value) / float(np.spacing(abs(dtype(exact_value))))
            for result, exact_value in pairs
        ]
    return np.max(np.array(errors, float))


def test_exp(dtype):
    assert max_ulp_error(EXP, mpmath.exp, -sample_points(1e-30, -np.log(np.finfo(dtype).tiny) - 0.01), dtype) < 2
    largest = 88 if dtype == np.float32 else 709
    assert max_ulp_error(EXP, mpmath.exp, sample_points(1e-30, largest), dtype) < 2
    assert_array_equal(computed(EXP, [0, -1e4, -1e30, -np.inf, np.nan], dtype), [1, 0, 0, 0, np.nan])


def test_log(dtype):
    limits = np.finfo(dtype)
    values = np.r_[sample_points(float(limits.smallest_subnormal), 1), 1 - sample_points(float(limits.eps), 0.5)]
    assert max_ulp_error(LOG, mpmath.log, values, dtype) < 3
    assert_array_equal(computed(LOG, [1, 0, np.nan], dtype), [0, -np.inf, np.nan])


def test_log1p(dtype):
    values = np.r_[
        sample_points(1e-30, 3), sample_points(1, 1e30), -sample_points(1e-30, 1 - float(np.finfo(dtype).eps))
    ]
    assert max_ulp_error(LOG1P, mpmath.log1p, values, dtype) < 4
    assert_array_equal(computed(LOG1P, [0, np.nan], dtype), [0, np.nan])


def test_sigmoid(dtype):
    values = np.r_[sample_points(1e-30, 80), -sample_points(1e-30, 80)]
    assert max_ulp_error(SIGMOID, lambda x: 1 / (1 + mpmath.exp(-x)), values, dtype) < 3
    assert_array_equal(computed(SIGMOID, [-np.inf, -1e4, 0, 1e4, np.inf, np.nan], dtype), [0, 0, 0.5, 1, 1, np.nan])


def test_tanh(dtype):
    assert max_ulp_error(TANH, mpmath.tanh, np.r_[sample_points(1e-30, 30), -sample_points(1e-30, 3)], dtype) < 4
    assert_array_equal(computed(TANH, [-np.inf, -1e4, 0, 1e4, np.inf, np.nan], dtype), [-1, -1, 0, 1, 1, np.nan])
