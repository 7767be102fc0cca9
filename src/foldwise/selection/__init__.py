"""Splits, metrics, search, blending and estimates."""
