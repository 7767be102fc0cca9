"""Compiling a kernel and its subroutines as one program.

Left alone, Numba optimises a subroutine and makes its machine code again at every level of calls above it, and once
more for each constant that it is called with. That would double the time of a first run.
"""

from typing import Any, ClassVar

from llvmlite.binding import Linkage
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher


class _Part(JITCodeLibrary):  # type: ignore[misc]
    """A subroutine's code. Callers link a copy, and the original is left with nothing to optimise or emit."""

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()
        _relink(self._shared_module, Linkage.external, Linkage.linkonce_odr)
        for linkage in (Linkage.external, Linkage.linkonce_odr):
            _relink(self._final_module, linkage, Linkage.available_externally)


class _Whole(JITCodeLibrary):  # type: ignore[misc]
    """A kernel's code. Told that nothing else calls its subroutines, LLVM drops the arguments that they ignore."""

    def _optimize_final_module(self) -> None:
        _relink(self._final_module, Linkage.linkonce_odr, Linkage.internal)
        super()._optimize_final_module()


def _relink(module: Any, old: Any, new: Any) -> None:
    for function in module.functions:
        if function.linkage == old and not function.is_declaration:
            function.linkage = new


class KernelCompiler(Compiler):  # type: ignore[misc]
    library_class: ClassVar[type] = _Whole

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.library_class(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class _SubroutineCompiler(KernelCompiler):
    library_class = _Part


class Subroutine(CPUDispatcher):  # type: ignore[misc]
    def __init__(self, function: Any, options: dict[str, Any]) -> None:
        options = {"nopython": True, "no_cpython_wrapper": True, **options}
        super().__init__(function, targetoptions=options, pipeline_class=_SubroutineCompiler)

    def get_call_template(self, args: Any, kws: Any) -> Any:
        return super().get_call_template(tuple(map(types.unliteral, args)), kws)
