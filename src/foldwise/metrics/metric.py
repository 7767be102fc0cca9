"""`Metric`: all that the rest of foldwise may ask of a metric."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from foldwise.arrays import Floats
from foldwise.data.dataset.target import TargetCoding
from foldwise.metrics.custom import CustomLoss
from foldwise.metrics.pointwise import PointwiseLoss, log_losses, squared_errors
from foldwise.metrics.pooled import PooledLoss
from foldwise.metrics.predictions import Accumulated, Batches, Predictions
from foldwise.models.decision import Decision
from foldwise.models.fitted import Response

MAX_UNITS = 1024
"""More sampling units than this are merged at random, which bounds the memory."""

# For differentiating `from_loss`, as fractions of a standard error.
_COMPLEX_STEP = 2.0**-40
_REAL_STEP = 2.0**-12


def one_minus(loss: Any) -> Any:
    return 1 - loss


@dataclass(frozen=True)
class Metric:
    """Inside foldwise every metric is the weighted mean of a loss for each row, so lower is better.

    `from_loss` turns that mean into the number that users know. Code asks these attributes, and never tests `name`:
    a user's function may have any name.
    """

    name: str
    """The value of `metric=`, and the key in `Scores`."""
    label: str
    """For sentences and axes."""
    needs: Response
    """What the model must give. "values" makes it a metric for regression, and the others for classification."""

    # The definition, which is one of these two.
    pointwise: PointwiseLoss | None = None
    pooled: PooledLoss | None = None

    # How it is shown.
    from_loss: Callable[[Any], Any] = np.positive
    """From the mean loss to the metric's value. It is smooth and monotonic, and so sets the metric's direction."""
    is_percentage: bool = False

    # Its confidence interval.
    interval: Literal["gamma", "wilson", "t"] = "gamma"
    """Gamma is for a loss that is never negative, Wilson's for one from 0 to 1, and Student's t for any other."""
    chance_loss: float = 0.0
    """The loss of an uninformed guess. A gamma interval allows for one such row, even if none was observed."""
    max_units: int = MAX_UNITS

    # When it can be computed.
    undefined_when: str = "it has no finite value on these rows"
    """The reason to give if it is left out of the scores."""
    needs_positive_class: bool = False
    needs_costs: bool = False
    needs_both_classes: bool = False
    """Whether each fold must hold rows in and out of a class, which rules out leave-one-out."""
    needs_all_probabilities: bool = False
    """Whether a logit summary is not enough."""

    # Set for a target and a decision rule, by the functions in `definitions`.
    decision: Decision | None = None
    has_threshold: bool = False
    """Whether it scores labels that come from thresholding the probabilities."""
    is_training_loss: bool = False
    """Whether its losses are those that the target's models are trained on."""

    @property
    def greater_is_better(self) -> bool:
        return bool(self.from_loss(0.0) > self.from_loss(1.0))

    @property
    def definition(self) -> object:
        """Metrics that share it, as MSE and RMSE do, have the same losses."""
        return self.pointwise or self.pooled

    @property
    def is_pooled(self) -> bool:
        """Whether a row's loss depends on the other rows, so that `row_losses` cannot give it."""
        return self.pooled is not None

    @property
    def is_custom(self) -> bool:
        """Whether it is a user's function."""
        return isinstance(self.pooled, CustomLoss)

    @property
    def is_log_loss(self) -> bool:
        """Whether it is the built-in cross-entropy, in nats."""
        return self.pointwise is log_losses

    @property
    def is_squared_error(self) -> bool:
        """Whether its loss is (output − target)², with no link in between."""
        return self.pointwise is squared_errors and self.is_training_loss

    @property
    def is_nonnegative(self) -> bool:
        """Whether a perfect model's mean loss is 0, so that ratios of mean losses are meaningful."""
        return self.interval != "t"

    @property
    def scores_decisions(self) -> bool:
        """Whether it scores predicted labels, and not the probabilities or scores behind them."""
        return self.has_threshold or self.needs == "labels"

    def suits(self, coding: TargetCoding) -> bool:
        return coding.is_classification == (self.needs != "values")

    def is_defined_for(self, decision: Decision | None) -> bool:
        if decision is None:
            return not self.needs_positive_class
        return decision.costs is not None or not self.needs_costs

    def with_decision(self, decision: Decision | None) -> "Metric":
        """The metric under this positive class, threshold and costs."""
        if decision is None:
            return self
        metric = replace(self, decision=decision)
        if self.needs_costs and decision.costs is not None:
            metric = replace(metric, chance_loss=max(decision.costs.miss, decision.costs.false_alarm))
        if self.needs == "labels" and decision.threshold is not None:
            metric = replace(metric, needs="probabilities", has_threshold=True)
        return metric

    def row_losses(self, coding: TargetCoding, targets: Floats, outputs: Floats) -> Floats:
        """From rows × candidates × outputs to losses as rows × candidates. The metric must not be pooled."""
        assert self.pointwise is not None
        return self.pointwise(coding, targets, outputs, self.decision)

    def accumulate(self, batches: Batches) -> Accumulated:
        """Gather what the metric needs from all the batches."""
        if self.pooled is not None:
            return self.pooled(batches, self.decision)
        return Accumulated(
            lambda batch: self.row_losses(batch.coding, batch.targets, batch.outputs[:, np.newaxis])[:, 0]
        )

    def losses(self, predictions: Predictions) -> Floats:
        """A loss for each row. Their weighted mean is `mean_loss`."""
        return self.accumulate([predictions]).losses(predictions)

    def mean_loss(self, predictions: Predictions) -> float:
        if isinstance(self.pooled, CustomLoss):  # One call of the user's function is enough, without the jackknife.
            return self.pooled.mean_loss(predictions, self.decision)
        return float(predictions.mean(self.losses(predictions)))

    def value_standard_error(self, loss: Floats, error: Floats) -> Floats:
        """A mean loss's standard error on the reported scale, by the delta method."""
        try:  # A complex step subtracts nothing, so its derivative is exact to rounding at any scale.
            change = np.imag(self.from_loss(loss + 1j * _COMPLEX_STEP * np.asarray(error))) / _COMPLEX_STEP
        except TypeError:  # The function takes only real numbers.
            step = _REAL_STEP * error
            change = (self.from_loss(loss + step) - self.from_loss(loss - step)) / (2 * _REAL_STEP)
        return np.asarray(abs(change))
