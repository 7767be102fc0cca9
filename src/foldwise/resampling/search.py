"""`Search`: choosing an estimator's parameters by resampling, with an honest estimate of the result."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.model_selection import ParameterGrid, ParameterSampler
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from foldwise.arguments import check_choice, check_integer, seed_from
from foldwise.arrays import Array, Floats
from foldwise.data.dataset.duplicates import with_copies_together
from foldwise.errors import FitError, InputError
from foldwise.execution.scheduler import Scheduler
from foldwise.metrics.definitions import find_metric
from foldwise.metrics.intervals import Score
from foldwise.models.estimator import Regressor
from foldwise.models.jobs import LeaveOneOut, Params
from foldwise.resampling.conformal import winners_residuals, worth_keeping
from foldwise.resampling.edges import edges_reached
from foldwise.resampling.estimators import configured, fit_estimator
from foldwise.resampling.plan import CVPlan
from foldwise.resampling.results import CVResults, Portion, score
from foldwise.resampling.selection import Ranking, hopeless, simplest_first
from foldwise.resampling.sklearn_adapter import dataset_for
from foldwise.resampling.splits import Split, make_folds, rare_class_notes


def _winner_has(method: str) -> Any:
    return available_if(lambda search: hasattr(getattr(search, "best_estimator_", search.estimator), method))


class Search(MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """Score every candidate on the same folds, and refit the winner.

    Args:
        estimator: A foldwise or scikit-learn estimator, or a pipeline.
        grid: A dict from parameters to lists of values, or a list of such dicts.
        draws: Try this many random candidates instead of all. `grid` may then hold SciPy distributions.
        cv: A number of folds, "loo", a `split(...)`, a list of index pairs or a scikit-learn splitter.
        repeats: Shuffle and cut a number of folds this many times.
        metric: A name, or a function `(y_true, y_pred)`. The default is log loss or mean squared error.
        rule: "best", or "one_se" for the simplest candidate within one standard error of the best.
        drop_hopeless: Stop scoring a candidate that is clearly beaten on the first folds.
    """

    def __init__(
        self,
        estimator: Any,
        grid: Mapping[str, Any] | Sequence[Mapping[str, Any]],
        *,
        draws: int | None = None,
        cv: Any = 5,
        repeats: int = 1,
        metric: Any = None,
        rule: str = "best",
        drop_hopeless: bool = False,
        n_jobs: int | None = -1,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.grid = grid
        self.draws = draws
        self.cv = cv
        self.repeats = repeats
        self.metric = metric
        self.rule = rule
        self.drop_hopeless = drop_hopeless
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, order_by: Any = None) -> Self:
        dataset = dataset_for(self.estimator, X, y, groups=groups, order_by=order_by, sample_weight=sample_weight)
        dataset = with_copies_together(dataset, self.cv)
        seed, prefers_simple = (
            seed_from(self.random_state),
            check_choice("rule", self.rule, ("best", "one_se")) == "one_se",
        )
        candidates = self._candidates(seed)
        folds = make_folds(self.cv, dataset, seed, check_integer("repeats", self.repeats, 1))
        plan = CVPlan(dataset, folds, find_metric(self.metric, dataset), seed)
        keep = worth_keeping(plan, self.estimator, len(candidates))
        card = CVResults(plan, self.estimator, candidates, keep=keep, scores_training=True)
        dropped = self._score(card)
        sums = card.unit_sums()
        if np.isnan(sums[0]).all():
            first = card.errors[min(card.errors)]
            raise FitError(f"No candidate could be fitted. The first failed with: {first}") from first

        order = simplest_first(self.estimator, candidates) if prefers_simple else None
        self._ranking = Ranking(plan.metric, plan.units, sums, order, seed)
        self._candidate_list, self._training_losses = candidates, card.training_losses()
        self._remarks = dropped | {number: f"failed: {error}" for number, error in sorted(card.errors.items())}
        self.best_index_, self.metric_ = self._ranking.winner, plan.metric.name
        self.edges_ = list(edges_reached(candidates, sums, self.best_index_, plan.units))
        self.notes_ = rare_class_notes(dataset, folds) + _failure_notes(card) + [edge.note for edge in self.edges_]
        self.best_params_ = dict(candidates[self.best_index_])
        self.best_score_ = float(plan.metric.report(self._ranking.means[self.best_index_]))
        rows = folds[0].train if isinstance(self.cv, Split) else dataset.rows
        self.best_estimator_ = fit_estimator(configured(self.estimator, self.best_params_), dataset, rows)
        if isinstance(winner := self.best_estimator_, Regressor) and not winner.model_.has_t_intervals:
            winner.model_ = replace(winner.model_, residuals=winners_residuals(card, self.best_index_, self.n_jobs))
        return self

    def _candidates(self, seed: int) -> list[Params]:
        try:
            if self.draws is None:
                candidates = list(ParameterGrid(self.grid))
            else:
                candidates = list(ParameterSampler(self.grid, check_integer("draws", self.draws, 1), random_state=seed))
            # A misspelt name is the user's mistake, not a candidate's failure.
            for settings in {tuple(settings): settings for settings in candidates}.values():
                configured(self.estimator, settings)
        except (TypeError, ValueError, AttributeError) as error:
            raise InputError(f"The grid cannot be used. {error} (Distributions need draws=.)") from error
        if not candidates:
            raise InputError("The grid holds no candidates.")
        return candidates

    def _score(self, card: CVResults) -> dict[int, str]:
        """Fill in the card, and return a remark for each candidate that was dropped on the way."""
        scheduler, folds = Scheduler(self.n_jobs), card.plan.folds
        if not self.drop_hopeless or len(folds) < 3 or isinstance(folds, LeaveOneOut):
            score([card], scheduler)
            return {}
        first = len(folds) * 2 // 5
        score([Portion(card, range(first))], scheduler)
        beaten = hopeless(card.plan.units_of_first(first), card.unit_sums(first))
        score([Portion(card, range(first, len(folds)), np.flatnonzero(~beaten).tolist())], scheduler)
        return dict.fromkeys(np.flatnonzero(beaten).tolist(), f"dropped after {first} of {len(folds)} folds")

    @property
    def estimate_(self) -> Score:
        """The winner's error, corrected for having chosen it. `best_score_` is only the selection score."""
        return self._ranking.estimate

    @property
    def results_(self) -> pl.DataFrame:
        """A row for each candidate, in grid order. `tied` marks those that cannot be told from the winner."""
        ranking, candidates = self._ranking, self._candidate_list
        names = dict.fromkeys(name for settings in candidates for name in settings)
        columns = [_parameter_column(name, [settings.get(name) for settings in candidates]) for name in names]
        training = np.where(np.isnan(ranking.means), np.nan, self._training_losses)
        figures = {
            "train": ranking.metric.report(training),
            "validation": ranking.metric.report(ranking.means),
            "se": ranking.metric.report_error(ranking.means, ranking.errors),
        }
        return pl.DataFrame(
            columns + [pl.Series(name, values, nan_to_null=True) for name, values in figures.items()]
        ).with_columns(
            tied=pl.Series(ranking.tied),
            note=pl.Series([self._remarks.get(number) for number in range(len(candidates))], dtype=pl.String),
        )

    def predict(self, X: Any, **options: Any) -> Array:
        """The winner's, which gets any options, such as `top`."""
        return self._winner.predict(X, **options)  # type: ignore[no-any-return]

    @_winner_has("predict_proba")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any, **options: Any) -> Floats:
        return self._winner.predict_proba(X, **options)  # type: ignore[no-any-return]

    @_winner_has("decision_function")  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Floats:
        return self._winner.decision_function(X)  # type: ignore[no-any-return]

    @_winner_has("predict_interval")  # type: ignore[untyped-decorator]
    def predict_interval(self, X: Any, level: float = 0.95) -> Floats:
        """The winner's t intervals if it has them, and otherwise conformal ones from its held-out rows."""
        return self._winner.predict_interval(X, level)  # type: ignore[no-any-return]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The winner's own `score`: accuracy or R². For other metrics, use `evaluate`."""
        return float(self._winner.score(X, y, sample_weight=sample_weight))

    @property
    def _winner(self) -> Any:
        check_is_fitted(self, "best_estimator_")
        return self.best_estimator_

    @property
    def classes_(self) -> Any:
        return self.best_estimator_.classes_

    @property
    def n_features_in_(self) -> Any:
        return self.best_estimator_.n_features_in_

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.estimator)


def _failure_notes(card: CVResults) -> list[str]:
    if not card.errors:
        return []
    first = min(card.errors)
    return [
        f"Skipped {len(card.errors)} of {len(card.candidates)} candidates that could not be fitted, "
        f"such as {dict(card.candidates[first])}: {card.errors[first]}"
    ]


def _parameter_column(name: str, values: list[Any]) -> pl.Series:
    """Numbers, text and tuples of whole numbers keep their type. Anything mixed or richer is shown as text."""
    plain = [value.item() if isinstance(value, np.generic) else value for value in values]
    kinds = {type(value) for value in plain} - {type(None)}
    if kinds == {int, float}:
        return pl.Series(name, plain, pl.Float64, strict=False)
    if len(kinds) <= 1 and kinds <= {int, float, bool, str}:
        return pl.Series(name, plain)
    if kinds <= {tuple, list} and all(type(item) is int for value in plain for item in value or ()):
        return pl.Series(name, plain, pl.List(pl.Int64))
    return pl.Series(name, [None if value is None else str(value) for value in plain], pl.String)
