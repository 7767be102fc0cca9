"""Where a network's numbers lie in its flat vectors. Every offset is worked out here.

A layer's weights are inputs by units and its values are rows by units, so vector lanes run over units and a
sparse input adds one row of weights. An output layer is often only a few units wide, so after hidden layers
it is held the other way round, and its lanes run over rows.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from foldwise.arrays import Array
from foldwise.kernels.simd.processor import LANES, aligned_zeros, whole_vectors

_SHAPE = ("inputs", "units", "stride")
_IN_PARAMETERS = ("weights", "biases")
_IN_SCRATCH = ("transposed", "values", "slopes", "errors", "salts")
_LAYER = np.dtype([(name, np.int64) for name in (*_SHAPE, *_IN_PARAMETERS, *_IN_SCRATCH)], align=True)
NOT_TRANSPOSED = -1
# Transposing a layer's weights for the backward pass is repaid only by a row for every so many of its units.
_UNITS_A_ROW = 5
# However small the batch, validation rows pass through so many at a time.
_FEWEST_WATCHED = 64


class Network(NamedTuple):
    """A network's shape and working memory, as the kernels take them."""

    layers: Array
    """A record for each layer: its shape, and where its parts start."""
    activation: int
    chunk: int
    """The most rows that pass through at once."""
    scratch: Array
    """A row for each shard. The fields below are offsets into it."""
    inputs: int
    flipped: int
    """The last hidden layer's values, as units by rows."""
    logits: int
    """Outputs by rows."""
    logit_stride: int
    targets: int
    row_weights: int
    keys: int
    """An integer for each row of the chunk, from which its dropout is drawn."""
    positions: int
    """Room for a chunk's row numbers."""
    zeros: int
    one: int


class _Shelf:
    """Hands out consecutive stretches of a flat vector, each a whole number of vectors long."""

    def __init__(self) -> None:
        self.size = 0

    def take(self, size: int) -> int:
        start, self.size = self.size, self.size + whole_vectors(size)
        return start


def _stride(columns: int) -> int:
    """Rows a large power of two apart would all fall in the same few sets of the cache."""
    padded = whole_vectors(columns)
    return padded + LANES if padded % 128 == 0 else padded


class Layout:
    """The offsets for a network with `width` inputs, dense and sparse, and layers of these `widths`."""

    def __init__(self, width: int, widths: Sequence[int]) -> None:
        self.widths = tuple(widths)
        fan_ins = (width, *widths[:-1])
        self._layers = np.zeros(len(widths), _LAYER)
        shelf = _Shelf()
        for index, (layer, inputs, units) in enumerate(zip(self._layers, fan_ins, widths, strict=True)):
            rows, columns = (units, inputs) if self._is_flipped(index) else (inputs, units)
            layer["inputs"], layer["units"], layer["stride"] = inputs, units, _stride(columns)
            # Inner weights are transposed for the backward pass, which reads whole squares.
            is_inner = 0 < index < len(widths) - 1
            layer["weights"] = shelf.take((whole_vectors(rows) if is_inner else rows) * _stride(columns))
            layer["biases"] = shelf.take(units)
        self.size = shelf.size
        """The length of the parameter vector, padding included. Padding is zero and stays zero."""
        self.first_size = int(self._layers[0]["biases"])
        """The length of the first layer's weights, which open the parameter vector."""

    def _is_flipped(self, index: int) -> bool:
        return 0 < index == len(self.widths) - 1

    def weights(self, parameters: Array) -> list[Array]:
        """A view of each layer's weights, as inputs by units."""
        views = []
        for index, (inputs, units, stride, start, stop, *_) in enumerate(self._layers.tolist()):
            stored = parameters[start:stop].reshape(-1, stride)
            views.append((stored.T if self._is_flipped(index) else stored)[:inputs, :units])
        return views

    def biases(self, parameters: Array) -> list[Array]:
        return [parameters[start : start + units] for _, units, _, _, start, *_ in self._layers.tolist()]

    def network(self, activation: int, batch: int, dense: int, salts: Array | None = None, shards: int = 1) -> Network:
        """Working memory for shards of up to `batch` rows of `dense` values.

        `salts` holds a random odd number for each hidden unit, for its dropout. Without them, it can only predict.
        """
        learns, shelf = salts is not None, _Shelf()
        chunk = whole_vectors(min(max(batch, _FEWEST_WATCHED * learns), self._rows_in_cache()))
        logit_stride = _stride(chunk)
        outputs = whole_vectors(self.widths[-1])
        layers = self._layers.copy()
        for index, layer in enumerate(layers[: max(1, len(layers) - 1)]):
            size = chunk * int(layer["stride"])
            layer["values"], layer["slopes"] = shelf.take(size), shelf.take(size)
            layer["errors"], layer["salts"] = shelf.take(size * learns), shelf.take(self.widths[index])
            layer["transposed"] = NOT_TRANSPOSED
            if learns and index > 0 and batch * _UNITS_A_ROW > self.widths[index]:
                layer["transposed"] = shelf.take(whole_vectors(self.widths[index]) * layers[index - 1]["stride"])
        offsets = {
            "inputs": shelf.take(chunk * dense + LANES),
            "flipped": shelf.take(whole_vectors(self.widths[-2]) * logit_stride if len(layers) > 1 else 0),
            "logits": shelf.take(outputs * logit_stride),
            "targets": shelf.take(outputs * logit_stride * learns),
            "row_weights": shelf.take(chunk),
            "keys": shelf.take(chunk),
            "positions": shelf.take(2 * chunk),
            "zeros": shelf.take(max(self.widths)),
            "one": shelf.take(1),
        }
        scratch = aligned_zeros(shards * shelf.size).reshape(shards, -1)
        scratch[:, offsets["one"]] = 1
        if salts is not None:
            for start, own in zip(layers["salts"], np.split(salts, np.cumsum(self.widths[:-1])), strict=True):
                scratch.view(np.int32)[:, start : start + len(own)] = own
        return Network(layers, activation, chunk, scratch, logit_stride=logit_stride, **offsets)

    def _rows_in_cache(self) -> int:
        """Narrow networks keep a chunk in the first cache; wide ones spread each weight over more rows.

        With thousands of outputs, a longer chunk's logits would not even stay in the last cache.
        """
        return 128 if 384 < sum(self.widths) <= 8192 else 64
