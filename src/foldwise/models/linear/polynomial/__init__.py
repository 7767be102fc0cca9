"""Least squares and ridge regression on polynomial terms."""
