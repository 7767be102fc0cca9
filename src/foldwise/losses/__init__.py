"""Loss functions, their gradients and the softmax. Cross-entropies are in nats, and nothing is clipped unless asked."""

from foldwise.losses.functional import (
    binary_crossentropy,
    categorical_crossentropy,
    mean_squared_error,
    sparse_categorical_crossentropy,
)
from foldwise.losses.gradients import (
    binary_crossentropy_gradient,
    categorical_crossentropy_gradient,
    sparse_categorical_crossentropy_gradient,
)
from foldwise.losses.transforms import log_softmax, one_hot, sigmoid, softmax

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
