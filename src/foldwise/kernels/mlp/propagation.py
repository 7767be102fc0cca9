"""The forward and backward passes of a multilayer perceptron over one chunk of rows."""

from typing import NamedTuple

import numpy as np

from foldwise.arrays import Array
from foldwise.kernels.encoding.design import DesignMatrix, RowChunk, embedding_bag, embedding_bag_backward, gather_dense
from foldwise.kernels.jit.decorators import disable_loop_unrolling, inlined, kernel, subroutine
from foldwise.kernels.mlp.activation import (
    RELU,
    BackpropEpilogue,
    ReluEpilogue,
    apply_smooth_activation,
    make_backprop_epilogue,
    make_dropout,
)
from foldwise.kernels.mlp.layout import NOT_TRANSPOSED, Network
from foldwise.kernels.mlp.optimizer_step import UpdateEpilogue, offset_update
from foldwise.kernels.mlp.output_layer import logits_view, output_backward, output_forward, prefetch_matrix
from foldwise.kernels.simd.matmul import Matrix, StridedMatrix, gemm
from foldwise.kernels.simd.memory import Pointer, address, pointer_cast
from foldwise.kernels.simd.transposes import gemm_transposed, transpose

# This many units of a chunk's logits stay in the L1 cache while they are copied out row by row.
_COPY_BLOCK_UNITS = 64
# Without hidden layers, the outputs are cut into blocks, each of which goes through every stage while it is cached.
_BLOCK_UNITS = 64


class FusedUpdate(NamedTuple):
    """The optimiser step, fused into the backward pass.

    When a chunk is a whole batch, dense weights are updated as their gradient is computed, and it is never stored.
    """

    first_layer: int
    """This layer and the later hidden layers are updated in that way. Past the last layer, it turns fusing off."""
    update: UpdateEpilogue


@subroutine
def forward(
    network: Network, first_weights: Pointer, parameters: Pointer, design: DesignMatrix, chunk: RowChunk
) -> None:
    """Compute the chunk's logits into its scratch memory.

    `first_weights` is the first layer's effective weights: the look-up table if there is one, or else `parameters`.
    """
    disable_loop_unrolling()
    scratch = chunk.scratch
    rows = chunk.size
    n_hidden = len(network.layers) - 1
    gather_dense(design, chunk, scratch + network.inputs)
    if n_hidden == 0:
        _forward_without_hidden(network, first_weights, parameters, design, chunk)
        return
    fan_in = design.dense.shape[1]
    dropout_keys = pointer_cast(scratch + network.dropout_keys, np.int32)
    previous = Matrix(scratch + network.inputs, fan_in)
    for index in range(n_hidden):
        layer = network.layers[index]
        activations = Matrix(scratch + layer.activations, layer.stride)
        weights = Matrix(first_weights if index == 0 else parameters + layer.weights, layer.stride)
        addend = Matrix(parameters + layer.biases, 0)
        if index == 0:
            sparse_weights = Matrix(first_weights + fan_in * layer.stride, layer.stride)
            addend = embedding_bag(design, chunk, sparse_weights, addend.start, activations.start, layer.units)
        inputs = StridedMatrix(previous.start, previous.stride, 1)
        shape = (rows, layer.units, fan_in)
        dropout = make_dropout(chunk.dropout_rate, pointer_cast(scratch + layer.dropout_salts, np.int32), dropout_keys)
        if network.activation == RELU:
            gemm(activations, addend, inputs, weights, shape, ReluEpilogue(dropout))
        else:
            gemm(activations, addend, inputs, weights, shape)
            derivatives = scratch + layer.derivatives
            apply_smooth_activation(network.activation, activations, derivatives, dropout, rows, layer.units)
        previous = activations
        fan_in = layer.units
    output_forward(network, parameters, scratch, rows)


@inlined
def _forward_without_hidden(
    network: Network, first_weights: Pointer, parameters: Pointer, design: DesignMatrix, chunk: RowChunk
) -> None:
    layer = network.layers[0]
    rows = chunk.size
    dense_width = design.dense.shape[1]
    outputs = Matrix(chunk.scratch + layer.activations, layer.stride)
    inputs = StridedMatrix(chunk.scratch + network.inputs, dense_width, 1)
    for first_unit in range(0, layer.units, _BLOCK_UNITS):
        units = min(_BLOCK_UNITS, layer.units - first_unit)
        weights = Matrix(first_weights + first_unit, layer.stride)
        logits = logits_view(network, chunk.scratch, first_unit)
        next_units = min(_BLOCK_UNITS, layer.units - first_unit - units)
        next_weights = Matrix(weights.start + _BLOCK_UNITS, layer.stride)
        prefetch_matrix(next_weights, dense_width if next_units else 0, next_units)
        sparse_weights = Matrix(weights.start + dense_width * layer.stride, layer.stride)
        addend = embedding_bag(
            design, chunk, sparse_weights, parameters + (layer.biases + first_unit), outputs.start, units
        )
        gemm(outputs, addend, inputs, weights, (rows, units, dense_width))
        prefetch_matrix(logits_view(network, chunk.scratch, first_unit + _BLOCK_UNITS), next_units, rows)
        transpose(logits, outputs, rows, units)


@subroutine
def backward(
    network: Network, parameters: Pointer, gradient: Pointer, design: DesignMatrix, chunk: RowChunk, fused: FusedUpdate
) -> None:
    """Add the chunk's contribution to `gradient`. Its logits must have been replaced by their gradient."""
    disable_loop_unrolling()
    scratch = chunk.scratch
    rows = chunk.size
    n_hidden = len(network.layers) - 1
    if n_hidden == 0:
        _backward_without_hidden(network, gradient, design, chunk)
        return
    last_epilogue = _layer_epilogue(network, n_hidden - 1, gradient, chunk)
    output_backward(network, parameters, gradient, scratch, rows, last_epilogue)
    for index in range(n_hidden - 1, -1, -1):
        layer = network.layers[index]
        previous = network.layers[max(0, index - 1)]
        deltas = Matrix(scratch + layer.deltas, layer.stride)
        weight_gradient = Matrix(gradient + layer.weights, layer.stride)
        weights = Matrix(parameters + layer.weights, layer.stride)
        zeros = Matrix(scratch + network.zeros, 0)
        if index > 0:
            fan_in = layer.inputs
            transposed_inputs = StridedMatrix(scratch + previous.activations, 1, previous.stride)
            previous_deltas = Matrix(scratch + previous.deltas, previous.stride)
            shape = (rows, fan_in, layer.units)
            epilogue = _layer_epilogue(network, index - 1, gradient, chunk)
            if layer.transposed_weights == NOT_TRANSPOSED:
                gemm_transposed(previous_deltas, deltas, weights, shape, epilogue)
            else:
                transposed = Matrix(scratch + layer.transposed_weights, previous.stride)
                gemm(previous_deltas, zeros, StridedMatrix(deltas.start, deltas.stride, 1), transposed, shape, epilogue)
        else:
            fan_in = design.dense.shape[1]
            transposed_inputs = StridedMatrix(scratch + network.inputs, 1, fan_in)
            if len(design.indices) > 0:
                sparse_gradient = Matrix(weight_gradient.start + fan_in * layer.stride, layer.stride)
                embedding_bag_backward(design, chunk, sparse_gradient, deltas.start, layer.units)
        if index >= fused.first_layer:
            update = offset_update(fused.update, layer.weights)
            gemm(weights, zeros, transposed_inputs, deltas, (fan_in, layer.units, rows), update)
        else:
            gemm(weight_gradient, weight_gradient, transposed_inputs, deltas, (fan_in, layer.units, rows))


@inlined
def _layer_epilogue(network: Network, index: int, gradient: Pointer, chunk: RowChunk) -> BackpropEpilogue:
    """The epilogue that backpropagates through the activation of hidden layer `index`."""
    layer = network.layers[index]
    activations = chunk.scratch + layer.activations
    derivatives = chunk.scratch + layer.derivatives
    bias_gradient = gradient + layer.biases
    return make_backprop_epilogue(network.activation, activations, derivatives, chunk.dropout_rate, bias_gradient)


@inlined
def _backward_without_hidden(network: Network, gradient: Pointer, design: DesignMatrix, chunk: RowChunk) -> None:
    layer = network.layers[0]
    rows = chunk.size
    dense_width = design.dense.shape[1]
    deltas = Matrix(chunk.scratch + layer.deltas, layer.stride)
    transposed_inputs = StridedMatrix(chunk.scratch + network.inputs, 1, dense_width)
    for first_unit in range(0, layer.units, _BLOCK_UNITS):
        units = min(_BLOCK_UNITS, layer.units - first_unit)
        weight_gradient = Matrix(gradient + (layer.weights + first_unit), layer.stride)
        bias_gradient = Matrix(gradient + (layer.biases + first_unit), 0)
        next_units = min(_BLOCK_UNITS, layer.units - first_unit - units)
        prefetch_matrix(logits_view(network, chunk.scratch, first_unit + _BLOCK_UNITS), next_units, rows)
        transpose(deltas, logits_view(network, chunk.scratch, first_unit), units, rows)
        ones = StridedMatrix(chunk.scratch + network.one, 0, 0)
        # A literal 1 in the shape would make Numba compile the product once more.
        gemm(bias_gradient, bias_gradient, ones, deltas, (min(1, rows), units, rows))
        if len(design.indices) > 0:
            sparse_gradient = Matrix(weight_gradient.start + dense_width * layer.stride, layer.stride)
            embedding_bag_backward(design, chunk, sparse_gradient, deltas.start, units)
        next_gradient = Matrix(weight_gradient.start + _BLOCK_UNITS, layer.stride)
        prefetch_matrix(next_gradient, dense_width if next_units else 0, next_units)
        gemm(weight_gradient, weight_gradient, transposed_inputs, deltas, (dense_width, units, rows))


@inlined
def transpose_inner_weights(network: Network, scratch: Pointer, parameters: Pointer) -> None:
    """Refresh the transposed copies of the weights that `backward` reads."""
    for index in range(1, len(network.layers) - 1):
        layer = network.layers[index]
        if layer.transposed_weights != NOT_TRANSPOSED:
            transposed = Matrix(scratch + layer.transposed_weights, network.layers[index - 1].stride)
            transpose(transposed, Matrix(parameters + layer.weights, layer.stride), layer.inputs, layer.units)


@kernel
def compute_outputs(network: Network, parameters: Array, design: DesignMatrix, scaling: Array, out: Array) -> None:
    """Run inference: fill `out`, rows × outputs, with the last layer's values times `scaling[0]` plus `scaling[1]`."""
    weights = address(parameters)
    scratch = address(network.scratch)
    row_indices = pointer_cast(scratch + network.row_indices, np.intp)
    for first_row in range(0, len(out), network.chunk_size):
        size = min(network.chunk_size, len(out) - first_row)
        for row in range(size):
            row_indices[row] = first_row + row
        forward(network, weights, weights, design, RowChunk(row_indices, size, scratch, 0.0))
        for first_unit in range(0, out.shape[1], _COPY_BLOCK_UNITS):
            for row in range(size):
                for unit in range(first_unit, min(first_unit + _COPY_BLOCK_UNITS, out.shape[1])):
                    logit = scratch[network.logits + unit * network.logit_stride + row]
                    out[first_row + row, unit] = logit * scaling[0, unit] + scaling[1, unit]
