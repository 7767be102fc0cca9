"""One model's answers beside the truth: what the figures about its quality are drawn from."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from foldwise.arrays import Array, Floats, Rows
from foldwise.data.dataset.target import TargetCoding
from foldwise.errors import InputError, unknown_name
from foldwise.metrics.definitions import Metric
from foldwise.models.decision import Decision, apply_threshold
from foldwise.report.figures.theme import ACCENT, ROLE_COLOURS


@dataclass(frozen=True, eq=False)
class ScoredRows:
    coding: TargetCoding
    targets: Floats
    outputs: Floats
    weights: Floats
    role: str | None = None
    """What these rows were, where that is known: "test" or "validation"."""
    has_probabilities: bool = True
    decision: Decision | None = None

    def __len__(self) -> int:
        return len(self.targets)

    def take(self, rows: Rows) -> "ScoredRows":
        return replace(self, targets=self.targets[rows], outputs=self.outputs[rows], weights=self.weights[rows])

    def losses(self, metric: Metric) -> Floats:
        """Each row's loss, under a metric that is a mean over rows."""
        assert metric.rows is not None
        return metric.rows(self.coding, self.targets, self.outputs[:, np.newaxis])[:, 0]

    @property
    def colour(self) -> str:
        return ROLE_COLOURS.get(self.role or "", ACCENT)

    @cached_property
    def probabilities(self) -> Floats:
        """Rows × classes."""
        self.require_classes()
        if not self.has_probabilities:
            raise InputError("This figure needs probabilities, and the model gave only labels or scores.")
        return self.coding.probabilities(self.outputs)

    @cached_property
    def memberships(self) -> Array:
        """Whether each row is in each class. It is stored class by class, which is how the figures read it."""
        if (numbers := self.coding.class_indices(self.targets)) is None:
            return self.targets > 0.5
        return np.asarray(np.arange(len(self.coding.classes))[:, np.newaxis] == numbers).T

    @cached_property
    def decisions(self) -> Array:
        """Each row's predicted class number or, for several labels, whether it gets each."""
        self.require_classes()
        leads = apply_threshold(self.coding, self.outputs, self.decision)
        if self.coding.is_binary:
            return (leads[:, 0] > 0).astype(np.intp)
        return leads > 0 if self.coding.is_multilabel else np.asarray(leads.argmax(axis=1))

    @property
    def positive(self) -> int:
        """The number of the class of interest, of two."""
        return 1 if self.decision is None else self.decision.positive

    def require_classes(self) -> None:
        if not self.coding.is_classification:
            raise InputError("This figure is for classes. For quantities, use predicted_against_actual or residuals.")

    def quantity(self, target: str | int) -> tuple[str, Floats, Floats]:
        """The name, the actual values and the predictions of one target, given by name or by position from 0."""
        if self.coding.is_classification:
            raise InputError("This figure is for quantities. For classes, use confusion_matrix or calibration.")
        names = output_names(self.coding)
        if target not in (*names, *range(len(names))):
            raise unknown_name("target", target, names)
        column = names.index(target) if isinstance(target, str) else target
        return names[column], self.targets[:, column], self.outputs[:, column]


def output_names(coding: TargetCoding) -> list[str]:
    """The classes, or the quantities that are predicted."""
    if coding.is_classification:
        return [str(label) for label in coding.classes.tolist()]
    return list(coding.names) or (["y"] if coding.outputs == 1 else [f"y{n}" for n in range(coding.outputs)])
