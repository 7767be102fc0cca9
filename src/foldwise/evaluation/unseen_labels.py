"""Labels that were not in the training data. Each becomes a further class, to which the model gives probability 0."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from foldwise.arrays import Floats
from foldwise.data.dataset.target import TargetCoding, target_array
from foldwise.errors import InputError
from foldwise.notes import Interface, Note, Severity


@dataclass(frozen=True)
class UnseenClasses(Note):
    example: Any
    n_rows: int
    severity = Severity.WARNING

    def text(self, interface: Interface) -> str:
        return f"Scored rows whose label training never saw, such as {self.example!r}, count as missed: {self.n_rows}."


def count_unseen_labels(trained: TargetCoding, y: Any) -> Counter[Any]:
    """How many rows have each unseen label, in order of first appearance."""
    if not trained.has_class_indices:
        return Counter()
    known = set(trained.classes.tolist())
    return Counter(label for label in target_array(y).ravel().tolist() if label not in known)


def check_unseen_labels(trained: TargetCoding, unseen: Counter[Any], n_rows: int) -> list[Note]:
    """A note on the unseen labels. If most rows have one, the labels must be spelled another way, which is an error."""
    if not unseen:
        return []
    example = next(iter(unseen))
    if 2 * unseen.total() > n_rows:
        raise InputError(
            f"Most of these rows have a label that the model does not know, such as {example!r}. "
            f"It was trained on labels such as {trained.classes.tolist()[0]!r}."
        )
    return [UnseenClasses(example, unseen.total())]


def extend_coding(trained: TargetCoding, unseen: Counter[Any]) -> TargetCoding:
    """The coding with the unseen labels as its last classes."""
    if not unseen:
        return trained
    return replace(trained, task="multiclass", classes=np.array([*trained.classes.tolist(), *unseen], object))


def extend_logits(logits: Floats, trained: TargetCoding, extended: TargetCoding) -> Floats:
    """The logits with a column of −∞ for each class that `extend_coding` added."""
    if extended is trained:
        return logits
    if trained.is_binary:
        logits = np.hstack([np.zeros_like(logits), logits])
    return np.pad(logits, [(0, 0), (0, extended.n_outputs - logits.shape[1])], constant_values=-np.inf)
