"""A run's scores as the report uses them, and the choice of the one that it leads with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import isnan
from typing import Any

from foldwise.automl.leaderboard import baseline_row
from foldwise.data.dataset.target import TargetCoding
from foldwise.diagnostics.record import Diagnostics
from foldwise.metrics.definitions import METRICS, default_metric, metric_label
from foldwise.metrics.intervals import UNDEFINED, Score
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
    def estimates(self) -> dict[str, Score]:
        return _as_scores(self.result["estimates"])

    @cached_property
    def test_scores(self) -> dict[str, Score]:
        """Empty if there was no test set."""
        return _as_scores(self.result["test"] or {})

    @property
    def score_columns(self) -> dict[str, Mapping[str, Score]]:
        """The sets of scores that this run has, by their headings."""
        columns = {"Estimate": self.estimates, "Test score": self.test_scores, "Later rows": self.diagnostics.later}
        return {heading: scores for heading, scores in columns.items() if scores}

    @property
    def scored_metrics(self) -> list[str]:
        """Those that any set of scores has."""
        return list(dict.fromkeys(metric for scores in self.score_columns.values() for metric in scores))

    @property
    def left_out_sentence(self) -> str | None:
        """Why some metrics have no estimate or no test score."""
        labels: dict[str, dict[str, None]] = {}  # For each reason, as an ordered set.
        for left_out in self.result["left_out"].values():
            for metric, reason in left_out.items():
                labels.setdefault(reason, {})[metric_label(metric)] = None
        clauses = [f"{', '.join(names)} ({reason})" for reason, names in labels.items()]
        return f"Left out: {'; '.join(clauses)}." if clauses else None

    @property
    def refit_sentence(self) -> str | None:
        if not self.result["refitted"]:
            return None
        model = "tested" if self.result["test_rows"] else "cross-validated"
        return (
            f"The scores and plots describe the {model} model, while the returned one was then trained on all "
            f"{self.diagnostics.n_refit_rows:,} rows."
        )

    @cached_property
    def baseline_scores(self) -> dict[str, float]:
        """What a constant prediction scores on the rows that the figures are drawn from."""
        return self.diagnostics.scored_rows.baseline_scores(self.diagnostics.baseline_outputs)

    @cached_property
    def headline(self) -> Headline:
        scores = self.test_scores or self.estimates
        metric = self._preferred_metric()
        if metric not in scores:
            metric = next(iter(scores), self.metric)
        baseline = self.baseline_scores.get(metric)
        if baseline is None and not self.test_scores and metric == self.metric:  # A user's function.
            baseline = baseline_row(self.leaderboard)["validation"]
        return Headline(metric, scores.get(metric, UNDEFINED), baseline, is_test=bool(self.test_scores))

    def _preferred_metric(self) -> str:
        """The metric that the user chose by or, if that is only the default, the one that people ask for first."""
        if self.metric != default_metric(self.coding).name and self.metric in (self.test_scores or self.estimates):
            return self.metric
        decision = self.result["decision"]
        if decision and decision["threshold"] is not None:
            # A threshold gives up accuracy on purpose.
            return "cost" if decision["costs"] else "balanced_accuracy"
        if not self.coding.is_classification:
            return "rmse"
        return "f1" if self.coding.is_multilabel else "accuracy"


def _as_scores(scores: Mapping[str, Mapping[str, float]]) -> dict[str, Score]:
    return {metric: Score(**score) for metric, score in scores.items()}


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
