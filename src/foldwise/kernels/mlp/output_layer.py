"""The forward and backward passes of an output layer that follows hidden layers.

Thousands of outputs have more weights than any cache holds. They are multiplied a strip of units at a time, while a
later strip is prefetched. Every sum runs in the same order with or without strips.
"""

from foldwise.kernels.jit.decorators import disable_loop_unrolling, inlined
from foldwise.kernels.mlp.activation import BackpropEpilogue
from foldwise.kernels.mlp.layout import Network
from foldwise.kernels.simd.matmul import WIDE_TILE_HEIGHT, Matrix, StridedMatrix, gemm
from foldwise.kernels.simd.memory import Pointer, masked_load, prefetch, store
from foldwise.kernels.simd.processor import LANES
from foldwise.kernels.simd.transposes import dot_rows, transpose
from foldwise.kernels.simd.vector import prefix_mask, reduce_sum, splat

_STRIP_UNITS = WIDE_TILE_HEIGHT
# A panel's weights and logits stay in the cache. A layer that is no wider is not cut into strips.
_PANEL_UNITS = 32 * _STRIP_UNITS
_PREFETCH_DISTANCE = 3 * _STRIP_UNITS
_FLOATS_PER_CACHE_LINE = 16


@inlined
def prefetch_matrix(matrix: Matrix, rows: int, columns: int) -> None:
    disable_loop_unrolling()
    for row in range(rows):
        for column in range(0, columns, _FLOATS_PER_CACHE_LINE):
            prefetch(matrix.start + (row * matrix.stride + column))


@inlined
def logits_view(network: Network, scratch: Pointer, first_unit: int) -> Matrix:
    """The chunk's logits from `first_unit` on, as units × rows."""
    return Matrix(scratch + (network.logits + first_unit * network.logit_stride), network.logit_stride)


@inlined
def _weights_view(network: Network, flat: Pointer, first_unit: int) -> Matrix:
    """The output weights from `first_unit` on, as units × inputs. `flat` is the parameter vector or its gradient."""
    layer = network.layers[-1]
    return Matrix(flat + (layer.weights + first_unit * layer.stride), layer.stride)


@inlined
def _is_narrow(network: Network) -> bool:
    """Whether a horizontal sum for each output costs less than transposing the last hidden layer."""
    return bool(network.layers[-1].units <= 4 + network.layers[-2].units // LANES)


@inlined
def output_forward(network: Network, parameters: Pointer, scratch: Pointer, rows: int) -> None:
    """Compute the chunk's logits from the last hidden layer's activations."""
    units = network.layers[-1].units
    hidden = network.layers[-2]
    if not _is_narrow(network):
        transposed = Matrix(scratch + network.transposed_hidden, network.logit_stride)
        transpose(transposed, Matrix(scratch + hidden.activations, hidden.stride), rows, hidden.units)
    strip = _STRIP_UNITS if units > _PANEL_UNITS else units
    for first_unit in range(0, units, strip):
        if units > _PANEL_UNITS:
            ahead = first_unit + _PREFETCH_DISTANCE
            prefetch_matrix(_weights_view(network, parameters, ahead), _STRIP_UNITS, hidden.units)
            prefetch_matrix(logits_view(network, scratch, ahead), _STRIP_UNITS, rows)
        _forward_strip(network, parameters, scratch, rows, first_unit, min(strip, units - first_unit))


@inlined
def _forward_strip(
    network: Network, parameters: Pointer, scratch: Pointer, rows: int, first_unit: int, units: int
) -> None:
    layer = network.layers[-1]
    hidden = network.layers[-2]
    weights = _weights_view(network, parameters, first_unit)
    logits = logits_view(network, scratch, first_unit)
    activations = Matrix(scratch + hidden.activations, hidden.stride)
    is_narrow = _is_narrow(network)
    for unit in range(units):
        for row in range(0, rows, LANES):
            sums = splat(parameters[layer.biases + first_unit + unit], parameters)
            if is_narrow:
                sums += dot_rows(activations, row, weights.start + unit * weights.stride, hidden.units)
            store(logits.start + (unit * logits.stride + row), sums)
    if not is_narrow:
        transposed = Matrix(scratch + network.transposed_hidden, logits.stride)
        gemm(logits, logits, StridedMatrix(weights.start, weights.stride, 1), transposed, (units, rows, hidden.units))


@inlined
def output_backward(
    network: Network, parameters: Pointer, gradient: Pointer, scratch: Pointer, rows: int, epilogue: BackpropEpilogue
) -> None:
    """Add the output layer's gradient to `gradient`, and compute the last hidden layer's deltas.

    The logits must have been replaced by their gradient. `epilogue` is the last hidden layer's.
    """
    units = network.layers[-1].units
    hidden = network.layers[-2]
    deltas = Matrix(scratch + hidden.deltas, hidden.stride)
    partial_sums = Matrix(scratch + network.zeros, 0)
    strip = _STRIP_UNITS if units > _PANEL_UNITS else units
    for panel_start in range(0, units, _PANEL_UNITS):
        panel_units = min(_PANEL_UNITS, units - panel_start)
        for first_unit in range(panel_start, panel_start + panel_units, strip):
            if units > _PANEL_UNITS:
                ahead = first_unit + _PREFETCH_DISTANCE
                prefetch_matrix(_weights_view(network, gradient, ahead), _STRIP_UNITS, hidden.units)
                prefetch_matrix(_weights_view(network, parameters, ahead), _STRIP_UNITS, hidden.units)
                prefetch_matrix(logits_view(network, scratch, ahead), _STRIP_UNITS, rows)
            _add_strip_gradient(network, gradient, scratch, rows, first_unit, min(strip, units - first_unit))
        output_deltas = StridedMatrix(logits_view(network, scratch, panel_start).start, 1, network.logit_stride)
        weights = _weights_view(network, parameters, panel_start)
        shape = (rows, hidden.units, panel_units)
        if panel_start + panel_units < units:
            gemm(deltas, partial_sums, output_deltas, weights, shape)
        else:
            gemm(deltas, partial_sums, output_deltas, weights, shape, epilogue)
        partial_sums = deltas


@inlined
def _add_strip_gradient(
    network: Network, gradient: Pointer, scratch: Pointer, rows: int, first_unit: int, units: int
) -> None:
    bias_gradient = gradient + (network.layers[-1].biases + first_unit)
    hidden = network.layers[-2]
    deltas = logits_view(network, scratch, first_unit)
    weight_gradient = _weights_view(network, gradient, first_unit)
    for unit in range(units):
        bias_gradient[unit] += _sum(deltas.start + unit * deltas.stride, rows)
    activations = Matrix(scratch + hidden.activations, hidden.stride)
    shape = (units, hidden.units, rows)
    gemm(weight_gradient, weight_gradient, StridedMatrix(deltas.start, deltas.stride, 1), activations, shape)


@inlined
def _sum(values: Pointer, count: int) -> float:
    sums = splat(0, values)
    for offset in range(0, count, LANES):
        sums += masked_load(prefix_mask(count - offset, values), values + offset)
    return reduce_sum(sums)  # type: ignore[no-any-return]
