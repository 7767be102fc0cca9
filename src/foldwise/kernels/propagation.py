"""The forward and backward passes of a dense network over one chunk of rows."""

from typing import NamedTuple

from foldwise.arrays import Array
from foldwise.kernels.activation import Dropout, activate, pass_back
from foldwise.kernels.compilation import inlined, keep_loops_rolled, kernel, subroutine
from foldwise.kernels.layout import Network
from foldwise.kernels.memory import Pointer, address, load, load_where, store
from foldwise.kernels.processor import LANES
from foldwise.kernels.tiles import Matrix, Strided, dot_rows, multiply, transpose
from foldwise.kernels.vector import first_lanes, fma, splat, total

# So many units of a chunk's logits stay in the first cache while they are copied out row by row.
_UNITS_COPIED_AT_ONCE = 64
# For more outputs than this, transposing the last hidden layer costs less than summing across lanes.
_MOST_OUTPUTS_BY_DOT_PRODUCTS = 4


class Design(NamedTuple):
    """Encoded rows: dense values, and (index, value) pairs for the inputs that are mostly zero.

    Row r's pairs are `indices[starts[r]:starts[r + 1]]` with the same stretch of `values`, as in a CSR matrix.
    Index 0 is the input after the last dense one.
    """

    dense: Array
    starts: Array
    indices: Array
    values: Array


class Chunk(NamedTuple):
    rows: Pointer
    size: int
    scratch: Pointer
    dropout_rate: float
    counter: int
    """Numbers the first row among all the visits of a fit, which decides its dropout."""


@inlined
def _gather_dense(design: Design, chunk: Chunk, out: Pointer) -> None:
    """Copy the chunk's rows next to each other. Each row's last vector spills onto the place of the next."""
    columns = design.dense.shape[1]
    if columns <= LANES // 4:
        for column in range(columns):
            for row in range(chunk.size):
                out[row * columns + column] = address(design.dense)[chunk.rows[row] * columns + column]
        return
    for row in range(chunk.size):
        source = address(design.dense) + chunk.rows[row] * columns
        for at in range(0, columns, LANES):
            store(out + (row * columns + at), load_where(first_lanes(columns - at, out), source + at))


@inlined
def _add_lookups(design: Design, chunk: Chunk, table: Matrix, out: Pointer, units: int) -> None:
    """Add to each row of `out` the rows of `table` that its pairs name, four vectors at a time."""
    indices, values = address(design.indices), address(design.values)
    for row in range(chunk.size):
        first, last = design.starts[chunk.rows[row]], design.starts[chunk.rows[row] + 1]
        sums, unit = out + row * table.stride, 0
        while unit + 3 * LANES < units:
            at = sums + unit
            a, b, c, d = load(at), load(at + LANES), load(at + 2 * LANES), load(at + 3 * LANES)
            for pair in range(first, last):
                entry, value = table.start + (indices[pair] * table.stride + unit), splat(values[pair], out)
                a, b = fma(load(entry), value, a), fma(load(entry + LANES), value, b)
                c, d = fma(load(entry + 2 * LANES), value, c), fma(load(entry + 3 * LANES), value, d)
            store(at, a)
            store(at + LANES, b)
            store(at + 2 * LANES, c)
            store(at + 3 * LANES, d)
            unit += 4 * LANES
        for rest in range(unit, units, LANES):
            a = load(sums + rest)
            for pair in range(first, last):
                a = fma(load(table.start + (indices[pair] * table.stride + rest)), values[pair], a)
            store(sums + rest, a)


@inlined
def _scatter_lookups(design: Design, chunk: Chunk, table: Matrix, errors: Pointer, units: int) -> None:
    """The adjoint of `_add_lookups`: add each row's errors to the rows of `table` that it read."""
    indices, values = address(design.indices), address(design.values)
    for row in range(chunk.size):
        error = errors + row * table.stride
        for pair in range(design.starts[chunk.rows[row]], design.starts[chunk.rows[row] + 1]):
            entry, value = table.start + indices[pair] * table.stride, splat(values[pair], errors)
            for unit in range(0, units, LANES):
                store(entry + unit, fma(load(error + unit), value, load(entry + unit)))


@subroutine
def forward(network: Network, first: Pointer, parameters: Pointer, design: Design, chunk: Chunk) -> None:
    """Leave the chunk's logits in the scratch memory. `first` is the first layer's weights."""
    keep_loops_rolled()
    scratch, rows, last = chunk.scratch, chunk.size, len(network.layers) - 1
    _gather_dense(design, chunk, scratch + network.inputs)
    depth = design.dense.shape[1]
    below = Matrix(scratch + network.inputs, depth)
    for index in range(max(1, last)):
        layer = network.layers[index]
        values = Matrix(scratch + layer.values, layer.stride)
        weights = Matrix(first if index == 0 else parameters + layer.weights, layer.stride)
        biases = Matrix(parameters + layer.biases, 0)
        multiply(values, biases, Strided(below.start, below.stride, 1), weights, (rows, layer.units, depth))
        if index == 0 and len(design.indices) > 0:
            table = Matrix(first + depth * layer.stride, layer.stride)
            _add_lookups(design, chunk, table, values.start, layer.units)
        if last > 0:
            dropout = Dropout(chunk.dropout_rate, address(network.salts) + layer.salts, chunk.counter)
            activate(network.activation, values, scratch + layer.slopes, dropout, rows, layer.units)
        below, depth = values, layer.units

    logits = Matrix(scratch + network.logits, network.logit_stride)
    if last == 0:
        transpose(logits, below, rows, depth)
        return
    layer = network.layers[last]
    is_narrow = layer.units <= _MOST_OUTPUTS_BY_DOT_PRODUCTS
    for unit in range(layer.units):
        for row in range(0, rows, LANES):
            sums = splat(parameters[layer.biases + unit], parameters)
            if is_narrow:
                sums += dot_rows(below, row, parameters + (layer.weights + unit * layer.stride), depth)
            store(logits.start + (unit * logits.stride + row), sums)
    if not is_narrow:
        flipped = Matrix(scratch + network.flipped, logits.stride)
        transpose(flipped, below, rows, depth)
        output = Strided(parameters + layer.weights, layer.stride, 1)
        multiply(logits, logits, output, flipped, (layer.units, rows, depth))


@subroutine
def backward(network: Network, parameters: Pointer, gradient: Pointer, design: Design, chunk: Chunk) -> None:
    """Add the chunk's part to `gradient`, once its logits have been replaced by their own gradient."""
    keep_loops_rolled()
    scratch, rows, last = chunk.scratch, chunk.size, len(network.layers) - 1
    logits = Matrix(scratch + network.logits, network.logit_stride)
    zeros, ones = Matrix(scratch + network.zeros, 0), Strided(scratch + network.one, 0, 0)
    output, top = network.layers[last], network.layers[max(0, last - 1)]
    errors = Matrix(scratch + top.errors, top.stride)
    if last == 0:
        transpose(errors, logits, output.units, rows)
    else:
        for unit in range(output.units):
            gradient[output.biases + unit] += _sum(logits.start + unit * logits.stride, rows)
        slopes = Matrix(gradient + output.weights, output.stride)
        hidden = Matrix(scratch + top.values, top.stride)
        multiply(slopes, slopes, Strided(logits.start, logits.stride, 1), hidden, (output.units, top.units, rows))
        weights = Matrix(parameters + output.weights, output.stride)
        multiply(errors, zeros, Strided(logits.start, 1, logits.stride), weights, (rows, top.units, output.units))

    for index in range(max(0, last - 1), -1, -1):
        layer, under = network.layers[index], network.layers[max(0, index - 1)]
        errors = Matrix(scratch + layer.errors, layer.stride)
        if last > 0:
            outputs = (scratch + layer.values, scratch + layer.slopes)
            pass_back(network.activation, errors.start, *outputs, chunk.dropout_rate, rows * layer.stride)
        biases = Matrix(gradient + layer.biases, 0)
        multiply(biases, biases, ones, errors, (1, layer.units, rows))
        slopes = Matrix(gradient + layer.weights, layer.stride)
        if index > 0:
            inputs, below = layer.inputs, Strided(scratch + under.values, 1, under.stride)
            turned = Matrix(scratch + layer.transposed, under.stride)
            passed = Matrix(scratch + under.errors, under.stride)
            multiply(passed, zeros, Strided(errors.start, errors.stride, 1), turned, (rows, inputs, layer.units))
        else:
            inputs = design.dense.shape[1]
            below = Strided(scratch + network.inputs, 1, inputs)
            if len(design.indices) > 0:
                table = Matrix(slopes.start + inputs * layer.stride, layer.stride)
                _scatter_lookups(design, chunk, table, errors.start, layer.units)
        multiply(slopes, slopes, below, errors, (inputs, layer.units, rows))


@inlined
def _sum(values: Pointer, count: int) -> float:
    sums = splat(0, values)
    for at in range(0, count, LANES):
        sums += load_where(first_lanes(count - at, values), values + at)
    return total(sums)  # type: ignore[no-any-return]


@inlined
def transpose_inner_weights(network: Network, scratch: Pointer, parameters: Pointer) -> None:
    """Refresh the copies of the weights that `backward` reads the other way round."""
    for index in range(1, len(network.layers) - 1):
        layer = network.layers[index]
        turned = Matrix(scratch + layer.transposed, network.layers[index - 1].stride)
        transpose(turned, Matrix(parameters + layer.weights, layer.stride), layer.inputs, layer.units)


@kernel
def compute_outputs(network: Network, parameters: Array, design: Design, scaling: Array, out: Array) -> None:
    """Fill `out` with each row's outputs, times the first row of `scaling` and plus its second."""
    weights, scratch, rows = address(parameters), address(network.scratch), address(network.positions)
    for done in range(0, len(out), network.chunk):
        size = min(network.chunk, len(out) - done)
        for row in range(size):
            rows[row] = done + row
        forward(network, weights, weights, design, Chunk(rows, size, scratch, 0.0, 0))
        for first in range(0, out.shape[1], _UNITS_COPIED_AT_ONCE):
            for row in range(size):
                for unit in range(first, min(first + _UNITS_COPIED_AT_ONCE, out.shape[1])):
                    logit = scratch[network.logits + unit * network.logit_stride + row]
                    out[done + row, unit] = logit * scaling[0, unit] + scaling[1, unit]
