"""The kernels behind the public categorical cross-entropies and the softmax.

`interface` describes how they are called, and `formulas` defines `other_exps` and the linear term.
"""

import math
from collections.abc import Callable
from typing import Any

from foldwise.kernels.jit.decorators import inlined, with_unique_name
from foldwise.kernels.loss.formulas import add_weighted, softmax_crossentropy, softmax_gradient
from foldwise.kernels.loss.interface import LossOptions, clip, is_probability
from foldwise.kernels.loss.row_groups import (
    RowGroup,
    load_targets,
    load_values,
    max_over_classes,
    rowwise_kernel,
    store_results,
    sum_over_classes,
    value_at_label,
)
from foldwise.kernels.simd.elementary import exp, log, log1p
from foldwise.kernels.simd.memory import lanes
from foldwise.kernels.simd.vector import Vector, clamp_min, fma, splat, where


@sum_over_classes
@inlined
def _sum_exps_and_count_maxima(logit: Vector, target: Vector, max_logit: Vector) -> tuple[Vector, Vector]:
    shifted = logit - max_logit
    is_maximum = shifted == 0
    return where(is_maximum, 0, exp(shifted)), where(is_maximum, 1, 0)


@sum_over_classes
@inlined
def _sum_and_count_invalid(probability: Vector, target: Vector, unused: None) -> tuple[Vector, Vector]:
    return probability, where(is_probability(probability), 0, 1)


@inlined
def _max_and_other_exps(group: RowGroup) -> tuple[Vector, Vector]:
    """Each row's largest logit and its `other_exps`, which is NaN if the row has no softmax."""
    max_logit = max_over_classes(group)
    exps_below_maximum, n_maxima = _sum_exps_and_count_maxima(group, max_logit)
    return max_logit, exps_below_maximum + (n_maxima - 1)


def _weighted_by_targets(term: Any) -> Callable[[RowGroup, LossOptions, Any], tuple[Vector, Vector]]:
    """Turn `term(value, extra)` into `f(group, options, extra) -> (Σ t·term, Σ t)`, for the smoothed targets t.

    The first sum is NaN where the targets are not a probability distribution.
    """

    def weighted_terms(value: Vector, target: Vector, extra: Any) -> tuple[Vector, Vector]:
        weighted = add_weighted(splat(0, value), clamp_min(target, 0), term(value, extra))
        return weighted, where(is_probability(target), target, math.nan)

    def unweighted_terms(value: Vector, target: Vector, extra: Any) -> tuple[Vector, Vector]:
        return term(value, extra), value

    sum_weighted = sum_over_classes(inlined(with_unique_name(weighted_terms, term)))
    sum_unweighted = sum_over_classes(inlined(with_unique_name(unweighted_terms, term)))

    def sum_smoothed(group: RowGroup, options: LossOptions, extra: Any) -> tuple[Vector, Vector]:
        if group.has_class_indices:
            total = term(value_at_label(group), extra)
            target_sum = splat(1, group.values)
        else:
            total, target_sum = sum_weighted(group, extra)
        is_valid = (abs(target_sum - 1) <= options.sum_tolerance) & (total == total)
        if options.label_smoothing > 0:
            target_weight = splat(1 - options.label_smoothing, total)
            uniform_part = sum_unweighted(group, extra)[0] * (options.label_smoothing / group.n_classes)
            total = add_weighted(uniform_part, target_weight, total)
            target_sum = fma(target_sum - 1, target_weight, 1)
        return where(is_valid, total, math.nan), target_sum

    return inlined(with_unique_name(sum_smoothed, term))


@_weighted_by_targets
@inlined
def _linear_term(logit: Vector, max_logit: Vector) -> Vector:
    return max_logit - logit


@_weighted_by_targets
@inlined
def _negative_log_likelihood(probability: Vector, options: LossOptions) -> Vector:
    # Subtracting from 0, unlike negating, gives +0.0 for a probability of 1.
    return 0 - log(clip(probability, options.min_probability, options.max_probability))


@rowwise_kernel
@inlined
def crossentropy_from_logits(group: RowGroup, options: LossOptions) -> Vector:
    max_logit, other_exps = _max_and_other_exps(group)
    linear_term, target_sum = _linear_term(group, options, max_logit)
    return softmax_crossentropy(linear_term, other_exps, target_sum)


@rowwise_kernel
@inlined
def crossentropy_from_probabilities(group: RowGroup, options: LossOptions) -> Vector:
    probability_sum, n_invalid = _sum_and_count_invalid(group, None)
    loss, _ = _negative_log_likelihood(group, options, options)
    is_valid = (abs(probability_sum - 1) <= options.sum_tolerance) & (n_invalid == 0)
    return where(is_valid, loss, math.nan)


@rowwise_kernel
@inlined
def crossentropy_gradient(group: RowGroup, options: LossOptions) -> Vector:
    max_logit, other_exps = _max_and_other_exps(group)
    linear_term, target_sum = _linear_term(group, options, max_logit)
    normaliser = target_sum / (other_exps + 1)
    smoothing = options.label_smoothing
    for offset in range(0, group.size, lanes(group.values)):
        exponential = exp(load_values(group, offset) - max_logit)
        target = fma(load_targets(group, offset), 1 - smoothing, smoothing / group.n_classes)
        # For a class with p > ½, compute p − t as (p − 1) − (t − 1), which avoids cancellation when both are near 1.
        is_dominant = exponential > other_exps
        numerator = where(is_dominant, -other_exps, exponential)
        gradient = softmax_gradient(numerator, normaliser, where(is_dominant, target - target_sum, target))
        store_results(group, offset, gradient * options.gradient_scale)
    return softmax_crossentropy(linear_term, other_exps, target_sum)


# These two have no loss. They return `other_exps` in its place, since that is NaN for exactly the invalid rows.


@rowwise_kernel
@inlined
def softmax(group: RowGroup, options: LossOptions) -> Vector:
    max_logit, other_exps = _max_and_other_exps(group)
    for offset in range(0, group.size, lanes(group.values)):
        exponential = exp(load_values(group, offset) - max_logit)
        store_results(group, offset, exponential / (other_exps + 1))
    return other_exps


@rowwise_kernel
@inlined
def log_softmax(group: RowGroup, options: LossOptions) -> Vector:
    max_logit, other_exps = _max_and_other_exps(group)
    log_sum_exp = log1p(other_exps)
    for offset in range(0, group.size, lanes(group.values)):
        shifted = load_values(group, offset) - max_logit
        store_results(group, offset, shifted - log_sum_exp)
    return other_exps
