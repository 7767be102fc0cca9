"""What a run keeps for its report: bounded samples of its rows, and models that did not train on them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from foldwise.arrays import Floats
from foldwise.data.dataset.dataset import Dataset
from foldwise.diagnostics.scored_rows import ScoredRows
from foldwise.models.external import ExternalModel
from foldwise.models.fitted import FittedModel, Response
from foldwise.models.member import Member
from foldwise.models.model import Model
from foldwise.models.unwrap import find_model
from foldwise.resampling.estimators import configured, fit_estimator
from foldwise.threads import map_blocks


@dataclass(frozen=True)
class Finding:
    title: str
    observation: str
    advice: str

    def __str__(self) -> str:
        return f"{self.title}: {self.observation} {self.advice}"


@dataclass(frozen=True, eq=False)
class Ingredient:
    """One entrant's part in the winner."""

    estimator: Any
    coefficient: float = 1.0
    bounds: Floats | None = None
    member: Member | None = None
    """Its model of one fold, if that was kept."""


@dataclass(frozen=True, eq=False)
class FoldModel:
    """The winner as it was on one fold. What the contest did not keep of it is fitted again, on first use."""

    ingredients: Sequence[Ingredient]
    is_blend: bool
    training: Dataset
    n_jobs: int | None

    @cached_property
    def fitted(self) -> FittedModel:
        if not self.is_blend:
            winner = self._fit(self.ingredients[0])
            return find_model(winner) or ExternalModel(winner, self.training.coding)
        members = map_blocks(self._member, self.ingredients, self.n_jobs)
        return Model(self.training.schema, self.training.coding, tuple(members))

    def _member(self, part: Ingredient) -> Member:
        return replace(part.member or self._fit(part).model_.members[0], weight=part.coefficient, bounds=part.bounds)

    def _fit(self, part: Ingredient) -> Any:
        return fit_estimator(configured(part.estimator, {}), self.training, self.training.rows)


@dataclass(frozen=True, eq=False)
class HoldoutSample:
    """Rows in random order, and a model that did not train on them."""

    model: FittedModel | FoldModel
    rows: Dataset

    @property
    def fitted(self) -> FittedModel:
        return self.model.fitted if isinstance(self.model, FoldModel) else self.model


@dataclass(frozen=True, eq=False)
class WorstRows:
    """The held-out rows with the highest loss, worst first."""

    outcomes: ScoredRows
    places: list[str]
    """Such as "line 17"."""
    inputs: list[dict[str, Any]]


@dataclass(frozen=True)
class Provenance:
    file_name: str | None
    files: Sequence[Path]
    """The tables that were read, which a report must not be written over."""
    seed: int
    command: str
    """The Python, or the shell command, that repeats the run."""


@dataclass(frozen=True, eq=False)
class Diagnostics:
    outcomes: ScoredRows
    """The test rows or, if there are none, the folds' held-out rows; a sample, if they are many."""
    scored_rows: int
    """How many rows that is a sample of."""
    constant: Floats
    """The outputs of a constant guess, as one row."""
    surprises: WorstRows
    model: FittedModel
    """The model that was tested, which `refit` replaces in the result."""
    needs: Response
    trials: Sequence[HoldoutSample]
    sample: Dataset
    """Rows in random order, to average its predictions over."""
    training_rows: int
    findings: Sequence[Finding]
    origin: Provenance
    reading_notes: Sequence[str] = ()
