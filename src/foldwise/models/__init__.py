"""Estimators, optimisers and the one shape of a fitted model."""
