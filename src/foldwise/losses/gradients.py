"""Each cross-entropy's gradient with respect to its logits, in their shape.

It is the gradient of what the loss returns under the same options. With `reduction="none"`, each row holds
the gradient of its own loss.
"""

from numpy.typing import ArrayLike

from foldwise.arrays import Floats
from foldwise.kernels.loss.class_losses import crossentropy_gradient
from foldwise.kernels.loss.unit_losses import binary_gradient
from foldwise.losses.arguments import binary_job, categorical_job, configure, sparse_job
from foldwise.losses.job import Reduction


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
    job = binary_job(y_true, logits, "logits", from_logits=True)
    return configure(job, sample_weight, n_jobs, label_smoothing, ignore_label).derive(binary_gradient, reduction)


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
    job = categorical_job(y_true, logits, "logits", from_logits=True)
    return configure(job, sample_weight, n_jobs, label_smoothing).derive(crossentropy_gradient, reduction)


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
    """softmax(logits), less 1 at each row's label, weighted as the loss is.

    >>> sparse_categorical_crossentropy_gradient([1], [[3.0, 3.0]])
    array([[ 0.5, -0.5]])
    """
    job = sparse_job(y_true, logits, "logits", from_logits=True)
    return configure(job, sample_weight, n_jobs, label_smoothing, ignore_label).derive(crossentropy_gradient, reduction)
