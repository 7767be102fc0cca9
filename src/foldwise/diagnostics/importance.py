"""Permutation importance: how much a model's loss on held-out rows rises when a column is shuffled."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from foldwise.arrays import Array, Floats
from foldwise.data.dataset.target import TargetCoding
from foldwise.data.table.column import Column
from foldwise.diagnostics.independence import standard_error
from foldwise.diagnostics.perturbation import Perturbation, PerturbedPredictor, prediction_budget
from foldwise.diagnostics.record import Diagnostics
from foldwise.diagnostics.scored_rows import bits_per_unit_loss
from foldwise.metrics.definitions import default_metric
from foldwise.metrics.metric import Metric

_MIN_PREDICTIONS_PER_GROUP = 50
_MAX_REPEATS = 10
# More columns than this are first screened: they are shuffled in groups, and only the best groups go on.
_MAX_COLUMNS = 128
_SCREENING_GROUPS = 32
_GROUPS_KEPT = 8
_SCREENING_BUDGET_FRACTION = 0.25


@dataclass(frozen=True, eq=False)
class PermutationImportance:
    table: pl.DataFrame
    """Each `column`'s `importance` and its standard error `se`, largest first."""
    unit: str
    n_rows: int
    """How many held-out rows it was measured on."""
    is_screened: bool
    """Whether the table lists only the columns that passed screening."""


def permutation_importance(diagnostics: Diagnostics) -> PermutationImportance:
    coding = diagnostics.scored_rows.coding
    metric = default_metric(coding, diagnostics.scored_rows.has_probabilities)
    scorer = _PermutationScorer(diagnostics, metric)
    all_columns = diagnostics.background.schema.inputs
    columns = _screen(all_columns, scorer)
    increases, as_donor, weights, units = scorer.loss_increases([[column] for column in columns])
    means = increases @ weights / weights.sum()
    # The mean is over pairs of rows, so a row sways it both by taking values and by giving them.
    standard_errors = np.array([standard_error(values, weights, units) for values in increases + as_donor])
    scale, unit = _scale_and_unit(metric, coding)
    names = [column.name for column in columns]
    table = pl.DataFrame({"column": names, "importance": scale * means, "se": scale * standard_errors})
    table = table.sort("importance", descending=True, maintain_order=True)
    return PermutationImportance(table, unit, n_rows=len(weights), is_screened=len(columns) < len(all_columns))


def _scale_and_unit(metric: Metric, coding: TargetCoding) -> tuple[float, str]:
    """The factor from a rise in the metric's loss to the importance that is shown, and that importance's unit."""
    if metric.is_log_loss:
        return bits_per_unit_loss(coding), "Bits lost"
    if metric.scores_decisions:
        return 1.0, "Rise in the error rate"
    return 1.0, f"Rise in {metric.label}"


class _Increases(NamedTuple):
    """Rises in the loss, as groups of columns × rows."""

    own: Floats
    """In each row's loss, when it takes other rows' values."""
    as_donor: Floats
    """In the loss of the rows that take its values."""
    weights: Floats
    units: Array


class _PermutationScorer:
    """Shuffles groups of columns in each held-out sample, and scores the model that did not train on that sample."""

    def __init__(self, diagnostics: Diagnostics, metric: Metric) -> None:
        self._predictors = [
            PerturbedPredictor(holdout.fitted, holdout.rows, diagnostics.needs)
            for holdout in diagnostics.holdout_samples
        ]
        self._units = [holdout.units for holdout in diagnostics.holdout_samples]
        self._coding = diagnostics.scored_rows.coding
        self._metric = metric
        self._budget = prediction_budget(diagnostics)
        self._rng = np.random.default_rng(diagnostics.provenance.seed)

    def loss_increases(self, groups: Sequence[Sequence[Column]], budget_fraction: float = 1.0) -> _Increases:
        """The rise in each row's loss when each group is shuffled."""
        per_group = max(_MIN_PREDICTIONS_PER_GROUP, int(budget_fraction * self._budget) // len(groups))
        n_predictions = per_group // len(self._predictors)
        parts = []
        for predictor, units in zip(self._predictors, self._units, strict=True):
            n_rows = min(len(predictor.dataset), n_predictions)
            n_repeats = min(_MAX_REPEATS, n_predictions // n_rows)
            own, as_donor = self._loss_increases_on(predictor, groups, n_rows, n_repeats)
            parts.append((own, as_donor, predictor.dataset.weights[:n_rows], units[:n_rows]))
        return _Increases(*map(np.hstack, zip(*parts, strict=True)))

    def _loss_increases_on(
        self, predictor: PerturbedPredictor, groups: Sequence[Sequence[Column]], n_rows: int, n_repeats: int
    ) -> tuple[Floats, Floats]:
        rows = np.arange(n_rows)
        # The rows are in random order, so a cyclic shift is a shuffle, and one in which no row keeps its own value.
        shifts = self._rng.integers(1, max(2, n_rows), n_repeats)
        shuffles = [Perturbation(group, (rows + shift) % n_rows) for group in groups for shift in shifts]
        unchanged = Perturbation((), rows)
        outputs = predictor.outputs(n_rows, [unchanged, *shuffles])
        targets = predictor.dataset.targets[:n_rows]
        losses = self._metric.row_losses(self._coding, targets, outputs.swapaxes(0, 1)).T
        increases = losses[1:].reshape(len(groups), n_repeats, n_rows) - losses[0]
        by_donor = [np.roll(increases[:, repeat], shift, axis=1) for repeat, shift in enumerate(shifts)]
        return increases.mean(axis=1), np.mean(by_donor, axis=0)


def _screen(columns: Sequence[Column], scorer: _PermutationScorer) -> Sequence[Column]:
    """Keep the most important groups of columns, in rounds, until few enough are left to shuffle one at a time."""
    while len(columns) > _MAX_COLUMNS:
        groups = [columns[start::_SCREENING_GROUPS] for start in range(_SCREENING_GROUPS)]
        increases = scorer.loss_increases(groups, _SCREENING_BUDGET_FRACTION).own
        best_groups = np.argsort(-increases.mean(axis=1))[:_GROUPS_KEPT]
        columns = [column for index in best_groups for column in groups[index]]
    return columns
