"""The kernels behind the public binary cross-entropy and its gradient. `interface` describes how they are called."""

import math
from typing import Any

from foldwise.arrays import Array
from foldwise.kernels.jit.decorators import inlined, kernel, with_unique_name
from foldwise.kernels.loss.formulas import add_binary_linear_term, add_weighted, binary_crossentropy
from foldwise.kernels.loss.interface import PREFETCH_DISTANCE, LossKernel, LossOptions, clip, is_probability
from foldwise.kernels.simd.elementary import exp, log, log1p
from foldwise.kernels.simd.memory import Pointer, address, lanes, load_partial, prefetch, store_partial
from foldwise.kernels.simd.vector import Vector, fma, fold_to_float64, prefix_mask, reduce_sum, splat, where

_VECTORS_PER_CHUNK = 32
# Above this, a product of probabilities has lost no precision to underflow, even in float32.
_MIN_LIKELIHOOD = 1e-36


@inlined
def _smooth(target: Vector, options: LossOptions) -> Vector:
    return fma(target, 1 - options.label_smoothing, options.label_smoothing / 2)


@inlined
def _check_and_smooth(target: Vector, options: LossOptions) -> Vector:
    """The smoothed target, or NaN if the target is not a probability."""
    return where(is_probability(target), _smooth(clip(target, 0.0, 1.0), options), math.nan)


@inlined
def _load_pair(values: Pointer, labels: Pointer, count: int, like: Pointer) -> tuple[Vector, Vector]:
    prefetch(values + PREFETCH_DISTANCE)
    prefetch(labels + PREFETCH_DISTANCE)
    return load_partial(values, count, like), load_partial(labels, count, like)


# Each formula returns the loss and the value for `out`. One that has nothing for `out` returns its input.


@inlined
def _loss_from_logit(logit: Vector, target: Vector, options: LossOptions) -> tuple[Vector, Vector]:
    loss, _ = binary_crossentropy(logit, _check_and_smooth(target, options))
    return loss, logit


@inlined
def _loss_from_probability(value: Vector, target: Vector, options: LossOptions) -> tuple[Vector, Vector]:
    target = _check_and_smooth(target, options)
    probability = clip(value, options.min_probability, options.max_probability)
    loss = add_weighted(splat(0, value), target, -log(probability))
    loss = add_weighted(loss, 1 - target, where(probability < 1, -log1p(-probability), math.inf))
    return where(is_probability(value), loss, math.nan), value


@inlined
def _loss_and_gradient(logit: Vector, target: Vector, options: LossOptions) -> tuple[Vector, Vector]:
    # Swapping the two classes where the logit is positive avoids cancellation in p − t when both are near 1.
    target = _check_and_smooth(target, options)
    is_swapped = logit > 0
    loss, gradient = binary_crossentropy(-abs(logit), where(is_swapped, 1 - target, target))
    return loss, where(is_swapped, 0 - gradient, gradient) * options.gradient_scale


# When only the sum of the losses is needed, a chunk takes one logarithm of a product, in place of one for each vector.
# Each of these fast paths returns a chunk's summed losses, or NaN if they must be computed one by one after all.


@inlined
def _chunk_sum_from_logits(values: Pointer, labels: Pointer, like: Pointer, options: LossOptions) -> Vector:
    linear_term = splat(0, like)
    # Π(1 + exp(−|logit|)) − 1. Leaving out the 1 keeps the precision of small losses.
    product_minus_one = splat(0, like)
    for offset in range(0, _VECTORS_PER_CHUNK * lanes(like), lanes(like)):
        logit, target = _load_pair(values + offset, labels + offset, lanes(like), like)
        target = where((target >= 0) & (target <= 1), _smooth(target, options), math.nan)
        linear_term = add_binary_linear_term(linear_term, logit, target)
        product_minus_one = fma(product_minus_one + 1, exp(-abs(logit)), product_minus_one)
    return linear_term + log1p(product_minus_one)


@inlined
def _chunk_sum_from_probabilities(values: Pointer, labels: Pointer, like: Pointer, options: LossOptions) -> Vector:
    """Handles only labels of 0 or 1, without smoothing."""
    likelihood = splat(1, like)
    # 1 − likelihood, accumulated separately to keep the precision of small losses.
    complement = splat(0, like)
    for offset in range(0, _VECTORS_PER_CHUNK * lanes(like), lanes(like)):
        value, target = _load_pair(values + offset, labels + offset, lanes(like), like)
        is_handled = is_probability(value) & ((target == 0) | (target == 1))
        probability = where(is_handled, clip(value, options.min_probability, options.max_probability), math.nan)
        complement = fma(where(target == 1, 1 - probability, probability), likelihood, complement)
        likelihood *= where(target == 1, probability, 1 - probability)
    loss = where(complement < 0.5, -log1p(-complement), -log(likelihood))
    is_accurate = (likelihood > _MIN_LIKELIHOOD) & (splat(options.label_smoothing, like) == 0)
    return where(is_accurate, loss, math.nan)


@inlined
def _no_fast_path(values: Pointer, labels: Pointer, like: Pointer, options: LossOptions) -> Vector:
    return splat(math.nan, like)


def _elementwise_kernel(formula: Any, chunk_sum: Any = _no_fast_path) -> LossKernel:
    """The kernel that applies `formula(value, label, options)` to every element."""

    def run(
        values: Array, targets: Array, labels: Array, losses: Array, out: Array, n_classes: int, option_values: Any
    ) -> float:
        options = LossOptions(*option_values)
        like = address(losses)
        n_lanes = lanes(like)
        total = fold_to_float64(splat(0, like))
        for start in range(0, values.size, _VECTORS_PER_CHUNK * n_lanes):
            stop = start + _VECTORS_PER_CHUNK * n_lanes
            if stop <= values.size and losses.size == 0:
                loss = chunk_sum(address(values) + start, address(labels) + start, like, options)
                if not math.isnan(reduce_sum(loss)):
                    total += fold_to_float64(loss)
                    continue
            for offset in range(start, min(stop, values.size), n_lanes):
                remaining = values.size - offset
                value, label = _load_pair(address(values) + offset, address(labels) + offset, remaining, like)
                loss, result = formula(value, label, options)
                total += fold_to_float64(loss if remaining >= n_lanes else where(prefix_mask(remaining, like), loss, 0))
                if losses.size:
                    store_partial(address(losses) + offset, remaining, loss)
                if out.size:
                    store_partial(address(out) + offset, remaining, result)
        return float(reduce_sum(total))

    return kernel(with_unique_name(run, formula))


crossentropy_from_logits = _elementwise_kernel(_loss_from_logit, _chunk_sum_from_logits)
crossentropy_from_probabilities = _elementwise_kernel(_loss_from_probability, _chunk_sum_from_probabilities)
crossentropy_gradient = _elementwise_kernel(_loss_and_gradient)
