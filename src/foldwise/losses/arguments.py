"""From a call's arguments to a `Job`. Shapes and options are checked here; the kernels check the numbers."""

import math
import warnings
from numbers import Real
from typing import Any

import numpy as np

from foldwise.arrays import Array
from foldwise.errors import InputError
from foldwise.losses import faults
from foldwise.losses.faults import Rule
from foldwise.losses.job import DOUBLE, SINGLE, Job
from foldwise.probabilities import as_numbers, entry, is_probability, sum_tolerance

_LABEL_HINT = "Number the classes from 0, as np.unique(y_true, return_inverse=True) does."
_FLOAT32_WHOLE_NUMBERS = 2**24
_FLOAT32_SMALLEST_EPS = 1e-7


def precision_of(values: Array) -> np.dtype[Any]:
    return SINGLE if values.dtype.kind == "f" and values.itemsize <= 4 else DOUBLE


def binary_job(y_true: Any, y_pred: Any, name: str, from_logits: bool) -> Job:
    labels, values = as_numbers("y_true", y_true, _LABEL_HINT), as_numbers(name, y_pred)
    if labels.shape != values.shape:
        hint = "Reshape one to match the other."
        if labels.shape == values.shape[:-1] and values.shape[-1] > 1:
            hint = f"For a column per class use sparse_categorical_crossentropy, or of two pass {name}[..., 1]."
        raise _unlike_shapes(labels, values, name, hint)
    rules = Rule("y_true", faults.binary_target), Rule(name, faults.any_number if from_logits else faults.probability)
    return Job(values, values.shape, precision_of(values), rules, labels=labels)


def squared_job(y_true: Any, y_pred: Any) -> Job:
    labels, values = as_numbers("y_true", y_true), as_numbers("y_pred", y_pred)
    if labels.shape != values.shape:
        raise _unlike_shapes(labels, values, "y_pred", "Reshape one to match the other.")
    rules = Rule("y_pred", faults.any_number), Rule("y_true", faults.finite)
    return Job(values, values.shape, DOUBLE, rules, labels=labels)


def categorical_job(y_true: Any, y_pred: Any, name: str, from_logits: bool) -> Job:
    job = _class_job(y_pred, name, from_logits, Rule("y_true", faults.target_distribution))
    job.targets = as_numbers("y_true", y_true, "For labels use sparse_categorical_crossentropy. " + _LABEL_HINT)
    if job.targets.shape != job.values.shape:
        hint = "Each needs a row for every example and a column for every class."
        if job.targets.shape in (job.shape, (*job.shape, 1)):
            hint = "For integer labels use sparse_categorical_crossentropy, or convert them with one_hot."
        raise _unlike_shapes(job.targets, job.values, name, hint)
    return job


def sparse_job(y_true: Any, y_pred: Any, name: str, from_logits: bool) -> Job:
    job = _class_job(y_pred, name, from_logits, Rule("y_true", faults.class_number))
    labels = as_numbers("y_true", y_true, _LABEL_HINT)
    if labels.shape != job.shape and labels.shape != (*job.shape, 1):
        hint = "Classes go on the last axis."
        if labels.shape == job.values.shape:
            hint = "For one-hot or soft targets use categorical_crossentropy; for one probability a row, "
            hint += "binary_crossentropy."
        raise InputError(
            f"y_true has shape {labels.shape}, but {name} of shape {job.values.shape} needs a label for each row, "
            f"in shape {job.shape}. {hint}"
        )
    job.labels = labels.reshape(job.shape)
    if job.values.shape[-1] > _FLOAT32_WHOLE_NUMBERS:
        job.precision = DOUBLE
    return job


def _class_job(y_pred: Any, name: str, from_logits: bool, truth: Rule) -> Job:
    values = as_numbers(name, y_pred)
    if values.ndim == 0 or values.shape[-1] < 2:
        raise InputError(
            f"{name} has shape {values.shape}, but its last axis must hold two classes or more. "
            "For one probability or logit a row, use binary_crossentropy."
        )
    if from_logits and values.size and 0 < values.item(0) < 1 and 0 < values.item(1) < 1:
        _warn_if_probabilities(values, name)
    rules = truth, Rule(name, faults.class_logits if from_logits else faults.distribution)
    return Job(values, values.shape[:-1], precision_of(values), rules)


def _warn_if_probabilities(logits: Array, name: str) -> None:
    """Any numbers are valid logits, so a softmax that is applied twice can only be suspected."""
    classes = logits.shape[-1]
    if (row := logits[(0,) * (logits.ndim - 1)]).min() >= 0 and abs(row.sum(dtype=DOUBLE) - 1) < 1e-5:
        rows = logits.flat[: 8 * classes].reshape(-1, classes)
        if is_probability(rows).all() and np.allclose(rows.sum(axis=1, dtype=DOUBLE), 1):
            message = f"{name} is taken as logits, but its rows look like probabilities. Is softmax applied twice?"
            warnings.warn(message, UserWarning, stacklevel=5)


def _unlike_shapes(truth: Array, values: Array, name: str, hint: str) -> InputError:
    return InputError(f"y_true has shape {truth.shape} and {name} {values.shape}, but they must be the same. {hint}")


def configure(
    job: Job,
    sample_weight: Any,
    n_jobs: int | None,
    label_smoothing: float = 0.0,
    ignore_label: float | None = None,
    eps: float = 0.0,
    from_logits: bool = True,
) -> Job:
    """Add the options that the losses have in common."""
    smoothing, eps = _share("label_smoothing", label_smoothing, 1), _share("eps", eps, 0.5)
    highest = 1.0
    if eps:
        if from_logits:
            raise InputError("eps clips probabilities, and logits need no clipping. Leave out eps or from_logits.")
        highest = min(1 - eps, math.nextafter(1, 0))
        job.precision = DOUBLE if eps < _FLOAT32_SMALLEST_EPS else job.precision
    if ignore_label is not None and not (isinstance(ignore_label, Real) and math.isfinite(ignore_label)):
        raise InputError(f"ignore_label must be one finite number, such as -100, not {ignore_label!r}.")
    job.settings = smoothing, eps, highest, sum_tolerance(job.values.shape[-1] if job.values.ndim else 1)
    job.weights = None if sample_weight is None else _weights(sample_weight, job.shape)
    job.ignore_label, job.n_jobs = ignore_label, n_jobs
    return job


def _share(name: str, value: Any, most: float) -> float:
    if not (type(value) is float or isinstance(value, Real)) or not 0 <= float(value) <= most:
        raise InputError(f"{name} must be a number from 0 to {most}, not {value!r}.")
    return float(value)


def _weights(sample_weight: Any, shape: tuple[int, ...]) -> Array:
    """Weights line up with the first axes of the losses, so that one for each example covers all its outputs."""
    weights = as_numbers("sample_weight", sample_weight)
    if weights.size and not (weights.min() >= 0 and weights.max() < math.inf):
        index = tuple(np.argwhere(~((weights >= 0) & (weights < math.inf)))[0])
        raise InputError(f"{entry('sample_weight', index)} is {weights[index]}, but a weight is finite and at least 0.")
    if weights.shape == shape:
        return weights
    repeats = weights.ndim == len(shape) > 1 and all(n in (1, m) for n, m in zip(weights.shape, shape, strict=True))
    if not repeats and (weights.ndim == 0 or weights.shape != shape[: weights.ndim]):
        raise InputError(
            f"sample_weight has shape {weights.shape}, but the losses have shape {shape}. Give a weight for each row. "
            "To weigh classes, pass class_weights[y_true]."
        )
    return np.broadcast_to(weights.reshape(weights.shape + (1,) * (len(shape) - weights.ndim)), shape)
