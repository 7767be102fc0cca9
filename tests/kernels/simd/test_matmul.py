"""The matrix product and the transpose against NumPy, on shapes that reach every kind of edge tile."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from foldwise.kernels.jit.linking import KernelCompiler
from foldwise.kernels.simd.matmul import Matrix, StridedMatrix, gemm
from foldwise.kernels.simd.memory import address
from foldwise.kernels.simd.processor import round_up_to_lanes
from foldwise.kernels.simd.transposes import transpose


@numba.njit(pipeline_class=KernelCompiler)
def add_product(out, left, right, shape):
    result = Matrix(address(out), out.shape[1])
    gemm(result, result, StridedMatrix(address(left), left.shape[1], 1), Matrix(address(right), right.shape[1]), shape)


@numba.njit(pipeline_class=KernelCompiler)
def transpose_into(out, source, n_rows, n_columns):
    transpose(Matrix(address(out), out.shape[1]), Matrix(address(source), source.shape[1]), n_rows, n_columns)


def padded_integers(n_rows, n_columns, dtype=np.float32):
    """Small integers, whose sums of products are exact in any order."""
    shape = (round_up_to_lanes(n_rows), round_up_to_lanes(n_columns))
    return np.random.default_rng([n_rows, n_columns]).integers(-9, 10, shape).astype(dtype)


@pytest.mark.parametrize("n_rows", [1, 7, 23])
@pytest.mark.parametrize("n_columns", [1, 17, 80, 130])
@pytest.mark.parametrize("depth", [0, 3, 515])
def test_gemm_adds_the_product(n_rows, n_columns, depth):
    left = padded_integers(n_rows, depth)
    right = padded_integers(depth, n_columns)
    out = padded_integers(n_rows, n_columns)
    expected = out.copy()
    expected[:n_rows] += left[:n_rows, :depth] @ right[:depth]
    add_product(out, left, right, (n_rows, n_columns, depth))
    assert_array_equal(out[:, :n_columns], expected[:, :n_columns])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("n_rows", "n_columns"), [(1, 1), (16, 16), (35, 19)])
def test_transpose(dtype, n_rows, n_columns):
    source = padded_integers(n_rows, n_columns, dtype)
    out = np.zeros(source.shape[::-1], dtype)
    transpose_into(out, source, n_rows, n_columns)
    assert_array_equal(out[:n_columns, :n_rows], source[:n_rows, :n_columns].T)
