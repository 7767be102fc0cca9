"""Pointwise metrics: those that are the mean of a loss for each row.

Each function takes `targets` as rows × columns and `outputs` as rows × candidates × outputs, and returns the losses
as rows × candidates. Several targets, or several labels, are averaged.
"""

from collections.abc import Callable

import numpy as np

from foldwise.arrays import Floats
from foldwise.data.dataset.target import TargetCoding
from foldwise.losses.definitions.base import mean_over_outputs
from foldwise.losses.definitions.crossentropy import negative_log
from foldwise.metrics.logit_summary import is_summary, predicted_classes, true_class_probabilities
from foldwise.metrics.predictions import is_positive, is_unseen
from foldwise.models.decision import Decision, apply_threshold

PointwiseLoss = Callable[[TargetCoding, Floats, Floats, Decision | None], Floats]

# Probabilities are clipped at 1e-15, so a row of a class that was unseen in training costs 34.5.
_MAX_LOG_LOSS = -np.log(1e-15)


def log_losses(coding: TargetCoding, targets: Floats, outputs: Floats, decision: Decision | None) -> Floats:
    """The cross-entropy, in nats."""
    if is_summary(coding, outputs):
        probabilities, _ = true_class_probabilities(coding, targets, outputs)
        return negative_log(probabilities, _MAX_LOG_LOSS)
    unseen = is_unseen(coding, targets)
    known_targets = np.where(unseen[:, np.newaxis], 0, targets) if unseen.any() else targets
    losses = coding.loss.row_losses(known_targets[:, np.newaxis], outputs, _MAX_LOG_LOSS)
    losses[unseen] = _MAX_LOG_LOSS
    return losses


def brier_losses(coding: TargetCoding, targets: Floats, outputs: Floats, decision: Decision | None) -> Floats:
    """The squared error of the probabilities. It is summed over the classes of a multiclass target."""
    if coding.is_multiclass and coding.has_class_indices:
        of_true_class, sum_of_squares = true_class_probabilities(coding, targets, outputs)
        return np.maximum(sum_of_squares - 2 * of_true_class + 1, 0)
    losses = squared_errors(coding, targets, outputs, decision)
    if (unseen := is_unseen(coding, targets)).any():
        # As for any binary row, this is half of the sum over the labels: (p² + (1 − p)² + 1) / 2.
        losses[unseen] = 1 - coding.probabilities(outputs[unseen]).prod(axis=-1)
    return losses * coding.n_outputs if coding.is_multiclass else losses


def zero_one_losses(coding: TargetCoding, targets: Floats, outputs: Floats, decision: Decision | None) -> Floats:
    """1 for a misclassified row. A multi-label row is misclassified if any of its labels is."""
    if coding.is_multiclass:
        actual = np.asarray(coding.class_indices(targets))[:, np.newaxis]
        return np.asarray(predicted_classes(coding, outputs, decision) != actual, np.float64)
    predicted = apply_threshold(coding, outputs, decision) > 0
    return np.asarray((predicted != targets[:, np.newaxis]).any(axis=2), np.float64)


def decision_costs(coding: TargetCoding, targets: Floats, outputs: Floats, decision: Decision | None) -> Floats:
    """The user's cost for a false negative or a false positive, and 0 for any other row."""
    assert decision is not None
    assert decision.costs is not None
    actual = is_positive(coding, targets, decision)[:, np.newaxis]
    predicted = predicted_classes(coding, outputs, decision) == decision.positive
    return decision.costs.of(actual, predicted)


def squared_errors(coding: TargetCoding, targets: Floats, outputs: Floats, decision: Decision | None) -> Floats:
    return mean_over_outputs(np.square(_errors(coding, targets, outputs)))


def absolute_errors(coding: TargetCoding, targets: Floats, outputs: Floats, decision: Decision | None) -> Floats:
    return mean_over_outputs(abs(_errors(coding, targets, outputs)))


def _errors(coding: TargetCoding, targets: Floats, outputs: Floats) -> Floats:
    return coding.loss.inverse_link(outputs) - targets[:, np.newaxis]
