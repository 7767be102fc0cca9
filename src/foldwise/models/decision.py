"""The decision rule: the positive class, its probability threshold, and the costs of the two errors."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from foldwise.arguments import check_fraction, check_positive
from foldwise.arrays import Array, Floats
from foldwise.data.dataset.target import TargetCoding
from foldwise.errors import InputError, unknown_name

# A logit that outweighs any other.
_HUGE_LOGIT = 1e300


@dataclass(frozen=True)
class Costs:
    miss: float
    false_alarm: float

    @property
    def bayes_threshold(self) -> float:
        """The Bayes threshold: the true probability at which both decisions have the same expected cost."""
        return self.false_alarm / (self.miss + self.false_alarm)

    def of(self, actual: Array, predicted: Array) -> Floats:
        """Each row's cost, from whether it is positive and whether it was predicted so."""
        return np.where(actual == predicted, 0.0, np.where(actual, self.miss, self.false_alarm))


@dataclass(frozen=True)
class Decision:
    positive: int
    """The index of the positive class."""
    threshold: float | None = None
    """A row is positive from this probability up. Without one, each row gets its likeliest class."""
    costs: Costs | None = None

    def probabilities(self, coding: TargetCoding, logits: Floats) -> Floats:
        """Those of the positive class, from logits along the last axis."""
        return coding.probabilities(logits)[..., self.positive]

    def check(self, coding: TargetCoding) -> None:
        if not (coding.is_single_label and 0 <= self.positive < len(coding.classes)):
            raise InputError("The class of interest is not one of the model's classes.")
        if self.costs is not None and not (self.costs.miss > 0 and self.costs.false_alarm > 0):
            raise InputError("The costs must be above 0.")


def apply_threshold(coding: TargetCoding, logits: Floats, decision: Decision | None) -> Floats:
    """Logits whose argmax is the class that the threshold decides on. Use them for labels, never for probabilities."""
    if decision is None or decision.threshold is None:
        return logits
    forced = np.where(decision.probabilities(coding, logits) >= decision.threshold, _HUGE_LOGIT, -_HUGE_LOGIT)
    if logits.shape[-1] == 1:
        return (forced if decision.positive else -forced)[..., np.newaxis]
    adjusted = logits.astype(np.float64)
    adjusted[..., decision.positive] = forced
    return adjusted


@dataclass(frozen=True)
class DecisionOptions:
    """`positive`, `costs` and `threshold` as the user gave them."""

    positive: Any = None
    costs: Any = None
    threshold: Any = None

    def resolve(self, coding: TargetCoding, current: Decision | None) -> Decision | None:
        """The `current` decision, with whatever these options change."""
        if self.positive is None and self.costs is None and self.threshold is None:
            return current
        if not coding.is_single_label:
            raise InputError(f"positive, costs and threshold need one class a row, but the task is {coding.task}.")
        if self.positive is not None:
            positive = _class_index(coding, self.positive)
            current = current if current and current.positive == positive else Decision(positive)
        if current is None:
            raise InputError(f"costs and threshold need positive= to name one of the {len(coding.classes)} classes.")
        if self.costs is not None and (costs := _parse_costs(self.costs)) != current.costs:
            current = Decision(current.positive, costs.bayes_threshold, costs)
        if self.threshold is None:
            return current
        return replace(current, threshold=check_fraction("threshold", self.threshold))


def default_decision(coding: TargetCoding, classes: Array | None) -> Decision | None:
    """Of two classes, the positive one has fewer rows. If they are level it is the second."""
    if not coding.is_binary or classes is None:
        return None
    return Decision(int(np.count_nonzero(classes == 1) <= np.count_nonzero(classes == 0)))


def _class_index(coding: TargetCoding, wanted: Any) -> int:
    """A command line gives every label as text, so "1" finds 1.0 and "true" finds True."""
    labels = coding.classes.tolist()
    if np.isscalar(wanted) and wanted in labels:
        return int(labels.index(wanted))
    for index, label in enumerate(labels):
        spellings = {str(label).casefold(), f"{label:.15g}" if isinstance(label, float) else None}
        if str(wanted).casefold() in spellings:
            return index
    raise unknown_name("class", wanted, [str(label) for label in labels])


def _parse_costs(given: Any) -> Costs:
    if isinstance(given, Real):
        given = (given, 1)
    if isinstance(given, Mapping) and given.keys() == {"miss", "false_alarm"}:
        given = (given["miss"], given["false_alarm"])
    if not isinstance(given, tuple | list) or len(given) != 2:
        raise InputError(
            f'costs must be those of a miss and a false alarm, as (5, 1) or {{"miss": 5, "false_alarm": 1}}, '
            f"not {given!r}."
        )
    return Costs(*(check_positive("Each of costs", cost) for cost in given))
