"""Error against the number of rows, and against one parameter, as frames."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from foldwise.arguments import seed_from
from foldwise.data.dataset.duplicates import with_copies_together
from foldwise.data.dataset.holdout import Fold, SplitConstraints, hold_out
from foldwise.execution.scheduler import Scheduler
from foldwise.metrics.definitions import find_metric
from foldwise.resampling.plan import CVPlan
from foldwise.resampling.results import CVResults, score
from foldwise.resampling.search import Search
from foldwise.resampling.sklearn_adapter import dataset_for
from foldwise.resampling.splits import make_folds, row_count
from foldwise.threads import map_blocks

# From here, drawing each size's rows costs as much as fitting a linear model to them.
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
    """The `train` and `validation` scores when each fold trains on fewer `rows`: a share of its own, or a count."""
    dataset = dataset_for(estimator, X, y, groups=groups, order_by=order_by, sample_weight=sample_weight)
    dataset, seed = with_copies_together(dataset, cv), seed_from(random_state)
    folds, measure = make_folds(cv, dataset, seed), find_metric(metric, dataset)

    def card_for(size: float) -> CVResults:
        thinned = [_thinned(fold, size, dataset.constraints, seed) for fold in folds]
        return CVResults(CVPlan(dataset, thinned, measure, seed), estimator, scores_training=True)

    cards = map_blocks(card_for, list(sizes), n_jobs if len(dataset) > _ROWS_FOR_THREADS else 1)
    score(cards, Scheduler(n_jobs))
    curve = pl.DataFrame([_point(card) for card in cards], schema_overrides={"note": pl.String}).fill_nan(None)
    if all(card.errors for card in cards):
        raise cards[-1].errors[0]
    return curve


def _thinned(fold: Fold, size: float, facts: SplitConstraints, seed: int) -> Fold:
    """Keep whole groups and the classes' shares, or under time order the latest rows."""
    if size >= (1 if isinstance(size, float) else len(fold.train)):
        return fold
    count = max(1, row_count("Each of sizes", size, len(fold.train)))
    if facts.times is not None:
        return Fold(fold.train[np.argsort(facts.times[fold.train], kind="stable")[-count:]], fold.test)
    return Fold(hold_out(fold.train, len(fold.train) - count, facts, seed).train, fold.test)


def _point(card: CVResults) -> dict[str, Any]:
    plan, sums = card.plan, card.unit_sums()[:, 0]
    mean = plan.units.mean(sums)
    return {
        "rows": round(np.mean([len(fold.train) for fold in plan.folds])),
        "train": float(plan.metric.report(np.nan if card.errors else card.training_losses()[0])),
        "validation": float(plan.metric.report(mean)),
        "se": float(plan.metric.report_error(mean, plan.units.standard_error(sums))),
        "note": f"failed: {card.errors[0]}" if card.errors else None,
    }
