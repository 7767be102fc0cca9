"""Pointers, and moving vectors to and from the memory behind them."""

import operator
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from foldwise.kernels.jit.decorators import intrinsic
from foldwise.kernels.simd.processor import VECTOR_BYTES
from foldwise.kernels.simd.vector import VectorType, broadcast, call_llvm, llvm_suffix

Pointer: TypeAlias = Any
"""In compiled code, the address of an array's element. `pointer + n` is n elements on."""


class PointerType(types.CPointer):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        super().__init__(dtype)
        self.name = f"Pointer({dtype})"


register_model(PointerType)(models.PointerModel)


def _type_offset(context: Any) -> Any:
    return lambda pointer, offset: pointer if isinstance(pointer, PointerType) else None


def _emit_offset(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.gep(arguments[0], [context.cast(builder, arguments[1], signature.args[1], types.intp)])


type_callable(operator.add)(_type_offset)
lower_builtin(operator.add, PointerType, types.Integer)(_emit_offset)


@intrinsic
def address(typing: Any, array: Any) -> Any:
    """A pointer to the first element of a C-contiguous array."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.make_array(array)(context, builder, arguments[0]).data

    return (PointerType(array.dtype)(array), emit) if array.layout == "C" else None


@intrinsic
def pointer_as(typing: Any, pointer: Any, number_type: Any) -> Any:
    """The same memory, read as numbers of another type."""
    wanted = PointerType(number_type.instance_type)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(wanted))

    return wanted(pointer, number_type), emit


@intrinsic
def lanes(typing: Any, pointer: Any) -> Any:
    """How many of the elements behind `pointer` fill a vector."""
    return types.intp(pointer), lambda *_: cgutils.intp_t(VectorType(pointer.dtype).lanes)


def emit_load(builder: Any, pointer: Any, vector: Any) -> Any:
    return builder.load(builder.bitcast(pointer, vector.as_pointer()), align=1)


def emit_load_vector(builder: Any, pointer: Any) -> Any:
    """A whole register of the numbers behind `pointer`."""
    number = pointer.type.pointee
    return emit_load(builder, pointer, ir.VectorType(number, VECTOR_BYTES // (8 if number == ir.DoubleType() else 4)))


def emit_store(builder: Any, pointer: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(pointer, value.type.as_pointer()), align=1)


@intrinsic
def load(typing: Any, pointer: Any) -> Any:
    vector = VectorType(pointer.dtype)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit_load(builder, arguments[0], context.get_value_type(vector))

    return vector(pointer), emit


@intrinsic
def store(typing: Any, pointer: Any, value: Any) -> Any:
    """Write a vector, or a number to every lane."""
    vector = VectorType(pointer.dtype)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        emit_store(builder, arguments[0], broadcast(context, builder, arguments[1], value, vector))

    return types.void(pointer, value), emit


@intrinsic
def load_where(typing: Any, mask: Any, pointer: Any) -> Any:
    """Read only the lanes under `mask`, so the end of an array is never overrun. The rest are 0."""
    vector = VectorType(pointer.dtype)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        zeros = context.get_value_type(vector)(None)
        operands = [builder.bitcast(arguments[1], cgutils.voidptr_t), ir.IntType(32)(1), arguments[0], zeros]
        return call_llvm(builder, f"llvm.masked.load.{llvm_suffix(zeros.type)}.p0", zeros.type, operands)

    return vector(mask, pointer), emit
