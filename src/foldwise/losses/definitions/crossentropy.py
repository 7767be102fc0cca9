"""The cross-entropy losses for classification, in nats, with logits as outputs."""

from math import exp, inf

import numpy as np
from scipy.special import expit

from foldwise.arrays import Floats
from foldwise.errors import InputError
from foldwise.kernels.loss import fused
from foldwise.losses.definitions.base import Loss, mean_over_outputs
from foldwise.losses.transforms import softmax

_TINY = float(np.finfo(np.float64).tiny)
# A class that training never saw counts as this fraction of a row, which keeps its logit finite.
_PSEUDOCOUNT = 0.5
_MAX_PLAUSIBLE_LOGIT = 15.0
# Probabilities that were saved with two decimals can miss a sum of 1 by this much.
_SUM_TOLERANCE = 0.011
# Products of smaller float32 probabilities would be denormal, and so very slow.
_MIN_FLOAT32_PROBABILITY = 1e-26


class BinaryCrossEntropy(Loss):
    """An independent sigmoid for each output: one for two classes, or one for each of several labels."""

    name = "binary_crossentropy"
    label = "binary cross-entropy"
    lowest_when = "the probability of each outcome is honest"
    link_name = "logit"
    fused_loss = fused.BINARY_CROSSENTROPY
    default_metric = "log_loss"
    target_domain = "only 0 and 1"
    has_temperature = True

    def supports(self, targets: Floats) -> bool:
        return bool(((targets == 0) | (targets == 1)).all())

    def link(self, means: Floats) -> Floats:
        return _log(means) - _log(1 - means)

    def inverse_link(self, outputs: Floats) -> Floats:
        return np.asarray(expit(outputs))

    def row_losses(self, targets: Floats, outputs: Floats, cap: float = inf) -> Floats:
        """max(z, 0) − t·z + ln(1 + exp(−|z|)), for any t from 0 to 1. An infinite logit that is right costs 0."""
        slopes = np.subtract(outputs > 0, targets, dtype=outputs.dtype)
        losses = slopes * np.where(slopes == 0, 0, outputs) + np.log1p(np.exp(-abs(outputs)))
        return mean_over_outputs(np.minimum(losses, cap))

    def gradient_and_hessian(self, targets: Floats, outputs: Floats) -> tuple[Floats, Floats]:
        probabilities = self.inverse_link(outputs)
        return probabilities - targets, probabilities * (1 - probabilities)

    def best_constant(self, targets: Floats, weights: Floats, n_outputs: int) -> Floats:
        frequencies = np.average(targets, axis=0, weights=weights)
        floor = _PSEUDOCOUNT / len(targets)
        return _log(frequencies, floor) - _log(1 - frequencies, floor)

    def output_bounds(self, targets: Floats, n_outputs: int) -> Floats:
        return _logit_bounds(n_outputs)


class CategoricalCrossEntropy(Loss):
    """A softmax over the outputs, against a row of probabilities."""

    name = "categorical_crossentropy"
    label = "cross-entropy"
    lowest_when = "the probabilities of the classes are honest"
    link_name = "multinomial_logit"
    fused_loss = fused.CATEGORICAL_CROSSENTROPY
    default_metric = "log_loss"
    target_domain = "probabilities that sum to 1 in each row"
    has_temperature = True

    def supports(self, targets: Floats) -> bool:
        return bool((targets >= 0).all() and (abs(targets.sum(axis=1) - 1) <= _SUM_TOLERANCE).all())

    def link(self, means: Floats) -> Floats:
        return _log(means)

    def inverse_link(self, outputs: Floats) -> Floats:
        try:
            return softmax(outputs, n_jobs=1)
        except InputError:  # A diverged candidate, or a row that no fold held out, has no usable logits.
            is_usable = np.isfinite(outputs.max(axis=-1, keepdims=True))
            return np.where(is_usable, softmax(np.where(is_usable, outputs, 0), n_jobs=1), np.nan)

    def row_losses(self, targets: Floats, outputs: Floats, cap: float = inf) -> Floats:
        return np.asarray((targets * negative_log(self.inverse_link(outputs), cap)).sum(axis=-1))

    def gradient_and_hessian(self, targets: Floats, outputs: Floats) -> tuple[Floats, Floats]:
        probabilities = self.inverse_link(outputs)
        gradient = probabilities - self.dense_targets(targets, outputs.shape[-1])
        return gradient, probabilities * (1 - probabilities)

    def derivatives_along(
        self, directions: Floats, targets: Floats, outputs: Floats, weights: Floats
    ) -> tuple[Floats, Floats]:
        """A row's Hessian is diag(p) − ppᵀ, which gives the covariance of the directions under p."""
        probabilities = self.inverse_link(np.array(outputs, np.float64, order="C")).T
        probabilities = np.maximum(probabilities, _MIN_FLOAT32_PROBABILITY, dtype=directions.dtype, order="C")
        errors = probabilities - self.dense_targets(targets, outputs.shape[-1]).T
        flat = directions.reshape(len(directions), -1)
        mean_directions = np.einsum("dor,or->dr", directions, probabilities)
        centred = (directions - mean_directions[:, np.newaxis]).reshape(flat.shape)
        gradient = flat @ (errors * weights).ravel()
        hessian = (centred * (probabilities * weights).ravel()) @ centred.T
        return gradient, hessian

    def best_constant(self, targets: Floats, weights: Floats, n_outputs: int) -> Floats:
        return _log(np.average(targets, axis=0, weights=weights), _PSEUDOCOUNT / len(targets))

    def output_bounds(self, targets: Floats, n_outputs: int) -> Floats:
        return _logit_bounds(n_outputs)


class SparseCategoricalCrossEntropy(CategoricalCrossEntropy):
    """Categorical cross-entropy against one column of class indices, which saves one-hot encoding them."""

    name = "sparse_categorical_crossentropy"
    fused_loss = fused.SPARSE_CATEGORICAL_CROSSENTROPY
    target_domain = "class indices"

    def supports(self, targets: Floats) -> bool:
        return bool(((targets >= 0) & (targets % 1 == 0)).all())

    def row_losses(self, targets: Floats, outputs: Floats, cap: float = inf) -> Floats:
        label_probabilities = np.take_along_axis(self.inverse_link(outputs), targets.astype(np.intp), axis=-1)
        return negative_log(label_probabilities[..., 0], cap)

    def best_constant(self, targets: Floats, weights: Floats, n_outputs: int) -> Floats:
        frequencies = np.bincount(targets[:, 0].astype(np.intp), weights, n_outputs) / weights.sum()
        return _log(frequencies, _PSEUDOCOUNT / len(targets))

    def dense_targets(self, targets: Floats, n_outputs: int) -> Floats:
        """One-hot rows. Targets that are dense already pass through."""
        return targets if targets.shape[-1] > 1 else np.asarray(targets == np.arange(n_outputs), targets.dtype)


def negative_log(probabilities: Floats, cap: float = inf) -> Floats:
    """−ln p, up to `cap`. A probability that has underflowed to 0 counts as the smallest normal float."""
    return np.asarray(-np.log(np.maximum(probabilities, max(_TINY, exp(-cap)))))


def _log(probabilities: Floats, in_place_of_zero: float = _TINY) -> Floats:
    return np.log(np.where(probabilities <= 0, in_place_of_zero, probabilities))


def _logit_bounds(n_outputs: int) -> Floats:
    return np.outer([-_MAX_PLAUSIBLE_LOGIT, _MAX_PLAUSIBLE_LOGIT], np.ones(n_outputs))
