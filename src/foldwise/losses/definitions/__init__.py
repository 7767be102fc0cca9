"""The losses that models are trained on, and the default loss for each task.

To add one, see "A loss" in `docs/architecture.md`.
"""

from foldwise.losses.definitions.base import Loss
from foldwise.losses.definitions.crossentropy import (
    BinaryCrossEntropy,
    CategoricalCrossEntropy,
    SparseCategoricalCrossEntropy,
)
from foldwise.losses.definitions.squared_error import SquaredError

__all__ = ["LOSSES", "Loss", "default_loss"]

LOSSES: dict[str, Loss] = {
    loss.name: loss
    for loss in (BinaryCrossEntropy(), CategoricalCrossEntropy(), SparseCategoricalCrossEntropy(), SquaredError())
}


def default_loss(task: str, has_class_indices: bool) -> Loss:
    """`has_class_indices` says that the target is one column of labels, and not a column for each output."""
    if task == "multiclass":
        return LOSSES["sparse_categorical_crossentropy" if has_class_indices else "categorical_crossentropy"]
    return LOSSES["mean_squared_error" if task == "regression" else "binary_crossentropy"]
