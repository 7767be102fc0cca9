"""The public losses that take each number on its own, and what they have in common with those over classes.

Every kernel here and in `class_losses` has one signature. It returns the sum of the losses in float64, and
fills `losses` and `derived` (a gradient, or probabilities) unless they are empty. It computes in the precision
of `losses`. Input that breaks a rule makes its loss NaN, so checking takes no pass of its own.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from foldwise.arrays import Array
from foldwise.kernels.jit.decorators import Function, inlined, kernel
from foldwise.kernels.loss.fused import add_binary_shortfall, add_surprise, binary_crossentropy, squared_error
from foldwise.kernels.simd.elementary import exp, log, log1p, sigmoid
from foldwise.kernels.simd.memory import Pointer, address, lanes
from foldwise.kernels.simd.streaming import in_double, load_as, load_some, prefetch, store_some
from foldwise.kernels.simd.vector import Mask, Vector, at_least, first_lanes, fma, splat, total, where
from foldwise.probabilities import RANGE_SLACK

READ_AHEAD = 1024
"""How many numbers ahead to prefetch. Amid this much arithmetic the processor does not run far enough ahead itself."""
_RUN = 32
# Above this, a product of probabilities has lost no digits to underflow, even in float32.
_LEAST_LIKELIHOOD = 1e-36


class Settings(NamedTuple):
    smoothing: float
    lowest: float
    """With `highest`, the range to which predicted probabilities are clipped."""
    highest: float
    sum_tolerance: float
    scale: float
    """The factor on a gradient."""


def named_after(part: Any, function: Function) -> Function:
    """Tell apart the functions that one factory makes, since machine code is found by name."""
    function.__qualname__ = f"{function.__name__}.{part.__qualname__}"
    return function


@inlined
def is_probability(value: Vector) -> Mask:
    return abs(value - 0.5) <= 0.5 + RANGE_SLACK


@inlined
def clipped(value: Vector, lowest: float, highest: float) -> Vector:
    return at_least(where(value > highest, highest, value), lowest)


@inlined
def _blended(target: Vector, settings: Settings) -> Vector:
    return fma(target, 1 - settings.smoothing, settings.smoothing / 2)


@inlined
def _smoothed(target: Vector, settings: Settings) -> Vector:
    return where(is_probability(target), _blended(clipped(target, 0.0, 1.0), settings), math.nan)


@inlined
def _from_logit(logit: Vector, target: Vector, settings: Settings) -> tuple[Vector, Vector]:
    return binary_crossentropy(logit, _smoothed(target, settings))[0], logit


@inlined
def _slope(logit: Vector, target: Vector, settings: Settings) -> tuple[Vector, Vector]:
    # Swapping the two labels where the logit is positive keeps the digits of a probability that is nearly 1.
    target = _smoothed(target, settings)
    loss, slope = binary_crossentropy(-abs(logit), where(logit > 0, 1 - target, target))
    return loss, where(logit > 0, 0 - slope, slope) * settings.scale


@inlined
def _from_probability(value: Vector, target: Vector, settings: Settings) -> tuple[Vector, Vector]:
    target = _smoothed(target, settings)
    probability = clipped(value, settings.lowest, settings.highest)
    loss = add_surprise(splat(0, value), target, -log(probability))
    loss = add_surprise(loss, 1 - target, where(probability < 1, -log1p(-probability), math.inf))
    return where(is_probability(value), loss, math.nan), value


@inlined
def _squared(value: Vector, target: Vector, settings: Settings) -> tuple[Vector, Vector]:
    return squared_error(value, target)


@inlined
def _sigmoid(logit: Vector, target: Vector, settings: Settings) -> tuple[Vector, Vector]:
    probability = sigmoid(logit)[0]
    return probability, probability


@inlined
def _read(values: Pointer, labels: Pointer, left: int, like: Pointer) -> tuple[Vector, Vector]:
    prefetch(values + READ_AHEAD)
    prefetch(labels + READ_AHEAD)
    return load_some(values, left, like), load_some(labels, left, like)


# Where only the sum is wanted, a run of vectors needs one logarithm, of their product. Each of these gives a
# run's summed losses, or NaN where it cannot vouch for them and the losses must be taken one by one.


@inlined
def _run_of_logits(values: Pointer, labels: Pointer, like: Pointer, settings: Settings) -> Vector:
    shortfall = excess = splat(0, like)
    for at in range(0, _RUN * lanes(like), lanes(like)):
        logit, target = _read(values + at, labels + at, lanes(like), like)
        target = where((target >= 0) & (target <= 1), _blended(target, settings), math.nan)
        shortfall = add_binary_shortfall(shortfall, logit, target)
        # This is Π(1 + decay) − 1, kept apart from its 1 so that small losses stay exact.
        excess = fma(excess + 1, exp(-abs(logit)), excess)
    return shortfall + log1p(excess)


@inlined
def _run_of_probabilities(values: Pointer, labels: Pointer, like: Pointer, settings: Settings) -> Vector:
    likelihood, complement = splat(1, like), splat(0, like)
    for at in range(0, _RUN * lanes(like), lanes(like)):
        value, target = _read(values + at, labels + at, lanes(like), like)
        probability = clipped(value, settings.lowest, settings.highest)
        probability = where(is_probability(value) & ((target == 0) | (target == 1)), probability, math.nan)
        complement = fma(where(target == 1, 1 - probability, probability), likelihood, complement)
        likelihood *= where(target == 1, probability, 1 - probability)
    loss = where(complement < 0.5, -log1p(-complement), -log(likelihood))
    return where((likelihood > _LEAST_LIKELIHOOD) & (splat(settings.smoothing, like) == 0), loss, math.nan)


@inlined
def _run_of_squares(values: Pointer, labels: Pointer, like: Pointer, settings: Settings) -> Vector:
    """It needs no logarithm, and only gains from having nothing to store."""
    squares = splat(0, like)
    for at in range(0, _RUN * lanes(like), lanes(like)):
        squares += squared_error(load_as(values + at, like), load_as(labels + at, like))[0]
    return squares


@inlined
def _no_shortcut(values: Pointer, labels: Pointer, like: Pointer, settings: Settings) -> Vector:
    return splat(math.nan, like)


def _over_units(formula: Any, shortcut: Any = _no_shortcut) -> Callable[..., float]:
    """The kernel that finds every loss and derived value by `formula(value, target, settings)`."""

    def run(
        values: Array, targets: Array, labels: Array, losses: Array, derived: Array, classes: int, options: Any
    ) -> float:
        settings = Settings(*options)
        like = address(losses)
        step, sums = lanes(like), in_double(splat(0, like))
        for start in range(0, values.size, _RUN * step):
            stop = start + _RUN * step
            if stop <= values.size and losses.size == 0:
                loss = shortcut(address(values) + start, address(labels) + start, like, settings)
                if not math.isnan(total(loss)):
                    sums += in_double(loss)
                    continue
            for at in range(start, min(stop, values.size), step):
                left = values.size - at
                value, label = _read(address(values) + at, address(labels) + at, left, like)
                loss, result = formula(value, label, settings)
                sums += in_double(loss if left >= step else where(first_lanes(left, like), loss, 0))
                if losses.size:
                    store_some(address(losses) + at, left, loss)
                if derived.size:
                    store_some(address(derived) + at, left, result)
        return float(total(sums))

    return kernel(named_after(formula, run))


binary_from_logits = _over_units(_from_logit, _run_of_logits)
binary_from_probabilities = _over_units(_from_probability, _run_of_probabilities)
binary_gradient = _over_units(_slope)
squared_errors = _over_units(_squared, _run_of_squares)
sigmoids = _over_units(_sigmoid)


@kernel
def weighted_sum(losses: Array, weights: Array) -> float:
    """The weighted sum of the losses, in which a weight of 0 gives 0 whatever the loss."""
    sums = splat(0, address(weights))
    for at in range(0, losses.size, lanes(address(weights))):
        left, like = losses.size - at, address(weights)
        sums = add_surprise(sums, load_some(like + at, left, like), load_some(address(losses) + at, left, like))
    return float(total(sums))
