"""The one way that candidates are scored on folds. Every search, resampling and `select` goes through here."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache, partial
from typing import Any, Literal, NamedTuple

import numpy as np

from foldwise.arrays import Array, Floats
from foldwise.errors import FitError, InputError
from foldwise.execution.scheduler import Scheduler, Task
from foldwise.metrics.pooled import Predictions
from foldwise.models.estimator import Estimator
from foldwise.models.jobs import FitRequest, LeaveOneOut, Params, Predicted
from foldwise.models.member import Member
from foldwise.resampling.estimators import jobs_for
from foldwise.resampling.job_results import Columns, JobResults, Keep, run_job
from foldwise.resampling.plan import CVPlan


class CVResults:
    """How the candidates of one estimator did. A *column* is a candidate at one of its checkpoints."""

    def __init__(
        self,
        plan: CVPlan,
        estimator: Any,
        candidates: Sequence[Params] = ({},),
        *,
        keep: Keep = Keep(),  # noqa: B008
        scores_training: bool = False,
        checkpoints: bool = False,
    ) -> None:
        self.plan, self.estimator, self.candidates = plan, estimator, candidates
        self._keep, self._scores_training, self._wants_checkpoints = keep, scores_training, checkpoints
        self.checkpoints = estimator.checkpoint_count() if checkpoints and isinstance(estimator, Estimator) else 1
        self.columns = len(candidates) * self.checkpoints
        self.errors: dict[int, Exception] = {}
        self.members: dict[int, list[Member]] = defaultdict(list)
        self._unit_sums = np.zeros((len(plan.units.weights), self.columns))
        self._answered = np.zeros(self.columns, np.int64)
        # For each fold's training rows: the weighted losses, and under them the weights.
        self._training_sums: dict[int, Floats] = defaultdict(partial(np.zeros, (2, self.columns)))
        self._outputs: dict[int, Floats] = {}
        self._training_chunks: dict[tuple[int, int], list[tuple[Array, Floats]]] = defaultdict(list)
        if plan.metric.name == "roc_auc" and isinstance(plan.folds, LeaveOneOut):
            raise InputError("AUC needs both classes in each fold, so leave-one-out cannot give it. Use k folds.")

    def tasks(self, candidates: Sequence[int], folds: range) -> list[Task[JobResults]]:
        """The work for these candidates on these folds. Hand each outcome to `record`, with the same two."""
        plan, metric = self.plan, self.plan.metric
        training: Literal["none", "loss", "outputs"] = "none"
        if self._scores_training:
            training = "loss" if metric.is_training_loss else "outputs"
        chosen = plan.folds if len(folds) == len(plan.folds) else plan.folds[folds.start : folds.stop]
        request = FitRequest([self.candidates[i] for i in candidates], chosen, training, self._wants_checkpoints)
        try:
            jobs = jobs_for(self.estimator, request, plan.dataset, metric.needs)
        except FitError as error:
            self.errors.update(dict.fromkeys(candidates, error))
            return []
        is_foreign = not isinstance(self.estimator, Estimator)
        return [Task(run_job, (job, plan, self._keep), plan.dataset, is_foreign) for job in jobs]

    def record(self, tally: JobResults, candidates: Sequence[int], folds: range) -> None:
        numbers = np.asarray(candidates)

        @cache
        def place(columns: Columns) -> Array | slice:
            places = numbers[list(columns[0])] * self.checkpoints + columns[1]
            return slice(places[0], places[-1] + 1) if (np.diff(places) == 1).all() else places

        for columns, sums in tally.unit_sums.items():
            self._unit_sums[:, place(columns)] += sums[:, : len(columns[0])]
        for columns, count in tally.answered.items():
            self._answered[place(columns)] += count
        for part in tally.training_sums:
            sums = self._training_sums[folds.start + part.fold]
            sums[0, place(part.columns)] += part.losses
            sums[1, place(part.columns)] += part.weight
        for chunk in tally.predictions:
            self._store(chunk, numbers[list(chunk.candidates)] * self.checkpoints + chunk.checkpoint, folds.start)
        for saved in tally.checkpoints:
            self.members[candidates[saved.candidate] * self.checkpoints + saved.checkpoint].append(saved.member)
        for failure in tally.failures:
            for candidate in failure.candidates:
                self.errors.setdefault(candidates[candidate], failure.error)

    def _store(self, chunk: Predicted, columns: Array, first_fold: int) -> None:
        fold, plan = first_fold + chunk.fold, self.plan
        positions = plan.positions(fold, chunk.rows) if chunk.held_out else None
        for column, outputs in zip(columns.tolist(), chunk.outputs.swapaxes(0, 1), strict=True):
            if positions is None:
                self._training_chunks[column, fold].append((chunk.rows, outputs))
                continue
            if column not in self._outputs:
                # Column by column in memory, where NumPy reduces over a few classes far more quickly.
                self._outputs[column] = np.zeros((len(plan.oof_rows), outputs.shape[1]), order="F")
            self._outputs[column][positions] = outputs

    def outputs(self, column: int) -> Floats:
        """A row of outputs, or their digest, for each of the marking's answers, if they were kept."""
        return self._outputs[column]

    def unit_sums(self, folds: int | None = None) -> Floats:
        """Units × columns, over the first `folds` or all. NaN marks a column that failed or is unfinished."""
        plan, sums = self.plan, self._unit_sums.copy()
        wanted = plan.times_held_out.sum() if folds is None else sum(len(f.test) for f in plan.folds[:folds])
        is_scored = self._answered == wanted
        is_scored.reshape(-1, self.checkpoints)[list(self.errors)] = False
        if plan.metric.rows is None:
            for column in np.flatnonzero(is_scored).tolist():
                answers = plan.predictions(self._outputs[column]).take(slice(wanted))
                sums[:, column] = plan.unit_sums(answers) if np.isfinite(answers.outputs).all() else np.nan
        is_finite = np.isfinite(sums.sum(axis=0))
        if folds is None:
            for candidate in np.flatnonzero((is_scored & ~is_finite).reshape(-1, self.checkpoints).all(axis=1)):
                self.errors[int(candidate)] = FitError(f"Its {plan.metric.name} is not a finite number on these folds.")
        sums[:, ~(is_scored & is_finite)] = np.nan
        return sums

    def fold_losses(self, column: int) -> Floats:
        """The mean loss on each fold, or NaN where a fold is too small for the metric. Needs the outputs."""
        plan = self.plan
        answers, count = plan.predictions(self._outputs[column]), len(plan.folds)
        if plan.metric.rows is not None:
            sums = np.bincount(answers.folds, plan.metric.losses(answers) * answers.weights, count)
            weights = np.bincount(answers.folds, answers.weights, count)
            return sums / np.where(weights > 0, weights, np.nan)
        if isinstance(plan.folds, LeaveOneOut):
            return np.full(count, np.nan)
        parts = (answers.take(answers.folds == fold) for fold in range(count))
        return np.array([plan.metric.mean_loss(part) if part.weights.any() else np.nan for part in parts])

    def training_losses(self) -> Floats:
        """Each column's loss on the rows that it was trained on, averaged over the folds."""
        totals, dataset = np.zeros((2, self.columns)), self.plan.dataset
        for losses, weights in self._training_sums.values():
            totals += [losses / np.where(weights > 0, weights, 1), weights > 0]
        for (column, _), chunks in self._training_chunks.items():
            rows, outputs = (np.concatenate(part) for part in zip(*chunks, strict=True))
            totals[:, column] += [self.plan.metric.mean_loss(Predictions.of_one_model(dataset, rows, outputs)), 1]
        means: Floats = totals[0] / np.where(totals[1] > 0, totals[1], np.nan)
        return means


class Portion(NamedTuple):
    """Part of a card's work. `None` is all the folds, or all the candidates."""

    card: CVResults
    folds: range | None = None
    candidates: Sequence[int] | None = None


def score(work: Sequence[CVResults | Portion], scheduler: Scheduler) -> None:
    """Fill in these cards, or these parts of them, in one run."""
    tasks, owners = [], []
    for card, folds, candidates in (part if isinstance(part, Portion) else Portion(part) for part in work):
        folds = range(len(card.plan.folds)) if folds is None else folds
        candidates = range(len(card.candidates)) if candidates is None else candidates
        for task in card.tasks(candidates, folds) if candidates else ():
            tasks.append(task)
            owners.append((card, candidates, folds))
    for index, tally in scheduler.run(tasks):
        card, candidates, folds = owners[index]
        card.record(tally, candidates, folds)
