"""Pointers, and vector loads and stores.

`load` and `store` access a whole vector, so they need padded buffers. `load_partial` and `store_partial` are for a
user's own arrays, which have no padding and any numeric dtype.
"""

import operator
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from foldwise.kernels.jit.decorators import inlined, intrinsic
from foldwise.kernels.simd.processor import VECTOR_BYTES
from foldwise.kernels.simd.vector import INT32, Vector, VectorType, call_llvm, emit_broadcast, llvm_suffix, prefix_mask

Pointer: TypeAlias = Any
"""In compiled code, the address of an array element. As in C, `pointer + n` advances by n elements."""

_UNALIGNED = INT32(1)


class PointerType(types.CPointer):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        super().__init__(dtype)
        self.name = f"Pointer({dtype})"


register_model(PointerType)(models.PointerModel)


def _type_pointer_addition(context: Any) -> Any:
    return lambda pointer, offset: pointer if isinstance(pointer, PointerType) else None


def _emit_pointer_addition(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    offset = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.gep(arguments[0], [offset])


type_callable(operator.add)(_type_pointer_addition)
lower_builtin(operator.add, PointerType, types.Integer)(_emit_pointer_addition)


@intrinsic
def address(typing: Any, array: Any) -> Any:
    """A pointer to the first element of a C-contiguous array. Any other layout fails to compile."""
    if array.layout != "C":
        return None

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.make_array(array)(context, builder, arguments[0]).data

    return PointerType(array.dtype)(array), emit


@intrinsic
def pointer_cast(typing: Any, pointer: Any, dtype: Any) -> Any:
    """The same memory, reinterpreted as another dtype."""
    result_type = PointerType(dtype.instance_type)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(result_type))

    return result_type(pointer, dtype), emit


@intrinsic
def lanes(typing: Any, pointer: Any) -> Any:
    """The number of lanes in a vector of the pointer's dtype. It is a compile-time constant."""
    return types.intp(pointer), lambda *_: cgutils.intp_t(VectorType(pointer.dtype).lanes)


def stack_allocator(n_vectors: int) -> Any:
    """A function `allocate(like)` that returns aligned stack space for `n_vectors`, valid until its caller returns."""

    @intrinsic
    def allocate(typing: Any, like: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            size = n_vectors * VectorType(like.dtype).lanes
            buffer = cgutils.alloca_once(builder, context.get_value_type(like.dtype), size)
            buffer.align = VECTOR_BYTES
            return buffer

        return PointerType(like.dtype)(like), emit

    return allocate


def emit_load(builder: Any, pointer: Any, llvm_type: Any) -> Any:
    return builder.load(builder.bitcast(pointer, llvm_type.as_pointer()), align=1)


def emit_load_vector(builder: Any, pointer: Any) -> Any:
    """Load a full register of the pointer's element type, which is float64 or 32 bits wide."""
    element_type = pointer.type.pointee
    element_bytes = 8 if element_type == ir.DoubleType() else 4
    return emit_load(builder, pointer, ir.VectorType(element_type, VECTOR_BYTES // element_bytes))


def emit_store(builder: Any, pointer: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(pointer, value.type.as_pointer()), align=1)


def _emit_masked_load(builder: Any, mask: Any, pointer: Any, llvm_type: Any) -> Any:
    zeros = llvm_type(None)
    operands = [builder.bitcast(pointer, cgutils.voidptr_t), _UNALIGNED, mask, zeros]
    return call_llvm(builder, f"llvm.masked.load.{llvm_suffix(llvm_type)}.p0", llvm_type, operands)


def _emit_cast_to_float(context: Any, builder: Any, value: Any, source: VectorType, result: VectorType) -> Any:
    if source == result:
        return value
    if isinstance(source.dtype, types.Integer):
        cast = builder.sitofp if source.dtype.signed else builder.uitofp
    else:
        cast = builder.fpext if source.dtype.bitwidth < result.dtype.bitwidth else builder.fptrunc
    return cast(value, context.get_value_type(result))


@intrinsic
def load(typing: Any, pointer: Any) -> Any:
    vector_type = VectorType(pointer.dtype)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit_load(builder, arguments[0], context.get_value_type(vector_type))

    return vector_type(pointer), emit


@intrinsic
def store(typing: Any, pointer: Any, value: Any) -> Any:
    """Store a vector, or a scalar broadcast to every lane."""
    vector_type = VectorType(pointer.dtype)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        emit_store(builder, arguments[0], emit_broadcast(context, builder, arguments[1], value, vector_type))

    return types.void(pointer, value), emit


@intrinsic
def masked_load(typing: Any, mask: Any, pointer: Any) -> Any:
    """Load only the lanes that `mask` selects, so as not to read past the end of an array. The other lanes are 0."""
    vector_type = VectorType(pointer.dtype)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _emit_masked_load(builder, arguments[0], arguments[1], context.get_value_type(vector_type))

    return vector_type(mask, pointer), emit


@intrinsic
def _masked_store(typing: Any, mask: Any, pointer: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        selected, destination, vector = arguments
        operands = [vector, builder.bitcast(destination, cgutils.voidptr_t), _UNALIGNED, selected]
        call_llvm(builder, f"llvm.masked.store.{llvm_suffix(vector.type)}.p0", ir.VoidType(), operands)

    return types.void(mask, pointer, value), emit


@intrinsic
def _load_as(typing: Any, pointer: Any, like: Any) -> Any:
    result_type = VectorType(like.dtype)
    source_type = VectorType(pointer.dtype, result_type.lanes)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = emit_load(builder, arguments[0], context.get_value_type(source_type))
        return _emit_cast_to_float(context, builder, value, source_type, result_type)

    return result_type(pointer, like), emit


@intrinsic
def _masked_load_as(typing: Any, mask: Any, pointer: Any, like: Any) -> Any:
    result_type = VectorType(like.dtype)
    source_type = VectorType(pointer.dtype, result_type.lanes)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = _emit_masked_load(builder, arguments[0], arguments[1], context.get_value_type(source_type))
        return _emit_cast_to_float(context, builder, value, source_type, result_type)

    return result_type(mask, pointer, like), emit


@inlined
def load_partial(pointer: Pointer, count: int, like: Pointer) -> Vector:
    """Load at most `count` integers or floats of any width, cast to the dtype of `like`. The other lanes are 0."""
    if count >= lanes(like):
        return _load_as(pointer, like)
    return _masked_load_as(prefix_mask(count, like), pointer, like)


@inlined
def store_partial(pointer: Pointer, count: int, value: Vector) -> None:
    """Store at most the first `count` lanes."""
    if count >= lanes(pointer):
        store(pointer, value)
    else:
        _masked_store(prefix_mask(count, pointer), pointer, value)


@intrinsic
def prefetch(typing: Any, pointer: Any) -> Any:
    """Start loading an address into the L2 cache. Any address is safe, even an invalid one."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for_reading = INT32(0)
        into_l2 = INT32(2)
        as_data = INT32(1)
        operands = [builder.bitcast(arguments[0], cgutils.voidptr_t), for_reading, into_l2, as_data]
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), operands)

    return types.void(pointer), emit
