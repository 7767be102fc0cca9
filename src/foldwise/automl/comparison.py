"""The rules by which `select` compares models on their out-of-fold losses, in the table or in a bootstrap resample."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import expm1, inf

import numpy as np

from foldwise.arrays import Array, Floats
from foldwise.automl.stacking import SMALL_TABLE_ROWS
from foldwise.automl.wild_losses import decisive_units, explained_far_units, wild_units
from foldwise.metrics.sampling_units import SamplingUnits
from foldwise.resampling.plan import CVPlan
from foldwise.resampling.selection import simplest_within

# Limits on the one-standard-error rule's margin, as fractions of the best loss. A blend is fitted to the rows that
# score it, which alone can put it 2% ahead of the true model; and on very few rows a standard error can be huge.
_MIN_MARGIN = 0.02
_MAX_MARGIN = 0.5
# The constant does not win while another model may, for all that the rows can tell, gain this fraction of its loss.
_LARGE_GAIN = 0.1
# On a small table, the best of many flexible models gains about this many rows' worth of loss by luck alone. No
# standard error shows that: where every held-out row is right, the most overconfident model is ahead on all of them.
_LUCKY_ROWS = 10
# The degrees of freedom that the simplest curve uses up.
_FITTED_ROWS = 3
# A row's worth of a metric that counts errors, where a coin would lose 0.5.
_ROW_OF_ERRORS = 0.25
_LINEAR_COMPLEXITY = 1


@dataclass(frozen=True, eq=False)
class Losses:
    """Out-of-fold losses, each as sampling units × models."""

    metric: Floats
    training: Floats
    """Under the loss that the models are trained on, or NaN for a model that gave only labels or scores."""

    def take(self, models: Array | slice) -> "Losses":
        return Losses(self.metric[:, models], self.training[:, models])

    def without_units(self, is_left_out: Array) -> "Losses":
        """With no loss in those units. A model without a score still has none."""
        is_kept = ~is_left_out[:, np.newaxis]
        return Losses(self.metric * is_kept, self.training * is_kept)

    @classmethod
    def join(cls, *parts: "Losses") -> "Losses":
        return cls(np.hstack([part.metric for part in parts]), np.hstack([part.training for part in parts]))


def losses_for_tuning(plan: CVPlan, trials: Losses, complexity: float, constant_sums: Floats) -> Losses:
    """The losses by which one candidate's trials are compared, in the table and in every resample alike."""
    if complexity != _LINEAR_COMPLEXITY:
        return trials
    # Only a penalty that flattens the whole model can hide a wild input. A polynomial answers for its own.
    wild = [decisive_units(plan, sums, constant_sums) for sums in trials.training.T]
    return trials.without_units(np.any(wild, axis=0))


@dataclass(frozen=True, eq=False)
class Comparison:
    plan: CVPlan
    constant_sums: Floats
    """The training loss of a constant in each sampling unit."""
    unit_counts: Floats
    """How many times each sampling unit counts."""

    def best_trial(self, trials: Losses) -> int:
        """The best of one candidate's trials.

        A metric of labels or ranks ties many trials, and cannot see that one's probabilities are flat or
        overconfident. So of those within a standard error of the best, the lowest training loss wins.
        """
        totals = self._totals(trials.metric)
        best = int(totals.argmin())
        if len(totals) == 1 or not self._is_coarse:
            return best
        sums = trials.metric[self._drawn]
        excess, errors = self._units.paired_difference(sums, sums[:, best])
        is_as_good = excess <= np.nan_to_num(errors) + 1e-12
        return int(np.lexsort((totals, self._totals(trials.training), ~is_as_good))[0])

    def winner(self, finalists: Losses, complexity: Array) -> int:
        """The simplest model that is as good as the best, but not the constant if another has learnt something."""
        order = np.argsort(self._totals(finalists.training), kind="stable")  # This breaks the metric's ties.
        winner = int(order[self._one_se_rule(finalists.take(order), complexity[order])])
        others = order[complexity[order] > 0]
        if complexity[winner] > 0 or not len(others):
            return winner
        runner_up = int(others[self._one_se_rule(finalists.take(others), complexity[others])])
        return runner_up if self._beats_constant(finalists.take(np.array([runner_up, winner]))) else winner

    def _one_se_rule(self, finalists: Losses, complexity: Array) -> int:
        """The one-standard-error rule, with the standard errors of paired differences from the best.

        margin = min(clip(2% of the best loss, SE, t·SE), 50% of the best loss), where t is the 95% critical value.
        The constant and the linear model get the allowance for luck as well.
        """
        units = self._units
        means = units.mean(finalists.metric[self._drawn])
        best = int(np.lexsort((complexity, means))[0])
        excess, errors = self._excess_losses(finalists, complexity, best)
        least = abs(means[best])
        margins = np.clip(_MIN_MARGIN * least, errors, units.critical_value * errors)
        if self.plan.metric.is_nonnegative:
            luck = self._luck(least) * (complexity <= _LINEAR_COMPLEXITY)
            if not self._is_coarse:
                # On a small table, one confident mistake makes a near-perfect classifier many times worse.
                scale = np.where(luck > 0, max(least, self.plan.metric.chance_loss), least)
                margins = np.minimum(margins, _MAX_MARGIN * scale)
            margins = margins + luck
        # A difference at the level of rounding error counts as none, however consistent it is.
        rounding = 1e-9 * least + 1e-20 * abs(means).max()
        return int(simplest_within(margins + rounding, excess, complexity))

    def _excess_losses(self, finalists: Losses, complexity: Array, best: int) -> tuple[Floats, Floats]:
        """How far each model's mean loss is above the best's, and the standard error of that."""
        differences = finalists.metric - finalists.metric[:, [best]]
        for model in np.flatnonzero(complexity == _LINEAR_COMPLEXITY).tolist():
            # At a far point on the line, any error in the slope is large, and a rival gains by fitting it away.
            is_on_line = explained_far_units(self.plan, finalists.training[:, model], self.constant_sums)
            differences[is_on_line, model] = np.minimum(differences[is_on_line, model], 0)
        excess = np.maximum(self._units.mean(differences[self._drawn]), 0)
        # A difference that one unit dominates is always about one standard error, however the other units differ.
        reference = finalists.training[:, best]
        for model, sums in enumerate(finalists.training.T):
            differences[wild_units(self.plan, sums, reference) | wild_units(self.plan, reference, sums), model] = 0
        return excess, np.nan_to_num(self._units.standard_error(differences[self._drawn]))

    def _luck(self, least: float) -> float:
        """How far ahead luck can put the best model, whose mean loss this is. It fades to 0 as the table grows.

        For squared errors, a ratio of exp(k/n) between two losses is a log-likelihood ratio of k/2.
        """
        metric = self.plan.metric
        free_rows = max(1, int(np.count_nonzero(self.plan.weights)) - _FITTED_ROWS)
        row_loss = max(least, metric.chance_loss or _ROW_OF_ERRORS * self._is_coarse)
        return row_loss * expm1(_LUCKY_ROWS * max(0, 1 / free_rows - 1 / SMALL_TABLE_ROWS))

    def _beats_constant(self, pair: Losses) -> bool:
        """Whether the first model gains on the second, the constant, by either loss. Wild units are left out.

        The gain need not be significant. With few rows or few events a real one seldom is, and to prefer the
        constant then loses far more than a penalised model does on noise.
        """
        pair = pair.without_units(wild_units(self.plan, pair.training[:, 0], self.constant_sums))
        metric = pair.metric[self._drawn]
        training = pair.training[self._drawn]
        is_worse = not self._units.is_tied(metric[:, :1], metric[:, 1])[0]
        if self.plan.metric.needs == "scores":  # A constant ranks nothing. On few rows, to rank worse is bad luck.
            return not is_worse or self.plan.units.effective_rows < SMALL_TABLE_ROWS
        if is_worse:
            return False
        for sums, n_errors in ((metric, 1), (training, self._units.critical_value)):
            gain, error = self._units.paired_difference(sums[:, 1:], sums[:, 0])
            constant = abs(self._units.mean(sums[:, 1]))
            if gain[0] > _MIN_MARGIN * constant or gain[0] + n_errors * error[0] > _LARGE_GAIN * constant:
                return True
        return False

    def _totals(self, sums: Floats) -> Floats:
        totals = self.unit_counts @ sums
        return np.where(np.isnan(totals), inf, totals)

    @cached_property
    def _is_coarse(self) -> bool:
        """Whether the metric sees only the predicted labels, or the order of the scores."""
        metric = self.plan.metric
        return self.plan.dataset.coding.is_classification and (metric.scores_decisions or metric.needs == "scores")

    @cached_property
    def _drawn(self) -> Array:
        return np.repeat(np.arange(len(self.unit_counts)), self.unit_counts.astype(np.intp))

    @cached_property
    def _units(self) -> SamplingUnits:
        return replace(self.plan.units, weights=self.plan.units.weights[self._drawn])
