"""The decorators that compile kernels. All compile options are set here."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import intrinsic as numba_intrinsic

from foldwise.kernels.jit.cache import MachineCodeCache
from foldwise.kernels.jit.linking import KernelCompiler, SubroutineDispatcher

Function = TypeVar("Function", bound=Callable[..., Any])

# No fast-math flags: they break NaN checks and compensated sums. Code calls `fma` where it wants a fused multiply-add.
# With Numba's runtime (NRT) turned off, a kernel cannot allocate memory and does no reference counting.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL, and its machine code is cached on disk."""
    dispatcher = numba.njit(function, nogil=True, pipeline_class=KernelCompiler, **_OPTIONS)
    dispatcher._cache = MachineCodeCache(f"{function.__module__}.{function.__qualname__}")
    return cast(Function, dispatcher)


def subroutine(function: Function) -> Function:
    """Compile a function that only kernels and other subroutines may call.

    Do not call it from a plain `numba.njit` function, which can link to some kernel's private copy of it and crash.
    A test can use `numba.njit(pipeline_class=KernelCompiler)`.
    """
    # If `forceinline` were not set, it would be inherited from an `inlined` caller.
    return cast(Function, SubroutineDispatcher(function, {"forceinline": False, **_OPTIONS}))


def inlined(function: Function) -> Function:
    """A `subroutine` that is always inlined, so that its vector arguments stay in registers."""
    return cast(Function, SubroutineDispatcher(function, {"forceinline": True, **_OPTIONS}))


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """A function for compiled code that emits LLVM IR directly: see `numba.extending.intrinsic`."""
    return cast(Callable[..., Any], numba_intrinsic(definition))


def with_unique_name(closure: Function, wrapped: Any) -> Function:
    """Rename a closure after the function that it wraps, before compiling it.

    Machine code is looked up by qualified name, which all closures from one factory would otherwise share.
    """
    closure.__qualname__ = f"{closure.__name__}.{wrapped.__qualname__}"
    return closure


@intrinsic
def disable_loop_unrolling(typing: Any) -> Any:
    """Call this first in a function whose loops are short, or are already vectorised by hand.

    LLVM would unroll them until their addresses spilled out of registers, which is slower to compile and to run.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.function.attributes.add("optsize")

    return numba.types.void(), emit
