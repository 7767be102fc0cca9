"""Encoding the user's target as the matrix that models train on, and decoding their outputs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from scipy import sparse

from foldwise.arrays import Array, Floats, unique_inverse
from foldwise.data.table.frames import as_array, column_names
from foldwise.data.table.limits import require_classes
from foldwise.data.table.series import factorize_text, missing_mask
from foldwise.errors import InputError, RowError
from foldwise.losses.definitions import Loss, default_loss

Task = Literal["binary", "multiclass", "multilabel", "regression"]

# Up to about this many classes, repeated `argmax` finds the top ones more quickly than a sort.
_MAX_REPEATED_ARGMAX = 200


@dataclass(frozen=True, eq=False)
class TargetCoding:
    """The form of the user's target, and how it maps to a model's outputs. `loss` has the link function."""

    task: Task
    classes: Array
    """The user's labels in the order of the outputs. Empty for regression."""
    columns: int
    """The number of target columns, or 0 if it was one-dimensional."""
    names: tuple[str, ...] = ()
    """The target's column names, where it had any."""

    @cached_property
    def loss(self) -> Loss:
        return default_loss(self.task, self.has_class_indices)

    @property
    def is_classification(self) -> bool:
        return self.task != "regression"

    @property
    def is_binary(self) -> bool:
        """Whether there are two classes, which share one output: the logit of the second."""
        return self.task == "binary"

    @property
    def is_multiclass(self) -> bool:
        """Whether each row has one class, and each class has an output of its own."""
        return self.task == "multiclass"

    @property
    def is_multilabel(self) -> bool:
        return self.task == "multilabel"

    @property
    def is_single_label(self) -> bool:
        """Whether each row belongs to exactly one class."""
        return self.is_binary or self.is_multiclass

    @property
    def has_class_indices(self) -> bool:
        """Whether each row's target is one class index."""
        return self.is_classification and self.columns == 0

    @property
    def has_soft_labels(self) -> bool:
        """Whether each row's target is a probability for every class, one-hot or not."""
        return self.is_multiclass and self.columns > 0

    @property
    def n_outputs(self) -> int:
        """The number of output units of a model."""
        return len(self.classes) if self.is_multiclass else max(1, self.columns)

    def encode(self, y: Any) -> Floats:
        """The target as a float64 matrix: a column of class indices, or else a column for each output."""
        if self.has_class_indices:
            labels, codes = factorize_text(y) or _factorize(target_array(y))
            return self._indices_of(labels).take(codes)[:, np.newaxis]
        values = target_array(y)
        matrix = _as_numbers(values).reshape(len(values), -1)
        if matrix.shape[1] != self.n_outputs:
            raise InputError(f"The target has {matrix.shape[1]} columns here, but {self.n_outputs} in training.")
        if not self.loss.supports(matrix):
            raise InputError(f"The target must hold {self.loss.target_domain}, as in training.")
        return matrix / matrix.sum(axis=1, keepdims=True) if self.has_soft_labels else matrix

    def _indices_of(self, labels: Array) -> Floats:
        index_of = {label: index for index, label in enumerate(self.classes.tolist())}
        for label in labels.tolist():
            if label not in index_of:
                raise InputError(f"The target holds the label {label!r}, which was not there in training.")
        return np.array([index_of[label] for label in labels.tolist()], np.float64)

    def class_indices(self, targets: Floats) -> Array | None:
        """Each encoded row's class index, or the argmax of its soft labels. `None` unless it is single-label."""
        if self.has_class_indices:
            return targets[:, 0].astype(np.intp)
        return targets.argmax(axis=1) if self.is_multiclass else None

    def probabilities(self, logits: Floats) -> Floats:
        """A probability for each of `classes`, along the last axis."""
        return self.loss.inverse_link(self._class_logits(logits))

    def logits(self, probabilities: Floats) -> Floats:
        """The inverse of `probabilities`, for rows × classes."""
        logits = self.loss.link(probabilities)
        if not self.is_binary:
            return logits
        # The smaller of the two probabilities is the more precise.
        return np.where(probabilities[:, 1:] < 0.5, logits[:, 1:], -logits[:, :1])

    def _class_logits(self, logits: Floats) -> Floats:
        return np.concatenate([-logits, logits], axis=-1) if self.is_binary else logits

    def decode(self, outputs: Floats) -> Array:
        """Predictions in the user's own labels or units, from rows of outputs."""
        if not self.is_classification:
            means = self.loss.inverse_link(outputs)
            return means if self.columns else means[:, 0]
        if self.is_multilabel:
            return (outputs > 0).astype(np.int64)
        return self.classes[argmax_class(outputs)]

    def ranking(self, logits: Floats, count: int) -> Array:
        """The indices of each row's top `count` classes, most probable first. Ties keep their order."""
        remaining = self._class_logits(logits).copy()
        if count > _MAX_REPEATED_ARGMAX:
            return np.argsort(-remaining, axis=1, kind="stable")[:, :count]
        top = np.empty((len(remaining), count), np.intp)
        for rank in range(count):
            top[:, rank] = remaining.argmax(axis=1)
            remaining[np.arange(len(remaining)), top[:, rank]] = -np.inf
        return top


def argmax_class(logits: Floats) -> Array:
    """The predicted class index, from logits along the last axis. A single logit is the second class's."""
    if logits.shape[-1] == 1:
        return np.asarray(logits[..., 0] > 0, np.intp)
    return np.asarray(logits.argmax(axis=-1))


def regression_coding(y: Any) -> TargetCoding:
    """The coding of a target that is one or more quantities."""
    values = target_array(y)
    return TargetCoding("regression", np.empty(0), values.shape[1] if values.ndim == 2 else 0, column_names(y))


def classification_coding(y: Any) -> TargetCoding:
    """The coding of a target that is labels, rows of probabilities or several 0/1 columns."""
    factorized = factorize_text(y)
    names = column_names(y)
    if factorized is None:
        values = target_array(y)
        if values.size != len(values):
            return _matrix_coding(_as_numbers(values), names)
        factorized = _factorize(values)
    classes, codes = factorized
    require_classes(len(classes))
    if len(classes) < 2:
        raise InputError(f"The target has one class only, {classes.tolist()[0]!r}, so there is nothing to tell apart.")
    # Grades such as 0.5, 1 and 1.5 are labels. Fractions that hardly repeat are measurements.
    if classes.dtype.kind == "f" and (classes != np.round(classes)).any() and 2 * len(classes) > len(codes):
        raise InputError("The target is continuous numbers, not classes. Use a regressor, or task='regression'.")
    return TargetCoding("binary" if len(classes) == 2 else "multiclass", classes, 0, names)


def _matrix_coding(matrix: Floats, names: tuple[str, ...]) -> TargetCoding:
    """The coding of a target with a column for each class: soft labels, or multilabel indicators."""
    if not is_class_matrix(matrix):
        raise InputError(
            "A class target of several columns must hold only 0 and 1, or probabilities that sum to 1 in "
            "each row. For quantities, use a regressor."
        )
    task: Task = "multiclass" if _are_distributions(matrix) else "multilabel"
    if task == "multiclass" and np.count_nonzero(matrix.any(axis=0)) < 2:
        raise InputError("The target has one class only, so there is nothing to tell apart.")
    return TargetCoding(task, np.array(names) if names else np.arange(matrix.shape[1]), matrix.shape[1], names)


def is_class_matrix(matrix: Floats) -> bool:
    return _are_distributions(matrix) or _are_indicators(matrix)


def _are_distributions(matrix: Floats) -> bool:
    return default_loss("multiclass", has_class_indices=False).supports(matrix)


def _are_indicators(matrix: Floats) -> bool:
    return default_loss("multilabel", has_class_indices=False).supports(matrix)


def target_array(y: Any) -> Array:
    """The target as a 1-D or 2-D array, checked to have no missing, infinite or complex value."""
    if y is None:
        raise InputError("Fitting requires y to be passed, but the target y is None.")
    values = as_array(y.toarray() if sparse.issparse(y) else y)
    if values.ndim not in (1, 2) or values.size == 0:
        raise InputError(f"The target must be one or more columns with rows in them, not of shape {values.shape}.")
    if values.dtype.kind == "O":
        types = set(map(type, values.ravel().tolist()))
        if types == {str}:
            return values
        if types <= {bool, int, float}:
            values = np.array(values.tolist())  # Booleans are still objects after their missing rows are dropped.
    if values.dtype.kind == "c":
        raise InputError("Complex data not supported: the target must be labels or real numbers.")
    if values.dtype.kind in "fO":
        unusable = ~np.isfinite(values) if values.dtype.kind == "f" else missing_mask(values)
        if unusable.any():
            row = np.argwhere(unusable)[0, 0] + 1
            raise RowError("The target is missing (NaN) or infinite in row ", row, ". Mend or drop that row.")
    return values


def _as_numbers(values: Array) -> Floats:
    try:
        return np.asarray(values, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"The target must be numbers here ({error}).") from None


def _factorize(labels: Array) -> tuple[Array, Array]:
    """The sorted, distinct labels of one column, and each row's index among them."""
    if labels.size != len(labels):
        raise InputError(f"The target has {labels.shape[1]} columns here, but 1 in training.")
    labels = labels.ravel()
    if labels.dtype.kind != "O":
        return unique_inverse(labels)
    # Hashing Python objects is far quicker than sorting them all.
    try:
        index_of = {label: index for index, label in enumerate(sorted(set(labels)))}
    except TypeError:
        raise InputError("The target mixes labels of different types, such as text and numbers.") from None
    distinct = np.array(list(index_of), object if isinstance(labels[0], str) else None)
    return distinct, np.fromiter(map(index_of.__getitem__, labels), np.intp, len(labels))
