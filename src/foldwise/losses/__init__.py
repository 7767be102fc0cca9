"""Losses in nats, with no hidden clipping, on the arithmetic that trains foldwise's own models."""

from foldwise.losses.gradients import (
    binary_crossentropy_gradient,
    categorical_crossentropy_gradient,
    sparse_categorical_crossentropy_gradient,
)
from foldwise.losses.transforms import log_softmax, one_hot, sigmoid, softmax
from foldwise.losses.values import (
    binary_crossentropy,
    categorical_crossentropy,
    mean_squared_error,
    sparse_categorical_crossentropy,
)

__all__ = [
    "binary_crossentropy",
    "binary_crossentropy_gradient",
    "categorical_crossentropy",
    "categorical_crossentropy_gradient",
    "log_softmax",
    "mean_squared_error",
    "one_hot",
    "sigmoid",
    "softmax",
    "sparse_categorical_crossentropy",
    "sparse_categorical_crossentropy_gradient",
]
