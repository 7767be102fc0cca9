"""From a loss's arguments to `LossInputs`. Shapes and options are checked here, and the kernels check the numbers.

`name` is the name of the predictions' argument in messages: "y_pred" for a loss, and "logits" for a gradient.
"""

import math
import warnings
from numbers import Real
from typing import Any

import numpy as np

from foldwise.arguments import check_between
from foldwise.arrays import Array
from foldwise.errors import InputError
from foldwise.kernels.loss.interface import LossOptions
from foldwise.losses import invalid_rows
from foldwise.losses.inputs import FLOAT64, LossInputs, working_dtype
from foldwise.losses.invalid_rows import ArgumentCheck
from foldwise.probabilities import as_numeric_array, format_entry, is_probability, sum_tolerance

_LABEL_HINT = "Number the classes from 0, as np.unique(y_true, return_inverse=True) does."
# Kernels hold labels as floats, so more classes than this need float64.
_FLOAT32_MAX_EXACT_INTEGER = 2**24
# For a smaller eps, 1 − eps would round to 1 in float32.
_FLOAT32_MIN_EPS = 1e-7


def binary_inputs(y_true: Any, y_pred: Any, name: str, from_logits: bool) -> LossInputs:
    labels = as_numeric_array("y_true", y_true, _LABEL_HINT)
    values = as_numeric_array(name, y_pred)
    if labels.shape != values.shape:
        hint = "Reshape one to match the other."
        if labels.shape == values.shape[:-1] and values.shape[-1] > 1:
            hint = f"For a column per class use sparse_categorical_crossentropy, or of two pass {name}[..., 1]."
        raise _shape_mismatch(labels, values, name, hint)
    checks = (
        ArgumentCheck("y_true", invalid_rows.binary_target_error),
        ArgumentCheck(name, None if from_logits else invalid_rows.probability_error),
    )
    return LossInputs(values, values.shape, working_dtype(values), checks, labels=labels)


def regression_inputs(y_true: Any, y_pred: Any) -> LossInputs:
    labels = as_numeric_array("y_true", y_true)
    values = as_numeric_array("y_pred", y_pred)
    if labels.shape != values.shape:
        raise _shape_mismatch(labels, values, "y_pred", "Reshape one to match the other.")
    checks = (ArgumentCheck("y_pred"), ArgumentCheck("y_true", invalid_rows.infinity_error))
    return LossInputs(values, values.shape, FLOAT64, checks, labels=labels)


def categorical_inputs(y_true: Any, y_pred: Any, name: str, from_logits: bool) -> LossInputs:
    target_check = ArgumentCheck("y_true", invalid_rows.target_distribution_error)
    inputs = _multiclass_inputs(y_pred, name, from_logits, target_check)
    targets = as_numeric_array("y_true", y_true, f"For labels use sparse_categorical_crossentropy. {_LABEL_HINT}")
    if targets.shape != inputs.values.shape:
        hint = "Each needs a row for every example and a column for every class."
        if _has_one_label_per_row(targets, inputs):
            hint = "For integer labels use sparse_categorical_crossentropy, or convert them with one_hot."
        raise _shape_mismatch(targets, inputs.values, name, hint)
    inputs.targets = targets
    return inputs


def sparse_inputs(y_true: Any, y_pred: Any, name: str, from_logits: bool) -> LossInputs:
    label_check = ArgumentCheck("y_true", invalid_rows.class_label_error)
    inputs = _multiclass_inputs(y_pred, name, from_logits, label_check)
    labels = as_numeric_array("y_true", y_true, _LABEL_HINT)
    if not _has_one_label_per_row(labels, inputs):
        hint = "Classes go on the last axis."
        if labels.shape == inputs.values.shape:
            hint = "For one-hot or soft targets use categorical_crossentropy; for one probability a row, "
            hint += "binary_crossentropy."
        raise InputError(
            f"y_true has shape {labels.shape}, but {name} of shape {inputs.values.shape} needs a label for each row, "
            f"in shape {inputs.loss_shape}. {hint}"
        )
    inputs.labels = labels.reshape(inputs.loss_shape)
    if inputs.row_size > _FLOAT32_MAX_EXACT_INTEGER:
        inputs.dtype = FLOAT64
    return inputs


def set_options(
    inputs: LossInputs,
    sample_weight: Any,
    label_smoothing: float = 0.0,
    *,
    ignore_label: float | None = None,
    eps: float = 0.0,
    from_logits: bool = True,
) -> None:
    """Validate the options that the losses have in common, and store them in `inputs`."""
    label_smoothing = check_between("label_smoothing", label_smoothing, 0, 1)
    eps = check_between("eps", eps, 0, 0.5)
    if eps and from_logits:
        raise InputError("eps clips probabilities, and logits need no clipping. Leave out eps or from_logits.")
    if ignore_label is not None and not (isinstance(ignore_label, Real) and math.isfinite(ignore_label)):
        raise InputError(f"ignore_label must be one finite number, such as -100, not {ignore_label!r}.")
    if 0 < eps < _FLOAT32_MIN_EPS:
        inputs.dtype = FLOAT64
    max_probability = min(1 - eps, math.nextafter(1, 0)) if eps else 1.0
    inputs.options = LossOptions(label_smoothing, eps, max_probability, sum_tolerance(inputs.row_size))
    inputs.ignore_label = ignore_label
    if sample_weight is not None:
        inputs.weights = _broadcast_weights(_check_weights(sample_weight), inputs.loss_shape)


def _multiclass_inputs(y_pred: Any, name: str, from_logits: bool, y_true_check: ArgumentCheck) -> LossInputs:
    values = as_numeric_array(name, y_pred)
    if values.ndim == 0 or values.shape[-1] < 2:
        raise InputError(
            f"{name} has shape {values.shape}, but its last axis must hold two classes or more. "
            "For one probability or logit a row, use binary_crossentropy."
        )
    if from_logits and _look_like_probabilities(values):
        # Any numbers are valid logits, so this can only be a warning. The stack level is that of the user's call.
        message = f"{name} is taken as logits, but its rows look like probabilities. Is softmax applied twice?"
        warnings.warn(message, UserWarning, stacklevel=4)
    find_error = invalid_rows.class_logits_error if from_logits else invalid_rows.predicted_distribution_error
    checks = (y_true_check, ArgumentCheck(name, find_error))
    return LossInputs(values, values.shape[:-1], working_dtype(values), checks)


def _look_like_probabilities(logits: Array) -> bool:
    """Whether the first eight rows are probability distributions. The cheapest tests come first."""
    if not (logits.size and 0 < logits.item(0) < 1 and 0 < logits.item(1) < 1):
        return False
    first_row = logits[(0,) * (logits.ndim - 1)]
    if not (first_row.min() >= 0 and abs(first_row.sum(dtype=FLOAT64) - 1) < 1e-5):
        return False
    n_classes = logits.shape[-1]
    rows = logits.flat[: 8 * n_classes].reshape(-1, n_classes)
    return bool(is_probability(rows).all() and np.allclose(rows.sum(axis=1, dtype=FLOAT64), 1))


def _has_one_label_per_row(y_true: Array, inputs: LossInputs) -> bool:
    return y_true.shape in (inputs.loss_shape, (*inputs.loss_shape, 1))


def _shape_mismatch(y_true: Array, values: Array, name: str, hint: str) -> InputError:
    return InputError(f"y_true has shape {y_true.shape} and {name} {values.shape}, but they must be the same. {hint}")


def _check_weights(sample_weight: Any) -> Array:
    weights = as_numeric_array("sample_weight", sample_weight)
    if weights.size and not (weights.min() >= 0 and weights.max() < math.inf):
        is_valid = (weights >= 0) & (weights < math.inf)
        index = tuple(np.argwhere(~is_valid)[0])
        entry = format_entry("sample_weight", index)
        raise InputError(f"{entry} is {weights[index]}, but a weight is finite and at least 0.")
    return weights


def _broadcast_weights(weights: Array, loss_shape: tuple[int, ...]) -> Array:
    """Unlike in NumPy, weights align with the *leading* axes, so that a sample's weight covers all its outputs."""
    if weights.shape == loss_shape:
        return weights
    if weights.ndim == len(loss_shape) > 1:
        is_aligned = all(size in (1, full) for size, full in zip(weights.shape, loss_shape, strict=True))
    else:
        is_aligned = weights.ndim > 0 and weights.shape == loss_shape[: weights.ndim]
    if not is_aligned:
        raise InputError(
            f"sample_weight has shape {weights.shape}, but the losses have shape {loss_shape}. "
            "Give a weight for each row. To weigh classes, pass class_weights[y_true]."
        )
    trailing_axes = (1,) * (len(loss_shape) - weights.ndim)
    return np.broadcast_to(weights.reshape(weights.shape + trailing_axes), loss_shape)
