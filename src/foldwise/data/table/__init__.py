"""Typed tables: their schema, and their inputs as arrays."""
