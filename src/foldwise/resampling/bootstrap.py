"""`bootstrap`: the out-of-bag, .632 and .632+ estimates of Efron and Tibshirani (1997)."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from foldwise.arguments import check_choice, check_integer, seed_from
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.duplicates import with_copies_together
from foldwise.data.dataset.holdout import Fold, groups_span_time, purge_groups
from foldwise.errors import InputError
from foldwise.execution.scheduler import Scheduler
from foldwise.metrics.definitions import Metric, find_metric, squared_errors
from foldwise.metrics.intervals import Score, resampled_score
from foldwise.metrics.logit_summary import needs_summary, too_many_probabilities
from foldwise.metrics.pooled import Predictions
from foldwise.models.external import ExternalModel
from foldwise.models.jobs import LazyFolds
from foldwise.models.unwrap import find_model
from foldwise.resampling.cross_validation import score_alone
from foldwise.resampling.estimators import configured, fit_estimator
from foldwise.resampling.plan import CVPlan
from foldwise.resampling.results import CVResults
from foldwise.resampling.sklearn_adapter import dataset_for, inputs_of

_IN_BAG, _OUT_OF_BAG = 0.632, 0.368
_MOST_TARGETS_PAIRED = 64
_RANDOM_PAIRINGS = 32
_FEWEST_UNITS = 2


@dataclass(frozen=True)
class Bootstrap:
    metric: str
    method: str
    score: Score
    out_of_bag: float
    """The mean over rows of each row's score under the resamples that left it out."""
    train: float | None = None
    """The score, on all the rows, of the model fitted to all the rows."""
    no_information: float | None = None
    """That model's score with predictions and targets paired at random."""


@dataclass(frozen=True, eq=False)
class Resamples(LazyFolds):
    """Draws of whole groups with replacement, made when asked for, so that only a few are ever in memory."""

    dataset: Dataset
    length: int
    seed: int

    def __len__(self) -> int:
        return self.length

    def fold(self, index: int) -> Fold:
        random, rows, times = np.random.default_rng([self.seed, index]), self.dataset.rows, self.dataset.times
        units = rows if self.dataset.groups is None else self.dataset.groups
        size = int(units.max()) + 1
        draws = np.ones(size, np.intp)
        while draws.all():
            draws = np.bincount(picks := random.integers(size, size=size), minlength=size)
        if times is None and self.dataset.groups is None:
            return Fold(np.sort(picks), np.flatnonzero(draws == 0))
        if times is None:
            return Fold(np.repeat(rows, draws[units]), rows[draws[units] == 0])
        # A model may be scored only on later rows, so resample the past of a random moment in the later half.
        moment = random.integers((times.max() + 1) // 2, times.max() + 1)
        past = purge_groups(Fold(rows[times < moment], rows[times >= moment]), self.dataset.groups)
        if len(past.train) == 0:
            raise groups_span_time()
        resampled = np.repeat(past.train, draws[units[past.train]])
        return Fold(resampled if len(resampled) else past.train, past.test)


def bootstrap(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    n_resamples: int = 200,
    method: str | None = None,
    metric: Any = None,
    groups: Any = None,
    order_by: Any = None,
    sample_weight: Any = None,
    n_jobs: int | None = -1,
    random_state: Any = 0,
) -> Bootstrap:
    """Estimate an estimator's error from resamples of the rows. `method` is "oob", ".632" or ".632+".

    The default is ".632+". Under `order_by` it is "oob", since the others score a model on its own rows.
    """
    dataset = dataset_for(estimator, X, y, groups=groups, order_by=order_by, sample_weight=sample_weight)
    # A row whose copy is in the bag is not out of it.
    dataset = with_copies_together(dataset, _FEWEST_UNITS)
    method = check_choice("method", method or (".632+" if order_by is None else "oob"), ("oob", ".632", ".632+"))
    if order_by is not None and method != "oob":
        raise InputError(f'{method} scores a model on its own rows, which order_by forbids. Use method="oob".')
    if method != "oob" and needs_summary(dataset.coding, len(dataset)):
        raise too_many_probabilities(f"The {method} bootstrap", dataset.coding, 'Use method="oob".')
    if len(dataset) < 2 or any(ranks is not None and not ranks.any() for ranks in (dataset.groups, dataset.times)):
        raise InputError("The bootstrap needs at least two rows, and two groups or times if there are any.")
    seed, measure = seed_from(random_state), find_metric(metric, dataset)
    plan = CVPlan(dataset, Resamples(dataset, check_integer("n_resamples", n_resamples, 2), seed), measure, seed)
    sums = score_alone(CVResults(plan, estimator), Scheduler(n_jobs))
    out_of_bag = float(plan.units.mean(sums))
    result = Bootstrap(measure.name, method, plan.score(sums), float(measure.report(out_of_bag)))
    if method == "oob":
        return result

    fitted = fit_estimator(configured(estimator, {}), dataset, dataset.rows)
    model = find_model(fitted) or ExternalModel(fitted, dataset.coding)
    outputs = model.outputs(inputs_of(fitted, dataset, dataset.rows, dataset.rows), measure.needs)
    answers = Predictions.of_one_model(dataset, dataset.rows, outputs)
    train = measure.mean_loss(answers)
    loss = _OUT_OF_BAG * train + _IN_BAG * out_of_bag
    if method == ".632+":
        chance = _no_information(measure, answers, seed)
        loss += _overfitting_term(train, out_of_bag, chance)
        result = replace(result, no_information=float(measure.report(chance)))
    # Moving every row's loss alike keeps the out-of-bag spread about the new value.
    moved = sums + (loss - out_of_bag) * plan.units.weights
    return replace(result, score=resampled_score(measure, plan.units, moved), train=float(measure.report(train)))


def _overfitting_term(train: float, out_of_bag: float, chance: float) -> float:
    capped = min(out_of_bag, chance)
    if not (capped > train and chance > train):
        return 0.0
    rate = (capped - train) / (chance - train)
    return (capped - train) * _OUT_OF_BAG * _IN_BAG * rate / (1 - _OUT_OF_BAG * rate)


def _no_information(metric: Metric, answers: Predictions, seed: int) -> float:
    """The loss over every pairing of a target with a prediction, without forming the pairs."""
    if metric.rows is squared_errors:
        centre = answers.mean(answers.targets)
        return float(answers.mean(np.square(answers.targets - centre) + np.square(answers.outputs - centre)).mean())
    if metric.rows is not None:
        distinct, kinds = np.unique(answers.targets, axis=0, return_inverse=True)
        if len(distinct) <= _MOST_TARGETS_PAIRED:
            losses = [metric.mean_loss(replace(answers, targets=np.tile(row, (len(kinds), 1)))) for row in distinct]
            return float(answers.mean(np.array(losses)[kinds.ravel()]))
    random = np.random.default_rng(seed)
    shuffled = (random.permutation(len(answers.weights)) for _ in range(_RANDOM_PAIRINGS))
    pairings = (
        replace(answers, outputs=answers.outputs[o], weights=answers.weights * answers.weights[o]) for o in shuffled
    )
    return float(np.mean([metric.mean_loss(pairing) for pairing in pairings]))
