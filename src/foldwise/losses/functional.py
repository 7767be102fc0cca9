"""The losses. `reduction="mean"` and `"sum"` give a float, and `"none"` an array of the weighted losses."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from foldwise.arrays import Array
from foldwise.kernels.loss import binary, multiclass
from foldwise.losses.blockwise import Reduction, compute_loss
from foldwise.losses.validation import binary_inputs, categorical_inputs, regression_inputs, set_options, sparse_inputs
from foldwise.threads import even_slices

# The float64 errors of this many values stay in cache.
_ERROR_CHUNK_SIZE = 2**16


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
    inputs = binary_inputs(y_true, y_pred, "y_pred", from_logits)
    set_options(inputs, sample_weight, label_smoothing, ignore_label=ignore_label, eps=eps, from_logits=from_logits)
    kernel = binary.crossentropy_from_logits if from_logits else binary.crossentropy_from_probabilities
    return compute_loss(kernel, inputs, reduction, n_jobs)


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
    inputs = categorical_inputs(y_true, y_pred, "y_pred", from_logits)
    set_options(inputs, sample_weight, label_smoothing, eps=eps, from_logits=from_logits)
    kernel = multiclass.crossentropy_from_logits if from_logits else multiclass.crossentropy_from_probabilities
    return compute_loss(kernel, inputs, reduction, n_jobs)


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
    inputs = sparse_inputs(y_true, y_pred, "y_pred", from_logits)
    set_options(inputs, sample_weight, label_smoothing, ignore_label=ignore_label, eps=eps, from_logits=from_logits)
    kernel = multiclass.crossentropy_from_logits if from_logits else multiclass.crossentropy_from_probabilities
    return compute_loss(kernel, inputs, reduction, n_jobs)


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
    inputs = regression_inputs(y_true, y_pred)
    set_options(inputs, sample_weight)
    return compute_loss(_squared_errors, inputs, reduction, n_jobs)


def _squared_errors(values: Array, targets: Array, labels: Array, losses: Array, *unused: Any) -> float:
    """Plain NumPy behind the signature of a loss kernel, which `kernels.loss.interface` describes."""
    total = 0.0
    with np.errstate(over="ignore", invalid="ignore"):
        for chunk in even_slices(len(values), _ERROR_CHUNK_SIZE):
            out = losses[chunk] if losses.size else None
            errors = np.subtract(values[chunk], labels[chunk], out=out, dtype=np.float64)
            total += float(np.square(errors, out=errors).sum())
    return total
