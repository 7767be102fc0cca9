"""Converting logits to probabilities, and labels to one-hot targets."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from scipy.special import expit

from foldwise.arguments import check_integer
from foldwise.arrays import Array, Floats
from foldwise.errors import InputError
from foldwise.kernels.loss import multiclass
from foldwise.kernels.loss.interface import LossKernel
from foldwise.losses.blockwise import compute_per_value
from foldwise.losses.inputs import LossInputs, working_dtype
from foldwise.losses.invalid_rows import ArgumentCheck, class_logits_error, invalid_row_error
from foldwise.probabilities import as_numeric_array, format_entry
from foldwise.threads import even_slices, map_blocks

# This many values are worth a thread.
_SIGMOID_BLOCK_SIZE = 2**17


def sigmoid(logits: ArrayLike, *, n_jobs: int | None = -1) -> Any:
    """1/(1 + e⁻ˣ) for a number, or for each number of an array.

    >>> print(sigmoid(25))
    0.999999999986112
    """
    values = as_numeric_array("logits", logits)
    flat = values.ravel()
    probabilities = np.empty(values.size, working_dtype(values))

    def fill(block: slice) -> None:
        expit(flat[block], out=probabilities[block], dtype=probabilities.dtype)

    map_blocks(fill, even_slices(values.size, _SIGMOID_BLOCK_SIZE), n_jobs)
    is_nan = np.isnan(probabilities)
    if is_nan.any():
        index = np.unravel_index(is_nan.argmax(), values.shape)
        raise invalid_row_error([ArgumentCheck("logits")], index, values)
    # Indexing with () turns a 0-d array into a scalar, and leaves other arrays as they are.
    return probabilities.reshape(values.shape)[()]


def softmax(logits: ArrayLike, axis: int = -1, *, n_jobs: int | None = -1) -> Floats:
    """eˣ/Σeˣ along an axis. A logit of −inf gets exactly 0.

    >>> softmax([1, 3, 2.5])
    array([0.07769558, 0.57409699, 0.34820743])
    """
    return _apply_along_axis(multiclass.softmax, logits, axis, n_jobs)


def log_softmax(logits: ArrayLike, axis: int = -1, *, n_jobs: int | None = -1) -> Floats:
    """x − ln Σeˣ along an axis, which stays exact where the softmax itself rounds to 0 or 1.

    >>> log_softmax([0, -1e4])
    array([     0., -10000.])
    """
    return _apply_along_axis(multiclass.log_softmax, logits, axis, n_jobs)


def _apply_along_axis(kernel: LossKernel, logits: ArrayLike, axis: int, n_jobs: int | None) -> Floats:
    values = as_numeric_array("logits", logits)
    if not isinstance(axis, Integral) or not -values.ndim <= axis < values.ndim or values.shape[axis] == 0:
        raise InputError(f"logits has shape {values.shape}, so axis={axis!r} holds no classes.")
    name = "logits" if axis in (-1, values.ndim - 1) else f"logits.swapaxes({axis}, -1)"
    values = values.swapaxes(axis, -1)
    inputs = LossInputs(values, values.shape[:-1], working_dtype(values), (ArgumentCheck(name, class_logits_error),))
    return compute_per_value(kernel, inputs, "none", n_jobs).swapaxes(axis, -1)


def one_hot(labels: ArrayLike, n_classes: int | None = None, *, dtype: DTypeLike = np.float64) -> Array:
    """A new last axis, with 1 at each label and 0 elsewhere. By default the largest label is the last class.

    >>> one_hot([2, 0])
    array([[0., 0., 1.],
           [1., 0., 0.]])
    """
    values = as_numeric_array("labels", labels, "Number the classes from 0, as np.unique(return_inverse=True) does.")
    if n_classes is not None:
        n_classes = check_integer("n_classes", n_classes, 1)
    is_valid = (values >= 0) & (values < (n_classes or np.inf)) & (values == np.floor(values))
    if not is_valid.all():
        index = tuple(np.argwhere(~is_valid)[0])
        limit = f" to {n_classes - 1}. If yours count from 1, subtract 1" if n_classes else ""
        raise InputError(f"{format_entry('labels', index)} is {values[index]}, not a whole number from 0{limit}.")
    columns = values.astype(np.intp)[..., np.newaxis]
    n_columns = n_classes or columns.max(initial=-1) + 1
    encoded = np.zeros((*values.shape, n_columns), dtype)
    np.put_along_axis(encoded, columns, 1, axis=-1)
    return encoded
