"""From the last hidden layer to the logits, and back.

Thousands of outputs have more weights than any cache holds. They are multiplied a strip of units at a time, while a
later strip is fetched. Every sum runs in the same order either way.
"""

from foldwise.kernels.jit.decorators import inlined, keep_loops_rolled
from foldwise.kernels.mlp.activation import PassBack
from foldwise.kernels.mlp.layout import Network
from foldwise.kernels.simd.memory import Pointer, load_where, store
from foldwise.kernels.simd.processor import LANES
from foldwise.kernels.simd.streaming import prefetch
from foldwise.kernels.simd.tiles import WIDE_TILE_HEIGHT, Matrix, Strided, multiply
from foldwise.kernels.simd.transposes import dot_rows, transpose
from foldwise.kernels.simd.vector import first_lanes, splat, total

# A panel's weights and logits stay in the cache. A layer that is no wider is not cut into strips.
_STRIP = WIDE_TILE_HEIGHT
_PANEL, _UNITS_AHEAD = 32 * _STRIP, 3 * _STRIP
_FLOATS_A_CACHE_LINE = 16


@inlined
def fetch(matrix: Matrix, rows: int, columns: int) -> None:
    keep_loops_rolled()
    for row in range(rows):
        for at in range(0, columns, _FLOATS_A_CACHE_LINE):
            prefetch(matrix.start + (row * matrix.stride + at))


@inlined
def logits_from(network: Network, scratch: Pointer, unit: int) -> Matrix:
    return Matrix(scratch + (network.logits + unit * network.logit_stride), network.logit_stride)


@inlined
def _weights_from(network: Network, parameters: Pointer, unit: int) -> Matrix:
    """Or their gradient, which lies in the same way."""
    layer = network.layers[-1]
    return Matrix(parameters + (layer.weights + unit * layer.stride), layer.stride)


@inlined
def _is_narrow(network: Network) -> bool:
    """Whether summing across lanes for each output costs less than transposing the last hidden layer."""
    return bool(network.layers[-1].units <= 4 + network.layers[-2].units // LANES)


@inlined
def compute_logits(network: Network, parameters: Pointer, scratch: Pointer, rows: int) -> None:
    units, top = network.layers[-1].units, network.layers[-2]
    if not _is_narrow(network):
        flipped = Matrix(scratch + network.flipped, network.logit_stride)
        transpose(flipped, Matrix(scratch + top.values, top.stride), rows, top.units)
    strip = _STRIP if units > _PANEL else units
    for first in range(0, units, strip):
        if units > _PANEL:
            fetch(_weights_from(network, parameters, first + _UNITS_AHEAD), _STRIP, top.units)
            fetch(logits_from(network, scratch, first + _UNITS_AHEAD), _STRIP, rows)
        _compute_some(network, parameters, scratch, rows, first, min(strip, units - first))


@inlined
def _compute_some(network: Network, parameters: Pointer, scratch: Pointer, rows: int, first: int, units: int) -> None:
    layer, top = network.layers[-1], network.layers[-2]
    weights, logits = _weights_from(network, parameters, first), logits_from(network, scratch, first)
    hidden, is_narrow = Matrix(scratch + top.values, top.stride), _is_narrow(network)
    for unit in range(units):
        for row in range(0, rows, LANES):
            sums = splat(parameters[layer.biases + first + unit], parameters)
            if is_narrow:
                sums += dot_rows(hidden, row, weights.start + unit * weights.stride, top.units)
            store(logits.start + (unit * logits.stride + row), sums)
    if not is_narrow:
        flipped = Matrix(scratch + network.flipped, logits.stride)
        multiply(logits, logits, Strided(weights.start, weights.stride, 1), flipped, (units, rows, top.units))


@inlined
def pass_logits_back(
    network: Network, parameters: Pointer, gradient: Pointer, scratch: Pointer, rows: int, finish: PassBack
) -> None:
    """Add the layer's own gradient, and leave the errors of the last hidden layer."""
    units, top = network.layers[-1].units, network.layers[-2]
    errors, so_far = Matrix(scratch + top.errors, top.stride), Matrix(scratch + network.zeros, 0)
    strip = _STRIP if units > _PANEL else units
    for edge in range(0, units, _PANEL):
        count = min(_PANEL, units - edge)
        for first in range(edge, edge + count, strip):
            if units > _PANEL:
                fetch(_weights_from(network, gradient, first + _UNITS_AHEAD), _STRIP, top.units)
                fetch(_weights_from(network, parameters, first + _UNITS_AHEAD), _STRIP, top.units)
                fetch(logits_from(network, scratch, first + _UNITS_AHEAD), _STRIP, rows)
            _add_gradient(network, gradient, scratch, rows, first, min(strip, units - first))
        by_row = Strided(logits_from(network, scratch, edge).start, 1, network.logit_stride)
        weights, shape = _weights_from(network, parameters, edge), (rows, top.units, count)
        if edge + count < units:
            multiply(errors, so_far, by_row, weights, shape)
        else:
            multiply(errors, so_far, by_row, weights, shape, finish)
        so_far = errors


@inlined
def _add_gradient(network: Network, gradient: Pointer, scratch: Pointer, rows: int, first: int, units: int) -> None:
    biases, top = gradient + (network.layers[-1].biases + first), network.layers[-2]
    logits, slopes = logits_from(network, scratch, first), _weights_from(network, gradient, first)
    for unit in range(units):
        biases[unit] += _sum(logits.start + unit * logits.stride, rows)
    hidden = Matrix(scratch + top.values, top.stride)
    multiply(slopes, slopes, Strided(logits.start, logits.stride, 1), hidden, (units, top.units, rows))


@inlined
def _sum(values: Pointer, count: int) -> float:
    sums = splat(0, values)
    for at in range(0, count, LANES):
        sums += load_where(first_lanes(count - at, values), values + at)
    return total(sums)  # type: ignore[no-any-return]
