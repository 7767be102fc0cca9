"""Choosing the winner from the candidates' out-of-fold outputs.

The whole choice (each candidate's hyperparameters and checkpoint, the stacking weights, and the one-standard-error
rule) is one function of how the rows are weighted. So it can be repeated in each bootstrap resample, which is how
BBC-CV corrects the estimate for it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from math import inf

import numpy as np

from foldwise.arrays import Array, Floats
from foldwise.automl.comparison import Comparison, Losses, losses_for_tuning
from foldwise.automl.portfolio import BASELINE
from foldwise.automl.refit import Component, Winner, output_bounds
from foldwise.automl.stacking import SMALL_TABLE_ROWS, Stacker, smoothed_targets
from foldwise.automl.wild_losses import wild_units
from foldwise.metrics.definitions import loss_metric
from foldwise.models.family import Candidate
from foldwise.models.fitted import Response, full_response
from foldwise.models.params import clone_with_params
from foldwise.resampling.plan import CVPlan
from foldwise.resampling.results import CVResults


@dataclass(frozen=True, eq=False)
class Selection:
    """Its arrays follow `ModelSelector.candidates`."""

    trials: Array
    """Each candidate's best trial: a point of its grid, at one checkpoint."""
    blend: Floats | None
    """Each candidate's stacking coefficient, if there is a blend."""
    losses: Losses
    """A column for each candidate, and a last one for the blend if there is one."""
    winner: int
    """A column of `sums`."""

    @property
    def sums(self) -> Floats:
        """The metric's losses, as sampling units × columns."""
        return self.losses.metric

    @property
    def is_blend(self) -> bool:
        return self.winner == len(self.trials)


class ModelSelector:
    def __init__(self, plan: CVPlan, results: Mapping[Candidate, CVResults]) -> None:
        """Candidates without a score take no part."""
        self.plan = plan
        self.candidates = [candidate for candidate in results if results[candidate].has_score()]
        self.results = [results[candidate] for candidate in self.candidates]
        (baseline,) = (candidate for candidate in results if candidate.family is BASELINE)
        self.baseline = results[baseline]
        self.baseline_sums = self.baseline.unit_sums()[:, 0]

        self._trial_losses = [self._losses_of_trials(each) for each in self.results]
        # Stack only if a stack-only family was scored, so that asking for linear models alone gives a formula.
        has_blend = any(candidate.family.is_stack_only for candidate in self.candidates)
        self._stacked = [index for index, each in enumerate(self.candidates) if has_blend and each.family.can_stack]
        can_win = [each.can_win and not each.family.is_stack_only for each in self.candidates] + [True] * has_blend
        # If time ran out before anything but the baseline was scored, it wins even though it was not asked for.
        self._finalists = np.flatnonzero(can_win) if any(can_win) else np.arange(len(self.candidates))
        self._complexity = np.array([*(each.complexity for each in self.candidates), inf])[self._finalists]
        self._stacker_inputs: dict[tuple[int, int], Floats] = {}

    @cached_property
    def selection(self) -> Selection:
        return self._select(np.ones(len(self.plan.units.weights)))

    @cached_property
    def winner(self) -> Winner:
        selection = self.selection
        if not selection.is_blend or selection.blend is None:
            return Winner((self._component(selection.winner, 1.0),), is_blend=False)
        components = [
            self._component(index, float(coefficient))
            for index, coefficient in enumerate(selection.blend)
            if coefficient
        ]
        return Winner(tuple(components), is_blend=True)

    @cached_property
    def oof_outputs(self) -> Floats:
        """The winner's outputs for `plan.oof_rows`."""
        return self.outputs(self.selection)

    @property
    def oof_response(self) -> Response | None:
        """What `oof_outputs` can be used for."""
        return self.response(self.selection)

    def response(self, selection: Selection) -> Response | None:
        """What its `outputs` can be used for. Another library's model was asked only for what the metric needs."""
        coding = self.plan.dataset.coding
        if selection.is_blend:
            return full_response(coding)
        return self.results[selection.winner].learner.response_for(self.plan.metric.needs, coding)

    def outputs(self, selection: Selection) -> Floats:
        """The outputs of that selection's winner for `plan.oof_rows`."""
        if selection.is_blend and selection.blend is not None:
            return self._blend_outputs(selection.trials, selection.blend)
        return self.results[selection.winner].outputs(selection.trials[selection.winner])

    def reselect(self, unit_counts: Floats) -> Selection:
        """The choice in a bootstrap resample, which draws each sampling unit this many times.

        A model that explodes on one unit looks sound in every resample that leaves that unit out. Its loss there says
        nothing of the real winner, which was chosen with that unit in view, so the real choice then stands.
        """
        real = self.selection
        again = self._select(unit_counts, initial_blend=real.blend)
        is_wild = wild_units(self.plan, again.losses.training[:, again.winner], real.losses.training[:, real.winner])
        return real if is_wild[unit_counts == 0].any() else again

    def _select(self, unit_counts: Floats, initial_blend: Floats | None = None) -> Selection:
        """The choice, with each sampling unit counted this many times."""
        comparison = Comparison(self.plan, self._constant_sums, unit_counts)
        trials = np.array([comparison.best_trial(losses) for losses in self._tuning_losses])
        columns = [each.take(slice(trial, trial + 1)) for each, trial in zip(self._trial_losses, trials, strict=True)]
        blend = None
        if self._stacked:
            blend = self._fit_blend(trials, unit_counts, initial_blend)
            columns.append(self._losses_of_blend(self._blend_outputs(trials, blend)))
        losses = Losses.join(*columns)
        finalist = comparison.winner(losses.take(self._finalists), self._complexity)
        return Selection(trials, blend, losses, int(self._finalists[finalist]))

    def _losses_of_trials(self, results: CVResults) -> Losses:
        sums = results.unit_sums()
        if self.plan.metric.is_training_loss:
            return Losses(sums, sums)
        coding = self.plan.dataset.coding
        training = np.full(sums.shape, np.nan)
        if results.learner.response_for(self.plan.metric.needs, coding) == full_response(coding):
            for trial in np.flatnonzero(~np.isnan(sums[0])).tolist():
                training[:, trial] = self._training_sums(results.outputs(trial))
        return Losses(sums, training)

    @cached_property
    def _tuning_losses(self) -> list[Losses]:
        pairs = zip(self._trial_losses, self.candidates, strict=True)
        return [losses_for_tuning(self.plan, losses, each.complexity, self._constant_sums) for losses, each in pairs]

    def _losses_of_blend(self, outputs: Floats) -> Losses:
        sums = self.plan.unit_sums(self.plan.predictions(outputs))
        training = sums if self.plan.metric.is_training_loss else self._training_sums(outputs)
        return Losses(sums[:, np.newaxis], training[:, np.newaxis])

    @cached_property
    def _constant_sums(self) -> Floats:
        """The training loss of the best constant. Unlike the baseline's score, it always exists."""
        dataset = self.plan.dataset
        constant = dataset.coding.loss.best_constant(dataset.targets, dataset.weights, dataset.coding.n_outputs)
        return self._training_sums(np.tile(constant, (len(self.plan.oof_rows), 1)))

    def _training_sums(self, outputs: Floats) -> Floats:
        plan = self.plan
        return plan.loss_sample(plan.predictions(outputs), loss_metric(plan.dataset.coding)).sums

    def _fit_blend(self, trials: Array, unit_counts: Floats, initial: Floats | None) -> Floats:
        plan = self.plan
        inputs = np.stack([self._stacker_input(index, int(trials[index])) for index in self._stacked])
        weights = (plan.weights * unit_counts[plan.unit_of_row])[plan.oof_rows]
        n_rows = int(np.count_nonzero(plan.weights))
        start = None if initial is None else initial[self._stacked]
        blend = np.zeros(len(trials))
        blend[self._stacked] = self._stacker.fit(inputs, weights, n_rows, start)
        return blend

    @cached_property
    def _stacker(self) -> Stacker:
        plan = self.plan
        coding = plan.dataset.coding
        targets = plan.dataset.targets[plan.oof_rows]
        n_rows = int(np.count_nonzero(plan.weights))
        if coding.loss.has_temperature and n_rows < SMALL_TABLE_ROWS:
            targets = coding.loss.dense_targets(targets, coding.n_outputs)
            targets = smoothed_targets(targets, plan.weights[plan.oof_rows], n_rows)
        return Stacker(coding.loss, targets, coding.n_outputs)

    def _stacker_input(self, index: int, trial: int) -> Floats:
        if (index, trial) not in self._stacker_inputs:
            self._stacker_inputs[index, trial] = self._stacker.prepare(self._clipped_outputs(index, trial))
        return self._stacker_inputs[index, trial]

    def _blend_outputs(self, trials: Array, blend: Floats) -> Floats:
        indices = np.flatnonzero(blend).tolist()
        terms: list[Floats] = [blend[index] * self._clipped_outputs(index, trials[index]) for index in indices]
        return sum(terms[1:], terms[0])

    def _clipped_outputs(self, index: int, trial: int) -> Floats:
        outputs = self.results[index].outputs(trial)
        return outputs.clip(*self._output_bounds) if self.candidates[index].family.clips_outputs else outputs

    @cached_property
    def _output_bounds(self) -> Floats:
        return output_bounds(self.plan.dataset)

    def _component(self, index: int, coefficient: float) -> Component:
        candidate = self.candidates[index]
        results = self.results[index]
        trial = int(self.selection.trials[index])
        return Component(
            family=candidate.family,
            estimator=clone_with_params(candidate.estimator, results.params(trial)),
            checkpoint=trial % results.n_checkpoints,
            coefficient=coefficient,
            fold_models=tuple(results.members.get(trial, ())),
        )
