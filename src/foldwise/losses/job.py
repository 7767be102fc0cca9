"""Running a kernel over a user's arrays: in blocks, on every core, with weights, and without copying them whole."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from foldwise.arrays import Array
from foldwise.errors import InputError, unknown_name
from foldwise.kernels.loss.unit_losses import weighted_sum
from foldwise.losses.faults import Rule, explain
from foldwise.threads import map_blocks, thread_count

Reduction = Literal["mean", "sum", "none"]
REDUCTIONS = ("mean", "sum", "none")

SINGLE, DOUBLE = np.dtype(np.float32), np.dtype(np.float64)
_READABLE = frozenset(np.dtype(code) for code in np.typecodes["AllInteger"] + "fd")

# Counts of values. A block is large enough to repay a thread, and small enough that Ctrl-C is prompt.
_SMALL_INPUT, _SMALLEST_BLOCK, _LARGEST_BLOCK = 2**13, 2**19, 2**24
_BLOCKS = 8
# A block's temporary arrays are held to this share of the input, and few such blocks are under way at once.
_TEMPORARY_SHARE, _COPYING_THREADS = 0.01, 4


def _frozen(array: Array) -> Array:
    """A flat, read-only view. Inputs that are sometimes writable would compile each kernel many times over."""
    view = array.ravel()
    view.setflags(write=False)
    return view


_NO_INPUT = {dtype: _frozen(np.empty(0, dtype)) for dtype in (SINGLE, DOUBLE, np.dtype(np.int64))}
_NO_LABELS = _NO_INPUT[np.dtype(np.int64)]
_NO_OUTPUT = {dtype: np.empty(0, dtype) for dtype in (SINGLE, DOUBLE)}


@dataclass(slots=True)
class Job:
    """One call's arrays, whose shapes have been checked. A row is whatever has one loss."""

    values: Array
    shape: tuple[int, ...]
    """The shape of the losses: that of `values`, less any last axis of classes."""
    precision: np.dtype[Any]
    rules: tuple[Rule, ...]
    """What `values` and the labels or targets must obey, for the message when they do not."""
    labels: Array | None = None
    """One number for each row."""
    targets: Array | None = None
    """One number for each value."""
    weights: Array | None = None
    ignore_label: float | None = None
    settings: tuple[float, float, float, float] = (0.0, 0.0, 1.0, 0.0)
    """The kernels' `Settings`, up to the scale."""
    n_jobs: int | None = -1

    def loss(self, kernel: Callable[..., float], reduction: Reduction) -> Any:
        if reduction == "none":
            losses = np.empty(self.shape, self.precision)
            self._run(kernel, losses.reshape(-1), None, 1.0)
            return losses
        divisor = self._divisor(reduction)
        return self._run(kernel, None, None, 1.0) / divisor

    def derive(self, kernel: Callable[..., float], reduction: Reduction = "none") -> Array:
        """The kernel's result for each value, weighted as `reduction` weighs the losses."""
        derived = np.empty(self.values.shape, self.precision)
        self._run(kernel, None, derived.reshape(-1), 1 / self._divisor(reduction))
        return derived

    @property
    def _is_weighted(self) -> bool:
        return self.weights is not None or self.ignore_label is not None

    @property
    def _width(self) -> int:
        return self.values.shape[-1] if self.values.ndim > len(self.shape) else 1

    def _divisor(self, reduction: Reduction) -> float:
        if reduction not in REDUCTIONS:
            raise unknown_name("reduction", reduction, REDUCTIONS)
        if reduction != "mean":
            return 1
        divisor: float = math.prod(self.shape)
        if self._is_weighted:
            divisor = math.fsum([self._weights(rows).sum() for rows in self._blocks()])
        if divisor == 0:
            cause = "every row is ignored or has weight 0" if self.values.size else "there are no rows"
            raise InputError(f'The mean loss is undefined, because {cause}. reduction="sum" gives 0.')
        return divisor

    def _temporary_bytes(self) -> int:
        """What each row of a block needs, for its weight and for copies in the type and order that kernels read."""
        needed = self.precision.itemsize if self._is_weighted else 0
        if self.ignore_label is not None:
            needed += 2 * DOUBLE.itemsize
        if self.weights is not None and not (self.weights.flags.c_contiguous and self.weights.dtype == DOUBLE):
            needed += 2 * DOUBLE.itemsize
        for array in (self.values, self.targets, self.labels):
            if array is not None and not (array.flags.c_contiguous and array.dtype == self._type_for(array)):
                needed += (array.itemsize + DOUBLE.itemsize) * (self._width if array.ndim > len(self.shape) else 1)
        return needed

    def _blocks(self) -> list[range]:
        rows, size = math.prod(self.shape), self.values.size
        if size <= _SMALL_INPUT:
            return [range(rows)]
        length = min(max(_SMALLEST_BLOCK, size // _BLOCKS), _LARGEST_BLOCK)
        if temporary := self._temporary_bytes():
            given = sum(array.nbytes for array in (self.values, self.targets, self.labels) if array is not None)
            affordable = int(_TEMPORARY_SHARE * given / temporary) * self._width
            length = min(length, max(affordable, _SMALL_INPUT))
        height = -(-length // self._width)
        return [range(start, min(start + height, rows)) for start in range(0, rows, height)]

    def _run(self, kernel: Callable[..., float], losses: Array | None, derived: Array | None, scale: float) -> float:
        blocks, threads = self._blocks(), thread_count(self.n_jobs)
        if len(blocks) == 1:
            return self._run_block(kernel, blocks[0], losses, derived, scale)
        if self._temporary_bytes():
            # Between short blocks, threads would only queue for the interpreter.
            threads = min(threads, _COPYING_THREADS) if len(blocks[0]) * self._width >= _SMALLEST_BLOCK // 4 else 1
        return sum(map_blocks(lambda rows: self._run_block(kernel, rows, losses, derived, scale), blocks, threads))

    def _run_block(
        self, kernel: Callable[..., float], rows: range, losses: Array | None, derived: Array | None, scale: float
    ) -> float:
        width, nothing = self._width, _NO_OUTPUT[self.precision]
        weights = self._weights(rows) if self._is_weighted else None
        if losses is not None:
            own_losses = losses[rows.start : rows.stop]
        else:
            own_losses = nothing if weights is None else np.empty(len(rows), self.precision)
        own_derived = nothing if derived is None else derived[rows.start * width : rows.stop * width]
        options = (*self.settings, scale if weights is None else 1.0)
        total = kernel(*self._inputs(rows), own_losses, own_derived, width, options)
        if weights is not None:
            total = weighted_sum(own_losses, _frozen(weights))
        if total != total:
            raise self._fault(kernel, rows, own_losses, weights)
        if weights is not None and (losses is not None or derived is not None):
            result = (own_derived if losses is None else own_losses).reshape(len(rows), -1 if rows else 0)
            result[weights == 0] = 0
            result *= weights[:, None] * scale
        return total

    def _type_for(self, array: Array) -> np.dtype[Any]:
        """Kernels convert numbers that stand alone as they read them. Rows of classes must come converted."""
        if array.ndim > len(self.shape):
            return self.precision
        return array.dtype if array.dtype in _READABLE or array.dtype == np.bool_ else self.precision

    def _input(self, array: Array, rows: range) -> Array:
        block = np.ascontiguousarray(self._take(array, rows), self._type_for(array))
        return _frozen(block.view(np.uint8) if block.dtype.kind == "b" else block)

    def _take(self, array: Array, rows: range) -> Array:
        leading = len(self.shape)
        if len(rows) == math.prod(self.shape):
            return array
        if leading == 1 or array.flags.c_contiguous:
            return array.reshape(-1, *array.shape[leading:])[rows.start : rows.stop]
        # Axes that cannot be merged in place: copy just the slices of the first that hold these rows.
        inner = math.prod(self.shape[1:])
        if inner > len(rows):
            return array[np.unravel_index(np.arange(rows.start, rows.stop), self.shape)]
        slab = array[rows.start // inner : -(-rows.stop // inner)].reshape(-1, *array.shape[leading:])
        return slab[rows.start % inner :][: len(rows)]

    def _weights(self, rows: range) -> Array:
        weights = 1.0 if self.weights is None else self._take(self.weights, rows)
        if self.labels is not None and self.ignore_label is not None:
            weights = np.where(self._take(self.labels, rows) == self.ignore_label, 0.0, weights)
        return np.ascontiguousarray(weights, DOUBLE).ravel()

    def _fault(self, kernel: Callable[..., float], rows: range, losses: Array, weights: Array | None) -> InputError:
        """Find the first row whose loss is NaN, and say which rule it breaks."""
        if not losses.size:
            losses = np.empty(len(rows), self.precision)
            derived = np.empty(len(rows) * self._width, self.precision)
            kernel(*self._inputs(rows), losses, derived, self._width, (*self.settings, 1.0))
        faulty = np.isnan(losses) if weights is None else np.isnan(losses) & (weights != 0)
        index = np.unravel_index(rows.start + int(faulty.argmax()), self.shape)
        return explain(self.rules, index, self.values, self.targets if self.labels is None else self.labels)

    def _inputs(self, rows: range) -> tuple[Array, Array, Array]:
        return (
            self._input(self.values, rows),
            _NO_INPUT[self.precision] if self.targets is None else self._input(self.targets, rows),
            _NO_LABELS if self.labels is None else self._input(self.labels, rows),
        )
