"""Checks on the scores: between training and held-out rows, along the grid, and by class."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from foldwise.automl.selector import ModelSelector
from foldwise.diagnostics.findings.context import CheckContext
from foldwise.diagnostics.independence import standard_error
from foldwise.metrics.predictions import Predictions
from foldwise.models.fitted import FittedModel
from foldwise.models.jobs import Params
from foldwise.models.model import Model
from foldwise.notes import Finding, Interface
from foldwise.resampling.edges import AtGridEdge, Edge, find_grid_edges
from foldwise.wording import format_number, join_names, quoted

# Fractions of the baseline's loss: a held-out loss too small to be worth lowering, and a generalisation gap that
# counts as overfitting.
_NEARLY_PERFECT = 0.05
_OVERFITTING_GAP = 0.3
# The gap closes as rows are added, so it says what they would gain. This is a fraction of the held-out loss.
_WIDE_GAP = 0.5
_GAP_SAMPLE_ROWS = 400
_GAP_STANDARD_ERRORS = 3.0
_RARE_CLASS_ROWS = 10


def check_overfitting(context: CheckContext) -> Iterator[Finding]:
    if context.relative_loss < _NEARLY_PERFECT or not context.baseline_loss > 0 or _follows_a_level(context.model):
        return
    training, held_out, error = _generalisation_gap(context)
    gap = held_out - training
    if not gap > _GAP_STANDARD_ERRORS * error:
        return
    if gap > _OVERFITTING_GAP * max(context.baseline_loss, held_out):
        metric = context.loss_metric
        yield Overfitting(metric.label, metric.from_loss(training), metric.from_loss(held_out))
    if gap > _WIDE_GAP * held_out and context.beats_baseline:
        yield MoreRowsWouldHelp(gap / held_out)


def _follows_a_level(model: FittedModel) -> bool:
    """A moving level is known for the training rows but not for later ones, a gap that no more rows would close."""
    if not isinstance(model, Model) or model.coding.is_classification:
        return False
    return any(member.trend is not None and member.trend.level is not None for member in model.members)


class _Gap(NamedTuple):
    training_loss: float
    held_out_loss: float
    standard_error: float
    """Of their difference."""


def _generalisation_gap(context: CheckContext) -> _Gap:
    """Both losses are measured on the same rows if the winner was trained on those that the folds held out."""
    dataset = context.dataset
    held_out = context.sample_predictions.take(slice(_GAP_SAMPLE_ROWS))
    is_paired = len(context.training_rows) == len(dataset)
    if is_paired:
        rows = context.sample_rows[:_GAP_SAMPLE_ROWS]
    else:
        weighted = context.training_rows[dataset.weights[context.training_rows] > 0]
        rows = context.rng.choice(weighted, min(_GAP_SAMPLE_ROWS, len(weighted)), replace=False)
    outputs = context.model.outputs(dataset.X[rows], context.selector.plan.metric.needs)
    training = Predictions.of_one_model(dataset, rows, outputs)
    training_losses = context.loss_metric.losses(training)
    held_out_losses = context.loss_metric.losses(held_out)
    differences = held_out_losses - training_losses if is_paired else held_out_losses
    error = standard_error(differences, held_out.weights, context.sample_units[:_GAP_SAMPLE_ROWS])
    return _Gap(training.mean(training_losses), held_out.mean(held_out_losses), error)


def check_grid_edges(context: CheckContext) -> Iterator[Finding]:
    # A `Search` that the user passed, alone or at the end of a pipeline, has checked its own grid.
    last_step = context.fitted.steps[-1][1] if hasattr(context.fitted, "steps") else context.fitted
    yield from map(AtGridEdge, getattr(last_step, "edges_", ()))
    if context.relative_loss < _NEARLY_PERFECT / 5 or not context.beats_baseline:
        return
    for edge in _portfolio_edges(context.selector):
        # A nearly perfect fit may still be improved by a higher degree, but hardly by another penalty.
        if edge.parameter == "degree" or context.relative_loss >= _NEARLY_PERFECT:
            yield AtGridEdge(edge, is_users_grid=False)


def _portfolio_edges(selector: ModelSelector) -> list[Edge]:
    """The winner's edges in the one grid that the candidates with `fixed_params` make up."""
    selection = selector.selection
    slices = [index for index, candidate in enumerate(selector.candidates) if candidate.fixed_params]
    if selection.winner not in slices:
        return []
    grid: list[Params] = []
    for index in slices:
        results = selector.results[index]
        if index == selection.winner:
            winner = len(grid) + selection.trials[index]
        fixed = selector.candidates[index].fixed_params
        grid += [{**fixed, **results.params(trial)} for trial in range(results.n_trials)]
    sums = np.hstack([selector.results[index].unit_sums() for index in slices])
    return find_grid_edges(grid, sums, winner, selector.plan.units)


def check_rare_classes(context: CheckContext) -> Iterator[Finding]:
    dataset = context.dataset
    coding = dataset.coding
    if not coding.is_classification:
        return
    if coding.has_soft_labels and not np.isin(context.sample_predictions.targets, (0, 1)).all():
        return
    strata = dataset.constraints.strata
    counts = dataset.targets.sum(axis=0) if strata is None else np.bincount(strata, minlength=len(coding.classes))
    rare = [index for index in np.argsort(counts, kind="stable") if counts[index] < _RARE_CLASS_ROWS]
    if rare:
        yield RareClasses({str(coding.classes[index]): int(counts[index]) for index in rare})


@dataclass(frozen=True)
class Overfitting(Finding):
    title = "Overfitting"

    metric: str
    training_score: float
    held_out_score: float

    @property
    def observation(self) -> str:
        return (
            f"the model's {self.metric} is about {format_number(self.training_score, 2)} on rows that it trained on, "
            f"but {format_number(self.held_out_score, 2)} on others."
        )

    def advice(self, interface: Interface) -> str:
        return "Quote only the held-out scores. Fewer columns or a stronger penalty may narrow the gap."


@dataclass(frozen=True)
class MoreRowsWouldHelp(Finding):
    title = "More rows would help"

    relative_gap: float

    @property
    def observation(self) -> str:
        return (
            f"the model's loss is {self.relative_gap:.0%} lower on its own rows than on others, a gap that closes as "
            "rows are added."
        )

    def advice(self, interface: Interface) -> str:
        return "Collect more if you can. fw.learning_curve shows how fast the error falls."


@dataclass(frozen=True)
class RareClasses(Finding):
    title = "Rare classes"

    counts: dict[str, int]

    @property
    def observation(self) -> str:
        names = join_names(f"{quoted(label)} ({count})" for label, count in self.counts.items())
        return (
            f"there are fewer than {_RARE_CLASS_ROWS} rows to learn from for {names}, and the overall scores say "
            "little about such classes."
        )

    def advice(self, interface: Interface) -> str:
        return "Collect more of them, or merge them with their neighbours."
