"""The losses. `reduction="mean"` and `"sum"` give a float, and `"none"` an array of the weighted losses."""

from typing import Any

from numpy.typing import ArrayLike

from foldwise.kernels.loss import class_losses, unit_losses
from foldwise.losses.arguments import binary_job, categorical_job, configure, sparse_job, squared_job
from foldwise.losses.job import Reduction

_BINARY = unit_losses.binary_from_probabilities, unit_losses.binary_from_logits
_OVER_CLASSES = class_losses.crossentropy_from_probabilities, class_losses.crossentropy_from_logits


def binary_crossentropy(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    from_logits: bool = False,
    sample_weight: ArrayLike | None = None,
    label_smoothing: float = 0.0,
    ignore_label: float | None = None,
    eps: float = 0.0,
    reduction: Reduction = "mean",
    n_jobs: int | None = -1,
) -> Any:
    """−t·ln p − (1 − t)·ln(1 − p) for each target t in [0, 1] and probability p. The two have the same shape.

    >>> round(binary_crossentropy([1, 0, 1, 1, 0], [0.7, 0.45, 0.9, 0.5, 0.3]), 6)
    0.421939
    """
    job = binary_job(y_true, y_pred, "y_pred", from_logits)
    configure(job, sample_weight, n_jobs, label_smoothing, ignore_label, eps, from_logits)
    return job.loss(_BINARY[bool(from_logits)], reduction)


def categorical_crossentropy(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    from_logits: bool = False,
    sample_weight: ArrayLike | None = None,
    label_smoothing: float = 0.0,
    eps: float = 0.0,
    reduction: Reduction = "mean",
    n_jobs: int | None = -1,
) -> Any:
    """−Σ t·ln p for each row of one-hot or soft targets t and probabilities p, both of shape (…, classes).

    >>> round(categorical_crossentropy([[0, 1], [0.5, 0.5]], [[0.2, 0.8], [0.5, 0.5]]), 6)
    0.458145
    """
    job = categorical_job(y_true, y_pred, "y_pred", from_logits)
    configure(job, sample_weight, n_jobs, label_smoothing, None, eps, from_logits)
    return job.loss(_OVER_CLASSES[bool(from_logits)], reduction)


def sparse_categorical_crossentropy(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    from_logits: bool = False,
    sample_weight: ArrayLike | None = None,
    label_smoothing: float = 0.0,
    ignore_label: int | None = None,
    eps: float = 0.0,
    reduction: Reduction = "mean",
    n_jobs: int | None = -1,
) -> Any:
    """−ln p[label] for each row of probabilities p, of shape (…, classes). Labels have shape (…) and count from 0.

    >>> sparse_categorical_crossentropy([0, 1], [[1e4, -1e4], [1e4, -1e4]], from_logits=True, reduction="none")
    array([    0., 20000.])
    """
    job = sparse_job(y_true, y_pred, "y_pred", from_logits)
    configure(job, sample_weight, n_jobs, label_smoothing, ignore_label, eps, from_logits)
    return job.loss(_OVER_CLASSES[bool(from_logits)], reduction)


def mean_squared_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean",
    n_jobs: int | None = -1,
) -> Any:
    """(y_pred − y_true)² for each pair of numbers, in float64. The two have the same shape.

    >>> mean_squared_error([1, 2, 3], [1, 2, 6])
    3.0
    """
    return configure(squared_job(y_true, y_pred), sample_weight, n_jobs).loss(unit_losses.squared_errors, reduction)
