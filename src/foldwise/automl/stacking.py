"""The weights and temperature that combine several models' outputs, fitted to their held-out predictions."""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls
from scipy.special import expit

from foldwise.arrays import Floats
from foldwise.data.dataset.target import TargetCoding

# Both priors are in rows' worth of evidence. One pulls the weights towards equal shares, which steadies them when
# the members are much alike; the other keeps the temperature finite when every held-out row is right.
_EQUAL_SHARES_PRIOR = 2.0
_TEMPERATURE_PRIOR = 4.0
_NEGLIGIBLE_SHARE = 0.02
_NEWTON_STEPS = 25
_WIDEST_LOGIT, _BEYOND_THE_TARGETS = 15.0, 0.25


def bounds_in_a_blend(coding: TargetCoding, targets: Floats) -> Floats:
    """Limits for the outputs of a linear member, which one wild input would otherwise send anywhere.

    A network needs none, since its inputs are squashed.
    """
    if coding.is_classification:
        return np.outer([-_WIDEST_LOGIT, _WIDEST_LOGIT], np.ones(coding.outputs))
    margin = _BEYOND_THE_TARGETS * np.ptp(targets, axis=0)
    return np.stack([targets.min(axis=0) - margin, targets.max(axis=0) + margin])


class Blender:
    """Fits coefficients c ≥ 0 so that Σ cᵢ·outputsᵢ has the least training loss.

    For quantities they sum to 1. For classes their sum is free, and is one over the temperature.
    """

    def __init__(self, coding: TargetCoding, targets: Floats) -> None:
        self._task = coding.task
        if coding.has_labels and coding.is_multiclass:
            targets = np.equal.outer(targets[:, 0], np.arange(coding.outputs))
        # Everything is outputs × rows, so that NumPy's loops run along the rows.
        self._targets: Floats = np.ascontiguousarray(
            targets.T, np.float64 if not coding.is_classification else np.float32
        )

    def prepare(self, outputs: Floats) -> Floats:
        """One member's rows × outputs, in the form that `fit` takes."""
        return np.ascontiguousarray(
            outputs.T - self._targets if self._task == "regression" else outputs.T, self._targets.dtype
        )

    def fit(self, members: Floats, weights: Floats, rows: int, start: Floats | None = None) -> Floats:
        """`members` stacks prepared outputs. `weights` are for the answers, and stand for this many `rows`."""
        shares = (weights / weights.sum()).astype(members.dtype)
        if self._task == "regression":
            coefficients = _fit_quantities(members, shares, rows)
        else:
            coefficients = self._fit_logits(members, shares, rows, start)
        # A member that adds next to nothing would still have to be saved and run.
        kept = np.where(coefficients >= _NEGLIGIBLE_SHARE * coefficients.sum(), coefficients, 0)
        return kept * (coefficients.sum() / kept.sum()) if kept.any() else np.full(len(kept), 1e-3)

    def _fit_logits(self, members: Floats, shares: Floats, rows: int, start: Floats | None) -> Floats:
        """Newton's method, with each step's non-negative least squares solved exactly."""
        count = len(members)
        equal, prior = np.full(count, 1 / count), (_EQUAL_SHARES_PRIOR * _centring(count) + _TEMPERATURE_PRIOR) / rows
        coefficients = equal if start is None else start
        for _ in range(_NEWTON_STEPS):
            gradient, hessian = self._derivatives(members, shares, coefficients)
            hessian, gradient = hessian + prior, gradient + prior @ (coefficients - equal)
            step = _least_nonnegative(hessian, hessian @ coefficients - gradient) - coefficients
            # Far from the optimum a full step can overshoot, so it is damped by its own size.
            size = np.sqrt(max(0, step @ hessian @ step))
            is_last = size < 0.01
            coefficients = coefficients + (step if is_last else step / (1 + 4 * size))
            if is_last:
                break
        return coefficients

    def _derivatives(self, members: Floats, shares: Floats, coefficients: Floats) -> tuple[Floats, Floats]:
        flat = members.reshape(len(members), -1)
        logits = (coefficients.astype(flat.dtype) @ flat).reshape(members.shape[1:])
        if self._task == "multiclass":
            probabilities = np.exp(np.maximum(logits - logits.max(axis=0), -60))
            probabilities /= probabilities.sum(axis=0)
            spread = (members - np.einsum("mor,or->mr", members, probabilities)[:, np.newaxis]).reshape(flat.shape)
            curvature = probabilities
        else:
            probabilities = expit(logits)
            spread, curvature = flat, probabilities * (1 - probabilities)
        gradient = flat @ ((probabilities - self._targets) * shares).ravel()
        return gradient.astype(np.float64), ((spread * (curvature * shares).ravel()) @ spread.T).astype(np.float64)


def _fit_quantities(errors: Floats, shares: Floats, rows: int) -> Floats:
    """The least c'·Q·c with Σc = 1 is a multiple of the least ½c'·Q·c − Σc."""
    count = len(errors)
    moments = (errors * shares).reshape(count, -1) @ errors.reshape(count, -1).T
    if (least := moments.diagonal().min()) <= 0:
        return np.asarray(moments.diagonal() <= 0, np.float64) / np.count_nonzero(moments.diagonal() <= 0)
    unscaled = _least_nonnegative(moments / least + _EQUAL_SHARES_PRIOR * np.eye(count) / rows, np.ones(count))
    coefficients: Floats = unscaled / unscaled.sum()
    return coefficients


def _centring(count: int) -> Floats:
    return np.eye(count) - 1 / count


def _least_nonnegative(hessian: Floats, pull: Floats) -> Floats:
    """The x ≥ 0 that minimises ½x'·hessian·x − pull'·x."""
    factor = np.linalg.cholesky(hessian + 1e-5 * np.diag(hessian.diagonal()))
    solution: Floats = nnls(factor.T, solve_triangular(factor, pull, lower=True, check_finite=False))[0]
    return solution
