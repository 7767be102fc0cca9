"""Typed tables in memory: their schema, and their conversion to features."""
