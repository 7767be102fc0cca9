"""A learnt scale for each input, and piecewise-linear embeddings computed as table look-ups.

The piecewise-linear encoding of a numeric column is one *ramp* from 0 to 1 for each bin, centred on its mean. The
ramps' weighted sum interpolates linearly between the cumulative sums of their weights at the two nearest knots, so a
row needs two look-ups however many bins there are. The optimiser still updates the ramps' own weights, which is what
keeps the fitted curve smooth. These functions map the weights to the look-up table, and its gradient back to them.
"""

from typing import NamedTuple

from foldwise.arrays import Array
from foldwise.kernels.jit.decorators import disable_loop_unrolling, subroutine
from foldwise.kernels.simd.memory import Pointer, address, load, store
from foldwise.kernels.simd.processor import LANES
from foldwise.kernels.simd.vector import fma, reduce_sum, splat


class InputScale(NamedTuple):
    """How the first layer's effective weights follow from its parameters and the input scales."""

    segment_starts: Array
    """Where each segment starts, then where the last ends. A segment is one column's knots, or any other input."""
    ramp_means: Array
    """The mean of each ramp, and 0 for other inputs."""
    gain: float
    """The scales are stored divided by this, which multiplies their learning rate."""
    scales_offset: int
    """Where the scales start in the parameter vector."""
    table: Array
    """The look-up table: the first layer's effective weights. Empty if the network has no learnt scale."""


@subroutine
def build_lookup_table(input_scale: InputScale, parameters: Pointer, table: Pointer, stride: int, units: int) -> None:
    """Fill `table` with the cumulative sums of each segment's scaled weights, less the ramps' mean contribution."""
    disable_loop_unrolling()
    scales = parameters + input_scale.scales_offset
    means = address(input_scale.ramp_means)
    gain = splat(input_scale.gain, table)
    for segment in range(len(input_scale.segment_starts) - 1):
        start = input_scale.segment_starts[segment]
        stop = input_scale.segment_starts[segment + 1]
        for unit in range(0, units, LANES):
            cumulative = splat(0, table)
            for index in range(start, stop):
                cumulative = fma(load(parameters + (index * stride + unit)), -scales[index] * means[index], cumulative)
            for index in range(start, stop):
                cumulative = fma(load(parameters + (index * stride + unit)), scales[index], cumulative)
                store(table + (index * stride + unit), cumulative * gain)


@subroutine
def backprop_lookup_table(
    input_scale: InputScale, parameters: Pointer, gradient: Pointer, stride: int, units: int
) -> None:
    """Replace the look-up table's gradient by that of the first layer's weights, and write that of the scales."""
    disable_loop_unrolling()
    scales = parameters + input_scale.scales_offset
    means = address(input_scale.ramp_means)
    gain = splat(input_scale.gain, gradient)
    for segment in range(len(input_scale.segment_starts) - 1):
        start = input_scale.segment_starts[segment]
        stop = input_scale.segment_starts[segment + 1]
        # The gradient of a cumulative sum is the cumulative sum in reverse.
        for index in range(stop - 2, start - 1, -1):
            for offset in range(index * stride, index * stride + units, LANES):
                store(gradient + offset, load(gradient + offset) + load(gradient + (offset + stride)))
        # The segment's first row now holds its whole sum, which the other rows need, so it is overwritten last.
        for index in range(stop - 1, start - 1, -1):
            scale_gradient = splat(0, gradient)
            for unit in range(0, units, LANES):
                offset = index * stride + unit
                segment_sum = load(gradient + (start * stride + unit))
                centred = fma(segment_sum, -means[index], load(gradient + offset)) * gain
                scale_gradient = fma(centred, load(parameters + offset), scale_gradient)
                store(gradient + offset, centred * scales[index])
            gradient[input_scale.scales_offset + index] = reduce_sum(scale_gradient)
