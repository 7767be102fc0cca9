"""Compiling a kernel and its subroutines as one LLVM module, like link-time optimisation.

By default Numba optimises a subroutine and generates its machine code again at every level of the call stack, and once
more for each literal constant that it is called with. That would double the compile time of a first run.
"""

from typing import Any, ClassVar

from llvmlite.binding import Linkage
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher


class _SubroutineLibrary(JITCodeLibrary):  # type: ignore[misc]
    """A subroutine's code. Callers link an unoptimised clone, and the original is neither optimised nor emitted."""

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()
        _change_linkage(self._shared_module, Linkage.external, Linkage.linkonce_odr)
        for linkage in (Linkage.external, Linkage.linkonce_odr):
            _change_linkage(self._final_module, linkage, Linkage.available_externally)


class _KernelLibrary(JITCodeLibrary):  # type: ignore[misc]
    """A kernel's code. Its subroutines get internal linkage, which lets LLVM drop their unused arguments."""

    def _optimize_final_module(self) -> None:
        _change_linkage(self._final_module, Linkage.linkonce_odr, Linkage.internal)
        super()._optimize_final_module()


def _change_linkage(module: Any, old: Any, new: Any) -> None:
    for function in module.functions:
        if function.linkage == old and not function.is_declaration:
            function.linkage = new


class KernelCompiler(Compiler):  # type: ignore[misc]
    """Numba's usual pipeline, compiling into `library_class`."""

    library_class: ClassVar[type] = _KernelLibrary

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.library_class(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class _SubroutineCompiler(KernelCompiler):
    library_class = _SubroutineLibrary


class SubroutineDispatcher(CPUDispatcher):  # type: ignore[misc]
    """A compiled function that has no Python entry point, and is not specialised on literal arguments."""

    def __init__(self, function: Any, options: dict[str, Any]) -> None:
        options = {"nopython": True, "no_cpython_wrapper": True, **options}
        super().__init__(function, targetoptions=options, pipeline_class=_SubroutineCompiler)

    def get_call_template(self, args: Any, kws: Any) -> Any:
        return super().get_call_template(tuple(map(types.unliteral, args)), kws)
