"""The class of interest, and the probability at which a row is given to it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from foldwise.arguments import check_number
from foldwise.arrays import Array, Floats
from foldwise.data.dataset.target import TargetCoding
from foldwise.errors import InputError, unknown_name

_FAR = 1e300


@dataclass(frozen=True)
class Costs:
    miss: float
    false_alarm: float

    @property
    def break_even(self) -> float:
        """The true probability at which both answers cost the same on average."""
        return self.false_alarm / (self.miss + self.false_alarm)

    def of(self, actual: Array, called: Array) -> Floats:
        """Each row's cost, from whether it is positive and whether it was called so."""
        return np.where(actual == called, 0.0, np.where(actual, self.miss, self.false_alarm))


@dataclass(frozen=True)
class Decision:
    positive: int
    """The class of interest, as its place among the classes."""
    threshold: float | None = None
    """A row is positive from this probability up. Without one, each row gets its likeliest class."""
    costs: Costs | None = None

    def probabilities(self, coding: TargetCoding, logits: Floats) -> Floats:
        """Those of the positive class, from logits along the last axis."""
        return coding.probabilities(logits)[..., self.positive]

    def check(self, coding: TargetCoding) -> None:
        if not (coding.task in ("binary", "multiclass") and 0 <= self.positive < len(coding.classes)):
            raise InputError("The class of interest is not one of the model's classes.")
        if self.costs is not None and not (self.costs.miss > 0 and self.costs.false_alarm > 0):
            raise InputError("The costs must be above 0.")


def apply_threshold(coding: TargetCoding, logits: Floats, decision: Decision | None) -> Floats:
    """Outputs whose likeliest class is the decided one. They are for labels only, never for probabilities."""
    if decision is None or decision.threshold is None:
        return logits
    leads = np.where(decision.probabilities(coding, logits) >= decision.threshold, _FAR, -_FAR)
    if logits.shape[-1] == 1:
        return (leads if decision.positive else -leads)[..., np.newaxis]
    steered = logits.astype(np.float64)
    steered[..., decision.positive] = leads
    return steered


@dataclass(frozen=True)
class DecisionOptions:
    """`positive`, `costs` and `threshold` as the user gave them."""

    positive: Any = None
    costs: Any = None
    threshold: Any = None

    def resolve(self, coding: TargetCoding, standing: Decision | None) -> Decision | None:
        """The decision that is asked for. What is not asked for stays as in `standing`."""
        if self.positive is None and self.costs is None and self.threshold is None:
            return standing
        if coding.task not in ("binary", "multiclass"):
            raise InputError(f"positive, costs and threshold need one class a row, but the task is {coding.task}.")
        if self.positive is not None:
            positive = _class_number(coding, self.positive)
            standing = standing if standing and standing.positive == positive else Decision(positive)
        if standing is None:
            raise InputError(f"costs and threshold need positive= to name one of the {len(coding.classes)} classes.")
        if self.costs is not None and (costs := _costs(self.costs)) != standing.costs:
            standing = Decision(standing.positive, costs.break_even, costs)
        if self.threshold is None:
            return standing
        return replace(standing, threshold=check_number("threshold", self.threshold, below=1, may_be_zero=False))


def default_decision(coding: TargetCoding, classes: Array | None) -> Decision | None:
    """Of two classes, the positive one has fewer rows. If they are level it is the second."""
    if not coding.is_binary or classes is None:
        return None
    return Decision(int(np.count_nonzero(classes == 1) <= np.count_nonzero(classes == 0)))


def _class_number(coding: TargetCoding, wanted: Any) -> int:
    """A command line gives every label as text, so "1" finds 1.0 and "true" finds True."""
    labels = coding.classes.tolist()
    if np.isscalar(wanted) and wanted in labels:
        return int(labels.index(wanted))
    for place, label in enumerate(labels):
        spellings = {str(label).casefold(), f"{label:.15g}" if isinstance(label, float) else None}
        if str(wanted).casefold() in spellings:
            return place
    raise unknown_name("class", wanted, [str(label) for label in labels])


def _costs(given: Any) -> Costs:
    if isinstance(given, Real):
        given = (given, 1)
    if isinstance(given, Mapping) and given.keys() == {"miss", "false_alarm"}:
        given = (given["miss"], given["false_alarm"])
    if not isinstance(given, tuple | list) or len(given) != 2:
        raise InputError(
            f'costs must be those of a miss and a false alarm, as (5, 1) or {{"miss": 5, "false_alarm": 1}}, '
            f"not {given!r}."
        )
    return Costs(*(check_number("Each of costs", cost, may_be_zero=False) for cost in given))
