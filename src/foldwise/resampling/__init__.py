"""Splits, cross-validation, searches and the bootstrap."""
