"""Passes over the classes of a row-major matrix, with every lane at work however many classes there are.

Rows of few classes are transposed a vector's worth at a time, so that lanes run over rows. A row of many
is read where it lies, so that lanes run over its classes. Either way a group is a run of vectors, and a
pass over it gives one vector: a result for each row, or the one row's result in every lane.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from foldwise.arrays import Array
from foldwise.kernels.jit.decorators import inlined, kernel, subroutine
from foldwise.kernels.loss.unit_losses import READ_AHEAD, Settings, named_after
from foldwise.kernels.simd.memory import Pointer, address, lanes, load, store
from foldwise.kernels.simd.streaming import (
    greatest,
    in_double,
    lane_numbers,
    load_some,
    prefetch,
    stack_space,
    store_some,
)
from foldwise.kernels.simd.tiles import Matrix
from foldwise.kernels.simd.transposes import transpose
from foldwise.kernels.simd.vector import Vector, at_least, first_lanes, splat, total, where

_FEW_CLASSES = 256
# A long sum moves into float64 after this many vectors, so that float32's rounding does not pile up.
_RUN = 128
_tile = stack_space(_FEW_CLASSES + 1)


class Group(NamedTuple):
    values: Pointer
    targets: Pointer
    """Laid out like `values`. It is not read where there are labels."""
    derived: Pointer
    """Where a result for each value goes."""
    upcoming: Pointer
    """Values that a later group will need."""
    size: int
    classes: int
    has_labels: bool
    label: Vector


@inlined
def _is_one_row(group: Group) -> bool:
    return group.classes > _FEW_CLASSES


@inlined
def largest(group: Group) -> Vector:
    step = lanes(group.values)
    top = load(group.values + (group.size - step))
    for at in range(0, group.size - step, step):
        top = at_least(top, load(group.values + at))
    return splat(greatest(top), top) if _is_one_row(group) else top


@inlined
def labelled_value(group: Group) -> Vector:
    """Each row's value for the class that its label names, or NaN if it names none."""
    chosen = splat(math.nan, group.values)
    if _is_one_row(group):
        label = greatest(group.label)
        return splat(group.values[int(label)], chosen) if 0 <= label < group.size and label == int(label) else chosen
    position = splat(0, chosen)
    for at in range(0, group.size, lanes(group.values)):
        chosen = where(group.label == position, load(group.values + at), chosen)
        position += 1
    return chosen


@inlined
def target_at(group: Group, at: int) -> Vector:
    if not group.has_labels:
        return load_some(group.targets + at, group.size - at, group.values)
    position = lane_numbers(group.values) + at if _is_one_row(group) else splat(at // lanes(group.values), group.values)
    return where(group.label == position, 1, 0)


def summed(terms: Any) -> Callable[[Group, Any], tuple[Vector, Vector]]:
    """The pass that adds up, over classes, both results of `terms(value, target, given)`."""

    def add_run(group: Group, given: Any, start: int, stop: int) -> tuple[Vector, Vector]:
        first = second = splat(0, group.values)
        for at in range(start, stop, lanes(group.values)):
            prefetch(group.upcoming + at)
            one, other = terms(load(group.values + at), load(group.targets + at), given)
            first += one
            second += other
        return first, second

    run = inlined(named_after(terms, add_run))

    def add_up(group: Group, given: Any) -> tuple[Vector, Vector]:
        if not _is_one_row(group):
            return run(group, given, 0, group.size)
        step = lanes(group.values)
        whole = group.size & -step
        # The last vector overlaps those before it, so only its fresh lanes count.
        one, other = run(group, given, group.size - step, group.size)
        overlap = first_lanes(whole + step - group.size, one)
        first, second = in_double(where(overlap, 0, one)), in_double(where(overlap, 0, other))
        for start in range(0, whole, _RUN * step):
            one, other = run(group, given, start, min(start + _RUN * step, whole))
            first += in_double(one)
            second += in_double(other)
        return splat(total(first), one), splat(total(second), one)

    return inlined(named_after(terms, add_up))


@subroutine
def _read_tile(tile: Pointer, source: Pointer, left: int, classes: int) -> None:
    """Transpose the next rows of a matrix of which `left` numbers remain."""
    step = lanes(tile)
    reach = (classes + 1) * step
    if left < reach:
        padded = _tile(tile)
        for at in range(0, reach, step):
            store(padded + at, load_some(source + at, left - at, tile))
        source = padded
    transpose(Matrix(tile, step), Matrix(source, classes), step, classes)


@subroutine
def _write_tile(out: Pointer, tile: Pointer, rows: int, classes: int) -> None:
    step = lanes(tile)
    upright = _tile(tile)
    transpose(Matrix(upright, _FEW_CLASSES), Matrix(tile, step), classes, step)
    for row in range(rows):
        for at in range(0, classes, step):
            store_some(out + (row * classes + at), classes - at, load(upright + (row * _FEW_CLASSES + at)))


def over_rows(formula: Any) -> Callable[..., float]:
    """The kernel that finds every group's losses by `formula(group, settings)`."""

    def run(
        values: Array, targets: Array, labels: Array, losses: Array, derived: Array, classes: int, options: Any
    ) -> float:
        settings = Settings(*options)
        like = address(losses)
        value_tile, target_tile, derived_tile = _tile(like), _tile(like), _tile(like)
        rows, height = values.size // classes, 1 if classes > _FEW_CLASSES else lanes(like)
        sums = in_double(splat(0, like))
        for row in range(0, rows, height):
            at, count = row * classes, min(height, rows - row)
            given, out = address(values) + at, address(derived) + at
            wanted = address(targets) + at if targets.size else given
            upcoming = given + max(height * classes, READ_AHEAD)
            label = load_some(address(labels) + row, count if labels.size else 0, like)
            if height == 1:
                label = splat(total(label), like)
            else:
                _read_tile(value_tile, given, values.size - at, classes)
                if targets.size:
                    _read_tile(target_tile, wanted, values.size - at, classes)
                given, wanted, out = value_tile, target_tile if targets.size else value_tile, derived_tile
            group = Group(given, wanted, out, upcoming, height * classes, classes, labels.size > 0, label)
            loss = formula(group, settings)
            sums += in_double(where(first_lanes(count, like), loss, 0))
            if losses.size:
                store_some(address(losses) + row, count, loss)
            if derived.size and height > 1:
                _write_tile(address(derived) + at, derived_tile, count, classes)
        return float(total(sums))

    return kernel(named_after(formula, run))
