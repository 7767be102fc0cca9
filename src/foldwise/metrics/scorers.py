"""scikit-learn's scorers, called on outputs that a model has already given.

A scorer asks an estimator for predictions. It is handed a stand-in that answers from the outputs, so the scorer's own
code picks the method and the column of `pos_label`, and applies its keywords and sign.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import logsumexp

from foldwise.arrays import Array, Floats
from foldwise.data.dataset.target import TargetCoding
from foldwise.errors import InputError
from foldwise.metrics.logit_summary import decode_outputs
from foldwise.models.decision import Decision
from foldwise.models.fitted import Response

_NEEDS: dict[str, Response] = {"predict": "labels", "predict_proba": "probabilities", "decision_function": "margins"}
_NORMALISED_WITHIN = 1e-6
_ROUND_TRIP_ERROR = 1e-15


def is_scorer(metric: Any) -> bool:
    """scikit-learn has no public class for what `make_scorer` and `get_scorer` return."""
    return hasattr(metric, "_score_func")


def _function_name(function: Callable[..., float]) -> str:
    if isinstance(function, partial):
        return _function_name(function.func)
    return str(getattr(function, "__name__", "metric")).strip("<>")


@dataclass(frozen=True)
class Scorer:
    scorer: Any
    method: str
    """The estimator's method that it calls."""
    needs: Response

    @classmethod
    def of(cls, scorer: Any, coding: TargetCoding, estimator: Any = None) -> "Scorer":
        """A scorer may list several methods, and takes the first that the `estimator` has, if there is just one."""
        given = scorer._response_method
        listed: Sequence[str] = [given] if isinstance(given, str) else given
        methods = [method for method in listed if method in (_NEEDS if coding.is_classification else ["predict"])]
        if not methods:
            raise InputError(f"The scorer calls {' or '.join(listed)}, which does not suit a {coding.task} target.")
        method = next((method for method in methods if hasattr(estimator, method)), methods[0])
        needs = _NEEDS[method] if coding.is_classification else "values"
        if needs == "margins" and estimator is None and "predict_proba" in methods:
            needs = "scores"  # It only ranks, and probabilities serve the rest of `select` better.
        return cls(scorer, method, needs)

    @property
    def name(self) -> str:
        """As in scikit-learn's own names, `neg_` says that the function's value is negated."""
        return ("neg_" if self.scorer._sign < 0 else "") + _function_name(self.scorer._score_func)

    @property
    def takes_weights(self) -> bool:
        parameters = inspect.signature(self.scorer._score_func).parameters.values()
        return any(each.name == "sample_weight" or each.kind is each.VAR_KEYWORD for each in parameters)

    def __call__(
        self, y_true: Array, outputs: Floats, coding: TargetCoding, decision: Decision | None, **weights: Floats
    ) -> float:
        stand_in = _StandIn(coding, decision, self.method)
        return float(self.scorer(stand_in, outputs, y_true, **weights))


@dataclass(frozen=True)
class _StandIn:
    """An estimator whose inputs are a model's outputs. Of the three ways to predict, it has only `method`."""

    coding: TargetCoding
    decision: Decision | None
    method: str

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags  # Whoever made a scorer has loaded scikit-learn already.

        return Tags("classifier" if self.coding.is_classification else "regressor", TargetTags(required=True))

    @property
    def classes_(self) -> Array:
        return np.tile([0, 1], (self.coding.n_outputs, 1)) if self.coding.is_multilabel else self.coding.classes

    def __getattribute__(self, name: str) -> Any:
        if name in _NEEDS and name != self.method:
            raise AttributeError(name)
        return object.__getattribute__(self, name)

    def predict(self, outputs: Floats) -> Array:
        return decode_outputs(self.coding, outputs, self.decision)

    def predict_proba(self, outputs: Floats) -> Floats:
        return recover_probabilities(self.coding, outputs)

    def decision_function(self, outputs: Floats) -> Floats:
        return outputs[:, 0] if self.coding.is_binary else outputs


def recover_probabilities(coding: TargetCoding, logits: Floats) -> Floats:
    """The probabilities that another library's model gave, which have been through a logarithm since.

    A tree's or a vote's are round and often tied. Rounding error would break those ties, and so move an AUC.
    """
    if coding.is_multiclass and abs(logsumexp(logits, axis=1)).max() < _NORMALISED_WITHIN:
        probabilities = np.exp(logits)
    else:
        probabilities = coding.probabilities(logits)
    rounded = probabilities.round(12)
    is_round = np.isclose(probabilities, rounded, rtol=_ROUND_TRIP_ERROR, atol=2 * np.finfo(np.float64).tiny)
    return np.where(is_round, rounded, probabilities)
