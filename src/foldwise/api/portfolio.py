"""The models that `select` compares."""

from collections.abc import Mapping, Sequence
from typing import Any

from sklearn.base import is_classifier, is_regressor

from foldwise.api.adapter import with_table_columns
from foldwise.data.dataset import Dataset
from foldwise.errors import InputError, unknown_name
from foldwise.models.baseline import BaselineClassifier, BaselineRegressor
from foldwise.models.estimator import Estimator
from foldwise.models.network.estimators import MLP, MLPClassifier, MLPRegressor
from foldwise.selection.foreign import require_estimator
from foldwise.selection.judging import Entrant

FAMILIES = ("baseline", "linear", "polynomial", "network")


def portfolio(models: Any, dataset: Dataset, seed: int) -> list[Entrant]:
    """The entrants that `models` asks for. The baseline comes first, and is always there to compare with."""
    named = _named(FAMILIES if models is None else models)
    families = [model for model in named.values() if isinstance(model, str)]
    for family in families:
        if family not in FAMILIES:
            raise unknown_name("model family", family, FAMILIES)
    is_regression = dataset.coding.task == "regression"
    baseline = BaselineRegressor() if is_regression else BaselineClassifier()
    entrants = [Entrant("baseline", "baseline", baseline, simplicity=0, may_win="baseline" in families)]
    if "network" in families:
        entrants += _networks(dataset, seed)
    entrants += [_users_entrant(name, model, dataset) for name, model in named.items() if not isinstance(model, str)]
    if not any(entrant.may_win for entrant in entrants):
        raise InputError(f"None of the models {list(named)} suits a {dataset.coding.task} target with these columns.")
    return entrants


def _named(models: Any) -> dict[str, Any]:
    if isinstance(models, Mapping):
        return {str(name): model for name, model in models.items()}
    named: dict[str, Any] = {}
    for model in models if isinstance(models, Sequence) and not isinstance(models, str) else [models]:
        name = model if isinstance(model, str) else type(model).__name__
        named[name if name not in named else f"{name} {len(named) + 1}"] = model
    return named


def _networks(dataset: Dataset, seed: int) -> list[Entrant]:
    kind = MLPRegressor if dataset.coding.task == "regression" else MLPClassifier
    recipes: dict[str, dict[str, Any]] = {
        "binned network": {"preprocess": "binned"},
        "plain network": {"preprocess": "robust"},
    }
    return [Entrant(name, "network", kind(random_state=seed, **settings)) for name, settings in recipes.items()]


def _users_entrant(name: str, model: Any, dataset: Dataset) -> Entrant:
    require_estimator(model)
    if (is_classifier if dataset.coding.task == "regression" else is_regressor)(model):
        raise InputError(f"{name} does not suit a {dataset.coding.task} target. If the task is wrong, set task=.")
    if not isinstance(model, Estimator):
        # A blend must be savable, and the file cannot hold another library's model.
        return Entrant(name, "given", with_table_columns(model, dataset), blends=False)
    return Entrant(name, "network" if isinstance(model, MLP) else "given", model)
