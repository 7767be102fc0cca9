"""Explicit SIMD vectors for Numba, and the arithmetic built on them.

Functions named `emit_*` run at compile time and build LLVM IR. Those marked `@intrinsic` receive the Numba *types* of
their arguments, and return a signature with a function that emits the IR. An argument named `like` is a vector or a
pointer, of which only the element type is used.
"""
