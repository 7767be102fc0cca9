"""`Search`: choosing an estimator's hyperparameters by resampling, with an honest estimate of the result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.model_selection import ParameterGrid, ParameterSampler
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from foldwise.arguments import check_choice, check_integer, seed_from
from foldwise.arrays import Array, Floats, Rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.errors import FitError, InputError
from foldwise.execution.scheduler import Scheduler
from foldwise.metrics.bias_correction import bias_corrected_score
from foldwise.metrics.definitions import find_metric, metric_notes
from foldwise.metrics.intervals import Score
from foldwise.metrics.loss_sample import LossSample
from foldwise.metrics.metric import Metric
from foldwise.metrics.predictions import NO_PROPORTIONS, Proportions
from foldwise.metrics.sampling_units import SamplingUnits
from foldwise.models.estimator import Regressor
from foldwise.models.jobs import FitRequest, LeaveOneOut, Params
from foldwise.models.member import Member
from foldwise.models.model import Model
from foldwise.models.params import clone_with_params
from foldwise.notes import Interface, Note, Severity, word_notes
from foldwise.resampling.conformal import outputs_to_keep, residuals_of_grid_point
from foldwise.resampling.edges import AtGridEdge, find_grid_edges
from foldwise.resampling.folds import plan_folds, refit_rows
from foldwise.resampling.learners import as_learner
from foldwise.resampling.plan import CVPlan
from foldwise.resampling.results import CVResults, run_folds
from foldwise.resampling.selection import race, simplest_within
from foldwise.resampling.sklearn_adapter import dataset_for
from foldwise.threads import one_blas_thread

_BOOTSTRAP_RESAMPLES = 500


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
        metric: A name, a scorer or a function `(y_true, y_pred)`. The default is log loss or mean squared error.
        rule: "best", or "one_se" for the simplest candidate within one standard error of the best.
        drop_hopeless: Stop scoring a candidate that is clearly beaten on the first folds.
    """

    has_loo_shortcut = False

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
        return self._fit(dataset)

    def _fit(self, dataset: Dataset) -> Self:
        seed = seed_from(self.random_state)
        rule = check_choice("rule", self.rule, ("best", "one_se"))
        candidates = self._candidates(seed)
        learner = as_learner(self.estimator)
        planned = plan_folds(self.cv, dataset, seed, self.repeats, learner.has_loo_shortcut)
        dataset = planned.dataset
        plan = CVPlan(dataset, planned.folds, find_metric(self.metric, dataset, estimator=self.estimator), seed)
        keep = outputs_to_keep(plan, self.estimator, len(candidates))
        results = CVResults(plan, self.estimator, candidates, keep=keep, scores_training=True)
        remarks = self._score(results)
        if not results.has_score():
            error = results.first_error
            raise FitError(f"No candidate could be fitted. The first failed with: {error}") from error

        sums = results.unit_sums()
        complexity = learner.complexity_ranks(candidates) if rule == "one_se" else None
        ranking = _Ranking(plan.metric, plan.units, sums, complexity, seed)
        self._ranking = replace(ranking, winner_proportions=results.loss_sample(ranking.winner).proportions)
        self._candidate_list = candidates
        self._training_losses = results.training_losses()
        self._remarks = remarks | {index: f"failed: {error}" for index, error in results.errors.items()}
        self.metric_ = plan.metric.name
        self.best_index_ = self._ranking.winner
        self.best_params_ = dict(candidates[self.best_index_])
        self.best_score_ = float(plan.metric.from_loss(self._ranking.means[self.best_index_]))
        self.edges_ = find_grid_edges(candidates, sums, self.best_index_, plan.units)
        notes = [*planned.warnings(), *metric_notes(plan.metric), *_failure_notes(results)]
        self.notes_ = word_notes([*notes, *map(AtGridEdge, self.edges_)])

        winner = learner.fit(self.best_params_, dataset, refit_rows(self.cv, dataset, plan.folds))
        if isinstance(winner, Regressor) and not winner.model_.has_t_intervals:
            residuals = residuals_of_grid_point(results, self.best_index_, self.n_jobs)
            winner.model_ = replace(winner.model_, residuals=residuals)
        self.best_estimator_ = winner
        return self

    def _candidates(self, seed: int) -> list[Params]:
        try:
            if self.draws is None:
                candidates = list(ParameterGrid(self.grid))
            else:
                candidates = list(ParameterSampler(self.grid, check_integer("draws", self.draws, 1), random_state=seed))
            # A misspelt name is the user's mistake, not a candidate's failure.
            for params in {tuple(params): params for params in candidates}.values():
                clone_with_params(self.estimator, params)
        except (TypeError, ValueError, AttributeError) as error:
            raise InputError(f"The grid cannot be used. {error} (Distributions need draws=.)") from error
        if not candidates:
            raise InputError("The grid holds no candidates.")
        return candidates

    def _score(self, results: CVResults) -> dict[int, str]:
        """Run the folds, and return a remark for each candidate that was dropped on the way."""
        scheduler = Scheduler(self.n_jobs)
        folds = results.plan.folds
        if not self.drop_hopeless or len(folds) < 3 or isinstance(folds, LeaveOneOut):
            run_folds([results], scheduler)
            return {}
        n_first = len(folds) * 2 // 5
        (dropped,) = race([results], n_first, scheduler)
        return dict.fromkeys(dropped, f"dropped after {n_first} of {len(folds)} folds")

    @property
    def estimate_(self) -> Score:
        """The winner's error, corrected for having chosen it. `best_score_` is only the selection score."""
        return self._ranking.estimate

    @property
    def results_(self) -> pl.DataFrame:
        """A row for each candidate, in grid order. `tied` marks those that cannot be told from the winner."""
        ranking = self._ranking
        candidates = self._candidate_list
        names = dict.fromkeys(name for params in candidates for name in params)
        columns = [_parameter_column(name, [params.get(name) for params in candidates]) for name in names]
        training = np.where(np.isnan(ranking.means), np.nan, self._training_losses)
        scores = {
            "train": ranking.metric.from_loss(training),
            "validation": ranking.metric.from_loss(ranking.means),
            "se": ranking.metric.value_standard_error(ranking.means, ranking.standard_errors),
        }
        return pl.DataFrame(
            columns + [pl.Series(name, values, nan_to_null=True) for name, values in scores.items()]
        ).with_columns(
            tied=pl.Series(ranking.is_tied),
            note=pl.Series([self._remarks.get(index) for index in range(len(candidates))], dtype=pl.String),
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

    @_winner_has("unusual")  # type: ignore[untyped-decorator]
    def unusual(self, X: Any) -> pl.Series:
        """Why each row is unlike the winner's training rows, or null where it is like them."""
        return self._winner.unusual(X)  # type: ignore[no-any-return]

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

    # What `NativeLearner` asks of an estimator. With these, a search over one of foldwise's own shares the outer
    # dataset's columns and classes, so that its winner is a whole `Model`, which can be saved.

    @property
    def is_native(self) -> bool:
        return not as_learner(self.estimator).is_external

    @property
    def model_(self) -> Model:
        model: Model = self.best_estimator_.model_
        return model

    def fit_dataset(self, dataset: Dataset, rows: Rows) -> Self:
        return self._fit(dataset.take(rows))

    def fit_member(self, dataset: Dataset, rows: Rows) -> Member:
        return clone_with_params(self, {}).fit_dataset(dataset, rows).model_.members[0]

    def jobs(self, request: FitRequest, dataset: Dataset) -> None:
        return None

    def checkpoint_count(self) -> int:
        return 1

    def complexity(self, params: Params) -> tuple[float, ...]:
        return ()


@dataclass(frozen=True, eq=False)
class _Ranking:
    """The candidates' losses, and the choice among them. It holds no rows, so a fitted search stays small."""

    metric: Metric
    units: SamplingUnits
    sums: Floats
    """Sampling units × candidates, with NaN for a candidate that has no score."""
    complexity: Array | None
    """For the one-standard-error rule. Without it, the best wins."""
    seed: int
    winner_proportions: Proportions = NO_PROPORTIONS

    @cached_property
    def means(self) -> Floats:
        return np.asarray(self.units.mean(self.sums))

    @cached_property
    def standard_errors(self) -> Floats:
        return np.asarray(self.units.standard_error(self.sums))

    @cached_property
    def winner(self) -> int:
        return int(self._choose(self.means[np.newaxis])[0])

    @property
    def is_tied(self) -> Array:
        return np.asarray(self.units.is_tied(self.sums, self.sums[:, self.winner]))

    @cached_property
    def estimate(self) -> Score:
        winner = LossSample(self.metric, self.units, self.sums[:, self.winner], self.winner_proportions)
        draws = self.units.bootstrap_counts(_BOOTSTRAP_RESAMPLES, self.seed)
        with one_blas_thread:
            means = draws @ self.sums / (draws @ self.units.weights)[:, np.newaxis]
            return bias_corrected_score(winner, self.sums.T[self._choose(means)], draws, float(np.nanmean(self.means)))

    def _choose(self, means: Floats) -> Array:
        """The winner for each row of mean losses."""
        means = np.nan_to_num(means, nan=np.inf)
        best: Array = means.argmin(axis=1)
        if self.complexity is None:
            return best
        # Breiman's margin, the best's own standard error, which users can check against `results_`.
        return simplest_within(np.nan_to_num(self.standard_errors[best, np.newaxis]), means, self.complexity)


@dataclass(frozen=True)
class FailedCandidates(Note):
    severity = Severity.WARNING

    count: int
    total: int
    first_params: Params
    first_error: str

    def text(self, interface: Interface) -> str:
        return (
            f"Skipped {self.count} of {self.total} candidates that could not be fitted, "
            f"such as {dict(self.first_params)}: {self.first_error}"
        )


def _failure_notes(results: CVResults) -> list[Note]:
    if not results.errors:
        return []
    params = results.grid[min(results.errors)]
    return [FailedCandidates(len(results.errors), len(results.grid), params, str(results.first_error))]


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
