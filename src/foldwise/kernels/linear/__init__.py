"""Gram matrices, triangular factors, polynomial terms and gradients for linear models."""
