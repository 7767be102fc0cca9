"""Vectors over a user's own arrays, which have any type of number and no padding at their ends."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from foldwise.kernels.jit.decorators import inlined, intrinsic
from foldwise.kernels.simd.memory import Pointer, PointerType, emit_load, lanes, store
from foldwise.kernels.simd.processor import VECTOR_BYTES
from foldwise.kernels.simd.vector import Vector, VectorType, call_llvm, emit_shuffle, first_lanes, llvm_suffix

_INT32 = ir.IntType(32)


def _emit_conversion(builder: Any, value: Any, given: Any, wanted: VectorType, target: Any) -> Any:
    if given == wanted.dtype:
        return value
    if isinstance(given, types.Integer):
        return (builder.sitofp if given.signed else builder.uitofp)(value, target)
    return (builder.fpext if given.bitwidth < wanted.dtype.bitwidth else builder.fptrunc)(value, target)


@intrinsic
def load_as(typing: Any, pointer: Any, like: Any) -> Any:
    """A vector like `like`, from integers or floats of any width."""
    wanted = VectorType(like.dtype)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = emit_load(builder, arguments[0], context.get_value_type(VectorType(pointer.dtype, wanted.lanes)))
        return _emit_conversion(builder, value, pointer.dtype, wanted, context.get_value_type(wanted))

    return wanted(pointer, like), emit


@intrinsic
def _load_where_as(typing: Any, mask: Any, pointer: Any, like: Any) -> Any:
    wanted = VectorType(like.dtype)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        zeros = context.get_value_type(VectorType(pointer.dtype, wanted.lanes))(None)
        operands = [builder.bitcast(arguments[1], cgutils.voidptr_t), _INT32(1), arguments[0], zeros]
        value = call_llvm(builder, f"llvm.masked.load.{llvm_suffix(zeros.type)}.p0", zeros.type, operands)
        return _emit_conversion(builder, value, pointer.dtype, wanted, context.get_value_type(wanted))

    return wanted(mask, pointer, like), emit


@intrinsic
def _store_where(typing: Any, mask: Any, pointer: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        operands = [arguments[2], builder.bitcast(arguments[1], cgutils.voidptr_t), _INT32(1), arguments[0]]
        call_llvm(builder, f"llvm.masked.store.{llvm_suffix(arguments[2].type)}.p0", ir.VoidType(), operands)

    return types.void(mask, pointer, value), emit


@inlined
def load_some(pointer: Pointer, count: int, like: Pointer) -> Vector:
    """`load_as`, where only `count` numbers are left to read. Lanes past them are 0."""
    return load_as(pointer, like) if count >= lanes(like) else _load_where_as(first_lanes(count, like), pointer, like)


@inlined
def store_some(pointer: Pointer, count: int, value: Vector) -> None:
    """`store`, where there is room for only `count` numbers."""
    if count >= lanes(pointer):
        store(pointer, value)
    else:
        _store_where(first_lanes(count, pointer), pointer, value)


@intrinsic
def prefetch(typing: Any, pointer: Any) -> Any:
    """Start bringing an address into the second-level cache. Any address is safe."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for_reading, locality, as_data = _INT32(0), _INT32(2), _INT32(1)
        operands = [builder.bitcast(arguments[0], cgutils.voidptr_t), for_reading, locality, as_data]
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), operands)

    return types.void(pointer), emit


def stack_space(vectors: int) -> Any:
    """A function that gives its caller aligned room for this many vectors like its argument, until it returns."""

    @intrinsic
    def reserve(typing: Any, like: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            size = vectors * VectorType(like.dtype).lanes
            space = cgutils.alloca_once(builder, context.get_value_type(like.dtype), size)
            space.align = VECTOR_BYTES
            return space

        return PointerType(like.dtype)(like), emit

    return reserve


@intrinsic
def lane_numbers(typing: Any, like: Any) -> Any:
    """The vector 0, 1, 2, …"""
    vector = VectorType(like.dtype)
    return vector(like), lambda context, *_: context.get_value_type(vector)([float(i) for i in range(vector.lanes)])


def _halves(builder: Any, value: Any) -> list[Any]:
    half = value.type.count // 2
    return [emit_shuffle(builder, value, value, range(start, start + half)) for start in (0, half)]


@intrinsic
def greatest(typing: Any, vector: Any) -> Any:
    """The largest of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = arguments[0]
        while value.type.count > 1:
            low, high = _halves(builder, value)
            value = builder.select(builder.fcmp_ordered("<", low, high), high, low)
        return builder.extract_element(value, _INT32(0))

    return vector.dtype(vector), emit


@intrinsic
def in_double(typing: Any, vector: Any) -> Any:
    """A float64 vector whose lanes have the same sum, so that a long total loses no digits."""
    doubles = VectorType(types.float64)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if vector == doubles:
            return arguments[0]
        wide = context.get_value_type(doubles)
        return builder.fadd(*(builder.fpext(half, wide) for half in _halves(builder, arguments[0])))

    return doubles(vector), emit
