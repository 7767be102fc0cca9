"""Polynomials in Newton form, where each term is an earlier one times (x − node)·scale, and their leave-one-out."""

import math
from typing import NamedTuple

from foldwise.arrays import Array
from foldwise.kernels.jit.decorators import disable_loop_unrolling, inlined, kernel
from foldwise.kernels.simd.matmul import Matrix, StridedMatrix, gemm
from foldwise.kernels.simd.memory import Pointer, address, lanes, load, load_partial, store_partial
from foldwise.kernels.simd.vector import fma, splat

LEAVE_ONE_OUT_BATCH = 12
"""How many rows `predict_leave_one_out` projects at a time."""


class Recurrence(NamedTuple):
    """term[i + 1] = term[parents[i]] · (x[inputs[i]] − nodes[i]) · scales[i], where term[0] is the constant."""

    parents: Array
    inputs: Array
    nodes: Array
    scales: Array


@kernel
def choose_leja_nodes(values: Array, nodes: Array, products: Array) -> float:
    """Fill `nodes[1:]` with Leja points: each is the value that maximises ∏|value − node| over the earlier nodes.

    `products` is scratch, as long as `values`. Returns the power of two that keeps those products near 1.
    """
    low = nodes[0]
    high = nodes[0]
    for row in range(len(values)):
        low = min(low, values[row])
        high = max(high, values[row])
        products[row] = 1.0
    scale = math.ldexp(1.0, -math.frexp((high - low) * 0.18)[1])
    for k in range(1, len(nodes)):
        previous = nodes[k - 1]
        nodes[k] = previous
        for row in range(len(values)):
            products[row] *= abs(values[row] - previous) * scale
        largest = 0.0
        for row in range(len(values)):
            if products[row] > largest:
                largest = products[row]
                nodes[k] = values[row]
    return scale


@kernel
def expand_terms(recurrence: Recurrence, numbers: Array, extra: Array, row_scales: Array, out: Array) -> None:
    """out[row] = row_scales[row] · (1, the other terms of numbers[row], extra[row])."""
    disable_loop_unrolling()
    parents, inputs, nodes, scales = recurrence
    # Degree 1 needs no look-ups, so it is vectorised. Higher terms would stall on reading those vector stores back.
    n_vectorised = numbers.shape[1] if len(parents) == numbers.shape[1] else 0
    for row in range(len(numbers)):
        x = address(numbers) + row * numbers.shape[1]
        terms = address(out) + row * out.shape[1] + 1
        row_scale = row_scales[row]
        terms[-1] = row_scale
        for at in range(0, n_vectorised, lanes(terms)):
            rest = n_vectorised - at
            offsets = load_partial(x + at, rest, terms) - load_partial(address(nodes) + at, rest, terms)
            store_partial(terms + at, rest, offsets * load_partial(address(scales) + at, rest, terms) * row_scale)
        for term in range(n_vectorised, len(parents)):
            terms[term] = (x[inputs[term]] - nodes[term]) * scales[term] * terms[parents[term] - 1]
        for column in range(extra.shape[1]):
            terms[len(parents) + column] = extra[row, column] * row_scale


class PackedRidgeFits(NamedTuple):
    """One QR factorisation for each alpha. The alphas lie along the last axes, padded to whole vectors."""

    inverse_factors: Array
    """Coordinates × columns × alphas: R⁻ᵀ, which maps a row of the design matrix to its orthonormal coordinates."""
    projections: Array
    """Targets × coordinates × alphas: Qᵀ(y − offset)."""
    target_offsets: Array
    degree_widths: Array
    """How many columns each degree has."""
    scratch: Array
    """A row of zeros as long as the padded alphas, followed by space for one batch's coordinates."""


@kernel
def predict_leave_one_out(
    fits: PackedRidgeFits, matrix: Array, targets: Array, sample_weights: Array, out: Array, one_minus_leverage: Array
) -> None:
    """Predict each row of the design `matrix` from the fit without it, by the PRESS formula.

    `out` is targets × rows × degrees × alphas. `one_minus_leverage`, rows × alphas, is filled for the highest degree.
    """
    width, stride = fits.inverse_factors.shape[1:]
    zeros = Matrix(address(fits.scratch), 0)
    coordinates = address(fits.scratch) + stride
    for first in range(0, len(matrix), LEAVE_ONE_OUT_BATCH):
        n_rows = min(LEAVE_ONE_OUT_BATCH, len(matrix) - first)
        batch = StridedMatrix(address(matrix) + first * width, width, 1)
        for k in range(fits.degree_widths[-1]):
            inverse = Matrix(address(fits.inverse_factors) + k * width * stride, stride)
            gemm(Matrix(coordinates + k * stride, width * stride), zeros, batch, inverse, (n_rows, stride, k + 1))
        for row in range(first, first + n_rows):
            row_coordinates = coordinates + (row - first) * width * stride
            for target in range(len(out)):
                y = targets[row, target]
                weight = sample_weights[row]
                _predict_row(fits, row_coordinates, target, y, weight, out[target, row], one_minus_leverage[row])


@inlined
def _predict_row(
    fits: PackedRidgeFits,
    coordinates: Pointer,
    target: int,
    y: float,
    weight: float,
    out: Array,
    one_minus_leverage: Array,
) -> None:
    """The fitted value and the leverage are running sums over the coordinates, so each degree extends the last."""
    width, stride = fits.inverse_factors.shape[1:]
    projections = address(fits.projections) + target * width * stride
    offset = fits.target_offsets[target]
    n_alphas = len(one_minus_leverage)
    for first in range(0, n_alphas, lanes(coordinates)):
        squared_norm = splat(0, coordinates)
        fitted = splat(0, coordinates)
        at = first
        for degree in range(len(out)):
            while at < fits.degree_widths[degree] * stride:
                coordinate = load(coordinates + at)
                squared_norm = fma(coordinate, coordinate, squared_norm)
                fitted = fma(coordinate, load(projections + at), fitted)
                at += stride
            leverage = squared_norm * weight
            prediction = fma(leverage, offset - y, fitted) / (1 - leverage) + offset
            store_partial(address(out) + (degree * n_alphas + first), n_alphas - first, prediction)
        store_partial(address(one_minus_leverage) + first, n_alphas - first, 1 - squared_norm * weight)
