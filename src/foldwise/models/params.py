"""Applying a grid point's hyperparameters to an estimator."""

from collections.abc import Mapping
from typing import Any, TypeVar

from sklearn.base import clone

AnyEstimator = TypeVar("AnyEstimator")


def clone_with_params(estimator: AnyEstimator, params: Mapping[str, Any]) -> AnyEstimator:
    """An unfitted clone of a foldwise or scikit-learn estimator, with `params` set on it.

    The values in `params` are cloned too. `set_params` changes nested objects in place, so a grid over `optimizer`
    and `optimizer__learning_rate` would otherwise give all its grid points one optimiser, at the last learning rate.
    Only an object that is its own clone, such as a `FrozenEstimator`, is shared with the result.

    >>> from foldwise import Adam, MLPRegressor
    >>> adam = Adam(0.001)
    >>> network = clone_with_params(MLPRegressor(), {"optimizer": adam, "optimizer__learning_rate": 0.03})
    >>> network.optimizer.learning_rate, adam.learning_rate
    (0.03, 0.001)
    """
    cloned = clone(estimator)
    if treatment := getattr(estimator, "time_treatment", None):
        cloned.time_treatment = treatment
    if params:
        cloned.set_params(**clone(dict(params), safe=False))
    return cloned  # type: ignore[no-any-return]
