"""The memory layout of a network's flat parameter vector and its scratch memory. Every offset is computed here.

A layer's weights are inputs × units and its activations are rows × units, so SIMD lanes run over units and a sparse
input adds one row of weights. An output layer is often only a few units wide, so after hidden layers it is stored
transposed, and its lanes run over rows.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from foldwise.arrays import Array
from foldwise.kernels.simd.processor import LANES, aligned_zeros, round_up_to_lanes

_LAYER = np.dtype(
    [
        ("inputs", np.int64),
        ("units", np.int64),
        ("stride", np.int64),
        # Offsets into the parameter vector.
        ("weights", np.int64),
        ("biases", np.int64),
        # Offsets into the scratch memory.
        ("transposed_weights", np.int64),
        ("activations", np.int64),
        ("derivatives", np.int64),  # Of the activation function, with dropout.
        ("deltas", np.int64),  # The gradient of the loss in the pre-activations.
        ("dropout_salts", np.int64),
    ],
    align=True,
)
NOT_TRANSPOSED = -1
"""The `transposed_weights` of a layer that has no such copy."""

# Transposing a layer's weights for the backward pass pays only if it has fewer units than this per row of the batch.
_MAX_UNITS_PER_ROW_TO_TRANSPOSE = 5
# However small the batch, validation rows pass through at least this many at a time.
_MIN_VALIDATION_CHUNK = 64


class Network(NamedTuple):
    """A network's shape and scratch memory, as the kernels take them."""

    layers: Array
    """A `_LAYER` record for each layer, the output layer included."""
    activation: int
    chunk_size: int
    """The most rows that pass through at once."""
    scratch: Array
    """A row for each shard. The fields below, except `logit_stride`, are offsets into that row."""
    inputs: int
    transposed_hidden: int
    """The last hidden layer's activations, as units × rows."""
    logits: int
    """Outputs × rows."""
    logit_stride: int
    targets: int
    row_weights: int
    dropout_keys: int
    """An int32 for each row of the chunk, from which its dropout mask is hashed."""
    row_indices: int
    zeros: int
    one: int


class _BumpAllocator:
    """Hands out consecutive blocks of a flat array, each padded to whole SIMD vectors."""

    def __init__(self) -> None:
        self.size = 0

    def allocate(self, size: int) -> int:
        """Reserve `size` numbers, and return their offset."""
        start = self.size
        self.size += round_up_to_lanes(size)
        return start


def _padded_stride(columns: int) -> int:
    padded = round_up_to_lanes(columns)
    # Rows a large power of two apart would all fall in the same few sets of the cache.
    return padded + LANES if padded % 128 == 0 else padded


class MLPLayout:
    """The offsets for a network with `n_inputs` inputs, dense and sparse, and layers of these `widths`."""

    def __init__(self, n_inputs: int, widths: Sequence[int]) -> None:
        self.n_inputs = n_inputs
        self.widths = tuple(widths)
        self._layers = np.zeros(len(widths), _LAYER)
        fan_ins = (n_inputs, *widths[:-1])
        allocator = _BumpAllocator()
        for index, (layer, inputs, units) in enumerate(zip(self._layers, fan_ins, widths, strict=True)):
            rows, columns = (units, inputs) if self._is_stored_transposed(index) else (inputs, units)
            if 0 < index < len(widths) - 1:
                # Inner weights are transposed for the backward pass, which reads whole square blocks.
                rows = round_up_to_lanes(rows)
            stride = _padded_stride(columns)
            layer["inputs"] = inputs
            layer["units"] = units
            layer["stride"] = stride
            layer["weights"] = allocator.allocate(rows * stride)
            layer["biases"] = allocator.allocate(units)
        self.size = allocator.size
        """The length of the layers' parameters, padding included. Padding is zero and stays zero."""
        self.first_weights_size = int(self._layers[0]["biases"])
        """The length of the first layer's weights, which come first in the parameter vector."""

    def _is_stored_transposed(self, index: int) -> bool:
        """True for an output layer that follows hidden layers."""
        return 0 < index == len(self.widths) - 1

    def weights(self, parameters: Array) -> list[Array]:
        """A view of each layer's weights, as inputs × units."""
        views = []
        for index, layer in enumerate(self._layers):
            padded = parameters[layer["weights"] : layer["biases"]].reshape(-1, layer["stride"])
            if self._is_stored_transposed(index):
                padded = padded.T
            views.append(padded[: layer["inputs"], : layer["units"]])
        return views

    def biases(self, parameters: Array) -> list[Array]:
        """A view of each layer's biases."""
        starts = self._layers["biases"].tolist()
        return [parameters[start : start + units] for start, units in zip(starts, self.widths, strict=True)]

    def input_scales(self, parameters: Array) -> Array:
        """A view of the learnt input scales, which follow the layers in a network that has them."""
        return parameters[self.size : self.size + self.n_inputs]

    def allocate_network(
        self, activation: int, shard_rows: int, dense_width: int, dropout_salts: Array | None = None, n_shards: int = 1
    ) -> Network:
        """Allocate scratch memory for shards of up to `shard_rows` rows with `dense_width` dense inputs.

        `dropout_salts` holds a random odd int32 for each hidden unit. Without them, the network can only predict.
        """
        is_training = dropout_salts is not None
        rows = max(shard_rows, _MIN_VALIDATION_CHUNK) if is_training else shard_rows
        chunk_size = round_up_to_lanes(min(rows, self._max_chunk_size()))
        logit_stride = _padded_stride(chunk_size)
        logits_size = round_up_to_lanes(self.widths[-1]) * logit_stride
        hidden_size = round_up_to_lanes(self.widths[-2]) * logit_stride if len(self.widths) > 1 else 0

        allocator = _BumpAllocator()
        layers = self._allocate_layers(allocator, chunk_size, shard_rows, is_training)
        offsets = {
            "inputs": allocator.allocate(chunk_size * dense_width + LANES),
            "transposed_hidden": allocator.allocate(hidden_size),
            "logits": allocator.allocate(logits_size),
            "targets": allocator.allocate(logits_size if is_training else 0),
            "row_weights": allocator.allocate(chunk_size),
            "dropout_keys": allocator.allocate(chunk_size),
            "row_indices": allocator.allocate(2 * chunk_size),  # An index takes the room of two floats.
            "zeros": allocator.allocate(max(self.widths)),
            "one": allocator.allocate(1),
        }
        scratch = aligned_zeros(n_shards * allocator.size).reshape(n_shards, -1)
        scratch[:, offsets["one"]] = 1
        if dropout_salts is not None:
            salts_by_layer = np.split(dropout_salts, np.cumsum(self.widths[:-1]))
            for start, salts in zip(layers["dropout_salts"], salts_by_layer, strict=True):
                scratch.view(np.int32)[:, start : start + len(salts)] = salts
        return Network(layers, activation, chunk_size, scratch, logit_stride=logit_stride, **offsets)

    def _allocate_layers(self, allocator: _BumpAllocator, chunk_size: int, shard_rows: int, is_training: bool) -> Array:
        """The layer records, with scratch memory for each hidden layer, or for the output layer if it is alone."""
        layers = self._layers.copy()
        for index, layer in enumerate(layers[: max(1, len(layers) - 1)]):
            units = self.widths[index]
            size = chunk_size * int(layer["stride"])
            layer["activations"] = allocator.allocate(size)
            layer["derivatives"] = allocator.allocate(size)
            layer["deltas"] = allocator.allocate(size if is_training else 0)
            layer["dropout_salts"] = allocator.allocate(units)
            layer["transposed_weights"] = NOT_TRANSPOSED
            if is_training and index > 0 and units < shard_rows * _MAX_UNITS_PER_ROW_TO_TRANSPOSE:
                layer["transposed_weights"] = allocator.allocate(round_up_to_lanes(units) * layers[index - 1]["stride"])
        return layers

    def _max_chunk_size(self) -> int:
        """Narrow networks keep a chunk in the L1 cache; wide ones amortise loading each weight over more rows.

        With thousands of outputs, a longer chunk's logits would not even stay in the last-level cache.
        """
        return 128 if 384 < sum(self.widths) <= 8192 else 64
