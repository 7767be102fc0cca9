"""Numba-compiled loops over arrays and scalars. They do no bounds checks, so validate before calling them."""
