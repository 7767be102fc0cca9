"""A vector register as a Numba type, with lane-by-lane arithmetic.

A vector holds as many float32, float64 or integer values as the processor's registers do, so code that is
written on vectors serves every precision and processor. A number beside a vector is copied to every lane.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from foldwise.kernels.jit.decorators import intrinsic
from foldwise.kernels.simd.processor import VECTOR_BYTES

Vector: TypeAlias = Any
Mask: TypeAlias = Any
"""What comparing vectors gives: a truth value for each lane."""


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, lanes: int | None = None) -> None:
        self.dtype = dtype
        self.lanes = lanes or 8 * VECTOR_BYTES // dtype.bitwidth
        super().__init__(f"Vector({dtype}, {self.lanes})")


class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: VectorType) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


register_model(VectorType)(_VectorModel)


def llvm_suffix(vector: Any) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"


def call_llvm(builder: Any, name: str, returns: Any, operands: Sequence[Any]) -> Any:
    function = ir.FunctionType(returns, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, function, name), operands)


def emit_shuffle(builder: Any, first: Any, second: Any, picks: Sequence[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(picks))(list(picks)))


def emit_splat(builder: Any, number: Any, lanes: int) -> Any:
    single = builder.insert_element(ir.VectorType(number.type, lanes)(None), number, ir.IntType(32)(0))
    return emit_shuffle(builder, single, single, [0] * lanes)


def broadcast(context: Any, builder: Any, value: Any, given: Any, vector: VectorType) -> Any:
    """`value`, whose Numba type is `given`, as a vector of the type `vector`."""
    if given == vector:
        return value
    return emit_splat(builder, context.cast(builder, value, given, vector.dtype), vector.lanes)


def _first_vector(operands: Sequence[Any]) -> Any:
    return next((operand for operand in operands if isinstance(operand, VectorType)), None)


def _on_vectors(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Turn `emit(builder, *vectors)` into a Numba lowering that also takes numbers."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = _first_vector(signature.args)
        typed = zip(arguments, signature.args, strict=True)
        return emit(builder, *(broadcast(context, builder, value, given, vector) for value, given in typed))

    return lower


def _llvm_function(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *operands: Any) -> Any:
        return call_llvm(builder, f"llvm.{name}.{llvm_suffix(operands[0].type)}", operands[0].type, operands)

    return emit


def _define_binary(operation: Any, emit: Callable[..., Any], *, compares: bool = False) -> None:
    def result(left: Any, right: Any) -> Any:
        vector = _first_vector((left, right))
        return VectorType(types.boolean, vector.lanes) if vector and compares else vector

    type_callable(operation)(lambda context: result)
    for operands in ((VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)):
        lower_builtin(operation, *operands)(_on_vectors(emit))


def _define_unary(operation: Any, emit: Callable[..., Any]) -> None:
    type_callable(operation)(lambda context: lambda operand: _first_vector((operand,)))
    lower_builtin(operation, VectorType)(_on_vectors(emit))


def _is_integer(value: Any) -> bool:
    return isinstance(value.type.element, ir.IntType)


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, name if _is_integer(a) else f"f{name}")(a, b)


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: (builder.icmp_signed if _is_integer(a) else builder.fcmp_ordered)(sign, a, b)


for _name in ("add", "sub", "mul"):
    _define_binary(getattr(operator, _name), _arithmetic(_name))
    _define_binary(getattr(operator, f"i{_name}"), _arithmetic(_name))
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _define_binary(getattr(operator, _name), _comparison(_sign), compares=True)
_define_binary(operator.truediv, ir.IRBuilder.fdiv)
_define_binary(operator.and_, ir.IRBuilder.and_)
_define_binary(operator.or_, ir.IRBuilder.or_)
_define_binary(operator.xor, ir.IRBuilder.xor)
_define_unary(operator.neg, ir.IRBuilder.fneg)
_define_unary(abs, _llvm_function("fabs"))

# `llvm.fma` would call a slow exact routine on a processor without the instruction.
emit_fma = _llvm_function("fmuladd")
emit_sqrt = _llvm_function("sqrt")


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, in one instruction where the processor has it."""
    return _first_vector((a, b, c))(a, b, c), _on_vectors(emit_fma)


def emit_at_least(builder: Any, value: Any, lowest: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", value, lowest), lowest, value)


@intrinsic
def at_least(typing: Any, vector: Any, floor: Any) -> Any:
    """The larger of the two. A NaN in `vector` stays NaN, so a diverging fit cannot hide."""
    return vector(vector, floor), _on_vectors(emit_at_least)


@intrinsic
def splat(typing: Any, number: Any, like: Any) -> Any:
    """`number` in every lane of a vector with the element type of `like`, a vector or a pointer."""
    vector = VectorType(like.dtype)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return broadcast(context, builder, arguments[0], number, vector)

    return vector(number, like), emit


@intrinsic
def where(typing: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """Choose lane by lane. Between two numbers, the result is a float vector as wide as the mask."""
    floats = types.float32 if mask.lanes * 4 == VECTOR_BYTES else types.float64
    vector = _first_vector((chosen, otherwise)) or VectorType(floats)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = broadcast(context, builder, arguments[1], chosen, vector)
        return builder.select(arguments[0], first, broadcast(context, builder, arguments[2], otherwise, vector))

    return vector(mask, chosen, otherwise), emit


@intrinsic
def first_lanes(typing: Any, count: Any, like: Any) -> Any:
    """The mask of the first `count` lanes of a vector like `like`. `count` may exceed their number."""
    lanes = VectorType(like.dtype).lanes

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        positions = ir.VectorType(ir.IntType(32), lanes)(list(range(lanes)))
        return builder.icmp_signed("<", positions, emit_splat(builder, arguments[0], lanes))

    return VectorType(types.boolean, lanes)(types.int32, like), emit


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of the lanes, added in pairs."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = arguments[0]
        while (half := value.type.count // 2) > 0:
            low = emit_shuffle(builder, value, value, range(half))
            value = builder.fadd(low, emit_shuffle(builder, value, value, range(half, 2 * half)))
        return builder.extract_element(value, ir.IntType(32)(0))

    return vector.dtype(vector), emit
