"""The learnt scale of each input, and piecewise-linear features as look-ups.

A number's piecewise-linear features are ramps from 0 to 1, one for each bin, centred on their means. Their
weighted sum is a straight line between the running totals of the weights at the two nearest knots, so a row
needs two look-ups however many bins there are. The optimiser still steps on the ramps' own weights, which is
what keeps the fitted curve smooth: these functions map them to the table that rows read, and the gradient back.
"""

from typing import NamedTuple

from foldwise.arrays import Array
from foldwise.kernels.jit.decorators import keep_loops_rolled, subroutine
from foldwise.kernels.simd.memory import Pointer, address, load, store
from foldwise.kernels.simd.processor import LANES
from foldwise.kernels.simd.vector import fma, splat, total


class InputScale(NamedTuple):
    runs: Array
    """Where each number's knots start, and the end of the last. Any other input is a run of one."""
    means: Array
    """The mean of each ramp, and 0 for other inputs."""
    gain: float
    """The scales are held divided by this, which multiplies their learning rate."""
    scales: int
    """Where the scales start in the parameter vector."""
    table: Array
    """The first layer's weights as rows read them. It is empty when the network has no learnt scale."""


@subroutine
def build_table(inputs: InputScale, parameters: Pointer, table: Pointer, stride: int, units: int) -> None:
    keep_loops_rolled()
    scales, means = parameters + inputs.scales, address(inputs.means)
    gain = splat(inputs.gain, table)
    for run in range(len(inputs.runs) - 1):
        first, last = inputs.runs[run], inputs.runs[run + 1]
        for unit in range(0, units, LANES):
            level = splat(0, table)
            for index in range(first, last):
                level = fma(load(parameters + (index * stride + unit)), -scales[index] * means[index], level)
            for index in range(first, last):
                level = fma(load(parameters + (index * stride + unit)), scales[index], level)
                store(table + (index * stride + unit), level * gain)


@subroutine
def pull_back(inputs: InputScale, parameters: Pointer, gradient: Pointer, stride: int, units: int) -> None:
    """Turn the gradient of the table into that of the first layer's weights and of the scales."""
    keep_loops_rolled()
    scales, means = parameters + inputs.scales, address(inputs.means)
    gain = splat(inputs.gain, gradient)
    for run in range(len(inputs.runs) - 1):
        first, last = inputs.runs[run], inputs.runs[run + 1]
        for index in range(last - 2, first - 1, -1):
            for at in range(index * stride, index * stride + units, LANES):
                store(gradient + at, load(gradient + at) + load(gradient + (at + stride)))
        # The run's first row now holds its whole sum, which the others need, so that row is turned last.
        for index in range(last - 1, first - 1, -1):
            scale_slope = splat(0, gradient)
            for unit in range(0, units, LANES):
                at = index * stride + unit
                slope = fma(load(gradient + (first * stride + unit)), -means[index], load(gradient + at)) * gain
                scale_slope = fma(slope, load(parameters + at), scale_slope)
                store(gradient + at, slope * scales[index])
            gradient[inputs.scales + index] = total(scale_slope)
