"""The forward and backward passes of a dense network over one chunk of rows."""

from typing import NamedTuple

import numpy as np

from foldwise.arrays import Array
from foldwise.kernels.encoding.design import Chunk, Design, gather_dense, look_up, scatter_lookups
from foldwise.kernels.jit.decorators import inlined, keep_loops_rolled, kernel, subroutine
from foldwise.kernels.mlp.activation import RELU, PassBack, Rectify, activate_smoothly, dropout_of, pass_back
from foldwise.kernels.mlp.layout import NOT_TRANSPOSED, Network
from foldwise.kernels.mlp.optimizer_step import Step, step_from
from foldwise.kernels.mlp.output_layer import compute_logits, fetch, logits_from, pass_logits_back
from foldwise.kernels.simd.memory import Pointer, address, pointer_as
from foldwise.kernels.simd.tiles import Matrix, Strided, multiply
from foldwise.kernels.simd.transposes import multiply_by_transposed, transpose

# So many units of a chunk's logits stay in the first cache while they are copied out row by row.
_UNITS_COPIED_AT_ONCE = 64
# Without hidden layers, outputs are taken in bands, which go through every stage while they are in the cache.
_BAND = 64


class EarlyStep(NamedTuple):
    """When a chunk is a whole batch, dense weights step as their gradient is made, which is then never stored."""

    first_layer: int
    """This and the later hidden layers do so."""
    step: Step


@subroutine
def forward(network: Network, first: Pointer, parameters: Pointer, design: Design, chunk: Chunk) -> None:
    """Leave the chunk's logits in the scratch memory. `first` is the first layer's weights."""
    keep_loops_rolled()
    scratch, rows, last = chunk.scratch, chunk.size, len(network.layers) - 1
    gather_dense(design, chunk, scratch + network.inputs)
    if last == 0:
        _forward_without_hidden(network, first, parameters, design, chunk)
        return
    depth, keys = design.dense.shape[1], pointer_as(scratch + network.keys, np.int32)
    below = Matrix(scratch + network.inputs, depth)
    for index in range(last):
        layer = network.layers[index]
        values = Matrix(scratch + layer.values, layer.stride)
        weights = Matrix(first if index == 0 else parameters + layer.weights, layer.stride)
        addend = Matrix(parameters + layer.biases, 0)
        if index == 0:
            table = Matrix(first + depth * layer.stride, layer.stride)
            addend = look_up(design, chunk, table, addend.start, values.start, layer.units)
        inputs, shape = Strided(below.start, below.stride, 1), (rows, layer.units, depth)
        dropout = dropout_of(chunk.dropout_rate, pointer_as(scratch + layer.salts, np.int32), keys)
        if network.activation == RELU:
            multiply(values, addend, inputs, weights, shape, Rectify(dropout))
        else:
            multiply(values, addend, inputs, weights, shape)
            activate_smoothly(network.activation, values, scratch + layer.slopes, dropout, rows, layer.units)
        below, depth = values, layer.units
    compute_logits(network, parameters, scratch, rows)


@inlined
def _forward_without_hidden(
    network: Network, first: Pointer, parameters: Pointer, design: Design, chunk: Chunk
) -> None:
    layer, rows, depth = network.layers[0], chunk.size, design.dense.shape[1]
    values, inputs = (
        Matrix(chunk.scratch + layer.values, layer.stride),
        Strided(chunk.scratch + network.inputs, depth, 1),
    )
    for edge in range(0, layer.units, _BAND):
        units, weights = min(_BAND, layer.units - edge), Matrix(first + edge, layer.stride)
        logits, following = logits_from(network, chunk.scratch, edge), min(_BAND, layer.units - edge - units)
        fetch(Matrix(weights.start + _BAND, layer.stride), depth if following else 0, following)
        table = Matrix(weights.start + depth * layer.stride, layer.stride)
        addend = look_up(design, chunk, table, parameters + (layer.biases + edge), values.start, units)
        multiply(values, addend, inputs, weights, (rows, units, depth))
        fetch(logits_from(network, chunk.scratch, edge + _BAND), following, rows)
        transpose(logits, values, rows, units)


@subroutine
def backward(
    network: Network, parameters: Pointer, gradient: Pointer, design: Design, chunk: Chunk, early: EarlyStep
) -> None:
    """Add the chunk's part to `gradient`, once its logits have been replaced by their own gradient."""
    keep_loops_rolled()
    scratch, rows, last = chunk.scratch, chunk.size, len(network.layers) - 1
    if last == 0:
        _backward_without_hidden(network, gradient, design, chunk)
        return
    pass_logits_back(network, parameters, gradient, scratch, rows, _back_into(network, last - 1, gradient, chunk))
    for index in range(last - 1, -1, -1):
        layer, under = network.layers[index], network.layers[max(0, index - 1)]
        errors, slopes = Matrix(scratch + layer.errors, layer.stride), Matrix(gradient + layer.weights, layer.stride)
        weights, zeros = Matrix(parameters + layer.weights, layer.stride), Matrix(scratch + network.zeros, 0)
        if index > 0:
            inputs, below = layer.inputs, Strided(scratch + under.values, 1, under.stride)
            passed, shape = Matrix(scratch + under.errors, under.stride), (rows, inputs, layer.units)
            finish = _back_into(network, index - 1, gradient, chunk)
            if layer.transposed == NOT_TRANSPOSED:
                multiply_by_transposed(passed, errors, weights, shape, finish)
            else:
                turned = Matrix(scratch + layer.transposed, under.stride)
                multiply(passed, zeros, Strided(errors.start, errors.stride, 1), turned, shape, finish)
        else:
            inputs = design.dense.shape[1]
            below = Strided(scratch + network.inputs, 1, inputs)
            if len(design.indices) > 0:
                table = Matrix(slopes.start + inputs * layer.stride, layer.stride)
                scatter_lookups(design, chunk, table, errors.start, layer.units)
        if index >= early.first_layer:
            multiply(weights, zeros, below, errors, (inputs, layer.units, rows), step_from(early.step, layer.weights))
        else:
            multiply(slopes, slopes, below, errors, (inputs, layer.units, rows))


@inlined
def _back_into(network: Network, index: int, gradient: Pointer, chunk: Chunk) -> PassBack:
    layer = network.layers[index]
    records = chunk.scratch + layer.values, chunk.scratch + layer.slopes
    return pass_back(network.activation, *records, chunk.dropout_rate, gradient + layer.biases)


@inlined
def _backward_without_hidden(network: Network, gradient: Pointer, design: Design, chunk: Chunk) -> None:
    layer, rows, depth = network.layers[0], chunk.size, design.dense.shape[1]
    errors, inputs = (
        Matrix(chunk.scratch + layer.errors, layer.stride),
        Strided(chunk.scratch + network.inputs, 1, depth),
    )
    for edge in range(0, layer.units, _BAND):
        units, slopes = min(_BAND, layer.units - edge), Matrix(gradient + (layer.weights + edge), layer.stride)
        biases, following = Matrix(gradient + (layer.biases + edge), 0), min(_BAND, layer.units - edge - units)
        fetch(logits_from(network, chunk.scratch, edge + _BAND), following, rows)
        transpose(errors, logits_from(network, chunk.scratch, edge), units, rows)
        # A literal 1 in the shape would have `multiply` compiled once more.
        multiply(biases, biases, Strided(chunk.scratch + network.one, 0, 0), errors, (min(1, rows), units, rows))
        if len(design.indices) > 0:
            scatter_lookups(
                design, chunk, Matrix(slopes.start + depth * layer.stride, layer.stride), errors.start, units
            )
        fetch(Matrix(slopes.start + _BAND, layer.stride), depth if following else 0, following)
        multiply(slopes, slopes, inputs, errors, (depth, units, rows))


@inlined
def transpose_inner_weights(network: Network, scratch: Pointer, parameters: Pointer) -> None:
    """Refresh the copies of the weights that `backward` reads the other way round."""
    for index in range(1, len(network.layers) - 1):
        layer = network.layers[index]
        if layer.transposed != NOT_TRANSPOSED:
            turned = Matrix(scratch + layer.transposed, network.layers[index - 1].stride)
            transpose(turned, Matrix(parameters + layer.weights, layer.stride), layer.inputs, layer.units)


@kernel
def compute_outputs(network: Network, parameters: Array, design: Design, scaling: Array, out: Array) -> None:
    """Fill `out` with each row's outputs, times the first row of `scaling` and plus its second."""
    weights, scratch = address(parameters), address(network.scratch)
    rows = pointer_as(scratch + network.positions, np.intp)
    for done in range(0, len(out), network.chunk):
        size = min(network.chunk, len(out) - done)
        for row in range(size):
            rows[row] = done + row
        forward(network, weights, weights, design, Chunk(rows, size, scratch, 0.0))
        for first in range(0, out.shape[1], _UNITS_COPIED_AT_ONCE):
            for row in range(size):
                for unit in range(first, min(first + _UNITS_COPIED_AT_ONCE, out.shape[1])):
                    logit = scratch[network.logits + unit * network.logit_stride + row]
                    out[done + row, unit] = logit * scaling[0, unit] + scaling[1, unit]
