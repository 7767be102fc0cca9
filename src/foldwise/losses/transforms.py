"""From logits to probabilities, and from labels to targets."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from foldwise.arrays import Array, Floats
from foldwise.errors import InputError
from foldwise.kernels.loss.class_losses import log_softmaxes, softmaxes
from foldwise.kernels.loss.unit_losses import sigmoids
from foldwise.losses import faults
from foldwise.losses.arguments import precision_of
from foldwise.losses.job import Job
from foldwise.probabilities import as_numbers, entry


def sigmoid(logits: ArrayLike, *, n_jobs: int | None = -1) -> Any:
    """1/(1 + e⁻ˣ) for a number, or for each number of an array.

    >>> print(sigmoid(25))
    0.999999999986112
    """
    values = as_numbers("logits", logits)
    rules = (faults.Rule("logits", faults.any_number),)
    return Job(values, values.shape, precision_of(values), rules, labels=values, n_jobs=n_jobs).derive(sigmoids)[()]


def softmax(logits: ArrayLike, axis: int = -1, *, n_jobs: int | None = -1) -> Floats:
    """eˣ/Σeˣ along an axis. A logit of −inf gets exactly 0.

    >>> softmax([1, 3, 2.5])
    array([0.07769558, 0.57409699, 0.34820743])
    """
    return _along(axis, logits, softmaxes, n_jobs)


def log_softmax(logits: ArrayLike, axis: int = -1, *, n_jobs: int | None = -1) -> Floats:
    """x − ln Σeˣ along an axis, which stays exact where the softmax itself rounds to 0 or 1.

    >>> log_softmax([0, -1e4])
    array([     0., -10000.])
    """
    return _along(axis, logits, log_softmaxes, n_jobs)


def _along(axis: int, logits: ArrayLike, kernel: Callable[..., float], n_jobs: int | None) -> Floats:
    values = as_numbers("logits", logits)
    if not isinstance(axis, Integral) or not -values.ndim <= axis < values.ndim or values.shape[axis] == 0:
        raise InputError(f"logits has shape {values.shape}, so axis={axis!r} holds no classes.")
    name = "logits" if axis in (-1, values.ndim - 1) else f"logits.swapaxes({axis}, -1)"
    values = values.swapaxes(axis, -1)
    job = Job(values, values.shape[:-1], precision_of(values), (faults.Rule(name, faults.class_logits),), n_jobs=n_jobs)
    return job.derive(kernel).swapaxes(axis, -1)


def one_hot(labels: ArrayLike, n_classes: int | None = None, *, dtype: DTypeLike = np.float64) -> Array:
    """A new last axis, with 1 at each label and 0 elsewhere. By default the largest label is the last class.

    >>> one_hot([2, 0])
    array([[0., 0., 1.],
           [1., 0., 0.]])
    """
    numbers = as_numbers("labels", labels, "Number the classes from 0, as np.unique(return_inverse=True) does.")
    if n_classes is not None and (not isinstance(n_classes, Integral) or n_classes < 1):
        raise InputError(f"n_classes must be a whole number, at least 1, not {n_classes!r}.")
    valid = (numbers >= 0) & (numbers < (n_classes or np.inf)) & (numbers == np.floor(numbers))
    for index in np.argwhere(~valid)[:1]:
        limit = f" to {n_classes - 1}. If yours count from 1, subtract 1" if n_classes else ""
        raise InputError(f"{entry('labels', index)} is {numbers[tuple(index)]}, not a whole number from 0{limit}.")
    positions = numbers.astype(np.intp)[..., None]
    encoded = np.zeros((*numbers.shape, n_classes or positions.max(initial=-1) + 1), dtype)
    np.put_along_axis(encoded, positions, 1, axis=-1)
    return encoded
