"""`bootstrap`: the out-of-bag, .632 and .632+ estimates of Efron and Tibshirani (1997)."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from foldwise.arguments import check_choice, check_integer, seed_from
from foldwise.arrays import Array
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.holdout import Fold, groups_span_time_error, purge_groups
from foldwise.errors import InputError
from foldwise.execution.scheduler import Scheduler
from foldwise.metrics.definitions import find_metric, metric_notes
from foldwise.metrics.intervals import Score, cv_score
from foldwise.metrics.logit_summary import needs_summary, too_many_probabilities
from foldwise.metrics.metric import Metric
from foldwise.metrics.predictions import Predictions
from foldwise.models.jobs import LazyFolds
from foldwise.notes import word_notes
from foldwise.resampling.learners import Learner
from foldwise.resampling.plan import CVPlan
from foldwise.resampling.results import CVResults, cross_validate_one
from foldwise.resampling.sklearn_adapter import dataset_for

# The expected fractions of the rows that a resample holds and omits.
_IN_BAG = 0.632
_OUT_OF_BAG = 0.368
# The no-information error is exact for up to this many distinct targets, and otherwise averages random permutations.
_MAX_DISTINCT_TARGETS = 64
_PERMUTATIONS = 32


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
    notes: list[str] = field(default_factory=list, compare=False)


@dataclass(frozen=True, eq=False)
class Resamples(LazyFolds):
    """Draws of whole groups with replacement, made when asked for, so that only a few are ever in memory."""

    dataset: Dataset
    length: int
    seed: int

    def __len__(self) -> int:
        return self.length

    def fold(self, index: int) -> Fold:
        rng = np.random.default_rng([self.seed, index])
        rows = self.dataset.rows
        times = self.dataset.times
        groups = rows if self.dataset.groups is None else self.dataset.groups
        times_drawn = _draw_with_some_left_out(int(groups.max()) + 1, rng)[groups]
        if times is None:
            return Fold(np.repeat(rows, times_drawn), np.flatnonzero(times_drawn == 0))
        # A model may be scored only on later rows, so resample the past of a random time in the later half.
        cut = rng.integers((times.max() + 1) // 2, times.max() + 1)
        past, future = purge_groups(Fold(rows[times < cut], rows[times >= cut]), self.dataset.groups)
        if len(past) == 0:
            raise groups_span_time_error()
        resampled = np.repeat(past, times_drawn[past])
        return Fold(resampled if len(resampled) else past, future)


def _draw_with_some_left_out(size: int, rng: np.random.Generator) -> Array:
    """How often each of `size` items comes up in `size` draws with replacement."""
    counts = np.ones(size, np.intp)
    while counts.all():
        counts = np.bincount(rng.integers(size, size=size), minlength=size)
    return counts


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
    # A row whose duplicate is in the bag is not out of it.
    dataset = dataset.with_duplicates_grouped()
    method = check_choice("method", method or (".632+" if order_by is None else "oob"), ("oob", ".632", ".632+"))
    if order_by is not None and method != "oob":
        raise InputError(f'{method} scores a model on its own rows, which order_by forbids. Use method="oob".')
    if method != "oob" and needs_summary(dataset.coding, len(dataset)):
        raise too_many_probabilities(f"The {method} bootstrap", dataset.coding, 'Use method="oob".')
    if len(dataset) < 2 or any(ranks is not None and not ranks.any() for ranks in (dataset.groups, dataset.times)):
        raise InputError("The bootstrap needs at least two rows, and two groups or times if there are any.")
    seed = seed_from(random_state)
    scored_by = find_metric(metric, dataset, estimator=estimator)
    resamples = Resamples(dataset, check_integer("n_resamples", n_resamples, 2), seed)
    plan = CVPlan(dataset, resamples, scored_by, seed)
    results = CVResults(plan, estimator)
    sample = cross_validate_one(results, Scheduler(n_jobs))
    out_of_bag = sample.mean
    notes = word_notes(metric_notes(scored_by))
    result = Bootstrap(scored_by.name, method, plan.score(sample), float(scored_by.from_loss(out_of_bag)), notes=notes)
    if method == "oob":
        return result

    predictions = _training_predictions(results.learner, dataset, scored_by)
    train = scored_by.mean_loss(predictions)
    loss = _OUT_OF_BAG * train + _IN_BAG * out_of_bag
    if method == ".632+":
        no_information = _no_information_error(scored_by, predictions, seed)
        loss += _overfitting_term(train, out_of_bag, no_information)
        result = replace(result, no_information=float(scored_by.from_loss(no_information)))
    return replace(result, score=cv_score(sample, loss), train=float(scored_by.from_loss(train)))


def _training_predictions(learner: Learner, dataset: Dataset, metric: Metric) -> Predictions:
    """Those of a model fitted to all the rows, on the same rows."""
    model = learner.model_of(learner.fit({}, dataset, dataset.rows), dataset)
    return Predictions.of_one_model(dataset, dataset.rows, model.outputs(model.inputs_of(dataset), metric.needs))


def _overfitting_term(train: float, out_of_bag: float, no_information: float) -> float:
    """What .632+ adds to .632, from the relative overfitting rate."""
    capped = min(out_of_bag, no_information)
    if not (capped > train and no_information > train):
        return 0.0
    rate = (capped - train) / (no_information - train)
    return (capped - train) * _OUT_OF_BAG * _IN_BAG * rate / (1 - _OUT_OF_BAG * rate)


def _no_information_error(metric: Metric, predictions: Predictions, seed: int) -> float:
    """The mean loss over every pairing of a target with a prediction, without forming the pairs."""
    n_rows = len(predictions.weights)
    if metric.is_squared_error:
        means = predictions.coding.loss.inverse_link(predictions.outputs)
        centre = predictions.mean(predictions.targets)
        return float(predictions.mean(np.square(predictions.targets - centre) + np.square(means - centre)).mean())
    if not metric.is_pooled:
        distinct, indices = np.unique(predictions.targets, axis=0, return_inverse=True)
        if len(distinct) <= _MAX_DISTINCT_TARGETS:
            losses = [metric.mean_loss(replace(predictions, targets=np.tile(row, (n_rows, 1)))) for row in distinct]
            return float(predictions.mean(np.array(losses)[indices.ravel()]))
    rng = np.random.default_rng(seed)
    losses = []
    for _ in range(_PERMUTATIONS):
        order = rng.permutation(n_rows)
        weights = predictions.weights * predictions.weights[order]
        losses.append(metric.mean_loss(replace(predictions, outputs=predictions.outputs[order], weights=weights)))
    return float(np.mean(losses))
