"""A SIMD register as a Numba type, with element-wise arithmetic and horizontal reductions.

A vector has as many float32, float64 or integer lanes as fit in one of the processor's registers, so the same source
serves every precision and processor. A scalar operand is broadcast to every lane.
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
"""The result of comparing vectors: a boolean for each lane."""

INT32 = ir.IntType(32)


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, lanes: int | None = None) -> None:
        self.dtype = dtype
        self.lanes = lanes or 8 * VECTOR_BYTES // dtype.bitwidth
        super().__init__(f"Vector({dtype}, {self.lanes})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector_type: VectorType) -> None:
        element_type = manager.lookup(vector_type.dtype).get_value_type()
        super().__init__(manager, vector_type, ir.VectorType(element_type, vector_type.lanes))


def llvm_suffix(llvm_type: Any) -> str:
    """The suffix that selects an LLVM intrinsic's overload for this vector type, such as "v16f32"."""
    return f"v{llvm_type.count}{llvm_type.element.intrinsic_name}"


def call_llvm(builder: Any, name: str, return_type: Any, operands: Sequence[Any]) -> Any:
    function_type = ir.FunctionType(return_type, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), operands)


def emit_shuffle(builder: Any, first: Any, second: Any, indices: Sequence[int]) -> Any:
    """The lanes at `indices` in the concatenation of `first` and `second`."""
    return builder.shuffle_vector(first, second, ir.VectorType(INT32, len(indices))(list(indices)))


def emit_splat(builder: Any, scalar: Any, lanes: int) -> Any:
    in_first_lane = builder.insert_element(ir.VectorType(scalar.type, lanes)(None), scalar, INT32(0))
    return emit_shuffle(builder, in_first_lane, in_first_lane, [0] * lanes)


def emit_broadcast(context: Any, builder: Any, value: Any, value_type: Any, vector_type: VectorType) -> Any:
    """`value` as a `vector_type`. A scalar is cast and copied to every lane."""
    if value_type == vector_type:
        return value
    scalar = context.cast(builder, value, value_type, vector_type.dtype)
    return emit_splat(builder, scalar, vector_type.lanes)


def _first_vector_type(operand_types: Sequence[Any]) -> Any:
    return next((operand for operand in operand_types if isinstance(operand, VectorType)), None)


def _with_broadcasting(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Turn `emit(builder, *vectors)` into a Numba lowering that also accepts scalars."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector_type = _first_vector_type(signature.args)
        vectors = [
            emit_broadcast(context, builder, value, value_type, vector_type)
            for value, value_type in zip(arguments, signature.args, strict=True)
        ]
        return emit(builder, *vectors)

    return lower


def _llvm_function(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *operands: Any) -> Any:
        llvm_type = operands[0].type
        return call_llvm(builder, f"llvm.{name}.{llvm_suffix(llvm_type)}", llvm_type, operands)

    return emit


def _define_binary(operation: Any, emit: Callable[..., Any], *, returns_mask: bool = False) -> None:
    def result_type(left: Any, right: Any) -> Any:
        vector_type = _first_vector_type((left, right))
        return VectorType(types.boolean, vector_type.lanes) if vector_type and returns_mask else vector_type

    type_callable(operation)(lambda context: result_type)
    for operand_types in ((VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)):
        lower_builtin(operation, *operand_types)(_with_broadcasting(emit))


def _define_unary(operation: Any, emit: Callable[..., Any]) -> None:
    def result_type(operand: Any) -> Any:
        return _first_vector_type((operand,))

    type_callable(operation)(lambda context: result_type)
    lower_builtin(operation, VectorType)(_with_broadcasting(emit))


def _is_integer(vector: Any) -> bool:
    return isinstance(vector.type.element, ir.IntType)


def _arithmetic(name: str) -> Callable[..., Any]:
    def emit(builder: Any, left: Any, right: Any) -> Any:
        instruction = name if _is_integer(left) else f"f{name}"
        return getattr(builder, instruction)(left, right)

    return emit


def _comparison(symbol: str) -> Callable[..., Any]:
    def emit(builder: Any, left: Any, right: Any) -> Any:
        compare = builder.icmp_signed if _is_integer(left) else builder.fcmp_ordered
        return compare(symbol, left, right)

    return emit


for _name in ("add", "sub", "mul"):
    _define_binary(getattr(operator, _name), _arithmetic(_name))
    _define_binary(getattr(operator, f"i{_name}"), _arithmetic(_name))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _define_binary(getattr(operator, _name), _comparison(_symbol), returns_mask=True)
_define_binary(operator.truediv, ir.IRBuilder.fdiv)
_define_binary(operator.and_, ir.IRBuilder.and_)
_define_binary(operator.or_, ir.IRBuilder.or_)
_define_binary(operator.xor, ir.IRBuilder.xor)
_define_unary(operator.neg, ir.IRBuilder.fneg)
_define_unary(abs, _llvm_function("fabs"))

# Not `llvm.fma`, which calls a slow software routine on a processor without the instruction.
emit_fma = _llvm_function("fmuladd")
emit_sqrt = _llvm_function("sqrt")


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """Fused multiply-add: a·b + c, in one instruction where the processor has it."""
    return _first_vector_type((a, b, c))(a, b, c), _with_broadcasting(emit_fma)


def emit_clamp_min(builder: Any, value: Any, minimum: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", value, minimum), minimum, value)


@intrinsic
def clamp_min(typing: Any, vector: Any, minimum: Any) -> Any:
    """The element-wise maximum of the two. A NaN in `vector` stays NaN, so that a diverged fit is still detected."""
    return vector(vector, minimum), _with_broadcasting(emit_clamp_min)


@intrinsic
def splat(typing: Any, scalar: Any, like: Any) -> Any:
    """A vector with `scalar` in every lane."""
    vector_type = VectorType(like.dtype)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit_broadcast(context, builder, arguments[0], scalar, vector_type)

    return vector_type(scalar, like), emit


@intrinsic
def where(typing: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    """Like `np.where`. If both choices are scalars, the result is a float vector with as many lanes as the mask."""
    float_type = types.float32 if mask.lanes * 4 == VECTOR_BYTES else types.float64
    vector_type = _first_vector_type((if_true, if_false)) or VectorType(float_type)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        true_values = emit_broadcast(context, builder, arguments[1], if_true, vector_type)
        false_values = emit_broadcast(context, builder, arguments[2], if_false, vector_type)
        return builder.select(arguments[0], true_values, false_values)

    return vector_type(mask, if_true, if_false), emit


@intrinsic
def prefix_mask(typing: Any, count: Any, like: Any) -> Any:
    """The mask that selects the first `count` lanes. `count` may exceed the number of lanes."""
    lanes = VectorType(like.dtype).lanes

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        indices = ir.VectorType(INT32, lanes)(list(range(lanes)))
        return builder.icmp_signed("<", indices, emit_splat(builder, arguments[0], lanes))

    return VectorType(types.boolean, lanes)(types.int32, like), emit


@intrinsic
def lane_indices(typing: Any, like: Any) -> Any:
    """The float vector 0, 1, 2, …"""
    vector_type = VectorType(like.dtype)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_value_type(vector_type)([float(lane) for lane in range(vector_type.lanes)])

    return vector_type(like), emit


def _emit_halves(builder: Any, vector: Any) -> list[Any]:
    half = vector.type.count // 2
    return [emit_shuffle(builder, vector, vector, range(start, start + half)) for start in (0, half)]


def _pairwise_reduction(emit_combine: Callable[..., Any]) -> Callable[..., Any]:
    """A lowering that combines a vector's two halves until one lane is left."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = arguments[0]
        while vector.type.count > 1:
            vector = emit_combine(builder, *_emit_halves(builder, vector))
        return builder.extract_element(vector, INT32(0))

    return lower


@intrinsic
def reduce_sum(typing: Any, vector: Any) -> Any:
    """The sum of the lanes, added pairwise."""
    return vector.dtype(vector), _pairwise_reduction(ir.IRBuilder.fadd)


@intrinsic
def reduce_max(typing: Any, vector: Any) -> Any:
    """The maximum of the lanes."""
    return vector.dtype(vector), _pairwise_reduction(emit_clamp_min)


@intrinsic
def fold_to_float64(typing: Any, vector: Any) -> Any:
    """A float64 vector whose lanes have the same sum, for accumulating a long sum without losing precision."""
    result_type = VectorType(types.float64)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if vector == result_type:
            return arguments[0]
        llvm_type = context.get_value_type(result_type)
        low, high = _emit_halves(builder, arguments[0])
        return builder.fadd(builder.fpext(low, llvm_type), builder.fpext(high, llvm_type))

    return result_type(vector), emit
