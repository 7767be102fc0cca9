"""The models that `select` compares."""

from collections.abc import Mapping, Sequence
from math import comb
from typing import Any

from sklearn.base import is_classifier, is_regressor

from foldwise.automl.selector import Candidate
from foldwise.automl.table_adapter import with_table_columns
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.preprocessing.encoder import MAX_LEVELS
from foldwise.errors import InputError, unknown_name
from foldwise.models.baseline import BaselineClassifier, BaselineRegressor
from foldwise.models.estimator import Estimator
from foldwise.models.linear.logistic.classifier import SoftmaxClassifier
from foldwise.models.linear.polynomial.regressor import PolynomialRegressor
from foldwise.models.mlp.estimators import MLP
from foldwise.models.mlp.family import networks_for
from foldwise.resampling.plan import CVPlan
from foldwise.resampling.sklearn_adapter import require_estimator

FAMILIES = ("baseline", "linear", "polynomial", "network")
_RIDGE_PENALTIES = (1000.0, 100.0, 30.0, 10.0, 3.0, 1.0, 0.1, 0.001, 0.0)
_SOFTMAX_PENALTIES = (300.0, 30.0, 5.0, 1.0, 0.2, 0.03)
_MOST_TERMS, _HIGHEST_DEGREE = 130, 8


def portfolio(models: Any, plan: CVPlan) -> list[Candidate]:
    """The entrants that `models` asks for. The baseline comes first, and is always there to compare with."""
    dataset, seed = plan.dataset, plan.seed
    named = _named(FAMILIES if models is None else models)
    families = [model for model in named.values() if isinstance(model, str)]
    for family in families:
        if family not in FAMILIES:
            raise unknown_name("model family", family, FAMILIES)
    is_regression = not dataset.coding.is_classification
    baseline = BaselineRegressor() if is_regression else BaselineClassifier(_is_by_labels(plan))
    entrants = [Candidate("baseline", "baseline", baseline, simplicity=0, may_win="baseline" in families, blends=False)]
    if "linear" in families:
        entrants.append(_linear(dataset))
    if "polynomial" in families and is_regression:
        entrants += _polynomials(dataset, first_degree=2 if "linear" in families else 1)
    if "network" in families:
        entrants += [Candidate(name, "network", network) for name, network in networks_for(dataset, seed).items()]
    entrants += [_users_entrant(name, model, dataset) for name, model in named.items() if not isinstance(model, str)]
    if not any(entrant.may_win for entrant in entrants):
        raise InputError(f"None of the models {list(named)} suits a {dataset.coding.task} target with these columns.")
    return entrants


def _is_by_labels(plan: CVPlan) -> bool:
    return plan.metric.needs == "labels" and plan.dataset.times is None


def _penalties(alphas: Sequence[float], dataset: Dataset) -> list[dict[str, float]]:
    """A penalty is weighed against the sum of the weights, so the grid follows their scale."""
    return [{"alpha": alpha * float(dataset.weights[dataset.weights > 0].mean())} for alpha in alphas]


def _named(models: Any) -> dict[str, Any]:
    if isinstance(models, Mapping):
        return {str(name): model for name, model in models.items()}
    named: dict[str, Any] = {}
    for model in models if isinstance(models, Sequence) and not isinstance(models, str) else [models]:
        name = model if isinstance(model, str) else type(model).__name__
        named[name if name not in named else f"{name} {len(named) + 1}"] = model
    return named


def _linear(dataset: Dataset) -> Candidate:
    if not dataset.coding.is_classification:
        return _polynomial(1, dataset)
    estimator = SoftmaxClassifier(max_levels=MAX_LEVELS)
    return Candidate("linear", "linear", estimator, _penalties(_SOFTMAX_PENALTIES, dataset), simplicity=1)


def _polynomials(dataset: Dataset, first_degree: int) -> list[Candidate]:
    """Every degree whose terms are few enough to be cheap, and to be determined by the rows."""
    numbers, most_terms = len(dataset.schema.numbers), min(_MOST_TERMS, len(dataset) // 3)
    higher = [degree for degree in range(2, _HIGHEST_DEGREE + 1) if 1 < comb(numbers + degree, degree) <= most_terms]
    return [_polynomial(degree, dataset) for degree in (1, *higher) if degree >= first_degree]


def _polynomial(degree: int, dataset: Dataset) -> Candidate:
    name, family = ("linear", "linear") if degree == 1 else (f"polynomial of degree {degree}", "polynomial")
    estimator = PolynomialRegressor(degree, max_levels=MAX_LEVELS)
    return Candidate(name, family, estimator, _penalties(_RIDGE_PENALTIES, dataset), simplicity=degree)


def _users_entrant(name: str, model: Any, dataset: Dataset) -> Candidate:
    require_estimator(model)
    if (is_classifier if not dataset.coding.is_classification else is_regressor)(model):
        raise InputError(f"{name} does not suit a {dataset.coding.task} target. If the task is wrong, set task=.")
    if not isinstance(model, Estimator):
        # A blend must be savable, and the file cannot hold another library's model.
        return Candidate(name, "given", with_table_columns(model, dataset), blends=False)
    return Candidate(name, "network" if isinstance(model, MLP) else "given", model)
