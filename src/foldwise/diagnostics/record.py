"""What a result keeps for its report: its notes, bounded samples of its rows, and models that did not train on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from foldwise.arrays import Floats
from foldwise.data.dataset.dataset import Dataset
from foldwise.diagnostics.holdout_samples import HoldoutSample
from foldwise.diagnostics.scored_rows import ScoredRows
from foldwise.evaluation.scores import Scores
from foldwise.models.fitted import FittedModel, Response
from foldwise.notes import Finding, Interface, Note


@dataclass(frozen=True, eq=False)
class WorstRows:
    """The held-out rows with the highest loss, worst first."""

    scored_rows: ScoredRows
    locations: list[str]
    """Such as "line 17"."""
    inputs: list[dict[str, Any]]


class LaterScores(Scores):
    """Every metric on the latest training rows, from the winner fitted to the earlier ones."""

    def __init__(self, scores: Scores, column: str, rows: int) -> None:
        super().__init__()
        self.update(scores)
        self.left_out = scores.left_out
        self.decision = scores.decision
        self.column = column
        """The date that ordered the rows."""
        self.rows = rows
        """How many were scored."""


@dataclass(frozen=True)
class Provenance:
    file_name: str | None
    files: Sequence[Path]
    """The tables that were read, which a report must not be written over."""
    seed: int
    command: str
    """The Python call, or the shell command, that reproduces the run."""
    interface: Interface = Interface.PYTHON


@dataclass(frozen=True, eq=False)
class Diagnostics:
    model: FittedModel
    """The model that was tested, which `refit` replaces in the result."""
    needs: Response
    """What the selection metric needs of a model."""
    n_training_rows: int
    n_refit_rows: int
    """How many a refit trains on."""
    scored_rows: ScoredRows
    """The test rows or, if there are none, the out-of-fold rows. If they are many, a sample."""
    n_scored_rows: int
    """How many rows that is a sample of."""
    baseline_outputs: Floats
    """The outputs of the best constant, as one row."""
    worst_rows: WorstRows
    holdout_samples: Sequence[HoldoutSample]
    """For permutation importance."""
    background: Dataset
    """Rows in random order, which partial dependence averages over."""
    provenance: Provenance
    reading_notes: Sequence[Note]
    """How the table was read, and which columns were ignored."""
    findings: Sequence[Finding]
    other_notes: Sequence[Note]
    later: LaterScores | None
    """Only if shuffling flatters the other scores."""

    @property
    def notes(self) -> list[Note]:
        return [*self.reading_notes, *self.findings, *self.other_notes]
