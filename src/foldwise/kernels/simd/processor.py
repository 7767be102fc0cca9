"""The vector registers of the processor that Numba compiles for, which need not be the host."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target

from foldwise.arrays import Array
from foldwise.kernels.jit.decorators import intrinsic

_triple, _, _feature_list = cpu_target.target_context.codegen().magic_tuple()
_features = set(_feature_list.split(","))
_IS_X86 = _triple.startswith("x86_64")

VECTOR_BYTES = 64 if "+avx512f" in _features else 32 if _features & {"+avx", "+avx2"} else 16
REGISTERS = 16 if _IS_X86 and VECTOR_BYTES < 64 else 32
LANES = VECTOR_BYTES // 4
"""How many float32 values fill a vector."""

_CACHE_LINE = 64


def whole_vectors(count: int) -> int:
    """`count` rounded up to a multiple of `LANES`."""
    return -(-count // LANES) * LANES


def aligned_zeros(size: int, dtype: Any = np.float32) -> Array:
    """Zeros on cache lines of their own, so that no vector straddles two and no thread disturbs another."""
    length = size * np.dtype(dtype).itemsize
    memory = np.zeros(length + 2 * _CACHE_LINE, np.uint8)
    skip = -memory.ctypes.data % _CACHE_LINE
    zeros: Array = memory[skip : skip + length].view(dtype)
    return zeros


FLUSH_DENORMALS = 0x9FC0
"""The x86 mode that treats denormal numbers as zero. Decaying moments reach them, at 100 times the cost."""


@intrinsic
def swap_float_mode(typing: Any, mode: Any) -> Any:
    """Set this thread's x86 floating-point mode and return the one before. Other processors need none."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if not _IS_X86:
            return arguments[0]
        before = cgutils.alloca_once(builder, ir.IntType(32))
        after = cgutils.alloca_once_value(builder, arguments[0])
        access = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])
        for name, slot in (("llvm.x86.sse.stmxcsr", before), ("llvm.x86.sse.ldmxcsr", after)):
            function = cgutils.get_or_insert_function(builder.module, access, name)
            builder.call(function, [builder.bitcast(slot, cgutils.voidptr_t)])
        return builder.load(before)

    return types.uint32(types.uint32), emit
