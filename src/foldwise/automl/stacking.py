"""Stacking: the non-negative coefficients that combine several models, fitted to their out-of-fold outputs."""

from math import sqrt

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

from foldwise.arrays import Floats
from foldwise.losses.definitions import Loss

SMALL_TABLE_ROWS = 400
"""The guards against fitting the luck of a few rows fade to nothing at this size."""

# Both priors count as this many rows. One shrinks the coefficients towards equal, which steadies them when the models
# are much alike. The other keeps the temperature finite when every out-of-fold prediction is right.
_EQUAL_WEIGHTS_PRIOR = 2.0
_TEMPERATURE_PRIOR = 4.0
# A model with less than this fraction of the weight is dropped, since it would still have to be saved and run.
_MIN_WEIGHT = 0.02
_MAX_STEPS = 25
_TOLERANCE = 0.01


class Stacker:
    """Finds the coefficients c ≥ 0 for which Σ cᵢ·outputsᵢ has the lowest loss.

    If the loss has a temperature, as those of logits do, Σc is free and is its reciprocal. Otherwise Σc = 1.
    Arrays are held as outputs × rows, so that NumPy's loops run along the rows.
    """

    def __init__(self, loss: Loss, targets: Floats, n_outputs: int) -> None:
        self._loss = loss
        # Logits are small numbers. A quantity's errors may be tiny beside its values, and so need float64.
        dtype = np.float32 if loss.has_temperature else np.float64
        self._targets: Floats = np.ascontiguousarray(loss.dense_targets(targets, n_outputs).T, dtype)

    def prepare(self, outputs: Floats) -> Floats:
        """One model's rows × outputs, in the layout that `fit` takes."""
        return np.ascontiguousarray(outputs.T, self._targets.dtype)

    def fit(self, models: Floats, weights: Floats, n_rows: int, start: Floats | None = None) -> Floats:
        """`models` stacks each model's prepared outputs. `n_rows` counts the distinct rows, to weigh the priors."""
        weights = (weights / weights.sum()).astype(models.dtype)
        if start is None:
            start = np.full(len(models), 1 / len(models))
        solve = self._newton if self._loss.has_temperature else self._reweighted_least_squares
        return _drop_small(solve(models, weights, n_rows, start))

    def _newton(self, models: Floats, weights: Floats, n_rows: int, coefficients: Floats) -> Floats:
        """Damped Newton's method, each step being a non-negative least squares problem."""
        n_models = len(models)
        centring = np.eye(n_models) - 1 / n_models
        prior = (_EQUAL_WEIGHTS_PRIOR * centring + _TEMPERATURE_PRIOR) / n_rows
        for _ in range(_MAX_STEPS):
            outputs = _combine(models, coefficients)
            gradient, hessian = self._loss.derivatives_along(models, self._targets.T, outputs.T, weights)
            gradient = gradient + prior @ (coefficients - 1 / n_models)
            hessian = hessian + prior
            step = _solve_nonnegative(hessian, hessian @ coefficients - gradient) - coefficients
            decrement = sqrt(max(0.0, float(step @ hessian @ step)))
            if decrement < _TOLERANCE:
                return np.asarray(coefficients + step)
            # Far from the optimum a full step can overshoot.
            coefficients = coefficients + step / (1 + 4 * decrement)
        return coefficients

    def _reweighted_least_squares(self, models: Floats, weights: Floats, n_rows: int, coefficients: Floats) -> Floats:
        """Iteratively reweighted least squares, as for a GLM, with Σc = 1. For a quadratic loss one step is exact."""
        for _ in range(_MAX_STEPS):
            outputs = _combine(models, coefficients)
            gradient, hessian = self._loss.gradient_and_hessian(self._targets.T, outputs.T)
            errors = models - (outputs - (gradient / hessian).T)
            errors *= np.sqrt(hessian.T * weights)
            errors = errors.reshape(len(models), -1)
            previous = coefficients
            coefficients = _least_variance_weights(errors @ errors.T, n_rows)
            if abs(coefficients - previous).max() < _TOLERANCE:
                break
        return coefficients


def smoothed_targets(probabilities: Floats, weights: Floats, n_rows: int) -> Floats:
    """Label smoothing by up to one row's worth, towards the class frequencies, after Platt's targets for calibration.

    If every held-out row is right, hard labels reward any confidence at all. But n rows cannot show an error rate
    much under 1/n, and these targets put the least loss there.
    """
    smoothing = max(0, 1 / (n_rows + 1) - 1 / SMALL_TABLE_ROWS)
    return np.asarray((1 - smoothing) * probabilities + smoothing * np.average(probabilities, axis=0, weights=weights))


def _combine(models: Floats, coefficients: Floats) -> Floats:
    return np.asarray(coefficients.astype(models.dtype) @ models.reshape(len(models), -1)).reshape(models.shape[1:])


def _least_variance_weights(covariance: Floats, n_rows: int) -> Floats:
    """The c ≥ 0 with Σc = 1 that minimises cᵀQc, where Q is the second moments of the models' errors.

    It is a multiple of the c ≥ 0 that minimises ½cᵀQc − Σc.
    """
    variances = covariance.diagonal()
    if variances.min() <= 0:
        weights: Floats = np.asarray(variances <= 0, np.float64)
    else:
        prior = _EQUAL_WEIGHTS_PRIOR * np.eye(len(variances)) / n_rows
        weights = _solve_nonnegative(covariance / variances.min() + prior, np.ones(len(variances)))
    return np.asarray(weights / weights.sum())


def _solve_nonnegative(matrix: Floats, right_side: Floats) -> Floats:
    """The x ≥ 0 that minimises ½xᵀ·matrix·x − right_sideᵀ·x."""
    factor = np.linalg.cholesky(matrix + 1e-5 * np.diag(matrix.diagonal()))
    solution: Floats = nnls(factor.T, solve_triangular(factor, right_side, lower=True, check_finite=False))[0]
    return solution


def _drop_small(coefficients: Floats) -> Floats:
    total = coefficients.sum()
    kept = np.where(coefficients >= _MIN_WEIGHT * total, coefficients, 0)
    if not kept.any():  # No model beats an even guess, which a very high temperature gives.
        return np.full(len(kept), 1e-3)
    return np.asarray(kept * (total / kept.sum()))
