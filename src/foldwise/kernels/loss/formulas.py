"""Numerically stable pieces of the cross-entropies, on vectors. They do not depend on any memory layout.

With logit z and target t, the binary cross-entropy is (max(z, 0) − t·z) + ln(1 + exp(−|z|)).

With logits zᵢ, their maximum m and targets tᵢ, the softmax cross-entropy is Σ tᵢ·(m − zᵢ) + (Σ tᵢ)·ln(1 + other_exps).
`other_exps` is Σ exp(zᵢ − m) over all classes but the most probable one, whose term is exactly 1. Keeping that 1 out
of the sum lets `log1p` give small losses to full precision.

In both formulas the first part is called the *linear term*.
"""

from foldwise.kernels.jit.decorators import inlined
from foldwise.kernels.simd.elementary import log1p, sigmoid
from foldwise.kernels.simd.vector import Vector, fma, where


@inlined
def add_weighted(total: Vector, weight: Vector, value: Vector) -> Vector:
    """total + weight·value, where a weight of 0 adds nothing even if the value is infinite or NaN."""
    return where(weight == 0, total, fma(weight, value, total))


@inlined
def add_binary_linear_term(total: Vector, logit: Vector, target: Vector) -> Vector:
    """total + max(logit, 0) − target·logit, in a form that also holds for infinite logits."""
    return add_weighted(total, where(logit < 0, -target, 1 - target), logit)


@inlined
def binary_crossentropy(logit: Vector, target: Vector) -> tuple[Vector, Vector]:
    """The loss of one sigmoid output, and its gradient with respect to the logit."""
    probability, exponential = sigmoid(logit)
    return add_binary_linear_term(log1p(exponential), logit, target), probability - target


@inlined
def softmax_crossentropy(linear_term: Vector, other_exps: Vector, target_sum: Vector) -> Vector:
    return fma(target_sum, log1p(other_exps), linear_term)


@inlined
def softmax_gradient(exponential: Vector, normaliser: Vector, target: Vector) -> Vector:
    """The gradient with respect to logit z, given exp(z − m) and `normaliser` = Σ tᵢ / (1 + other_exps)."""
    return fma(exponential, normaliser, -target)
