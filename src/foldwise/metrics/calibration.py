"""The calibration slope and intercept (Cox's logistic recalibration), which are 1 and 0 for true probabilities.

A slope below 1 means that the probabilities are too extreme, and an intercept below 0 that they are too high. Neither
is better for being greater, so models are not chosen by them.
"""

import numpy as np
from scipy.special import expit, logit

from foldwise.arrays import Floats
from foldwise.metrics.metric import Metric
from foldwise.metrics.pooled import undefined
from foldwise.metrics.predictions import Accumulated, Batches, Predictions
from foldwise.models.decision import Decision

_MIN_UNITS_OF_AN_OUTCOME = 4
_MAX_STEPS = 30
_TOLERANCE = 1e-6
_MIN_PROBABILITY = 1e-15
_MAX_LOGIT_STEP = 3.0
_MIN_CURVATURE = 1e-12


def _slope(batches: Batches, decision: Decision | None) -> Accumulated:
    """The b of logit P(event) = a + b · logit p."""
    [batch] = batches
    events, logits = _events_and_logits(batch, decision)
    is_scored = batch.weights > 0
    with_event = logits[is_scored][events[is_scored] > 0]
    without_event = logits[is_scored][events[is_scored] < 1]
    if not _has_both_outcomes(batch, events):
        return undefined()
    if with_event.min() >= without_event.max() or with_event.max() <= without_event.min():
        return undefined()
    return _last_coefficient(batch, events, np.stack([np.ones_like(logits), logits]), np.zeros_like(logits))


def _intercept(batches: Batches, decision: Decision | None) -> Accumulated:
    """The a of logit P(event) = a + logit p, which is also called calibration in the large."""
    [batch] = batches
    events, logits = _events_and_logits(batch, decision)
    if not _has_both_outcomes(batch, events):
        return undefined()
    return _last_coefficient(batch, events, np.ones_like(logits)[np.newaxis], logits)


def _has_both_outcomes(batch: Predictions, events: Floats) -> bool:
    """With fewer of either, the standard errors mean little. Repeated folds give a row again, with the same unit."""
    is_scored = batch.weights > 0
    units = batch.units[is_scored]
    needed = min(_MIN_UNITS_OF_AN_OUTCOME, len(np.unique(units)))
    outcomes = (events[is_scored] > 0, events[is_scored] < 1)
    return all(len(np.unique(units[has_it.any(axis=1)])) >= needed for has_it in outcomes)


def _events_and_logits(batch: Predictions, decision: Decision | None) -> tuple[Floats, Floats]:
    """As rows × columns: for the positive class, or else each row's likeliest class, or else for every label."""
    coding = batch.coding
    events = coding.loss.dense_targets(batch.targets, coding.n_outputs)
    if not coding.is_multiclass:
        is_first_class = decision is not None and decision.positive == 0
        return (1 - events, -batch.outputs) if is_first_class else (events, batch.outputs)
    rows = np.arange(len(events))
    classes = batch.outputs.argmax(axis=1) if decision is None else decision.positive
    probabilities = coding.probabilities(batch.outputs)[rows, classes].clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
    return events[rows, classes][:, np.newaxis], logit(probabilities)[:, np.newaxis]


def _last_coefficient(batch: Predictions, events: Floats, inputs: Floats, offsets: Floats) -> Accumulated:
    """Fit a logistic regression by Newton's method, and linearise its last coefficient.

    `inputs` is coefficients × rows × columns.
    """
    weights = (batch.weights / batch.weights.sum())[:, np.newaxis]
    flat_inputs = inputs.reshape(len(inputs), -1)
    coefficients = np.zeros(len(inputs))
    for _ in range(_MAX_STEPS):
        probabilities = expit(offsets + np.tensordot(coefficients, inputs, 1))
        curvatures = (weights * probabilities * (1 - probabilities)).ravel()
        if curvatures.sum() < _MIN_CURVATURE:  # Every probability has been driven to 0 or 1.
            break
        inverse_hessian = np.linalg.pinv((flat_inputs * curvatures) @ flat_inputs.T, hermitian=True)
        gradients = (inputs * (events - probabilities)).sum(axis=2)
        step = inverse_hessian @ (gradients @ weights[:, 0])
        if abs(step).max() <= _TOLERANCE * (1 + abs(coefficients).max()):
            losses = coefficients[-1] + inverse_hessian[-1] @ gradients
            return Accumulated(lambda _: losses)  # noqa: B023
        # Where the probabilities are nearly 0 or 1 a full step overshoots.
        change = np.sqrt(curvatures @ np.square(step @ flat_inputs) / curvatures.sum())
        coefficients += step / max(1, change / _MAX_LOGIT_STEP)
    return undefined()


CALIBRATION_METRICS = (
    Metric(
        "calibration_slope",
        "calibration slope",
        "probabilities",
        pooled=_slope,
        interval="t",
        undefined_when="the rows with and without the outcome are too few, or the probabilities separate them",
    ),
    Metric(
        "calibration_intercept",
        "calibration intercept",
        "probabilities",
        pooled=_intercept,
        interval="t",
        undefined_when="the rows with or without the outcome are too few, or the probabilities are 0 or 1",
    ),
)
