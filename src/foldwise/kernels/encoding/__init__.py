"""Scaling and encoding rows of features."""
