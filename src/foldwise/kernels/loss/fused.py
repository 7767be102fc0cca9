"""The training loops' losses, each fused with its gradient, in float32 or float64.

A model's outputs are stored as outputs × rows, so a vector's lanes run over rows and a softmax over classes needs no
horizontal operations. Targets have the same layout, and a class label is stored as a float.

To add a loss, see "A loss" in `docs/architecture.md`.
"""

from math import nan
from typing import Final, NamedTuple

from foldwise.kernels.jit.decorators import inlined, subroutine
from foldwise.kernels.loss.formulas import binary_crossentropy, softmax_crossentropy, softmax_gradient
from foldwise.kernels.simd.elementary import exp
from foldwise.kernels.simd.matmul import Matrix
from foldwise.kernels.simd.memory import Pointer, lanes, load, store
from foldwise.kernels.simd.vector import Vector, clamp_min, fma, prefix_mask, reduce_sum, splat, where


class FusedLoss(NamedTuple):
    """Selects a loss at run time, so that one compiled training loop serves them all. Callers only pass it on."""

    code: int


BINARY_CROSSENTROPY: Final[FusedLoss] = FusedLoss(0)
SPARSE_CATEGORICAL_CROSSENTROPY: Final[FusedLoss] = FusedLoss(1)
CATEGORICAL_CROSSENTROPY: Final[FusedLoss] = FusedLoss(2)
SQUARED_ERROR: Final[FusedLoss] = FusedLoss(3)


@inlined
def _elementwise_loss(loss: FusedLoss, output: Vector, target: Vector) -> tuple[Vector, Vector, Vector]:
    """One output's loss, its gradient, and 1 where it predicts the right class.

    The SIMD `exp` wraps around on overflow instead of giving infinity, so a branch that calls it must clamp its
    argument. The SIMD `log` takes only values up to 1.
    """
    if loss.code == BINARY_CROSSENTROPY.code:
        value, gradient = binary_crossentropy(output, target)
        is_wrong = (output > 0) ^ (target > 0.5)
        return value, gradient, where(is_wrong, 0, 1)
    if loss.code == SQUARED_ERROR.code:
        error = output - target
        return error * error, error + error, splat(0, output)
    # A code without a branch must not train on another loss. NaN ends the fit with an error.
    return splat(nan, output), splat(nan, output), splat(0, output)


@inlined
def _independent_outputs(
    loss: FusedLoss, outputs: Pointer, targets: Pointer, stride: int, n_outputs: int, scale: Vector
) -> tuple[Vector, Vector]:
    """For one vector of rows, store the scaled gradients. Returns the means over outputs of loss and accuracy."""
    loss_sum = splat(0, outputs)
    n_correct = splat(0, outputs)
    output_weight = 1 / n_outputs
    for index in range(n_outputs):
        offset = index * stride
        value, gradient, is_correct = _elementwise_loss(loss, load(outputs + offset), load(targets + offset))
        loss_sum += value
        n_correct += is_correct
        store(outputs + offset, gradient * (scale * output_weight))
    return loss_sum * output_weight, n_correct * output_weight


@inlined
def _max_and_argmax(values: Pointer, stride: int, n_classes: int) -> tuple[Vector, Vector]:
    """Each row's maximum over the classes, and the first class that attains it."""
    maximum = load(values)
    argmax = splat(0, values)
    class_index = splat(0, values)
    for index in range(1, n_classes):
        value = load(values + index * stride)
        class_index += 1
        argmax = where(value > maximum, class_index, argmax)
        maximum = clamp_min(maximum, value)
    return maximum, argmax


@inlined
def _softmax_outputs(
    is_sparse: bool, logits: Pointer, targets: Pointer, stride: int, n_classes: int, scale: Vector
) -> tuple[Vector, Vector]:
    """For one vector of rows, store the scaled gradients. Returns the cross-entropy, and 1 where the class is right."""
    max_logit, predicted = _max_and_argmax(logits, stride, n_classes)
    label = load(targets) if is_sparse else _max_and_argmax(targets, stride, n_classes)[1]

    # First pass: sum the loss's terms, and replace each logit by its exponential.
    other_exps = splat(0, logits)
    linear_term = splat(0, logits)
    class_index = splat(0, logits)
    for index in range(n_classes):
        offset = index * stride
        shifted = load(logits + offset) - max_logit
        target = where(label == class_index, 1, 0) if is_sparse else load(targets + offset)
        linear_term = fma(target, -shifted, linear_term)
        exponential = exp(shifted)
        other_exps += where(predicted == class_index, 0, exponential)
        store(logits + offset, exponential)
        class_index += 1

    # Second pass: replace each exponential by the gradient.
    normaliser = scale / (other_exps + 1)
    class_index = splat(0, logits)
    for index in range(n_classes):
        offset = index * stride
        scaled_target = where(label == class_index, scale, 0) if is_sparse else load(targets + offset) * scale
        store(logits + offset, softmax_gradient(load(logits + offset), normaliser, scaled_target))
        class_index += 1
    return softmax_crossentropy(linear_term, other_exps, splat(1, logits)), where(predicted == label, 1, 0)


@subroutine
def loss_and_gradient_in_place(
    loss: FusedLoss, outputs: Matrix, targets: Pointer, weights: Pointer, scale: float, n_outputs: int, n_rows: int
) -> tuple[float, float]:
    """Overwrite `outputs` with `scale` times the gradient of the weighted sum of the rows' losses.

    `targets` has the stride of `outputs`. Returns the weighted sums of the rows' losses and of their accuracies.
    """
    is_sparse = loss.code == SPARSE_CATEGORICAL_CROSSENTROPY.code
    is_softmax = is_sparse or loss.code == CATEGORICAL_CROSSENTROPY.code
    loss_sum = splat(0, weights)
    accuracy_sum = splat(0, weights)
    for row in range(0, n_rows, lanes(weights)):
        weight = load(weights + row)
        block = (outputs.start + row, targets + row, outputs.stride, n_outputs, weight * scale)
        if is_softmax:
            value, accuracy = _softmax_outputs(is_sparse, *block)
        else:
            value, accuracy = _independent_outputs(loss, *block)
        in_bounds = prefix_mask(n_rows - row, weights)
        loss_sum += where(in_bounds, value * weight, 0)
        accuracy_sum += where(in_bounds, accuracy * weight, 0)
    return float(reduce_sum(loss_sum)), float(reduce_sum(accuracy_sum))
