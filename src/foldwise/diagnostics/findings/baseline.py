"""The check against the baseline: a winner that is shown to be no better, or one that the rows cannot judge."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from foldwise.automl.portfolio import BASELINE
from foldwise.diagnostics.findings.context import CheckContext
from foldwise.diagnostics.independence import residuals
from foldwise.notes import Finding, Interface
from foldwise.wording import plural

# A gain worth having, as a fraction of the baseline's loss.
_USEFUL_GAIN = 0.15
# With fewer independent rows than this, a model of a real effect is often shrunk to the constant. Its interval is then
# narrow and about zero, and says nothing of the effect.
_MIN_EFFECTIVE_ROWS = 150
# Rows outside the commonest class are "events" if they are under this fraction.
_EVENT_FRACTION = 0.25


def check_baseline(context: CheckContext) -> Iterator[Finding]:
    """A tie shows that the winner is no better only if a useful gain would have been seen."""
    selector = context.selector
    if context.beats_baseline or all(candidate.family is BASELINE for candidate in selector.candidates):
        return
    metric = selector.plan.metric.label
    gain = _highest_gain(context)
    if gain < 0 or (gain <= _USEFUL_GAIN and _effective_rows(context) >= _MIN_EFFECTIVE_ROWS):
        yield NoBetterThanBaseline(metric)
    else:
        yield _too_few_to_tell(context, metric)


def _highest_gain(context: CheckContext) -> float:
    """The upper end of the 95% interval for the winner's gain, as a fraction of the baseline's loss."""
    selector = context.selector
    units = selector.plan.units
    gains = selector.baseline_sums - selector.selection.sums[:, selector.selection.winner]
    gain = units.mean(gains)
    error, _ = units.serial_error(gains)
    return float((gain + units.critical_value * error) / (abs(units.mean(selector.baseline_sums)) or 1))


def _effective_rows(context: CheckContext) -> float:
    """As many independent rows, of balanced classes, as would say as much as the scored ones."""
    n_rows = np.count_nonzero(context.selector.plan.weights)
    events = min(0.5, _count_events(context) / n_rows)
    return float(4 * events * (1 - events) * n_rows / _design_effect(context))


def _count_events(context: CheckContext) -> int:
    """The scored rows that are not in the commonest class, or all of them if a row does not have one class."""
    is_scored = context.selector.plan.weights > 0
    strata = context.dataset.constraints.strata
    return int(is_scored.sum() - (0 if strata is None else np.bincount(strata[is_scored]).max()))


def _design_effect(context: CheckContext) -> float:
    """How many times the variance of the target's mean is what independent rows would give it."""
    baseline = context.baseline_predictions
    errors = residuals(baseline.coding, baseline.targets, baseline.outputs)
    errors = errors[:, errors.var(axis=0).argmax()]
    sums = np.bincount(context.sample_units, errors)
    return max(1, float(sums @ sums / (errors @ errors or 1)))


def _too_few_to_tell(context: CheckContext, metric: str) -> "TooFewToTell":
    is_scored = context.selector.plan.weights > 0
    n_rows = int(is_scored.sum())
    n_events = _count_events(context)
    groups = context.split.dataset.groups
    if n_events < _EVENT_FRACTION * n_rows:
        return TooFewEvents(metric, f"only {plural(n_events, 'row')} outside the commonest class")
    if groups is not None:
        return TooFewGroups(metric, plural(len(np.unique(groups[is_scored])), "group"))
    return TooFewRows(metric, plural(n_rows, "row"))


@dataclass(frozen=True)
class NoBetterThanBaseline(Finding):
    title = "No better than the baseline"

    metric: str

    @property
    def observation(self) -> str:
        return (
            f"the winner's {self.metric} is not clearly better than a constant guess's, on enough rows to show a "
            "useful gain, so do not rely on its predictions."
        )

    def advice(self, interface: Interface) -> str:
        return "Check that the target lines up with its rows; then look for more telling columns."


@dataclass(frozen=True)
class TooFewToTell(Finding):
    metric: str
    evidence: str
    """What the comparison rests on, such as "8 groups"."""

    @property
    def observation(self) -> str:
        return (
            f"with {self.evidence}, cross-validation can neither show nor rule out that a model's {self.metric} beats "
            "a constant guess's."
        )

    def advice(self, interface: Interface) -> str:
        return "The columns may still be useful. Collect more before you rely on the model or give it up."


class TooFewEvents(TooFewToTell):
    title = "Too few events to tell"


class TooFewGroups(TooFewToTell):
    title = "Too few groups to tell"


class TooFewRows(TooFewToTell):
    title = "Too few rows to tell"
