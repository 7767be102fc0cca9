"""Compiled training and inference for multilayer perceptrons."""
