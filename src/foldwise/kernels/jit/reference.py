"""Passing a large named tuple by reference.

Numba passes a tuple by value, one machine word per argument. The state of a network's fit has hundreds of words, which
makes calls slow both to compile and to run.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, lower_getattr_generic, models, register_model

from foldwise.kernels.jit.decorators import intrinsic


class _ReferenceType(types.Type):  # type: ignore[misc]
    def __init__(self, tuple_type: Any) -> None:
        self.tuple_type = tuple_type
        super().__init__(f"Reference({tuple_type})")

    def field_index(self, name: str) -> int:
        return int(self.tuple_type.fields.index(name))


@register_model(_ReferenceType)
class _ReferenceModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, reference_type: _ReferenceType) -> None:
        llvm_struct = manager.lookup(reference_type.tuple_type).get_value_type()
        super().__init__(manager, reference_type, llvm_struct.as_pointer())


@infer_getattr
class _ReferenceAttributes(AttributeTemplate):  # type: ignore[misc]
    key = _ReferenceType

    def generic_resolve(self, reference_type: _ReferenceType, name: str) -> Any:
        return reference_type.tuple_type[reference_type.field_index(name)]


@lower_getattr_generic(_ReferenceType)  # type: ignore[untyped-decorator]
def _emit_getattr(context: Any, builder: Any, reference_type: _ReferenceType, pointer: Any, name: str) -> Any:
    return builder.load(cgutils.gep_inbounds(builder, pointer, 0, reference_type.field_index(name)))


@intrinsic
def by_reference(typing: Any, named_tuple: Any) -> Any:
    """A pointer to a stack copy of the tuple. It has the same attributes, and is valid until the caller returns."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once_value(builder, arguments[0])

    return _ReferenceType(named_tuple)(named_tuple), emit
