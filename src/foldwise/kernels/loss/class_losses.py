"""The public losses over classes, and the softmax. `unit_losses` describes how the kernels are called."""

import math
from collections.abc import Callable
from typing import Any

from foldwise.kernels.jit.decorators import inlined
from foldwise.kernels.loss.fused import add_surprise, class_odds, softmax_crossentropy, softmax_slope
from foldwise.kernels.loss.row_groups import Group, labelled_value, largest, over_rows, summed, target_at
from foldwise.kernels.loss.unit_losses import Settings, clipped, is_probability, named_after
from foldwise.kernels.simd.elementary import exp, log, log1p
from foldwise.kernels.simd.memory import lanes
from foldwise.kernels.simd.streaming import load_some, store_some
from foldwise.kernels.simd.vector import Vector, at_least, fma, splat, where


@summed
@inlined
def _odds_and_ties(logit: Vector, target: Vector, top: Vector) -> tuple[Vector, Vector]:
    return class_odds(logit - top, logit - top == 0)[1], where(logit - top == 0, 1, 0)


@summed
@inlined
def _mass_and_strays(value: Vector, target: Vector, unused: None) -> tuple[Vector, Vector]:
    return value, where(is_probability(value), 0, 1)


@inlined
def _normaliser(group: Group) -> tuple[Vector, Vector]:
    """The largest logit, and the summed odds of all classes but one that has it. NaN marks a row with no softmax."""
    top = largest(group)
    below, ties = _odds_and_ties(group, top)
    return top, below + (ties - 1)


def _expected(surprise: Any) -> Callable[[Group, Settings, Any], tuple[Vector, Vector]]:
    """The pass that weighs each class's `surprise(value, given)` by its smoothed target, and sums the targets."""

    def weighted(value: Vector, target: Vector, given: Any) -> tuple[Vector, Vector]:
        term = add_surprise(splat(0, value), at_least(target, 0), surprise(value, given))
        return term, where(is_probability(target), target, math.nan)

    def even(value: Vector, target: Vector, given: Any) -> tuple[Vector, Vector]:
        return surprise(value, given), value

    weighted_sum = summed(inlined(named_after(surprise, weighted)))
    even_sum = summed(inlined(named_after(surprise, even)))

    def expect(group: Group, settings: Settings, given: Any) -> tuple[Vector, Vector]:
        if group.has_labels:
            cost, mass = surprise(labelled_value(group), given), splat(1, group.values)
        else:
            cost, mass = weighted_sum(group, given)
        valid = (abs(mass - 1) <= settings.sum_tolerance) & (cost == cost)
        if settings.smoothing > 0:
            kept = splat(1 - settings.smoothing, cost)
            cost = add_surprise(even_sum(group, given)[0] * (settings.smoothing / group.classes), kept, cost)
            mass = fma(mass - 1, kept, 1)
        return where(valid, cost, math.nan), mass

    return inlined(named_after(surprise, expect))


@_expected
@inlined
def _shortfall(logit: Vector, top: Vector) -> Vector:
    return top - logit


@_expected
@inlined
def _information(probability: Vector, settings: Settings) -> Vector:
    return 0 - log(clipped(probability, settings.lowest, settings.highest))


@over_rows
@inlined
def crossentropy_from_logits(group: Group, settings: Settings) -> Vector:
    top, others = _normaliser(group)
    shortfall, mass = _shortfall(group, settings, top)
    return softmax_crossentropy(shortfall, others, mass)


@over_rows
@inlined
def crossentropy_from_probabilities(group: Group, settings: Settings) -> Vector:
    mass, strays = _mass_and_strays(group, None)
    loss = _information(group, settings, settings)[0]
    return where((abs(mass - 1) <= settings.sum_tolerance) & (strays == 0), loss, math.nan)


@over_rows
@inlined
def crossentropy_gradient(group: Group, settings: Settings) -> Vector:
    top, others = _normaliser(group)
    shortfall, mass = _shortfall(group, settings, top)
    share = mass / (others + 1)
    for at in range(0, group.size, lanes(group.values)):
        odds = exp(load_some(group.values + at, group.size - at, group.values) - top)
        target = fma(target_at(group, at), 1 - settings.smoothing, settings.smoothing / group.classes)
        # A class that is nearly certain keeps its digits only when it is measured from 1.
        dominates = odds > others
        slope = softmax_slope(where(dominates, -others, odds), share, where(dominates, target - mass, target))
        store_some(group.derived + at, group.size - at, slope * settings.scale)
    return softmax_crossentropy(shortfall, others, mass)


@over_rows
@inlined
def softmaxes(group: Group, settings: Settings) -> Vector:
    top, others = _normaliser(group)
    for at in range(0, group.size, lanes(group.values)):
        odds = exp(load_some(group.values + at, group.size - at, group.values) - top)
        store_some(group.derived + at, group.size - at, odds / (others + 1))
    return others


@over_rows
@inlined
def log_softmaxes(group: Group, settings: Settings) -> Vector:
    top, others = _normaliser(group)
    excess = log1p(others)
    for at in range(0, group.size, lanes(group.values)):
        shifted = load_some(group.values + at, group.size - at, group.values) - top
        store_some(group.derived + at, group.size - at, shifted - excess)
    return others
