"""Compiled loops over arrays and scalars. Indexing is unchecked: validate before calling."""
