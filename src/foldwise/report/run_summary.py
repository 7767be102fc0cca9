"""A run's scores as the report uses them, and the choice of the one that it leads with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import isnan, sqrt
from typing import Any

from foldwise.automl.leaderboard import baseline_row
from foldwise.data.dataset.target import TargetCoding
from foldwise.diagnostics.record import Diagnostics
from foldwise.metrics.definitions import METRICS, default_metric
from foldwise.metrics.intervals import Score
from foldwise.wording import format_number


@dataclass(frozen=True)
class Headline:
    """The score that the report leads with."""

    metric: str
    score: Score
    baseline: float | None
    """What a constant prediction scores."""
    is_test: bool
    """If not, it is the cross-validated estimate."""


@dataclass(frozen=True, eq=False)
class RunSummary:
    result: Mapping[str, Any]
    """As `Result.to_dict` gives it."""
    diagnostics: Diagnostics

    @property
    def coding(self) -> TargetCoding:
        return self.diagnostics.scored_rows.coding

    @property
    def metric(self) -> str:
        """The metric that chose the winner."""
        return str(self.result["metric"])

    @property
    def leaderboard(self) -> Sequence[Mapping[str, Any]]:
        """Its rows, best first."""
        return list(self.result["leaderboard"])

    @cached_property
    def test_scores(self) -> dict[str, Score]:
        """Empty if there was no test set."""
        return {metric: Score(**score) for metric, score in (self.result["test"] or {}).items()}

    @cached_property
    def baseline_scores(self) -> dict[str, float]:
        """What a constant prediction scores on the rows that the figures are drawn from."""
        return self.diagnostics.scored_rows.baseline_scores(self.diagnostics.baseline_outputs)

    @cached_property
    def headline(self) -> Headline:
        metric = self._headline_metric()
        if metric in self.test_scores:
            return Headline(metric, self.test_scores[metric], self.baseline_scores.get(metric), is_test=True)
        estimate = Score(**self.result["estimate"])
        baseline = baseline_row(self.leaderboard)["validation"]
        default = default_metric(self.coding)
        if self.metric == default.name and default.is_squared_error:  # Its root is in the target's units.
            return Headline("rmse", Score(*map(_root, estimate)), _root(baseline), is_test=False)
        return Headline(self.metric, estimate, baseline, is_test=False)

    def _headline_metric(self) -> str:
        """The metric that the user chose by or, if that is only the default, the one that people ask for first."""
        is_default = self.metric == default_metric(self.coding).name
        if not self.test_scores or (self.metric in self.test_scores and not is_default):
            return self.metric
        decision = self.result["decision"]
        if decision and decision["threshold"] is not None:
            # A threshold gives up accuracy on purpose.
            return "cost" if decision["costs"] else "balanced_accuracy"
        if not self.coding.is_classification:
            return "rmse"
        return "f1" if self.coding.is_multilabel else "accuracy"


def _root(value: float) -> float:
    return sqrt(value) if value >= 0 else float("nan")


def format_score(metric: str, value: float | None) -> str:
    """A number or a percentage. Only a perfect score shows as 100%.

    >>> format_score("accuracy", 0.99999), format_score("accuracy", 1.0), format_score("rmse", 0.25)
    ('99.99%', '100.0%', '0.250')
    """
    is_percentage = metric in METRICS and METRICS[metric].is_percentage
    if not is_percentage or value is None or isnan(value):
        return format_number(value)
    if value == 1 or value < 0.9995:
        return f"{value:.1%}"
    return f"{min(value, 0.9999):.2%}"


def format_interval(metric: str, score: Score) -> str:
    return f"{format_score(metric, score.low)} to {format_score(metric, score.high)}"
