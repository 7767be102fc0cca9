"""A model's outputs beside the true targets, from which the figures about its quality are drawn."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import log

import numpy as np

from foldwise.arrays import Array, Floats, Rows
from foldwise.data.dataset.target import TargetCoding, argmax_class
from foldwise.errors import InputError, unknown_name
from foldwise.metrics.definitions import loss_metric, metrics_for
from foldwise.metrics.metric import Metric
from foldwise.metrics.predictions import Predictions
from foldwise.models.decision import Decision, apply_threshold

MAX_SCATTER_ROWS = 3000
"""A scatter plot of more rows draws a sample of this many."""


@dataclass(frozen=True, eq=False)
class ScoredRows:
    coding: TargetCoding
    targets: Floats
    """As `coding.encode` gives them."""
    outputs: Floats
    """Rows × outputs, on the scale of the loss's link."""
    weights: Floats
    role: str | None = None
    """Either "test" or "validation", or `None` for rows that the user passed to a figure."""
    has_probabilities: bool = True
    """False if the outputs hold only labels or uncalibrated scores."""
    decision: Decision | None = None

    def __len__(self) -> int:
        return len(self.targets)

    def take(self, rows: Rows) -> "ScoredRows":
        return replace(self, targets=self.targets[rows], outputs=self.outputs[rows], weights=self.weights[rows])

    def losses(self, metric: Metric) -> Floats:
        """Each row's loss, under a metric that is not pooled."""
        return metric.row_losses(self.coding, self.targets, self.outputs[:, np.newaxis])[:, 0]

    def baseline_scores(self, constant_outputs: Floats) -> dict[str, float]:
        """Every metric, by name, of a model that gives all these rows the same outputs, of shape 1 × outputs."""
        zeros = np.zeros(len(self), np.intp)
        predictions = Predictions(self.coding, self.targets, constant_outputs[zeros], self.weights, zeros, zeros)
        metrics = metrics_for(self.coding, self.decision)
        return {metric.name: float(metric.from_loss(metric.mean_loss(predictions))) for metric in metrics}

    @cached_property
    def probabilities(self) -> Floats:
        """Rows × classes."""
        self.require_probabilities()
        return self.coding.probabilities(self.outputs)

    @property
    def cross_entropy_bits(self) -> Floats:
        """Each row's cross-entropy, which for one true class is −log₂ of its probability."""
        self.require_probabilities()
        return self.losses(loss_metric(self.coding)) * bits_per_unit_loss(self.coding)

    @cached_property
    def label_indicators(self) -> Array:
        """Rows × classes: whether each row is in each class."""
        class_indices = self.coding.class_indices(self.targets)
        if class_indices is None:
            return self.targets > 0.5
        # Column-major, because the figures read one class at a time.
        return np.asarray(np.arange(len(self.coding.classes))[:, np.newaxis] == class_indices).T

    @cached_property
    def predicted_labels(self) -> Array:
        """Each row's predicted class index, under the threshold. For a multilabel target, rows × labels of booleans."""
        self.require_classification()
        outputs = apply_threshold(self.coding, self.outputs, self.decision)
        return self.coding.decode(outputs).astype(bool) if self.coding.is_multilabel else argmax_class(outputs)

    @cached_property
    def predicted_values(self) -> Floats:
        """Rows × targets: a regression model's predictions, in the targets' units."""
        return self.coding.loss.inverse_link(self.outputs)

    @property
    def positive_class(self) -> int:
        """The index of a binary target's positive class."""
        return 1 if self.decision is None else self.decision.positive

    def require_classification(self) -> None:
        if not self.coding.is_classification:
            raise InputError("This figure is for classes. For quantities, use predicted_against_actual or residuals.")

    def require_probabilities(self) -> None:
        self.require_classification()
        if not self.has_probabilities:
            raise InputError("This figure needs probabilities, and the model gave only labels or scores.")

    def regression_target(self, target: str | int) -> tuple[str, Floats, Floats]:
        """The name, the actual values and the predictions of one target, given by name or by index."""
        if self.coding.is_classification:
            raise InputError("This figure is for quantities. For classes, use confusion_matrix or calibration.")
        names = output_names(self.coding)
        if target not in (*names, *range(len(names))):
            raise unknown_name("target", target, names)
        index = names.index(target) if isinstance(target, str) else target
        return names[index], self.targets[:, index], self.predicted_values[:, index]


def output_names(coding: TargetCoding) -> list[str]:
    """The class labels as text, or the names of the regression targets."""
    if coding.is_classification:
        return [str(label) for label in coding.classes.tolist()]
    if coding.names:
        return list(coding.names)
    return ["y"] if coding.n_outputs == 1 else [f"y{index}" for index in range(coding.n_outputs)]


def bits_per_unit_loss(coding: TargetCoding) -> float:
    """Converts log loss to bits. Log loss is a mean over a multilabel target's labels, and information is their sum."""
    n_labels = coding.n_outputs if coding.is_multilabel else 1
    return n_labels / log(2)


def sample_rows(n_rows: int, max_rows: int = MAX_SCATTER_ROWS) -> Rows:
    """The sorted indices of all rows or, if they exceed `max_rows`, of a random sample that is the same every time."""
    if n_rows <= max_rows:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(0).choice(n_rows, max_rows, replace=False))
