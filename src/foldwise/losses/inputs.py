"""The arrays and options of one call to a loss, and reading a block of their rows in the form that kernels need."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from foldwise.arrays import Array
from foldwise.kernels.loss.interface import LossOptions
from foldwise.losses.invalid_rows import ArgumentCheck

FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)
_LOADABLE_DTYPES = frozenset(np.dtype(code) for code in np.typecodes["AllInteger"] + "fd?")
_DEFAULT_OPTIONS = LossOptions()


def working_dtype(values: Array) -> np.dtype[Any]:
    """float16 and float32 are computed in float32, and everything else in float64."""
    return FLOAT32 if values.dtype.kind == "f" and values.itemsize <= 4 else FLOAT64


def _flat_read_only(array: Array) -> Array:
    """Numba would compile a kernel again for each combination of writable and read-only inputs."""
    view = array.ravel()
    view.setflags(write=False)
    return view


_NO_TARGETS = {dtype: _flat_read_only(np.empty(0, dtype)) for dtype in (FLOAT32, FLOAT64)}
_NO_LABELS = _flat_read_only(np.empty(0, np.int64))


@dataclass(slots=True)
class LossInputs:
    """The shapes have been validated, but not the numbers. A *row* is whatever has one loss, counted in C order."""

    values: Array
    """The predictions: logits, probabilities or quantities."""
    loss_shape: tuple[int, ...]
    """The shape of `values`, without its last axis if that holds classes."""
    dtype: np.dtype[Any]
    """The precision of the computation."""
    checks: tuple[ArgumentCheck, ...]
    """Used only to word the error when a row's loss is NaN."""
    labels: Array | None = None
    """`y_true`, if it has one number for each row."""
    targets: Array | None = None
    """`y_true`, if it has one number for each class."""
    weights: Array | None = None
    ignore_label: float | None = None
    options: LossOptions = _DEFAULT_OPTIONS

    @property
    def n_rows(self) -> int:
        return math.prod(self.loss_shape)

    @property
    def row_size(self) -> int:
        """The number of classes, or 1 for an element-wise loss."""
        return self.values.shape[-1] if self._has_class_axis(self.values) else 1

    @property
    def is_weighted(self) -> bool:
        return self.weights is not None or self.ignore_label is not None

    @property
    def arrays(self) -> list[Array]:
        return [array for array in (self.values, self.targets, self.labels) if array is not None]

    def read(self, rows: range) -> tuple[Array, Array, Array]:
        """A kernel's `values`, `targets` and `labels` for these rows."""
        values = self._read_array(self.values, rows)
        targets = _NO_TARGETS[self.dtype] if self.targets is None else self._read_array(self.targets, rows)
        labels = _NO_LABELS if self.labels is None else self._read_array(self.labels, rows)
        return values, targets, labels

    def read_weights(self, rows: range) -> Array:
        """The float64 weights of these rows, with 0 for `ignore_label`. Only for inputs that are weighted."""
        weights = 1.0 if self.weights is None else self._slice_rows(self.weights, rows)
        if self.labels is not None and self.ignore_label is not None:
            weights = np.where(self._slice_rows(self.labels, rows) == self.ignore_label, 0.0, weights)
        return _flat_read_only(np.ascontiguousarray(weights, FLOAT64))

    def temporary_bytes_per_row(self) -> int:
        """The memory that a block needs for weighting, and for copies in the dtype and order that kernels read."""
        n_bytes = self.dtype.itemsize if self.is_weighted else 0
        if self.ignore_label is not None:
            n_bytes += 2 * FLOAT64.itemsize
        if self.weights is not None and _needs_copy(self.weights, FLOAT64):
            n_bytes += 2 * FLOAT64.itemsize
        for array in self.arrays:
            if _needs_copy(array, self._kernel_dtype(array)):
                n_values = self.row_size if self._has_class_axis(array) else 1
                n_bytes += n_values * (array.itemsize + FLOAT64.itemsize)
        return n_bytes

    def _has_class_axis(self, array: Array) -> bool:
        return array.ndim > len(self.loss_shape)

    def _kernel_dtype(self, array: Array) -> np.dtype[Any]:
        """Kernels cast an array with one number per row as they load it. One with a class axis must be cast first."""
        if self._has_class_axis(array) or array.dtype not in _LOADABLE_DTYPES:
            return self.dtype
        return array.dtype

    def _read_array(self, array: Array, rows: range) -> Array:
        block = np.ascontiguousarray(self._slice_rows(array, rows), self._kernel_dtype(array))
        return _flat_read_only(block.view(np.uint8) if block.dtype.kind == "b" else block)

    def _slice_rows(self, array: Array, rows: range) -> Array:
        """These rows of the array, without copying much more than them."""
        if len(rows) == self.n_rows:
            return array
        n_row_axes = len(self.loss_shape)
        class_axis = array.shape[n_row_axes:]
        if n_row_axes == 1 or array.flags.c_contiguous:
            return array.reshape(-1, *class_axis)[rows.start : rows.stop]
        # Reshaping would copy the whole array, so first cut its first axis down to the slices that hold these rows.
        rows_per_slice = math.prod(self.loss_shape[1:])
        if rows_per_slice > len(rows):
            return array[np.unravel_index(np.arange(rows.start, rows.stop), self.loss_shape)]
        first_slice, skip = divmod(rows.start, rows_per_slice)
        slices = array[first_slice : math.ceil(rows.stop / rows_per_slice)]
        return slices.reshape(-1, *class_axis)[skip : skip + len(rows)]


def _needs_copy(array: Array, dtype: np.dtype[Any]) -> bool:
    return not (array.flags.c_contiguous and array.dtype == dtype)
