"""Multilayer perceptrons: the estimators, and the Python side of their compiled training loop."""
