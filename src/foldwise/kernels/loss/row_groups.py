"""Reductions over the classes of a row-major matrix, which use every SIMD lane whatever the number of classes.

With few classes, one vector's worth of rows is transposed into a tile, so that lanes run over rows. With many, one row
is read in place, so that lanes run over its classes. Either way a `RowGroup` is a sequence of vectors, and reducing it
gives one vector: a result for each row, or the single row's result in every lane.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from foldwise.arrays import Array
from foldwise.kernels.jit.decorators import inlined, kernel, subroutine, with_unique_name
from foldwise.kernels.loss.interface import PREFETCH_DISTANCE, LossKernel, LossOptions
from foldwise.kernels.simd.matmul import Matrix
from foldwise.kernels.simd.memory import (
    Pointer,
    address,
    lanes,
    load,
    load_partial,
    prefetch,
    stack_allocator,
    store,
    store_partial,
)
from foldwise.kernels.simd.transposes import transpose
from foldwise.kernels.simd.vector import (
    Vector,
    clamp_min,
    fold_to_float64,
    lane_indices,
    prefix_mask,
    reduce_max,
    reduce_sum,
    splat,
    where,
)

_MAX_TILE_CLASSES = 256
# A long sum is moved into float64 after this many vectors, so that float32 rounding errors do not accumulate.
_VECTORS_PER_CHUNK = 128
_allocate_tile = stack_allocator(_MAX_TILE_CLASSES + 1)


class RowGroup(NamedTuple):
    values: Pointer
    targets: Pointer
    """In the layout of `values`. Ignored if `has_class_indices`."""
    out: Pointer
    """Receives one result for each value."""
    prefetch_from: Pointer
    """Values that a later group will read."""
    size: int
    """The number of values."""
    n_classes: int
    has_class_indices: bool
    label: Vector


@inlined
def _is_single_row(group: RowGroup) -> bool:
    return group.n_classes > _MAX_TILE_CLASSES


@inlined
def max_over_classes(group: RowGroup) -> Vector:
    n_lanes = lanes(group.values)
    maximum = load(group.values + (group.size - n_lanes))
    for offset in range(0, group.size - n_lanes, n_lanes):
        maximum = clamp_min(maximum, load(group.values + offset))
    return splat(reduce_max(maximum), maximum) if _is_single_row(group) else maximum


@inlined
def value_at_label(group: RowGroup) -> Vector:
    """`values[row, label]` for each row, or NaN where the label is not a class index."""
    result = splat(math.nan, group.values)
    if _is_single_row(group):
        label = reduce_max(group.label)
        if 0 <= label < group.size and label == int(label):
            return splat(group.values[int(label)], result)
        return result
    class_index = splat(0, result)
    for offset in range(0, group.size, lanes(group.values)):
        result = where(group.label == class_index, load(group.values + offset), result)
        class_index += 1
    return result


@inlined
def load_values(group: RowGroup, offset: int) -> Vector:
    return load_partial(group.values + offset, group.size - offset, group.values)


@inlined
def load_targets(group: RowGroup, offset: int) -> Vector:
    """The targets that match `load_values`. Labels are one-hot encoded on the fly."""
    if not group.has_class_indices:
        return load_partial(group.targets + offset, group.size - offset, group.values)
    if _is_single_row(group):
        class_index = lane_indices(group.values) + offset
    else:
        class_index = splat(offset // lanes(group.values), group.values)
    return where(group.label == class_index, 1, 0)


@inlined
def store_results(group: RowGroup, offset: int, results: Vector) -> None:
    store_partial(group.out + offset, group.size - offset, results)


def sum_over_classes(terms: Any) -> Callable[[RowGroup, Any], tuple[Vector, Vector]]:
    """Turn `terms(value, target, extra) -> (a, b)` into `f(group, extra) -> (Σa, Σb)`, summed over the classes."""

    def sum_range(group: RowGroup, extra: Any, start: int, stop: int) -> tuple[Vector, Vector]:
        sum_a = splat(0, group.values)
        sum_b = splat(0, group.values)
        for offset in range(start, stop, lanes(group.values)):
            prefetch(group.prefetch_from + offset)
            a, b = terms(load(group.values + offset), load(group.targets + offset), extra)
            sum_a += a
            sum_b += b
        return sum_a, sum_b

    compiled_sum_range = inlined(with_unique_name(sum_range, terms))

    def sum_group(group: RowGroup, extra: Any) -> tuple[Vector, Vector]:
        if not _is_single_row(group):
            return compiled_sum_range(group, extra, 0, group.size)
        n_lanes = lanes(group.values)
        tail_start = group.size & -n_lanes  # Rounded down to whole vectors.
        # The tail is read as the row's last full vector, masking out the lanes that the loop below covers.
        a, b = compiled_sum_range(group, extra, group.size - n_lanes, group.size)
        overlap = prefix_mask(tail_start + n_lanes - group.size, a)
        sum_a = fold_to_float64(where(overlap, 0, a))
        sum_b = fold_to_float64(where(overlap, 0, b))
        chunk_size = _VECTORS_PER_CHUNK * n_lanes
        for start in range(0, tail_start, chunk_size):
            a, b = compiled_sum_range(group, extra, start, min(start + chunk_size, tail_start))
            sum_a += fold_to_float64(a)
            sum_b += fold_to_float64(b)
        return splat(reduce_sum(sum_a), a), splat(reduce_sum(sum_b), a)

    return inlined(with_unique_name(sum_group, terms))


@subroutine
def _read_tile(tile: Pointer, source: Pointer, remaining: int, n_classes: int) -> None:
    """Transpose the next rows of `source` into `tile`. Only `remaining` values of `source` may be read."""
    n_lanes = lanes(tile)
    read_size = (n_classes + 1) * n_lanes
    if remaining < read_size:
        padded = _allocate_tile(tile)
        for offset in range(0, read_size, n_lanes):
            store(padded + offset, load_partial(source + offset, remaining - offset, tile))
        source = padded
    transpose(Matrix(tile, n_lanes), Matrix(source, n_classes), n_lanes, n_classes)


@subroutine
def _write_tile(out: Pointer, tile: Pointer, n_rows: int, n_classes: int) -> None:
    """Transpose `tile` back into `n_rows` rows of `out`."""
    n_lanes = lanes(tile)
    row_major = _allocate_tile(tile)
    transpose(Matrix(row_major, _MAX_TILE_CLASSES), Matrix(tile, n_lanes), n_classes, n_lanes)
    for row in range(n_rows):
        for offset in range(0, n_classes, n_lanes):
            results = load(row_major + (row * _MAX_TILE_CLASSES + offset))
            store_partial(out + (row * n_classes + offset), n_classes - offset, results)


def rowwise_kernel(formula: Any) -> LossKernel:
    """The kernel that gets the losses of each group of rows from `formula(group, options)`."""

    def run(
        values: Array, targets: Array, labels: Array, losses: Array, out: Array, n_classes: int, option_values: Any
    ) -> float:
        options = LossOptions(*option_values)
        like = address(losses)
        value_tile = _allocate_tile(like)
        target_tile = _allocate_tile(like)
        out_tile = _allocate_tile(like)
        n_rows = values.size // n_classes
        rows_per_group = 1 if n_classes > _MAX_TILE_CLASSES else lanes(like)
        size = rows_per_group * n_classes
        has_class_indices = labels.size > 0
        total = fold_to_float64(splat(0, like))
        for row in range(0, n_rows, rows_per_group):
            offset = row * n_classes
            count = min(rows_per_group, n_rows - row)
            group_values = address(values) + offset
            # Without targets, any readable memory will do.
            group_targets = address(targets) + offset if targets.size else group_values
            group_out = address(out) + offset
            prefetch_from = group_values + max(size, PREFETCH_DISTANCE)
            label = load_partial(address(labels) + row, count if has_class_indices else 0, like)
            if rows_per_group == 1:
                label = splat(reduce_sum(label), like)
            else:
                _read_tile(value_tile, group_values, values.size - offset, n_classes)
                if targets.size:
                    _read_tile(target_tile, group_targets, values.size - offset, n_classes)
                group_values = value_tile
                group_targets = target_tile if targets.size else value_tile
                group_out = out_tile
            group = RowGroup(
                group_values, group_targets, group_out, prefetch_from, size, n_classes, has_class_indices, label
            )
            loss = formula(group, options)
            total += fold_to_float64(where(prefix_mask(count, like), loss, 0))
            if losses.size:
                store_partial(address(losses) + row, count, loss)
            if out.size and rows_per_group > 1:
                _write_tile(address(out) + offset, out_tile, count, n_classes)
        return float(reduce_sum(total))

    return kernel(with_unique_name(run, formula))
