"""Estimating a level that moves: a random walk and at most one jump, which last, plus an AR(1) series, which fades.

It is a Gaussian process on the knots, averaged over a grid of priors by their marginal likelihoods. Its values are
measured from the lasting part's latest one, which is where forecasts start.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from foldwise.arrays import Floats

# The ratios of the noise's variance to the level's that are tried.
_PENALTIES = np.logspace(-3, 5, 25)
# The level stays constant unless moving lowers the deviance by this much, which noise seldom does.
_MIN_DEVIANCE_DROP = 4.0
_JUMP_PROBABILITY = 0.05
# In units of the variance of the noise and the level together.
_JUMP_VARIANCE = 25.0
# A jump must have held for this many knots, or an unusual last week would be one.
_KNOTS_AFTER_JUMP = 3


class _Prior(NamedTuple):
    weight: float
    step_variance: float
    """Of the random walk from one knot to the next, where that of the fading part is 1."""
    correlation: float
    """Of the fading part, between neighbouring knots."""


_PRIORS = (
    _Prior(1, 0, 0),
    _Prior(1, 0, 0.4),
    _Prior(1, 0, 0.7),
    _Prior(0.3, 1, 0.2),
    _Prior(0.1, 0.2, 0.4),
)


class LevelFit(NamedTuple):
    values: Floats
    """Knots × outputs."""
    lasting: Floats
    """The part of `values` that does not fade."""
    deviances: Floats
    """For each output, −2 log marginal likelihood, up to a constant."""


def fit_level(gram: Floats, n_knots: int, n_rows: float) -> LevelFit:
    """`gram` is that of the knots' hat functions and then the targets."""
    totals = gram.diagonal()[n_knots:].clip(1e-9 * n_rows)
    roots, lasting_roots = _covariance_roots(n_knots)
    eigenvalues, vectors = np.linalg.eigh(roots.mT @ gram[:n_knots, :n_knots] @ roots)
    loadings = vectors.mT @ (roots.mT @ gram[:n_knots, n_knots:])
    jumps, jump_probabilities = _jumps(n_knots)
    jump_loadings = vectors.mT @ (roots.mT @ (gram[:n_knots, :n_knots] @ jumps))

    # The axes are priors × penalties × jumps × outputs. A jump is one more regressor, so it is a rank-one update.
    penalties = _PENALTIES[:, np.newaxis]
    shrinkage = 1 / (penalties + eigenvalues.clip(0)[:, np.newaxis])
    jump_penalties = penalties / (1 + penalties) / _JUMP_VARIANCE
    squares = (jumps * (gram[:n_knots, :n_knots] @ jumps)).sum(axis=0) - shrinkage @ np.square(jump_loadings)
    precisions = squares.clip(0) + jump_penalties
    products = jumps.T @ gram[:n_knots, n_knots:] - jump_loadings.mT[:, np.newaxis] @ (
        shrinkage[..., np.newaxis] * loadings[:, np.newaxis]
    )
    sizes = products / precisions[..., np.newaxis]
    explained = (shrinkage @ np.square(loadings))[:, :, np.newaxis] + sizes * products
    complexity = np.log(precisions / jump_penalties) - np.log(shrinkage * penalties).sum(axis=2, keepdims=True)
    deviances = n_rows * np.log((1 - explained / totals).clip(1e-12)) + complexity[..., np.newaxis]

    weights = np.multiply.outer([prior.weight for prior in _PRIORS], np.tile(jump_probabilities, (len(penalties), 1)))
    log_joint = np.log(weights / weights.sum())[..., np.newaxis] - deviances / 2
    log_evidence = logsumexp(log_joint, axis=(0, 1, 2))
    posterior = np.exp(log_joint - log_evidence) * (2 * log_evidence > _MIN_DEVIANCE_DROP)

    sizes *= posterior
    jumped = jumps @ sizes.sum(axis=(0, 1))
    remaining = posterior.sum(axis=2)[:, :, np.newaxis] * loadings[:, np.newaxis] - jump_loadings[:, np.newaxis] @ sizes
    coordinates = vectors @ (shrinkage[..., np.newaxis] * remaining).sum(axis=1)
    return LevelFit(
        values=jumped + (roots @ coordinates).sum(axis=0),
        lasting=jumped + (lasting_roots @ coordinates).sum(axis=0),
        deviances=n_rows * np.log(totals) - 2 * np.logaddexp(log_evidence, 0),
    )


def _jumps(n_knots: int) -> tuple[Floats, Floats]:
    """Knots × jumps, each 1 before the jump and 0 after it, and their prior probabilities. The first is no jump."""
    n_places = max(0, n_knots - _KNOTS_AFTER_JUMP)
    probabilities = np.append(1 - _JUMP_PROBABILITY, np.full(n_places, _JUMP_PROBABILITY / max(1, n_places)))
    return 1.0 - np.tri(n_knots, 1 + n_places), probabilities


@cache
def _covariance_roots(n_knots: int) -> tuple[Floats, Floats]:
    """Priors × knots × knots: what turns independent standard normals into the level, and into its lasting part."""
    ages = np.arange(n_knots)[::-1]
    lags = abs(np.subtract.outer(ages, ages))
    lasting = np.array([prior.step_variance * np.minimum.outer(ages, ages) for prior in _PRIORS])
    fading = np.array([prior.correlation**lags for prior in _PRIORS])
    roots = np.linalg.cholesky(lasting + fading)
    return roots, np.linalg.solve(roots, lasting).mT
