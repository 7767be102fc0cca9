"""The SIMD width, alignment and floating-point mode of Numba's target processor, which need not be the host."""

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

if "+avx512f" in _features:
    VECTOR_BYTES = 64
elif _features & {"+avx", "+avx2"}:
    VECTOR_BYTES = 32
else:
    VECTOR_BYTES = 16
REGISTERS = 16 if _IS_X86 and VECTOR_BYTES < 64 else 32
"""The number of vector registers."""
LANES = VECTOR_BYTES // 4
"""The number of float32 lanes in a vector."""

_CACHE_LINE_BYTES = 64


def round_up_to_lanes(count: int) -> int:
    """`count` rounded up to a multiple of `LANES`."""
    return -(-count // LANES) * LANES


def aligned_zeros(size: int, dtype: Any = np.float32) -> Array:
    """Zeros that share no cache line with other data, which aligns vector loads and prevents false sharing."""
    n_bytes = size * np.dtype(dtype).itemsize
    buffer = np.zeros(n_bytes + 2 * _CACHE_LINE_BYTES, np.uint8)
    offset = -buffer.ctypes.data % _CACHE_LINE_BYTES
    zeros: Array = buffer[offset : offset + n_bytes].view(dtype)
    return zeros


FLUSH_DENORMALS = 0x9FC0
"""The x86 MXCSR value that sets flush-to-zero and denormals-are-zero.

An optimiser's moment estimates decay into the denormal range, where arithmetic is 100 times slower.
"""


@intrinsic
def swap_float_mode(typing: Any, mode: Any) -> Any:
    """Set this thread's MXCSR register and return its previous value. Does nothing on processors other than x86."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if not _IS_X86:
            return arguments[0]
        previous = cgutils.alloca_once(builder, ir.IntType(32))
        requested = cgutils.alloca_once_value(builder, arguments[0])
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])
        for name, slot in (("llvm.x86.sse.stmxcsr", previous), ("llvm.x86.sse.ldmxcsr", requested)):
            function = cgutils.get_or_insert_function(builder.module, function_type, name)
            builder.call(function, [builder.bitcast(slot, cgutils.voidptr_t)])
        return builder.load(previous)

    return types.uint32(types.uint32), emit
