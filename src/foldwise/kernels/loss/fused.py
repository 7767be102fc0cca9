"""Each loss, fused with its gradient and computed from logits, in either precision.

Logits lie unit by unit with the rows contiguous, so a vector's lanes run over rows and a softmax over
classes is element-wise. Targets lie the same way; a class label is stored as a float. The formulas at the
top know nothing of this layout, and also serve `foldwise.losses`.
"""

from foldwise.kernels.jit.decorators import inlined, subroutine
from foldwise.kernels.simd.elementary import exp, log1p, sigmoid
from foldwise.kernels.simd.memory import Pointer, lanes, load, store
from foldwise.kernels.simd.tiles import Matrix
from foldwise.kernels.simd.vector import Mask, Vector, at_least, first_lanes, fma, splat, total, where

BINARY, SPARSE, CATEGORICAL, SQUARED = range(4)


@inlined
def add_surprise(so_far: Vector, target: Vector, surprise: Vector) -> Vector:
    """so_far + target·surprise, where what never happens costs nothing, even if its surprise is infinite."""
    return where(target == 0, so_far, fma(target, surprise, so_far))


@inlined
def add_binary_shortfall(so_far: Vector, logit: Vector, target: Vector) -> Vector:
    """Add what a sigmoid unit's loss holds beyond ln(1 + e^−|logit|): the price of leaning the wrong way."""
    return add_surprise(so_far, where(logit < 0, -target, 1 - target), logit)


@inlined
def binary_crossentropy(logit: Vector, target: Vector) -> tuple[Vector, Vector]:
    """The loss of one sigmoid unit, and its slope in the logit."""
    probability, decay = sigmoid(logit)
    return add_binary_shortfall(log1p(decay), logit, target), probability - target


@inlined
def squared_error(prediction: Vector, target: Vector) -> tuple[Vector, Vector]:
    """The loss of one linear unit, and its slope in the prediction."""
    error = prediction - target
    return error * error, error + error


@inlined
def class_odds(shifted: Vector, is_top: Mask) -> tuple[Vector, Vector]:
    """A class's odds against the likeliest, from its logit less the largest, and what it adds to `others`.

    The likeliest class adds exactly 1 to the normaliser. Summing the others apart keeps small losses exact.
    """
    odds = exp(shifted)
    return odds, where(is_top, 0, odds)


@inlined
def softmax_crossentropy(shortfall: Vector, others: Vector, mass: Vector) -> Vector:
    """The loss of targets that sum to `mass`, and weigh the logits' distances from the largest to `shortfall`."""
    return fma(mass, log1p(others), shortfall)


@inlined
def softmax_slope(odds: Vector, share: Vector, target: Vector) -> Vector:
    """That loss's slope in one logit, where `share` is `mass` over the normaliser."""
    return fma(odds, share, -target)


@inlined
def _separate_units(
    loss: int, logits: Pointer, targets: Pointer, stride: int, units: int, scale: Vector
) -> tuple[Vector, Vector]:
    """The mean over units of a loss that takes each on its own, and the share of them that are right."""
    losses = hits = splat(0, logits)
    share = 1 / units
    for unit in range(units):
        logit, target = load(logits + unit * stride), load(targets + unit * stride)
        if loss == BINARY:
            value, slope = binary_crossentropy(logit, target)
            hits += where((logit > 0) ^ (target > 0.5), 0, 1)
        else:
            value, slope = squared_error(logit, target)
        losses += value
        store(logits + unit * stride, slope * (scale * share))
    return losses * share, hits * share


@inlined
def _largest(values: Pointer, stride: int, units: int) -> tuple[Vector, Vector]:
    """Each row's largest value, and the first unit that has it."""
    top = load(values)
    leader = position = splat(0, values)
    for unit in range(1, units):
        value = load(values + unit * stride)
        position += 1
        leader = where(value > top, position, leader)
        top = at_least(top, value)
    return top, leader


@inlined
def _softmax(
    loss: int, logits: Pointer, targets: Pointer, stride: int, units: int, scale: Vector
) -> tuple[Vector, Vector]:
    """Cross-entropy over all units, and whether the likeliest class is the right one."""
    top, guess = _largest(logits, stride, units)
    label = load(targets) if loss == SPARSE else _largest(targets, stride, units)[1]
    others = shortfall = position = splat(0, logits)
    for unit in range(units):
        shifted = load(logits + unit * stride) - top
        target = where(label == position, 1, 0) if loss == SPARSE else load(targets + unit * stride)
        shortfall = fma(target, -shifted, shortfall)
        odds, other = class_odds(shifted, guess == position)
        others += other
        store(logits + unit * stride, odds)
        position += 1
    share = scale / (others + 1)
    position = splat(0, logits)
    for unit in range(units):
        pull = where(label == position, scale, 0) if loss == SPARSE else load(targets + unit * stride) * scale
        store(logits + unit * stride, softmax_slope(load(logits + unit * stride), share, pull))
        position += 1
    return softmax_crossentropy(shortfall, others, splat(1, logits)), where(guess == label, 1, 0)


@subroutine
def replace_logits_by_gradient(
    loss: int, logits: Matrix, targets: Pointer, weights: Pointer, scale: float, units: int, rows: int
) -> tuple[float, float]:
    """Overwrite the logits with `scale` times the gradient of the weighted sum of the rows' losses.

    `targets` has the stride of `logits`. Returns the weighted sums of the losses and of the right answers.
    """
    losses = hits = splat(0, weights)
    for row in range(0, rows, lanes(weights)):
        weight = load(weights + row)
        block = (loss, logits.start + row, targets + row, logits.stride, units, weight * scale)
        value, hit = _softmax(*block) if loss == SPARSE or loss == CATEGORICAL else _separate_units(*block)  # noqa: SIM109
        real = first_lanes(rows - row, weights)
        losses += where(real, value * weight, 0)
        hits += where(real, hit * weight, 0)
    return float(total(losses)), float(total(hits))
