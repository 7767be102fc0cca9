"""The model families that `select` knows, and the candidates that its `models` argument stands for."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from sklearn.base import is_classifier, is_regressor

from foldwise.arguments import check_choice
from foldwise.automl.forecasting import with_time_treated
from foldwise.automl.table_adapter import with_table_columns
from foldwise.data.dataset.dataset import Dataset
from foldwise.errors import InputError
from foldwise.models.baseline import BaselineFamily
from foldwise.models.estimator import Estimator
from foldwise.models.family import Candidate, Family
from foldwise.models.linear.family import LinearFamily, PolynomialFamily
from foldwise.models.mlp.family import NetworkFamily
from foldwise.resampling.learners import as_learner
from foldwise.resampling.plan import CVPlan
from foldwise.resampling.sklearn_adapter import require_estimator

BLEND = "blend"
"""The name and the family of the stacked ensemble on the leaderboard."""
BASELINE = BaselineFamily()
FAMILIES: dict[str, Family] = {
    family.name: family for family in (BASELINE, LinearFamily(), PolynomialFamily(), NetworkFamily())
}


class _UsersFamily(Family):
    name = "given"
    description = "an estimator passed to select"


class _UsersUnstackableFamily(_UsersFamily):
    """A blend must be savable, and the model file cannot hold another library's model or a search."""

    can_stack = False


def make_candidates(models: Any, plan: CVPlan) -> list[Candidate]:
    """The candidates that `models` asks for. The baseline is always among them, but can win only if it is asked for."""
    named = _by_name(list(FAMILIES) if models is None else models)
    family_names = [model for model in named.values() if isinstance(model, str)]
    for name in family_names:
        check_choice("model family", name, FAMILIES)

    # Keyed by name, since two families may propose the same model: a polynomial of degree 1 is the linear one.
    proposed: dict[str, Candidate] = {}
    for name, family in FAMILIES.items():
        if name in family_names or family is BASELINE:
            for candidate in family.candidates(plan.dataset, plan.metric.needs, plan.seed):
                proposed.setdefault(candidate.name, replace(candidate, can_win=name in family_names))
    candidates = list(proposed.values())
    if plan.dataset.times is not None and len(candidates) > 1:  # The user's estimators are fitted as they were given.
        candidates = with_time_treated(candidates[0], candidates[1:], plan)
    for name, model in named.items():
        if not isinstance(model, str):
            distinct_name = f"{name} (given)" if name in (*proposed, BLEND) else name
            candidates.append(_users_candidate(distinct_name, model, plan.dataset))

    if not any(candidate.can_win for candidate in candidates):
        descriptions = "".join(f' "{name}" is {FAMILIES[name].description}.' for name in family_names)
        task = plan.dataset.coding.task
        raise InputError(f"None of the models {list(named)} suits a {task} target with these columns.{descriptions}")
    return candidates


def _by_name(models: Any) -> dict[str, Any]:
    """`models` is a family's name or an estimator, or a list or dict of them."""
    if isinstance(models, Mapping):
        return {str(name): model for name, model in models.items()}
    if isinstance(models, str) or not isinstance(models, Sequence):
        models = [models]
    named: dict[str, Any] = {}
    for position, model in enumerate(models, 1):
        name = model if isinstance(model, str) else type(model).__name__
        named[f"{name} {position}" if name in named else name] = model
    return named


def _users_candidate(name: str, estimator: Any, dataset: Dataset) -> Candidate:
    require_estimator(estimator)
    is_for_other_task = is_regressor(estimator) if dataset.coding.is_classification else is_classifier(estimator)
    if is_for_other_task:
        raise InputError(f"{name} does not suit a {dataset.coding.task} target. If the task is wrong, set task=.")
    if isinstance(estimator, Estimator):
        family = next((family for family in FAMILIES.values() if family.includes(estimator)), _UsersFamily())
        return Candidate(name, family, estimator)
    if as_learner(estimator).is_external:
        estimator = with_table_columns(estimator, dataset)
    return Candidate(name, _UsersUnstackableFamily(), estimator)
