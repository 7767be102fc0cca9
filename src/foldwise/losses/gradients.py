"""Each cross-entropy's gradient with respect to its logits, in their shape.

It is the gradient of what the loss returns under the same options. With `reduction="none"`, each row holds
the gradient of its own loss.
"""

from numpy.typing import ArrayLike

from foldwise.arrays import Floats
from foldwise.kernels.loss import binary, multiclass
from foldwise.losses.blockwise import Reduction, compute_per_value
from foldwise.losses.validation import binary_inputs, categorical_inputs, set_options, sparse_inputs


def binary_crossentropy_gradient(
    y_true: ArrayLike,
    logits: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    label_smoothing: float = 0.0,
    ignore_label: float | None = None,
    reduction: Reduction = "mean",
    n_jobs: int | None = -1,
) -> Floats:
    """sigmoid(logits) − y_true, weighted as the loss is.

    >>> binary_crossentropy_gradient([1, 0], [0.0, 0.0])
    array([-0.25,  0.25])
    """
    inputs = binary_inputs(y_true, logits, "logits", from_logits=True)
    set_options(inputs, sample_weight, label_smoothing, ignore_label=ignore_label)
    return compute_per_value(binary.crossentropy_gradient, inputs, reduction, n_jobs)


def categorical_crossentropy_gradient(
    y_true: ArrayLike,
    logits: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    label_smoothing: float = 0.0,
    reduction: Reduction = "mean",
    n_jobs: int | None = -1,
) -> Floats:
    """softmax(logits) − y_true, weighted as the loss is.

    >>> categorical_crossentropy_gradient([[0.25, 0.75]], [[3.0, 3.0]])
    array([[ 0.25, -0.25]])
    """
    inputs = categorical_inputs(y_true, logits, "logits", from_logits=True)
    set_options(inputs, sample_weight, label_smoothing)
    return compute_per_value(multiclass.crossentropy_gradient, inputs, reduction, n_jobs)


def sparse_categorical_crossentropy_gradient(
    y_true: ArrayLike,
    logits: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    label_smoothing: float = 0.0,
    ignore_label: int | None = None,
    reduction: Reduction = "mean",
    n_jobs: int | None = -1,
) -> Floats:
    """softmax(logits), minus 1 at each row's label, weighted as the loss is.

    >>> sparse_categorical_crossentropy_gradient([1], [[3.0, 3.0]])
    array([[ 0.5, -0.5]])
    """
    inputs = sparse_inputs(y_true, logits, "logits", from_logits=True)
    set_options(inputs, sample_weight, label_smoothing, ignore_label=ignore_label)
    return compute_per_value(multiclass.crossentropy_gradient, inputs, reduction, n_jobs)
