"""How kernels are compiled. Every compile option is named here and nowhere else."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import intrinsic as numba_intrinsic

from foldwise.kernels.jit.cache import MachineCodeCache
from foldwise.kernels.jit.linking import KernelCompiler, Subroutine

Function = TypeVar("Function", bound=Callable[..., Any])

# No fast-math flags: they break NaN checks and exact sums, and `fma` asks for fusing where it is wanted.
# Without Numba's runtime a kernel cannot allocate, and pays for no reference counts.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL, and its machine code is kept on disk."""
    dispatcher = numba.njit(function, nogil=True, pipeline_class=KernelCompiler, **_OPTIONS)
    dispatcher._cache = MachineCodeCache(f"{function.__module__}.{function.__qualname__}")
    return cast(Function, dispatcher)


def subroutine(function: Function) -> Function:
    """Compile a function that only compiled code may call."""
    # Left unsaid, `forceinline` would be inherited from an `inlined` caller.
    return cast(Function, Subroutine(function, {"forceinline": False, **_OPTIONS}))


def inlined(function: Function) -> Function:
    """A `subroutine` that is copied into its callers, so the vectors it takes stay in registers."""
    return cast(Function, Subroutine(function, {"forceinline": True, **_OPTIONS}))


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """A function for compiled code that emits LLVM instructions: see `numba.extending.intrinsic`."""
    return cast(Callable[..., Any], numba_intrinsic(definition))


@intrinsic
def keep_loops_rolled(typing: Any) -> Any:
    """Call this first in a function whose loops are short, or are already written in vectors.

    LLVM would unroll them until their addresses no longer fitted in registers, which is slower to compile and to run.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.function.attributes.add("optsize")

    return numba.types.void(), emit
