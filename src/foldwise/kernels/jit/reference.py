"""Passing a large named tuple by its address.

Numba passes a tuple a word at a time, and a whole fit has hundreds, which is slow both to compile and to run.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, lower_getattr_generic, models, register_model

from foldwise.kernels.jit.decorators import intrinsic


class _Reference(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Reference({dtype})")


@register_model(_Reference)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, reference: _Reference) -> None:
        super().__init__(manager, reference, manager.lookup(reference.dtype).get_value_type().as_pointer())


@infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = _Reference

    def generic_resolve(self, reference: _Reference, name: str) -> Any:
        return reference.dtype[reference.dtype.fields.index(name)]


@lower_getattr_generic(_Reference)  # type: ignore[untyped-decorator]
def _emit_field(context: Any, builder: Any, reference: _Reference, value: Any, name: str) -> Any:
    return builder.load(cgutils.gep_inbounds(builder, value, 0, reference.dtype.fields.index(name)))


@intrinsic
def reference(typing: Any, fields: Any) -> Any:
    """Stands for the tuple, with the same fields, until the caller returns."""
    return _Reference(fields)(fields), lambda context, builder, _, values: cgutils.alloca_once_value(builder, values[0])
