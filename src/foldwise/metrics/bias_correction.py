"""Correcting a winner's cross-validated score for having chosen it (Tsamardinos et al. 2018)."""

from math import inf, sqrt

import numpy as np

from foldwise.arrays import Floats
from foldwise.metrics.intervals import Score, cv_score
from foldwise.metrics.loss_sample import LossSample
from foldwise.metrics.sampling_units import safe_norm


def bias_corrected_score(
    winner: LossSample, reselected_sums: Floats, bootstrap_counts: Floats, mean_candidate_loss: float = inf
) -> Score:
    """The winner's score, corrected for selection by bootstrap bias-corrected cross-validation (BBC-CV).

    The selection was repeated on each resample of `bootstrap_counts`, and `reselected_sums` holds the unit sums of
    the model that each one chose, or NaN. The optimism is how much worse those models do than the winner on the
    out-of-bag units. Pairing them on the same units removes most of the noise, so a few dozen resamples are enough.
    `mean_candidate_loss` is what choosing at random would get.
    """
    units = winner.units
    is_usable = (bootstrap_counts == 0).any(axis=1) & np.isfinite(reselected_sums).all(axis=1)
    if is_usable.sum() < 2:
        return cv_score(winner)
    is_out_of_bag = bootstrap_counts[is_usable] == 0
    out_of_bag_weights = is_out_of_bag @ units.weights
    reselected_losses = (reselected_sums[is_usable] * is_out_of_bag).sum(axis=1) / out_of_bag_weights
    winner_losses = np.einsum("ru,u->r", is_out_of_bag, winner.sums) / out_of_bag_weights
    optimism = max(0, (reselected_losses - winner_losses).mean())

    # The bootstrap redraws the scored rows but not the training rows, so it measures only part of the optimism.
    measured = winner.mean + optimism
    inflated = winner.mean + optimism * units.cv_inflation
    mean = max(measured, min(inflated, mean_candidate_loss))
    return cv_score(winner, mean, _excess_deviation(reselected_losses, winner_losses))


def _excess_deviation(values: Floats, reference: Floats) -> float:
    """√(Var values − Var reference), or 0. The variances themselves could overflow."""
    deviation = safe_norm(values - values.mean()) / sqrt(len(values))
    reference_deviation = safe_norm(reference - reference.mean()) / sqrt(len(reference))
    return sqrt(max(0, deviation - reference_deviation)) * sqrt(deviation + reference_deviation)
