"""Inputs with their target, weights, groups and time order."""
