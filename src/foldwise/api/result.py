"""What `select` hands back."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from foldwise.diagnostics.record import Diagnostics, LaterScores
from foldwise.evaluation.scores import Scores
from foldwise.metrics.intervals import Score
from foldwise.storage.atomic import refuse_to_overwrite, write_files


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    model: Any
    """Takes raw columns, and has `predict` and, for classes, `predict_proba` and `classes_`."""
    winner: str
    """The model's name on the leaderboard."""
    leaderboard: pl.DataFrame
    """Best first. `validation` is the selection score, which is optimistic for the winner; `estimate` is not."""
    estimate: Score
    """The cross-validated `metric`, corrected for having chosen."""
    estimates: Scores
    """The same for every metric and, for classes, the calibration slope and intercept."""
    test: Scores | None
    """Every metric on the rows that were put aside, or `None` if there were none."""
    refitted: bool
    """Whether `model` was trained again on all the rows after its test. The scores describe it before that."""
    decision: dict[str, Any] | None
    """The `positive` class, its `threshold` and `costs`, the `reason`, the count of `positives` and their `scores`."""
    predictions: pl.DataFrame
    """Each row's prediction from a model that did not train on it."""
    task: str
    task_reason: str
    loss: str
    metric: str
    rows: int
    test_rows: int
    columns: list[dict[str, Any]]
    bits: dict[str, float] | None
    """For classes: the label's `entropy`, the model's `cross_entropy` and their difference, `explained`."""
    notes: list[str]
    diagnostics: Diagnostics
    """Samples of the rows, for the report and `fw.plot`. Its fields are not public."""

    @property
    def later(self) -> LaterScores | None:
        """Every metric on the latest `rows` by a date `column`, if shuffled rows flatter the scores. Else `None`."""
        return self.diagnostics.later

    def report(self, path: str | os.PathLike[str] = "report.html") -> Path:
        """Write the report, one HTML file that works offline, and return its path."""
        destination = Path(path).expanduser()
        refuse_to_overwrite([destination], self.diagnostics.provenance.files)
        write_files({destination: self.to_html().encode()})
        return destination

    def to_html(self) -> str:
        """The text of that file."""
        from foldwise.diagnostics.analysis import analyse_model
        from foldwise.report.page import report_html

        return report_html(self.to_dict(), self.diagnostics, analyse_model(self.diagnostics))

    def _repr_html_(self) -> str:
        from foldwise.report.page import notebook_html

        return notebook_html(self.to_dict(), self.diagnostics)

    def to_dict(self) -> dict[str, Any]:
        """Everything but the model and the predictions, as plain values."""
        formula = self.model.formula() if hasattr(self.model, "formula") else None
        later = self.later
        return {
            "rows": self.rows,
            "columns": self.columns,
            "task": self.task,
            "task_reason": self.task_reason,
            "loss": self.loss,
            "metric": self.metric,
            "winner": self.winner,
            "leaderboard": self.leaderboard.to_dicts(),
            "estimate": self.estimate._asdict(),
            "estimates": _as_dicts(self.estimates),
            "test_rows": self.test_rows,
            "test": None if self.test is None else _as_dicts(self.test),
            "later": later and {"column": later.column, "rows": later.rows, "scores": _as_dicts(later)},
            "left_out": {"estimates": self.estimates.left_out, "test": {} if self.test is None else self.test.left_out},
            "refitted": self.refitted,
            "decision": self.decision,
            "formula": formula and {name: getattr(formula, name) for name in ("text", "latex", "spread", "ranges")},
            "bits": self.bits,
            "notes": self.notes,
        }

    def __repr__(self) -> str:
        test = "" if self.test is None or self.metric not in self.test else f", test {self.test[self.metric]}"
        return f"<Result: {self.task}, won by {self.winner}; {self.metric} estimate {self.estimate}{test}>"


def _as_dicts(scores: Scores) -> dict[str, dict[str, float]]:
    return {name: score._asdict() for name, score in scores.items()}
