"""Validation curves and learning curves, as frames."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from foldwise.arguments import seed_from
from foldwise.data.dataset.holdout import Fold, SplitConstraints, hold_out
from foldwise.execution.scheduler import Scheduler
from foldwise.metrics.definitions import find_metric
from foldwise.resampling.folds import plan_folds
from foldwise.resampling.learners import as_learner
from foldwise.resampling.plan import CVPlan
from foldwise.resampling.results import CVResults, run_folds
from foldwise.resampling.search import Search
from foldwise.resampling.sklearn_adapter import dataset_for
from foldwise.resampling.splits import resolve_size
from foldwise.threads import map_blocks

# Past this many rows, drawing each size's subsample costs as much as fitting a linear model to them.
_ROWS_FOR_THREADS = 20_000


def validation_curve(
    estimator: Any,
    X: Any,
    y: Any,
    parameter: str,
    values: Sequence[Any],
    *,
    cv: Any = 5,
    metric: Any = None,
    groups: Any = None,
    order_by: Any = None,
    sample_weight: Any = None,
    n_jobs: int | None = -1,
    random_state: Any = 0,
) -> pl.DataFrame:
    """The `train` and `validation` scores for each of a parameter's `values`, as `Search.results_` gives them."""
    search = Search(
        estimator, {parameter: list(values)}, cv=cv, metric=metric, n_jobs=n_jobs, random_state=random_state
    )
    return search.fit(X, y, sample_weight, groups=groups, order_by=order_by).results_


def learning_curve(
    estimator: Any,
    X: Any,
    y: Any,
    sizes: Sequence[float] = (0.1, 0.2, 0.4, 0.7, 1.0),
    *,
    cv: Any = 5,
    metric: Any = None,
    groups: Any = None,
    order_by: Any = None,
    sample_weight: Any = None,
    n_jobs: int | None = -1,
    random_state: Any = 0,
) -> pl.DataFrame:
    """The `train` and `validation` scores when each fold trains on fewer `rows`: a fraction of its own, or a count."""
    dataset = dataset_for(estimator, X, y, groups=groups, order_by=order_by, sample_weight=sample_weight)
    seed = seed_from(random_state)
    dataset, folds, _ = plan_folds(cv, dataset, seed, has_loo_shortcut=as_learner(estimator).has_loo_shortcut)
    scored_by = find_metric(metric, dataset, estimator=estimator)

    def results_for(size: float) -> CVResults:
        subsampled = [_subsampled(fold, size, dataset.constraints, seed) for fold in folds]
        return CVResults(CVPlan(dataset, subsampled, scored_by, seed), estimator, scores_training=True)

    by_size = map_blocks(results_for, list(sizes), n_jobs if len(dataset) > _ROWS_FOR_THREADS else 1)
    run_folds(by_size, Scheduler(n_jobs))
    points = [_curve_point(results) for results in by_size]
    if all(results.errors for results in by_size):
        raise by_size[-1].first_error
    return pl.DataFrame(points, schema_overrides={"note": pl.String}).fill_nan(None)


def _subsampled(fold: Fold, size: float, constraints: SplitConstraints, seed: int) -> Fold:
    """The fold with fewer training rows: whole groups, stratified, or under time order the latest."""
    if size >= (1 if isinstance(size, float) else len(fold.train)):
        return fold
    count = max(1, resolve_size("Each of sizes", size, len(fold.train)))
    if constraints.times is not None:
        return Fold(fold.train[np.argsort(constraints.times[fold.train], kind="stable")[-count:]], fold.test)
    return Fold(hold_out(fold.train, max(1, len(fold.train) - count), constraints, seed).train, fold.test)


def _curve_point(results: CVResults) -> dict[str, Any]:
    plan = results.plan
    sums = results.unit_sums()[:, 0]
    mean = plan.units.mean(sums)
    return {
        "rows": round(np.mean([len(fold.train) for fold in plan.folds])),
        "train": float(plan.metric.from_loss(np.nan if results.errors else results.training_losses()[0])),
        "validation": float(plan.metric.from_loss(mean)),
        "se": float(plan.metric.value_standard_error(mean, plan.units.standard_error(sums))),
        "note": f"failed: {results.first_error}" if results.errors else None,
    }
