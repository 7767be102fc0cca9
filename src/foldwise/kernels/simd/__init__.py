"""Explicit SIMD vectors for Numba, and the arithmetic built on them."""
